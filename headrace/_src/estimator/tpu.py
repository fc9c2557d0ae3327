"""TPUEstimator with `use_tpu=False`, where it is an Estimator that is told its batch sizes."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple, NoReturn

from headrace._src.estimator import callbacks, run_config
from headrace._src.estimator.estimator import Estimator
from headrace._src.estimator.extenders import WrappedOptimizer
from headrace._src.estimator.specs import EstimatorSpec, ModeKeys
from headrace._src.training.hooks import SessionRunArgs, SessionRunContext, SessionRunHook


def _refuse(what: str) -> NoReturn:
    raise NotImplementedError(f"headrace does not run on TPUs, which {what} asks for.")


class InputPipelineConfig:
    PER_SHARD_V1 = 1
    PER_HOST_V1 = 2
    PER_HOST_V2 = 3
    BROADCAST = 4
    SLICED = 5


class TPUConfig(NamedTuple):
    """Settings that only a TPU would use."""

    iterations_per_loop: Any = 2
    num_shards: int | None = None
    num_cores_per_replica: int | None = None
    per_host_input_for_training: Any = True
    tpu_job_name: str | None = None
    initial_infeed_sleep_secs: float | None = None
    input_partition_dims: Any = None
    eval_training_input_configuration: int = InputPipelineConfig.PER_HOST_V1
    experimental_host_call_every_n_steps: int = 1


class RunConfig(run_config.RunConfig):
    def __init__(
        self,
        tpu_config: TPUConfig | None = None,
        evaluation_master: str | None = None,
        master: str | None = None,
        cluster: Any = None,
        **kwargs: Any,
    ) -> None:
        if cluster is not None:
            _refuse("the cluster of a TPU's RunConfig")
        super().__init__(**kwargs)
        self.tpu_config, self.cluster = tpu_config or TPUConfig(), cluster
        self.master = master or self.master
        self.evaluation_master = evaluation_master or master or self.evaluation_master


class _AlsoRun(SessionRunHook):
    def __init__(self, fetches: Any) -> None:
        self._request = SessionRunArgs(fetches)

    def before_run(self, run_context: SessionRunContext) -> SessionRunArgs:
        return self._request


def _called(function: Any, tensors: Any) -> Any:
    return function(**tensors) if isinstance(tensors, Mapping) else function(*tensors)


class TPUEstimatorSpec(NamedTuple):
    """An EstimatorSpec whose `eval_metrics` and `host_call` are a function and its arguments."""

    mode: str
    predictions: Any = None
    loss: Any = None
    train_op: Any = None
    eval_metrics: Any = None
    export_outputs: Any = None
    scaffold_fn: Any = None
    host_call: Any = None
    training_hooks: Any = None
    evaluation_hooks: Any = None
    prediction_hooks: Any = None

    def as_estimator_spec(self) -> EstimatorSpec:
        host = [_AlsoRun(_called(*self.host_call))] if self.host_call else []
        return EstimatorSpec(
            self.mode,
            self.predictions,
            self.loss,
            self.train_op,
            _called(*self.eval_metrics) if self.eval_metrics else None,
            self.export_outputs,
            training_hooks=[*(self.training_hooks or ()), *host],
            scaffold=self.scaffold_fn() if self.scaffold_fn else None,
            evaluation_hooks=[*(self.evaluation_hooks or ()), *host],
            prediction_hooks=[*(self.prediction_hooks or ()), *host],
        )


class TPUEstimator(Estimator):
    """Its functions find the mode's batch size in `params["batch_size"]`."""

    def __init__(
        self,
        model_fn: Any = None,
        model_dir: Any = None,
        config: RunConfig | None = None,
        params: Any = None,
        use_tpu: bool = True,
        train_batch_size: int | None = None,
        eval_batch_size: int | None = None,
        predict_batch_size: int | None = None,
        batch_axis: Any = None,
        eval_on_tpu: bool = True,
        export_to_tpu: bool = True,
        export_to_cpu: bool = True,
        warm_start_from: Any = None,
        embedding_config_spec: Any = None,
        export_saved_model_api_version: Any = None,
    ) -> None:
        if use_tpu:
            _refuse("a TPUEstimator without use_tpu=False")
        if embedding_config_spec is not None or not export_to_cpu:
            _refuse("embedding_config_spec" if export_to_cpu else "export_to_cpu=False")
        if params is not None and "batch_size" in params:
            raise ValueError("params must not have batch_size: the TPUEstimator puts it there.")
        super().__init__(model_fn, model_dir, config, params, warm_start_from)
        self._batch_sizes = {
            ModeKeys.TRAIN: train_batch_size,
            ModeKeys.EVAL: eval_batch_size,
            ModeKeys.PREDICT: predict_batch_size,
        }

    def _call_input_fn(self, input_fn: Any, mode: str) -> Any:
        if "params" not in callbacks.parameters(input_fn):
            raise ValueError("A TPUEstimator's input_fn must take params, for its batch size.")
        return super()._call_input_fn(input_fn, mode)

    def _params_in(self, mode: str) -> Any:
        params, added = self.params, {"use_tpu": False}
        sizes = {} if (size := self._batch_sizes[mode]) is None else {"batch_size": size}
        for name, value in (added | sizes).items():
            if not hasattr(params, "add_hparam"):
                params[name] = value
            else:
                (params.set_hparam if name in params else params.add_hparam)(name, value)
        return params

    def _as_spec(self, result: Any, mode: str) -> EstimatorSpec:
        is_for_tpu = isinstance(result, TPUEstimatorSpec)
        return super()._as_spec(result.as_estimator_spec() if is_for_tpu else result, mode)


class CrossShardOptimizer(WrappedOptimizer):
    """Combines the gradients of a TPU's shards. With no TPU there is one shard."""

    def __init__(
        self,
        opt: Any,
        reduction: str = "weighted_mean",
        name: str = "CrossShardOptimizer",
        group_assignment: Any = None,
    ) -> None:
        if reduction not in ("weighted_mean", "weighted_sum"):
            raise ValueError(f"reduction must be the mean or the sum, but is {reduction!r}.")
        if group_assignment is not None:
            _refuse("group_assignment")
        super().__init__(opt)
