"""The metrics of ROC and precision-recall curves, sampled at thresholds."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from headrace._src.frontend.variable_scope import variable_scope
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import unary
from headrace._src.ops.binary import divide_no_nan, maximum, minimum
from headrace._src.ops.gathering import gather
from headrace._src.ops.logic import where
from headrace._src.ops.reductions import argmin, reduce_sum
from headrace._src.ops.unary import log
from headrace._src.tf1.metrics.outcomes import EPSILON, counts_at
from headrace._src.tf1.metrics.state import Metric, metric_of

_AUC_EPSILON = 1e-6

_HEIGHTS: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "trapezoidal": lambda left, right: (left + right) / 2.0,
    "careful_interpolation": lambda left, right: (left + right) / 2.0,
    "minoring": minimum,
    "majoring": maximum,
}


def even_thresholds(count: int) -> list[float]:
    """From just under 0 to just over 1, so that the curve reaches both its ends."""
    return [-EPSILON, *(step / (count - 1) for step in range(1, count - 1)), 1 + EPSILON]


def curve_points(curve: str, tp: Tensor, fn: Tensor, tn: Tensor, fp: Tensor) -> tuple[Tensor, ...]:
    """The x and the y of the curve at each threshold."""
    if curve not in ("ROC", "PR"):
        raise ValueError(f"curve must be 'ROC' or 'PR', but is {curve!r}.")
    recall = (tp + _AUC_EPSILON) / (tp + fn + _AUC_EPSILON)
    if curve == "ROC":
        return fp / (fp + tn + _AUC_EPSILON), recall
    return recall, (tp + _AUC_EPSILON) / (tp + fp + _AUC_EPSILON)


def _interpolated_area(tp: Tensor, fn: Tensor, fp: Tensor) -> Tensor:
    """The area under the PR curve when the counts, not the precision, vary linearly."""
    predicted, gained = tp + fp, tp[:-1] - tp[1:]
    more, fewer = predicted[:-1], predicted[1:]
    slope = divide_no_nan(gained, maximum(more - fewer, 0))
    growth = where((more > 0) & (fewer > 0), divide_no_nan(more, fewer), 1.0)
    areas = slope * (gained + (tp[1:] - slope * fewer) * log(growth))
    return reduce_sum(divide_no_nan(areas, maximum((tp + fn)[1:], 0)))


def auc(
    labels: Any,
    predictions: Any,
    weights: Any = None,
    num_thresholds: int = 200,
    metrics_collections: Any = None,
    updates_collections: Any = None,
    curve: str = "ROC",
    name: str | None = None,
    summation_method: str = "trapezoidal",
    thresholds: Any = None,
) -> Metric:
    """The area under the ROC or the precision-recall curve."""
    if summation_method not in _HEIGHTS:
        raise ValueError(
            f"summation_method must be one of {list(_HEIGHTS)}, but is {summation_method!r}."
        )

    def area(tp: Tensor, fn: Tensor, tn: Tensor, fp: Tensor) -> Tensor:
        if (curve, summation_method) == ("PR", "careful_interpolation"):
            return _interpolated_area(tp, fn, fp)
        x, y = curve_points(curve, tp, fn, tn, fp)
        return reduce_sum((x[:-1] - x[1:]) * _HEIGHTS[summation_method](y[:-1], y[1:]))

    if thresholds is None:
        thresholds = even_thresholds(num_thresholds)
    else:
        thresholds = [-EPSILON, *sorted(thresholds), 1 + EPSILON]
    with variable_scope(name, "auc", (labels, predictions, weights)):
        counts = counts_at(thresholds, labels, predictions, weights)
        return metric_of(area, counts, metrics_collections, updates_collections)


def check_share(name: str, value: float) -> None:
    if not 0 <= value <= 1:
        raise ValueError(f"{name} must be between 0 and 1, but is {value}.")


def sensitivity_at_specificity(
    labels: Any,
    predictions: Any,
    specificity: float,
    weights: Any = None,
    num_thresholds: int = 200,
    metrics_collections: Any = None,
    updates_collections: Any = None,
    name: str | None = None,
) -> Metric:
    """The recall at the lowest threshold whose specificity is nearest the one given."""
    check_share("specificity", specificity)

    def formula(tp: Tensor, fn: Tensor, tn: Tensor, fp: Tensor) -> Tensor:
        nearest = argmin(unary.abs(tn / (tn + fp + EPSILON) - specificity), 0)
        return gather(tp / (tp + fn + EPSILON), nearest)

    with variable_scope(name, "sensitivity_at_specificity", (predictions, labels, weights)):
        counts = counts_at(even_thresholds(num_thresholds), labels, predictions, weights)
        return metric_of(formula, counts, metrics_collections, updates_collections)


def specificity_at_sensitivity(
    labels: Any,
    predictions: Any,
    sensitivity: float,
    weights: Any = None,
    num_thresholds: int = 200,
    metrics_collections: Any = None,
    updates_collections: Any = None,
    name: str | None = None,
) -> Metric:
    """The specificity at the highest threshold whose recall is nearest the one given."""
    check_share("sensitivity", sensitivity)

    def formula(tp: Tensor, fn: Tensor, tn: Tensor, fp: Tensor) -> Tensor:
        nearest = argmin(unary.abs(tp / (tp + fn + EPSILON) - sensitivity)[::-1], 0)
        return gather((tn / (tn + fp + EPSILON))[::-1], nearest)

    thresholds = [*even_thresholds(num_thresholds)[:-1], 1 - EPSILON]
    with variable_scope(name, "specificity_at_sensitivity", (predictions, labels, weights)):
        counts = counts_at(thresholds, labels, predictions, weights)
        return metric_of(formula, counts, metrics_collections, updates_collections)
