"""Heads that predict numbers."""

from __future__ import annotations

from typing import Any

import headrace.compat.v1 as tf
from headrace._src.estimator.canned.head import MEAN, WeightedHead, with_width
from headrace._src.estimator.export_outputs import PredictOutput, RegressionOutput


class RegressionHead(WeightedHead):
    """Squared error, unless there is a `loss_fn`. It predicts `inverse_link_fn` of the logits."""

    def __init__(
        self,
        label_dimension: int = 1,
        weight_column: Any = None,
        loss_reduction: str = MEAN,
        loss_fn: Any = None,
        inverse_link_fn: Any = None,
        name: str | None = None,
    ) -> None:
        if label_dimension < 1:
            raise ValueError(f"label_dimension must be positive, but is {label_dimension}.")
        super().__init__(label_dimension, weight_column, loss_reduction, loss_fn, name)
        self._inverse_link = inverse_link_fn

    def _labels(self, labels: Any) -> Any:
        return tf.cast(with_width(labels, self.logits_dimension), tf.float32)

    def _default_losses(self, labels: Any, logits: Any) -> Any:
        return tf.squared_difference(labels, logits)

    def _predictions(self, logits: Any) -> dict[str, Any]:
        if self._inverse_link is None:
            return {"predictions": logits}
        return {"predictions": self._inverse_link(logits), "logits": logits}

    def _metrics(self, labels: Any, predictions: dict[str, Any], weights: Any) -> dict[str, Any]:
        return {
            "label/mean": tf.metrics.mean(labels, weights),
            "prediction/mean": tf.metrics.mean(predictions["predictions"], weights),
        }

    def _export_outputs(self, predictions: dict[Any, Any]) -> dict[str, Any]:
        output = RegressionOutput(predictions["predictions"])
        everything = PredictOutput(predictions)
        return {"serving_default": output, "regression": output, "predict": everything}


class PoissonRegressionHead(RegressionHead):
    """For counts. The logits are the logarithms of their means."""

    def __init__(
        self,
        label_dimension: int = 1,
        weight_column: Any = None,
        loss_reduction: str = MEAN,
        compute_full_loss: bool = True,
        name: str | None = None,
    ) -> None:
        super().__init__(label_dimension, weight_column, loss_reduction, None, tf.exp, name)
        self._is_full = compute_full_loss

    def _default_losses(self, labels: Any, logits: Any) -> Any:
        return tf.nn.log_poisson_loss(labels, logits, self._is_full)


class LogisticRegressionHead(RegressionHead):
    """For labels between 0 and 1."""

    def __init__(
        self, weight_column: Any = None, loss_reduction: str = MEAN, name: str | None = None
    ) -> None:
        super().__init__(1, weight_column, loss_reduction, None, tf.sigmoid, name)

    def _default_losses(self, labels: Any, logits: Any) -> Any:
        return tf.nn.sigmoid_cross_entropy_with_logits(labels=labels, logits=logits)
