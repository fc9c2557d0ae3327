"""The metrics that are means."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from headrace._src.core import dtypes
from headrace._src.frontend.variable_scope import variable_scope
from headrace._src.graph.building import convert
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import unary
from headrace._src.ops.binary import divide_no_nan, maximum, squared_difference
from headrace._src.ops.casts import cast
from headrace._src.ops.filling import eye
from headrace._src.ops.logic import equal, less
from headrace._src.ops.reductions import count_nonzero, reduce_mean, reduce_sum
from headrace._src.ops.scoring import confusion_matrix
from headrace._src.ops.segments import unsorted_segment_sum
from headrace._src.ops.shaping import reshape
from headrace._src.ops.unary import sqrt
from headrace._src.tf1.metrics.state import (
    Metric,
    collected,
    metric_of,
    paired,
    running_total,
    weights_for,
)


def mean(
    values: Any,
    weights: Any = None,
    metrics_collections: Any = None,
    updates_collections: Any = None,
    name: str | None = None,
) -> Metric:
    """The weighted mean of all the values."""
    with variable_scope(name, "mean", (values, weights)):
        values = cast(convert(values), dtypes.float32)
        weights = weights_for(values, weights)
        totals = [
            running_total("total", reduce_sum(values * weights)),
            running_total("count", reduce_sum(weights), needs=[values]),
        ]
        return metric_of(_ratio, totals, metrics_collections, updates_collections)


def _ratio(total: Tensor, count: Tensor) -> Tensor:
    return divide_no_nan(total, maximum(count, 0))


def mean_tensor(
    values: Any,
    weights: Any = None,
    metrics_collections: Any = None,
    updates_collections: Any = None,
    name: str | None = None,
) -> Metric:
    """The weighted mean of each item over the batches."""
    with variable_scope(name, "mean", (values, weights)):
        values = cast(convert(values), dtypes.float32)
        weights = weights_for(values, weights)
        totals = [
            running_total("total_tensor", values * weights, values.shape),
            running_total("count_tensor", weights, values.shape, [values]),
        ]
        return metric_of(_ratio, totals, metrics_collections, updates_collections)


def _mean_of(default_name: str, score: Callable[..., Tensor], doc: str) -> Callable[..., Metric]:
    def metric(
        labels: Any,
        predictions: Any,
        weights: Any = None,
        metrics_collections: Any = None,
        updates_collections: Any = None,
        name: str | None = None,
    ) -> Metric:
        scores = score(*paired(labels, predictions))
        return mean(scores, weights, metrics_collections, updates_collections, name or default_name)

    metric.__name__, metric.__doc__ = default_name, doc
    return metric


accuracy = _mean_of(
    "accuracy",
    lambda labels, predictions: equal(labels, cast(predictions, labels.dtype)),
    "How often the predictions equal the labels.",
)
mean_absolute_error = _mean_of(
    "mean_absolute_error",
    lambda labels, predictions: unary.abs(predictions - labels),
    "The mean distance of the predictions from the labels.",
)
mean_squared_error = _mean_of(
    "mean_squared_error", squared_difference, "The mean of the errors' squares."
)


def root_mean_squared_error(
    labels: Any,
    predictions: Any,
    weights: Any = None,
    metrics_collections: Any = None,
    updates_collections: Any = None,
    name: str | None = None,
) -> Metric:
    """The square root of `mean_squared_error`."""
    squared = mean_squared_error(
        labels, predictions, weights, name=name or "root_mean_squared_error"
    )
    return collected(sqrt(squared[0]), sqrt(squared[1]), metrics_collections, updates_collections)


def mean_relative_error(
    labels: Any,
    predictions: Any,
    normalizer: Any,
    weights: Any = None,
    metrics_collections: Any = None,
    updates_collections: Any = None,
    name: str | None = None,
) -> Metric:
    """The mean of the absolute errors over `normalizer`. Where that is 0, so is the error."""
    labels, predictions = paired(labels, predictions)
    normalizer, errors = paired(normalizer, unary.abs(labels - predictions))
    name = name or "mean_relative_error"
    return mean(
        divide_no_nan(errors, normalizer), weights, metrics_collections, updates_collections, name
    )


def mean_cosine_distance(
    labels: Any,
    predictions: Any,
    dim: int,
    weights: Any = None,
    metrics_collections: Any = None,
    updates_collections: Any = None,
    name: str | None = None,
) -> Metric:
    """One less the mean dot product along `dim`, of vectors that have unit length already."""
    labels, predictions = paired(labels, predictions)
    products = reduce_sum(labels * predictions, [dim], keepdims=True)
    value, update = mean(products, weights, name=name or "mean_cosine_distance")
    return collected(1.0 - value, 1.0 - update, metrics_collections, updates_collections)


def percentage_below(
    values: Any,
    threshold: Any,
    weights: Any = None,
    metrics_collections: Any = None,
    updates_collections: Any = None,
    name: str | None = None,
) -> Metric:
    """The share of the values that are less than `threshold`."""
    name = name or "percentage_below_threshold"
    return mean(less(values, threshold), weights, metrics_collections, updates_collections, name)


def flat_classes(labels: Any, predictions: Any, weights: Any, dtype: Any) -> list[Tensor]:
    """Vectors of the labels, the predictions and their weights."""
    labels, predictions = (reshape(cast(x, dtypes.int64), [-1]) for x in (labels, predictions))
    labels, predictions = paired(labels, predictions)
    if weights is not None and convert(weights).ndim != 0:
        weights = reshape(weights, [-1])
    return [labels, predictions, weights_for(labels, weights, dtype)]


def mean_iou(
    labels: Any,
    predictions: Any,
    num_classes: int,
    weights: Any = None,
    metrics_collections: Any = None,
    updates_collections: Any = None,
    name: str | None = None,
) -> Metric:
    """The mean intersection over union of the classes seen. The update gives the confusions."""
    with variable_scope(name, "mean_iou", (predictions, labels, weights)):
        labels, predictions, weights = flat_classes(labels, predictions, weights, dtypes.float64)
        batch = confusion_matrix(labels, predictions, num_classes, weights, dtypes.float64)
        total = running_total("total_confusion_matrix", batch, [num_classes] * 2)
        counts = cast(total.before, dtypes.float32)
        both = reduce_sum(counts * eye(num_classes), 0)
        either = reduce_sum(counts, 0) + reduce_sum(counts, 1) - both
        seen = count_nonzero(either, dtype=dtypes.float32)
        value = divide_no_nan(reduce_sum(divide_no_nan(both, either)), seen, name="mean_iou")
        return collected(value, total.after, metrics_collections, updates_collections)


def mean_per_class_accuracy(
    labels: Any,
    predictions: Any,
    num_classes: int,
    weights: Any = None,
    metrics_collections: Any = None,
    updates_collections: Any = None,
    name: str | None = None,
) -> Metric:
    """The mean of the classes' accuracies. The update gives that of each class."""
    with variable_scope(name, "mean_accuracy", (predictions, labels, weights)):
        labels, predictions, weights = flat_classes(labels, predictions, weights, dtypes.float32)
        right = weights * cast(equal(labels, predictions), dtypes.float32)
        total, count = (
            running_total(key, unsorted_segment_sum(x, labels, num_classes), [num_classes])
            for key, x in (("total", weights), ("count", right))
        )
        value = reduce_mean(_ratio(count.before, total.before), name="mean_accuracy")
        update = _ratio(count.after, total.after)
        return collected(value, update, metrics_collections, updates_collections)
