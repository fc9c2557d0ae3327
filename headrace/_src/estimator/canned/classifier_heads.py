"""Heads for two classes, for one of many, and for any of many."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

import headrace.compat.v1 as tf
from headrace._src.estimator.canned.head import MEAN, WeightedHead, with_width
from headrace._src.estimator.export_outputs import (
    ClassificationOutput,
    PredictOutput,
    RegressionOutput,
)
from headrace._src.tf1.columns.entries import Entries


class ClassifierHead(WeightedHead):
    area_method = "careful_interpolation"
    """How the area under a precision-recall curve is summed. TensorFlow 1 used trapezoids."""

    def _set_classes(self, count: int, vocabulary: Any, thresholds: Any = None) -> None:
        if vocabulary is not None and len(vocabulary) != count:
            raise ValueError(f"label_vocabulary has {len(vocabulary)} labels for {count} classes.")
        self._thresholds = tuple(thresholds or ())
        if not all(0 < threshold < 1 for threshold in self._thresholds):
            raise ValueError(f"thresholds must be between 0 and 1, but are {thresholds}.")
        self._count, self._vocabulary = count, vocabulary
        self._class_names = list(map(str, range(count)) if vocabulary is None else vocabulary)

    def _ids(self, labels: Any) -> Any:
        """Labels that are names, looked up."""
        if (labels.dtype is tf.string) != (self._vocabulary is not None):
            raise ValueError(
                "Labels must be strings if there is a label_vocabulary, and otherwise numbers. "
                f"They are {labels.dtype.name}."
            )
        if self._vocabulary is None:
            return labels
        names = tf.lookup.KeyValueTensorInitializer(self._class_names, np.arange(self._count))
        return tf.lookup.StaticHashTable(names, -1).lookup(labels)

    def _for_each_example(self, row: Any, logits: Any) -> Any:
        return tf.tile(tf.constant([row]), [tf.shape(logits)[0], 1])

    def _choices(self, logits: Any) -> dict[str, Any]:
        """From a logit for each class."""
        ids = tf.argmax(logits, -1)[..., None]
        return {
            "probabilities": tf.nn.softmax(logits),
            "class_ids": ids,
            "classes": tf.gather(self._class_names, ids),
            "all_class_ids": self._for_each_example(list(range(self._count)), logits),
            "all_classes": self._for_each_example(self._class_names, logits),
        }

    def _export_outputs(self, predictions: dict[Any, Any]) -> dict[str, Any]:
        scores = predictions["probabilities"]
        output = ClassificationOutput(scores, self._for_each_example(self._class_names, scores))
        everything = PredictOutput(predictions)
        return {"serving_default": output, "classification": output, "predict": everything}

    def _curves(self, labels: Any, scores: Any, weights: Any, suffix: str = "") -> dict[str, Any]:
        options = {"curve": "PR", "summation_method": self.area_method}
        return {
            f"auc{suffix}": tf.metrics.auc(labels, scores, weights),
            f"auc_precision_recall{suffix}": tf.metrics.auc(labels, scores, weights, **options),
        }

    def _at_thresholds(self, labels: Any, scores: Any, weights: Any) -> dict[str, Any]:
        return {
            f"{name}/positive_threshold_{threshold:g}": metric
            for threshold in self._thresholds
            for name, metric in _of_decisions(labels, scores > threshold, weights).items()
        }


def _of_decisions(labels: Any, decisions: Any, weights: Any) -> dict[str, Any]:
    arguments = labels, tf.cast(decisions, tf.float32), weights
    return {
        name: getattr(tf.metrics, name)(*arguments) for name in ("accuracy", "precision", "recall")
    }


def _in_range(labels: Any, last: int) -> Any:
    message = f"Labels must be from 0 to {last}, or in the label_vocabulary."
    with tf.control_dependencies(
        [tf.Assert(tf.reduce_all((labels >= 0) & (labels <= last)), [message])]
    ):
        return tf.identity(labels)


class BinaryClassHead(ClassifierHead):
    """One logit, for the class 1, and sigmoid cross entropy."""

    def __init__(
        self,
        weight_column: Any = None,
        thresholds: Sequence[float] | None = None,
        label_vocabulary: Sequence[str] | None = None,
        loss_reduction: str = MEAN,
        loss_fn: Any = None,
        name: str | None = None,
    ) -> None:
        super().__init__(1, weight_column, loss_reduction, loss_fn, name)
        self._set_classes(2, label_vocabulary, thresholds)

    def _labels(self, labels: Any) -> Any:
        return _in_range(tf.cast(self._ids(with_width(labels, 1)), tf.float32), 1)

    def _default_losses(self, labels: Any, logits: Any) -> Any:
        return tf.nn.sigmoid_cross_entropy_with_logits(labels=labels, logits=logits)

    def _predictions(self, logits: Any) -> dict[str, Any]:
        both = tf.concat([tf.zeros_like(logits), logits], -1)
        return {"logits": logits, "logistic": tf.sigmoid(logits), **self._choices(both)}

    def _metrics(self, labels: Any, predictions: dict[str, Any], weights: Any) -> dict[str, Any]:
        scores, share = predictions["logistic"], tf.metrics.mean(labels, weights)
        return {
            **_of_decisions(labels, predictions["class_ids"], weights),
            **self._curves(labels, scores, weights),
            **self._at_thresholds(labels, scores, weights),
            "label/mean": share,
            "prediction/mean": tf.metrics.mean(scores, weights),
            "accuracy_baseline": tuple(tf.maximum(x, 1 - x) for x in share),
        }

    def _export_outputs(self, predictions: dict[Any, Any]) -> dict[str, Any]:
        regression = RegressionOutput(predictions["logistic"])
        return {**super()._export_outputs(predictions), "regression": regression}


class MultiClassHead(ClassifierHead):
    """A logit for each class, and softmax cross entropy."""

    def __init__(
        self,
        n_classes: int,
        weight_column: Any = None,
        label_vocabulary: Sequence[str] | None = None,
        loss_reduction: str = MEAN,
        loss_fn: Any = None,
        name: str | None = None,
    ) -> None:
        if n_classes is None or n_classes <= 2:
            raise ValueError(f"n_classes must be above 2 here, but is {n_classes}.")
        super().__init__(n_classes, weight_column, loss_reduction, loss_fn, name)
        self._set_classes(n_classes, label_vocabulary)

    def _labels(self, labels: Any) -> Any:
        ids = self._ids(with_width(labels, 1))
        if not ids.dtype.is_integer:
            raise ValueError(f"Labels must be integers, but are {ids.dtype.name}.")
        return _in_range(tf.cast(ids, tf.int64), self._count - 1)

    def _default_losses(self, labels: Any, logits: Any) -> Any:
        losses = tf.nn.sparse_softmax_cross_entropy_with_logits(
            labels=labels[..., 0], logits=logits
        )
        return losses[..., None]

    def _predictions(self, logits: Any) -> dict[str, Any]:
        return {"logits": logits, **self._choices(logits)}

    def _metrics(self, labels: Any, predictions: dict[str, Any], weights: Any) -> dict[str, Any]:
        return {"accuracy": tf.metrics.accuracy(labels, predictions["class_ids"], weights)}


class MultiLabelHead(ClassifierHead):
    """A yes or no for each class. Labels are rows of 0 and 1, or a SparseTensor of classes."""

    def __init__(
        self,
        n_classes: int,
        weight_column: Any = None,
        thresholds: Sequence[float] | None = None,
        label_vocabulary: Sequence[str] | None = None,
        loss_reduction: str = MEAN,
        loss_fn: Any = None,
        classes_for_class_based_metrics: Sequence[Any] | None = None,
        name: str | None = None,
    ) -> None:
        if n_classes is None or n_classes < 2:
            raise ValueError(f"n_classes must be 2 or more, but is {n_classes}.")
        super().__init__(n_classes, weight_column, loss_reduction, loss_fn, name)
        self._set_classes(n_classes, label_vocabulary, thresholds)
        chosen = classes_for_class_based_metrics or ()
        self._watched = [self._class_names.index(x) if isinstance(x, str) else x for x in chosen]

    def _labels(self, labels: Any) -> Any:
        if not isinstance(labels, tf.SparseTensor):
            return _in_range(tf.cast(with_width(labels, self._count), tf.float32), 1)
        entries = Entries.of(labels)
        ids = _in_range(self._ids(entries.values), self._count - 1)
        return tf.minimum(entries.with_ids(ids).counts(self._count), 1.0)

    def _default_losses(self, labels: Any, logits: Any) -> Any:
        losses = tf.nn.sigmoid_cross_entropy_with_logits(labels=labels, logits=logits)
        return tf.reduce_mean(losses, -1, keepdims=True)

    def _predictions(self, logits: Any) -> dict[str, Any]:
        return {"logits": logits, "probabilities": tf.sigmoid(logits)}

    def _metrics(self, labels: Any, predictions: dict[str, Any], weights: Any) -> dict[str, Any]:
        scores = predictions["probabilities"]
        metrics = self._curves(labels, scores, weights) | self._at_thresholds(
            labels, scores, weights
        )
        for at in self._watched:
            suffix = f"/class{at}" if self._vocabulary is None else f"/{self._class_names[at]}"
            own = scores[..., at : at + 1]
            metrics |= self._curves(labels[..., at : at + 1], own, weights, suffix)
            metrics[f"probability_mean{suffix}"] = tf.metrics.mean(own, weights)
        return metrics
