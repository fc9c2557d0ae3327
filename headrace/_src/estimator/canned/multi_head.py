"""One model with several objectives."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import headrace.compat.v1 as tf
from headrace._src.estimator.canned.head import Head
from headrace._src.estimator.export_outputs import PredictOutput


class MultiHead(Head):
    """Labels are a dict by head's name. So are logits, or they are the heads' side by side."""

    def __init__(self, heads: Sequence[Head], head_weights: Sequence[float] | None = None) -> None:
        if not heads or not all(head.name for head in heads):
            raise ValueError("A MultiHead needs heads, and each of them needs a name.")
        if head_weights and len(head_weights) != len(heads):
            raise ValueError(f"There are {len(heads)} heads but {len(head_weights)} weights.")
        self._heads, self._weights = tuple(heads), head_weights or [1] * len(heads)
        self.logits_dimension = sum(head.logits_dimension for head in heads)

    def _shares(self, logits: Any) -> list[tuple[Head, Any]]:
        if isinstance(logits, Mapping):
            return [(head, logits[head.name]) for head in self._heads]
        parts = tf.split(logits, [head.logits_dimension for head in self._heads], -1)
        return list(zip(self._heads, parts, strict=True))

    def loss(
        self,
        labels: Any,
        logits: Any,
        features: Any = None,
        mode: str | None = None,
        regularization_losses: Any = None,
    ) -> Any:
        if not isinstance(labels, Mapping):
            raise ValueError(f"A MultiHead needs a dict of labels, but got {labels!r:.80}.")
        losses = [x.loss(labels[x.name], own, features, mode) for x, own in self._shares(logits)]
        weighted = [loss * weight for loss, weight in zip(losses, self._weights, strict=True)]
        return tf.add_n([*weighted, *(regularization_losses or ())])

    def predictions(self, logits: Any, keys: Sequence[Any] | None = None) -> dict[Any, Any]:
        every = {
            (head.name, key): value
            for head, own in self._shares(logits)
            for key, value in head.predictions(own).items()
        }
        return {key: every[key] for key in keys or every}

    def _metric_ops(self, labels: Any, logits: Any, features: Any) -> dict[str, Any]:
        metrics: dict[str, Any] = {}
        for head, own in self._shares(logits):
            metrics |= head._metric_ops(labels[head.name], own, features)
            metrics[f"loss/{head.name}"] = tf.metrics.mean(
                head.loss(labels[head.name], own, features)
            )
        return metrics

    def _export_outputs(self, predictions: dict[Any, Any]) -> dict[str, Any]:
        outputs: dict[str, Any] = {"predict": PredictOutput(predictions)}
        for head in self._heads:
            own = {key: value for (name, key), value in predictions.items() if name == head.name}
            for key, output in (head._export_outputs(own) or {}).items():
                if key == "serving_default":
                    outputs.setdefault(key, output)
                outputs[str(head.name) if key == "serving_default" else f"{head.name}/{key}"] = (
                    output
                )
        return outputs
