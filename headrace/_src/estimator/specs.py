"""What a model function is told, and what it gives back."""

from __future__ import annotations

from collections import namedtuple
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, Self

import headrace.compat.v1 as tf
from headrace._src.core import nest
from headrace._src.estimator.export_outputs import with_default_signature
from headrace._src.training.hooks import SessionRunHook
from headrace._src.training.scaffold import Scaffold


class ModeKeys:
    """What a model function is asked to build."""

    TRAIN = "train"
    EVAL = "eval"
    PREDICT = "infer"


_REQUIRED = {
    ModeKeys.TRAIN: ("loss", "train_op"),
    ModeKeys.EVAL: ("loss",),
    ModeKeys.PREDICT: ("predictions",),
}


class EstimatorSpec(
    namedtuple(
        "EstimatorSpec",
        "mode predictions loss train_op eval_metric_ops export_outputs training_chief_hooks "
        "training_hooks scaffold evaluation_hooks prediction_hooks",
    )
):
    """A model's ops. Training needs `loss` and `train_op`, and evaluation needs `loss`."""

    def __new__(
        cls,
        mode: str,
        predictions: Any = None,
        loss: Any = None,
        train_op: Any = None,
        eval_metric_ops: Any = None,
        export_outputs: Any = None,
        training_chief_hooks: Any = None,
        training_hooks: Any = None,
        scaffold: Scaffold | None = None,
        evaluation_hooks: Any = None,
        prediction_hooks: Any = None,
    ) -> Self:
        given = {"predictions": predictions, "loss": loss, "train_op": train_op}
        for name in _REQUIRED.get(mode, ()):
            if given[name] is None:
                raise ValueError(f"Missing {name}, which an EstimatorSpec needs in mode {mode!r}.")
        if not isinstance(scaffold, (Scaffold, type(None))):
            raise TypeError(f"scaffold must be a tf.train.Scaffold, but is {scaffold!r}.")
        if mode == ModeKeys.PREDICT:
            export_outputs = with_default_signature(export_outputs, predictions)
        return super().__new__(
            cls,
            mode,
            {} if predictions is None else _in_graph("predictions", predictions),
            None if loss is None else _scalar_loss(loss),
            None if train_op is None else _in_graph("train_op", train_op),
            _metrics(eval_metric_ops or {}),
            export_outputs,
            checked_hooks(training_chief_hooks),
            checked_hooks(training_hooks),
            scaffold or Scaffold(),
            checked_hooks(evaluation_hooks),
            checked_hooks(prediction_hooks),
        )

    def _replace(self, **changes: Any) -> Self:
        if changes.get("mode", self.mode) != self.mode:
            raise ValueError("The mode of an EstimatorSpec cannot be changed.")
        return type(self)(**{**self._asdict(), **changes})


def _in_graph(what: str, value: Any) -> Any:
    for item in value.values() if isinstance(value, Mapping) else [value]:
        if not (tf.is_tensor(item) or isinstance(item, tf.Operation)):
            raise TypeError(f"{what} must be made of tensors or ops, but has {item!r:.80}.")
        if not tf.executing_eagerly() and getattr(item, "graph", None) not in (
            None,
            tf.get_default_graph(),
        ):
            raise ValueError(
                f"{what} comes from another graph. Make every tensor and variable inside the "
                "input function or the model function."
            )
    return value


def _scalar_loss(loss: Any) -> Any:
    shape = _in_graph("loss", loss).shape
    if shape.num_elements() not in (None, 1):
        raise ValueError(f"Loss must be scalar, but has shape {shape}.")
    return loss if shape.rank == 0 else tf.reshape(loss, [])


def _metrics(metrics: Any) -> dict[Any, Any]:
    if not isinstance(metrics, Mapping):
        raise TypeError(f"eval_metric_ops must be a dict, but is {metrics!r}.")
    for name, metric in metrics.items():
        if not isinstance(metric, tuple) or len(metric) != 2:
            raise TypeError(
                f"The metric {name!r} must be a (value, update_op) tuple, as the functions of "
                f"tf.compat.v1.metrics give, but is {metric!r:.80}."
            )
        for item in nest.flatten(metric):
            _in_graph(f"The metric {name!r}", item)
    return dict(metrics)


def checked_hooks(hooks: Iterable[SessionRunHook] | None) -> tuple[SessionRunHook, ...]:
    hooks = tuple(hooks or ())
    for hook in hooks:
        if not isinstance(hook, SessionRunHook):
            raise TypeError(f"All hooks must be SessionRunHooks, but one is {hook!r}.")
    return hooks


class WarmStartSettings(NamedTuple):
    """The arguments of `tf.train.warm_start`, for a model that has no checkpoint of its own yet."""

    ckpt_to_initialize_from: Any
    vars_to_warm_start: Any = ".*"
    var_name_to_vocab_info: Any = None
    var_name_to_prev_var_name: Any = None
