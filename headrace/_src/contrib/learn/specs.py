"""What contrib.learn's model functions are told, and what they give back."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from headrace._src.estimator import callbacks, run_config
from headrace._src.estimator.specs import EstimatorSpec
from headrace._src.formats.config import ConfigProto


class ModeKeys:
    """The same values as `tf.estimator.ModeKeys` has."""

    TRAIN = "train"
    EVAL = "eval"
    INFER = "infer"

    @classmethod
    def validate(cls, key: str) -> None:
        if key not in (cls.TRAIN, cls.EVAL, cls.INFER):
            raise ValueError(f"{key!r} is not a mode.")


class PredictionKey:
    CLASSES = "classes"
    PROBABILITIES = "probabilities"
    LOGITS = "logits"
    LOGISTIC = "logistic"
    SCORES = "scores"


class ModelFnOps(NamedTuple):
    """The earlier form of an EstimatorSpec."""

    mode: str
    predictions: Any = None
    loss: Any = None
    train_op: Any = None
    eval_metric_ops: Any = None
    output_alternatives: Any = None
    training_chief_hooks: Any = None
    training_hooks: Any = None
    scaffold: Any = None

    def estimator_spec(self) -> EstimatorSpec:
        if self.output_alternatives:
            raise NotImplementedError(
                "For output_alternatives, use EstimatorSpec's export_outputs."
            )
        return EstimatorSpec(*self)


class InputFnOps(NamedTuple):
    """The earlier form of a ServingInputReceiver."""

    features: Any
    labels: Any
    default_inputs: Any


class MetricSpec(NamedTuple):
    """A metric function, and which of the predictions, labels and features it is given."""

    metric_fn: Any
    prediction_key: Any = None
    label_key: Any = None
    weight_key: Any = None

    def create_metric_ops(self, inputs: Any, labels: Any, predictions: Any) -> Any:
        arguments = {
            "predictions": _picked(predictions, self.prediction_key, "prediction_key"),
            "labels": _picked(labels, self.label_key, "label_key"),
        }
        weights = {"weights": inputs[self.weight_key]} if self.weight_key else {}
        if arguments.keys() <= callbacks.parameters(self.metric_fn).keys():
            return self.metric_fn(**arguments, **weights)
        return self.metric_fn(*arguments.values(), **weights)


def _picked(value: Any, key: Any, argument: str) -> Any:
    if key is None and not isinstance(value, Mapping):
        return value
    if not isinstance(value, Mapping) or not (key in value or (key is None and len(value) == 1)):
        raise ValueError(f"The {argument} of a MetricSpec, {key!r}, picks nothing in {value}.")
    return next(iter(value.values())) if key is None else value[key]


class RunConfig(run_config.RunConfig):
    def __init__(
        self,
        master: str | None = None,
        num_cores: int = 0,
        log_device_placement: bool = False,
        gpu_memory_fraction: float = 1,
        tf_random_seed: int | None = None,
        save_summary_steps: int = 100,
        save_checkpoints_secs: float | None = 0,
        save_checkpoints_steps: int | None = None,
        keep_checkpoint_max: int = 5,
        keep_checkpoint_every_n_hours: float = 10000,
        log_step_count_steps: int = 100,
        protocol: str | None = None,
        evaluation_master: str = "",
        model_dir: Any = None,
        session_config: Any = None,
        session_creation_timeout_secs: float = 7200,
    ) -> None:
        if save_checkpoints_secs == 0:
            save_checkpoints_secs = 600 if save_checkpoints_steps is None else None
        self.tf_config = ConfigProto(
            allow_soft_placement=True,
            log_device_placement=log_device_placement,
            inter_op_parallelism_threads=num_cores,
            intra_op_parallelism_threads=num_cores,
            gpu_options={"per_process_gpu_memory_fraction": gpu_memory_fraction},
        )
        super().__init__(
            model_dir,
            tf_random_seed,
            save_summary_steps,
            save_checkpoints_steps,
            save_checkpoints_secs,
            session_config or self.tf_config,
            keep_checkpoint_max,
            keep_checkpoint_every_n_hours,
            log_step_count_steps,
            protocol=protocol,
            session_creation_timeout_secs=session_creation_timeout_secs,
        )
        self.master = master or self.master
        self.evaluation_master = evaluation_master or self.evaluation_master
