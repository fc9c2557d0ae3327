"""The Estimator of contrib.learn, with `fit`, as an adapter of `tf.estimator`'s."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping
from functools import partial
from typing import Any, Self

import numpy as np

import headrace.compat.v1 as tf
from headrace._src.contrib.learn.inputs import input_function
from headrace._src.contrib.learn.monitors import replace_monitors_with_hooks
from headrace._src.contrib.learn.specs import InputFnOps, MetricSpec, ModelFnOps
from headrace._src.core import nest
from headrace._src.data.datasets import Dataset
from headrace._src.estimator import callbacks, estimator as core
from headrace._src.estimator.extenders import add_metrics
from headrace._src.estimator.receivers import ServingInputReceiver
from headrace._src.estimator.specs import EstimatorSpec
from headrace._src.training.steering_hooks import FeedFnHook


class NotFittedError(ValueError, AttributeError):
    """The model has no checkpoint yet."""


class Estimator:
    """`model_fn(features, labels)` gives a ModelFnOps, or (predictions, loss, train_op)."""

    def __init__(
        self,
        model_fn: Any = None,
        model_dir: Any = None,
        config: Any = None,
        params: Any = None,
        feature_engineering_fn: Any = None,
    ) -> None:
        def adapted(features: Any, labels: Any, mode: str, config: Any) -> EstimatorSpec:
            if feature_engineering_fn is not None:
                features, labels = feature_engineering_fn(features, labels)
            settings = {"mode": mode, "params": params, "config": config}
            function = partial(model_fn, features, labels)
            result = callbacks.call(function, **settings, model_dir=config.model_dir)
            if isinstance(result, EstimatorSpec):
                return result
            ops = result if isinstance(result, ModelFnOps) else ModelFnOps(mode, *result)
            return ops.estimator_spec()

        self.params, self._core = params, core.Estimator(adapted, model_dir, config)
        self.model_dir, self.config = self._core.model_dir, self._core.config
        self.get_variable_names = self._core.get_variable_names
        self.get_variable_value = self._core.get_variable_value

    def fit(
        self,
        x: Any = None,
        y: Any = None,
        input_fn: Any = None,
        steps: int | None = None,
        batch_size: int | None = None,
        monitors: Any = None,
        max_steps: int | None = None,
    ) -> Self:
        """Trains. `monitors` are SessionRunHooks or ValidationMonitors."""
        if steps != 0:  # Programs ask for no steps just to have a model restored.
            inputs = input_function(x, y, input_fn, batch_size, is_training=True)
            self._core.train(inputs, replace_monitors_with_hooks(monitors, self), steps, max_steps)
        return self

    def partial_fit(
        self,
        x: Any = None,
        y: Any = None,
        input_fn: Any = None,
        steps: int = 1,
        batch_size: int | None = None,
        monitors: Any = None,
    ) -> Self:
        return self.fit(x, y, input_fn, steps, batch_size, monitors)

    def evaluate(
        self,
        x: Any = None,
        y: Any = None,
        input_fn: Any = None,
        feed_fn: Any = None,
        batch_size: int | None = None,
        steps: int | None = None,
        metrics: Mapping[Any, Any] | None = None,
        name: str | None = None,
        checkpoint_path: Any = None,
        hooks: Any = None,
        log_progress: bool = True,
    ) -> dict[str, Any]:
        """The model's own metrics, and `metrics`: MetricSpecs or metric functions, by name."""
        model = with_metrics(self._core, metrics)
        inputs = input_function(x, y, input_fn, batch_size, is_training=False)
        hooks = [*(hooks or ()), *([FeedFnHook(feed_fn)] if feed_fn else [])]
        return model.evaluate(inputs, steps, hooks, checkpoint_path or self._fitted(), name)

    def predict(
        self,
        x: Any = None,
        input_fn: Any = None,
        batch_size: int | None = None,
        outputs: Any = None,
        as_iterable: bool = True,
        iterate_batches: bool = False,
    ) -> Any:
        """An iterator of predictions, or else arrays of them: for all `x`, or an input's batch."""
        inputs = input_function(x, None, input_fn, batch_size, is_training=False)
        is_by_example = as_iterable and not iterate_batches
        if input_fn is not None and is_by_example:
            inputs = _once_if_constant(inputs)
        found = self._core.predict(inputs, outputs, None, self._fitted(), is_by_example)
        if as_iterable:
            return found
        if x is None:
            with contextlib.closing(found):  # type: ignore[type-var]
                return next(found)
        return nest.map_structure(lambda *parts: np.concatenate(parts), *found)

    def export_savedmodel(
        self,
        export_dir_base: Any,
        serving_input_fn: Any,
        default_output_alternative_key: Any = None,
        assets_extra: Any = None,
        as_text: bool = False,
        checkpoint_path: Any = None,
    ) -> bytes:
        """Writes a SavedModel. `serving_input_fn` gives InputFnOps or a ServingInputReceiver."""
        if default_output_alternative_key is not None:
            raise NotImplementedError("headrace does not have output alternatives.")

        def receive() -> Any:
            given = serving_input_fn()
            if isinstance(given, InputFnOps):
                return ServingInputReceiver(given.features, given.default_inputs)
            return given

        checkpoint = checkpoint_path or self._fitted()
        return self._core.export_saved_model(
            export_dir_base, receive, assets_extra, as_text, checkpoint
        )

    def _fitted(self) -> str:
        if (checkpoint := self._core.latest_checkpoint()) is None:
            raise NotFittedError(f"There is no trained model in {self.model_dir}.")
        return checkpoint


def _once_if_constant(input_fn: Any) -> Any:
    """An input that reads nothing would repeat for ever, so it is predicted once."""

    def limited() -> Any:
        given = input_fn()
        graph = tf.get_default_graph()
        reads = any(op.type.startswith(("Iterator", "Queue")) for op in graph.get_operations())
        if reads or isinstance(given, Dataset):
            return given
        features = given[0] if isinstance(given, (tuple, list)) else given
        return tf.data.Dataset.from_tensors(features)

    return limited


def with_metrics(model: core.Estimator, metrics: Mapping[Any, Any] | None) -> core.Estimator:
    return add_metrics(model, partial(_metric_ops, metrics=metrics)) if metrics else model


def _metric_ops(features: Any, labels: Any, predictions: Any, metrics: Any) -> dict[str, Any]:
    found = {}
    for key, metric in metrics.items():
        name, prediction_key = key if isinstance(key, tuple) else (key, None)
        spec = metric if isinstance(metric, MetricSpec) else MetricSpec(metric, prediction_key)
        found[name] = spec.create_metric_ops(features, labels, predictions)
    return found


class SKCompat:
    """An Estimator with scikit-learn's methods, which take and give arrays."""

    def __init__(self, estimator: Estimator) -> None:
        self._estimator = estimator

    def fit(
        self,
        x: Any,
        y: Any,
        batch_size: int = 128,
        steps: int | None = None,
        max_steps: int | None = None,
        monitors: Any = None,
    ) -> Self:
        self._estimator.fit(x, y, None, steps, batch_size, monitors, max_steps)
        return self

    def score(
        self,
        x: Any,
        y: Any,
        batch_size: int = 128,
        steps: int | None = None,
        metrics: Any = None,
        name: str | None = None,
    ) -> dict[str, Any]:
        return self._estimator.evaluate(x, y, None, None, batch_size, steps, metrics, name)

    def predict(self, x: Any, batch_size: int = 128, outputs: Any = None) -> Any:
        return Estimator.predict(self._estimator, x, None, batch_size, outputs, as_iterable=False)
