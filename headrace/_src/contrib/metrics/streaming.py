"""`tf.metrics` under its older names, which take the predictions before the labels."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from headrace._src.core import dtypes
from headrace._src.graph.building import convert, op_scope
from headrace._src.graph.tensor import Tensor
from headrace._src.ops.casts import cast
from headrace._src.ops.filling import ones_like
from headrace._src.ops.logic import equal
from headrace._src.ops.reductions import reduce_sum
from headrace._src.ops.scoring import in_top_k
from headrace._src.tf1.metrics import curves, means, outcomes, ranking
from headrace._src.tf1.metrics.state import Metric


def _swapped(metric: Callable[..., Metric]) -> Callable[..., Metric]:
    def streaming(predictions: Any, labels: Any, *args: Any, **kwargs: Any) -> Metric:
        return metric(labels, predictions, *args, **kwargs)

    streaming.__doc__ = metric.__doc__
    return streaming


_FALSE_POSITIVES = "false_positives", "true_negatives"
_FALSE_NEGATIVES = "false_negatives", "true_positives"

streaming_accuracy = _swapped(means.accuracy)
streaming_mean_absolute_error = _swapped(means.mean_absolute_error)
streaming_mean_cosine_distance = _swapped(means.mean_cosine_distance)
streaming_mean_iou = _swapped(means.mean_iou)
streaming_mean_relative_error = _swapped(means.mean_relative_error)
streaming_mean_squared_error = _swapped(means.mean_squared_error)
streaming_root_mean_squared_error = _swapped(means.root_mean_squared_error)
streaming_true_positives = _swapped(outcomes.true_positives)
streaming_true_positives_at_thresholds = _swapped(outcomes.true_positives_at_thresholds)
streaming_true_negatives = _swapped(outcomes.true_negatives)
streaming_true_negatives_at_thresholds = _swapped(outcomes.true_negatives_at_thresholds)
streaming_false_positives = _swapped(outcomes.false_positives)
streaming_false_positives_at_thresholds = _swapped(outcomes.false_positives_at_thresholds)
streaming_false_negatives = _swapped(outcomes.false_negatives)
streaming_false_negatives_at_thresholds = _swapped(outcomes.false_negatives_at_thresholds)
streaming_precision = _swapped(outcomes.precision)
streaming_precision_at_thresholds = _swapped(outcomes.precision_at_thresholds)
streaming_recall = _swapped(outcomes.recall)
streaming_recall_at_thresholds = _swapped(outcomes.recall_at_thresholds)
streaming_auc = _swapped(curves.auc)
streaming_sensitivity_at_specificity = _swapped(curves.sensitivity_at_specificity)
streaming_specificity_at_sensitivity = _swapped(curves.specificity_at_sensitivity)
streaming_sparse_precision_at_k = _swapped(ranking.precision_at_k)
streaming_sparse_recall_at_k = _swapped(ranking.recall_at_k)
streaming_sparse_average_precision_at_k = _swapped(ranking.average_precision_at_k)
streaming_false_positive_rate = _swapped(outcomes.share("false_positive_rate", *_FALSE_POSITIVES))
streaming_false_positive_rate_at_thresholds = _swapped(
    outcomes.at_thresholds("false_positive_rate_at_thresholds", *_FALSE_POSITIVES)
)
streaming_false_negative_rate = _swapped(outcomes.share("false_negative_rate", *_FALSE_NEGATIVES))
streaming_false_negative_rate_at_thresholds = _swapped(
    outcomes.at_thresholds("false_negative_rate_at_thresholds", *_FALSE_NEGATIVES)
)


def streaming_recall_at_k(
    predictions: Any,
    labels: Any,
    k: int,
    weights: Any = None,
    metrics_collections: Any = None,
    updates_collections: Any = None,
    name: str | None = None,
) -> Metric:
    """How often the label is among the `k` best classes."""
    hits = in_top_k(labels, predictions, k)
    return means.mean(
        hits, weights, metrics_collections, updates_collections, name or f"recall_at_{k}"
    )


def streaming_sparse_precision_at_top_k(
    top_k_predictions: Any, labels: Any, *args: Any, **kwargs: Any
) -> Metric:
    """The precision of the given classes. The other arguments start at `class_id`."""
    return ranking.precision_at_top_k(labels, top_k_predictions, None, *args, **kwargs)


def sparse_recall_at_top_k(
    labels: Any, top_k_predictions: Any, *args: Any, **kwargs: Any
) -> Metric:
    """The recall of the given classes. The other arguments start at `class_id`."""
    return ranking.recall_at_top_k(labels, top_k_predictions, None, *args, **kwargs)


def streaming_sparse_average_precision_at_top_k(
    top_k_predictions: Any, labels: Any, *args: Any, **kwargs: Any
) -> Metric:
    """The mean average precision of the given classes. The other arguments start at `weights`."""
    return ranking.average_precision_at_top_k(labels, top_k_predictions, *args, **kwargs)


def aggregate_metrics(*value_update_tuples: Metric) -> tuple[list[Any], list[Any]]:
    """The metrics' values, and their updates."""
    if not value_update_tuples:
        raise ValueError("aggregate_metrics needs at least one metric.")
    values, updates = zip(*value_update_tuples, strict=True)
    return list(values), list(updates)


def aggregate_metric_map(names_to_tuples: dict[Any, Metric]) -> tuple[dict[Any, Any], ...]:
    """The metrics' values by name, and their updates by name."""
    return tuple({name: pair[side] for name, pair in names_to_tuples.items()} for side in (0, 1))


def accuracy(predictions: Any, labels: Any, weights: Any = None, name: str | None = None) -> Tensor:
    """How often the predictions equal the labels, in this batch alone."""
    if (labels := convert(labels)).dtype.is_floating:
        raise ValueError(
            f"labels must be booleans, integers or strings, but are {labels.dtype.name}."
        )
    with op_scope(name, "accuracy", predictions, labels):
        right = cast(equal(predictions, labels), dtypes.float32)
        weights = ones_like(right) * (1.0 if weights is None else cast(weights, dtypes.float32))
        return reduce_sum(right * weights) / reduce_sum(weights)
