"""More metrics of the ROC and precision-recall curves."""

from __future__ import annotations

from typing import Any, NamedTuple

from headrace._src.contrib.metrics.statistics import streaming_concat
from headrace._src.core import dtypes
from headrace._src.frontend.variable_scope import variable_scope
from headrace._src.graph.building import convert
from headrace._src.graph.tensor import Tensor
from headrace._src.library.clipping import clip_by_value
from headrace._src.ops import unary
from headrace._src.ops.binary import divide_no_nan, maximum
from headrace._src.ops.casts import cast
from headrace._src.ops.filling import linspace
from headrace._src.ops.gathering import gather
from headrace._src.ops.grouping import group
from headrace._src.ops.joining import pad, stack, unstack
from headrace._src.ops.logic import where
from headrace._src.ops.partitions import unique
from headrace._src.ops.reductions import argmin, count_nonzero, reduce_max, reduce_sum
from headrace._src.ops.scans import cumsum
from headrace._src.ops.segments import unsorted_segment_sum
from headrace._src.ops.shaping import reshape, size
from headrace._src.ops.sorting import argsort
from headrace._src.ops.unary import floor
from headrace._src.tf1.layers.contents import collect_once
from headrace._src.tf1.metrics.curves import check_share, curve_points, even_thresholds
from headrace._src.tf1.metrics.outcomes import EPSILON, counts_at
from headrace._src.tf1.metrics.state import (
    Metric,
    Total,
    collected,
    metric_of,
    paired,
    running_total,
    weights_for,
)


def _of_counts(formula: Any, default_name: str, given: dict[str, Any]) -> Metric:
    """A formula of the four outcomes' counts, for a metric that was given these arguments."""
    inputs = given["labels"], given["predictions"], given["weights"]
    with variable_scope(given["name"], default_name, inputs):
        counts = counts_at(even_thresholds(given["num_thresholds"]), *inputs)
        return metric_of(
            formula, counts, given["metrics_collections"], given["updates_collections"]
        )


def _precision_and_recall(tp: Tensor, fn: Tensor, tn: Tensor, fp: Tensor) -> tuple[Tensor, Tensor]:
    return tp / (tp + fp + EPSILON), tp / (tp + fn + EPSILON)


def f1_score(
    labels: Any,
    predictions: Any,
    weights: Any = None,
    num_thresholds: int = 200,
    metrics_collections: Any = None,
    updates_collections: Any = None,
    name: str | None = None,
) -> Metric:
    """The best harmonic mean of precision and recall at any threshold."""

    def formula(*counts: Tensor) -> Tensor:
        precision, recall = _precision_and_recall(*counts)
        return reduce_max(2 * precision * recall / (precision + recall + EPSILON))

    return _of_counts(formula, "f1", locals())


def precision_at_recall(
    labels: Any,
    predictions: Any,
    target_recall: float,
    weights: Any = None,
    num_thresholds: int = 200,
    metrics_collections: Any = None,
    updates_collections: Any = None,
    name: str | None = None,
) -> Metric:
    """The precision at the highest threshold whose recall is at least the one given."""
    check_share("target_recall", target_recall)

    def formula(*counts: Tensor) -> Tensor:
        precision, recall = _precision_and_recall(*counts)
        enough = count_nonzero(recall >= target_recall - EPSILON, dtype=dtypes.int32)
        return precision[maximum(enough - 1, 0)]

    return _of_counts(formula, "precision_at_recall", locals())


def recall_at_precision(
    labels: Any,
    predictions: Any,
    precision: float,
    weights: Any = None,
    num_thresholds: int = 200,
    metrics_collections: Any = None,
    updates_collections: Any = None,
    name: str | None = None,
    strict_mode: bool = False,
) -> Metric:
    """The recall where the precision is nearest the one given, or if strict, first reaches it."""
    check_share("precision", precision)

    def formula(*counts: Tensor) -> Tensor:
        found, recall = _precision_and_recall(*counts)
        if strict_mode:
            return reduce_max(where(found >= precision, recall, 0.0))
        return gather(recall, argmin(unary.abs(found - precision), 0))

    return _of_counts(formula, "recall_at_precision", locals())


def streaming_curve_points(
    labels: Any = None,
    predictions: Any = None,
    weights: Any = None,
    num_thresholds: int = 200,
    metrics_collections: Any = None,
    updates_collections: Any = None,
    curve: str = "ROC",
    name: str | None = None,
) -> Metric:
    """The x and the y of the curve at each threshold, as the rows of a matrix."""
    return _of_counts(
        lambda *counts: stack(curve_points(curve, *counts), 1), "curve_points", locals()
    )


class PrecisionRecallData(NamedTuple):
    """What `precision_recall_at_equal_thresholds` gives, with an item for each threshold."""

    tp: Tensor
    fp: Tensor
    tn: Tensor
    fn: Tensor
    precision: Tensor
    recall: Tensor
    thresholds: Tensor


def _histograms(bins: Tensor, labels: Tensor, weights: Tensor, count: int) -> list[Total]:
    """The weight in each bin of the true labels, and of the false ones."""
    bins = reshape(clip_by_value(cast(floor(bins), dtypes.int32), 0, count - 1), [-1])
    true = cast(cast(labels, dtypes.bool_), weights.dtype) * weights
    return [
        running_total(name, unsorted_segment_sum(reshape(x, [-1]), bins, count), [count])
        for name, x in (("true_buckets", true), ("false_buckets", weights - true))
    ]


def precision_recall_at_equal_thresholds(
    labels: Any,
    predictions: Any,
    weights: Any = None,
    num_thresholds: int | None = None,
    use_locking: bool | None = None,
    name: str | None = None,
) -> tuple[PrecisionRecallData, Any]:
    """The counts, precision and recall at thresholds from 0 to 1, in time linear in the data."""
    count = 201 if num_thresholds is None else num_thresholds
    with variable_scope(
        name, "precision_recall_at_equal_thresholds", (labels, predictions, weights)
    ):
        labels, predictions = paired(labels, predictions)
        weights = weights_for(predictions, weights, dtypes.float64)
        totals = _histograms(predictions * (count - 1), labels, weights, count)
        tp, fp = (cumsum(total.before, reverse=True) for total in totals)
        tn, fn = fp[0] - fp, tp[0] - tp
        precision, recall = (tp / maximum(EPSILON, tp + other) for other in (fp, fn))
        parts = (tp, fp, tn, fn, precision, recall, linspace(0.0, 1.0, count))
        data = PrecisionRecallData(*(cast(part, predictions.dtype) for part in parts))
        return data, group(*(total.after for total in totals))


def _area_from_bins(true: Tensor, false: Tensor) -> Tensor:
    """The chance that a true example outranks a false one, where a shared bin counts half."""
    wins = reduce_sum(false * (cumsum(true, reverse=True) - true / 2))
    return divide_no_nan(wins, reduce_sum(true) * reduce_sum(false))


def auc_using_histogram(
    boolean_labels: Any,
    scores: Any,
    score_range: Any,
    nbins: int = 100,
    collections: Any = None,
    check_shape: bool = True,
    name: str | None = None,
) -> Metric:
    """The area under the ROC curve, from histograms of the scores over a range."""
    with variable_scope(name, "auc_using_histogram", (boolean_labels, scores, score_range)):
        labels, scores = paired(boolean_labels, scores)
        low, high = unstack(cast(score_range, scores.dtype), 2)
        totals = _histograms(
            (scores - low) / (high - low) * nbins, labels, weights_for(scores, None), nbins
        )
        for total in totals:
            for key in collections or ():
                collect_once(key, total.before)
        value = _area_from_bins(*(convert(total.before) for total in totals))
        return value, group(*(total.after for total in totals))


def streaming_dynamic_auc(
    labels: Any,
    predictions: Any,
    curve: str = "ROC",
    metrics_collections: Any = (),
    updates_collections: Any = (),
    name: str | None = None,
    weights: Any = None,
) -> Metric:
    """The area under the curve with a threshold at each prediction, all of which are kept."""
    if curve not in ("ROC", "PR"):
        raise ValueError(f"curve must be 'ROC' or 'PR', but is {curve!r}.")
    with variable_scope(name, "dynamic_auc", (labels, predictions, weights)):
        labels, predictions = paired(labels, predictions, dtypes.float64)
        columns = (labels, predictions, weights_for(predictions, weights, dtypes.float64))
        kept, update = streaming_concat(stack([reshape(x, [-1]) for x in columns], 1))
        labels, predictions, weights = unstack(gather(kept, argsort(kept[:, 1])), 3, 1)
        levels, bins = unique(predictions)
        true, false = (
            unsorted_segment_sum(x * weights, bins, size(levels)) for x in (labels, 1 - labels)
        )
        if curve == "ROC":
            value = _area_from_bins(true, false)
        else:
            tp, fp = (pad(cumsum(x, reverse=True), [[0, 1]]) for x in (true, false))
            precision = where(tp + fp > 0, divide_no_nan(tp, tp + fp), 1.0)
            value = divide_no_nan(reduce_sum(true * (precision[:-1] + precision[1:]) / 2), tp[0])
            value = where(fp[0] > 0, value, 0.0)
        return collected(value, group(update), metrics_collections, updates_collections)
