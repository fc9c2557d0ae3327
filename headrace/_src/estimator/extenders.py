"""Estimators and optimizers that add something to another."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import headrace.compat.v1 as tf
from headrace._src.estimator import callbacks
from headrace._src.estimator.estimator import Estimator
from headrace._src.estimator.export_outputs import PredictOutput
from headrace._src.estimator.specs import EstimatorSpec, ModeKeys
from headrace._src.library.optimizer import Optimizer


def _extended(estimator: Estimator, model_fn: Callable[..., EstimatorSpec]) -> Estimator:
    warm_start = estimator._warm_start_settings
    return Estimator(model_fn, config=estimator.config, warm_start_from=warm_start)


def add_metrics(estimator: Estimator, metric_fn: Callable[..., Any]) -> Estimator:
    """Also reports what `metric_fn` makes of any of predictions, features, labels and config."""
    callbacks.check_parameters(
        "metric_fn", metric_fn, "predictions", "features", "labels", "config"
    )

    def model_fn(features: Any, labels: Any, mode: str, config: Any) -> EstimatorSpec:
        spec = estimator.model_fn(features, labels, mode, config)
        if mode != ModeKeys.EVAL:
            return spec
        more = callbacks.call(
            metric_fn, predictions=spec.predictions, features=features, labels=labels, config=config
        )
        return spec._replace(eval_metric_ops={**spec.eval_metric_ops, **more})

    return _extended(estimator, model_fn)


def forward_features(
    estimator: Estimator, keys: Any = None, sparse_default_values: Any = None
) -> Estimator:
    """Also predicts the features `keys`, or all of them, such as an example's id."""

    def forwarded(features: Any, key: str) -> Any:
        if key not in features:
            raise ValueError(f"There is no feature {key!r} to forward, only {list(features)}.")
        if not isinstance(feature := features[key], tf.SparseTensor):
            return feature
        if key not in (sparse_default_values or {}):
            raise ValueError(f"The feature {key!r} is sparse, so it needs a sparse default value.")
        return tf.sparse.to_dense(feature, sparse_default_values[key])

    def model_fn(features: Any, labels: Any, mode: str, config: Any) -> EstimatorSpec:
        spec = estimator.model_fn(features, labels, mode, config)
        if mode != ModeKeys.PREDICT:
            return spec
        names = [keys] if isinstance(keys, str) else keys or features
        more = {key: forwarded(features, key) for key in names}
        if not isinstance(spec.predictions, Mapping) or more.keys() & spec.predictions.keys():
            raise ValueError(f"The predictions must be a dict that has none of {list(more)}.")
        outputs = {
            name: PredictOutput({**x.outputs, **more}) if isinstance(x, PredictOutput) else x
            for name, x in spec.export_outputs.items()
        }
        return spec._replace(predictions={**spec.predictions, **more}, export_outputs=outputs)

    return _extended(estimator, model_fn)


class WrappedOptimizer(Optimizer):
    """Does what another optimizer does. On one device, that is all that a tower or a shard does."""

    def __init__(self, optimizer_or_optimizer_fn: Any) -> None:
        super().__init__(False, type(self).__name__)
        given = optimizer_or_optimizer_fn
        self._inner = given if isinstance(given, Optimizer) else given()

    def compute_gradients(self, *args: Any, **kwargs: Any) -> Any:
        return self._inner.compute_gradients(*args, **kwargs)

    def apply_gradients(self, grads_and_vars: Any, *args: Any, **kwargs: Any) -> Any:
        return self._inner.apply_gradients(grads_and_vars, *args, **kwargs)

    def get_slot(self, var: Any, name: str) -> Any:
        return self._inner.get_slot(var, name)

    def get_slot_names(self) -> list[str]:
        return self._inner.get_slot_names()

    def variables(self) -> list[Any]:
        return self._inner.variables()


class _Clipped(WrappedOptimizer):
    def __init__(self, optimizer: Optimizer, clip_norm: Any) -> None:
        super().__init__(optimizer)
        self._clip_norm = clip_norm

    def apply_gradients(self, grads_and_vars: Any, *args: Any, **kwargs: Any) -> Any:
        gradients, variables = zip(*grads_and_vars, strict=True)
        clipped, _ = tf.clip_by_global_norm(gradients, self._clip_norm)
        pairs = list(zip(clipped, variables, strict=True))
        return super().apply_gradients(pairs, *args, **kwargs)


def clip_gradients_by_norm(optimizer: Optimizer, clip_norm: Any) -> Optimizer:
    """An optimizer that first scales the gradients down to a global norm of `clip_norm`."""
    return _Clipped(optimizer, clip_norm)


def replicate_model_fn(
    model_fn: Callable[..., Any],
    loss_reduction: str = "weighted_sum_by_nonzero_weights",
    devices: Any = None,
) -> Callable[..., Any]:
    """The model on each device. There is one, so it is the model itself."""
    if devices is not None and len(devices) > 1:
        raise NotImplementedError(f"headrace does not replicate a model_fn over {devices}.")
    return model_fn
