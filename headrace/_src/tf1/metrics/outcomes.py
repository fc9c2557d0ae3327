"""The metrics of yes-or-no predictions: counts of the four outcomes, and ratios of those."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from headrace._src.core import dtypes
from headrace._src.frontend.variable_scope import variable_scope
from headrace._src.graph.scopes import control_dependencies
from headrace._src.graph.tensor import Tensor
from headrace._src.ops.assertions import require
from headrace._src.ops.binary import divide_no_nan
from headrace._src.ops.casts import cast
from headrace._src.ops.logic import equal
from headrace._src.ops.reductions import reduce_all, reduce_sum
from headrace._src.ops.shaping import reshape
from headrace._src.ops.sources import constant, identity
from headrace._src.tf1.metrics.state import (
    Metric,
    Total,
    metric_of,
    paired,
    running_total,
    weights_for,
)

EPSILON = 1e-7

OUTCOMES = {
    "true_positives": (True, True),
    "false_negatives": (True, False),
    "true_negatives": (False, False),
    "false_positives": (False, True),
}
"""The label and the prediction of each."""


def _weight_of(outcome: str, labels: Tensor, predicted: Tensor, weights: Tensor) -> Tensor:
    label, prediction = OUTCOMES[outcome]
    return cast(equal(labels, label) & equal(predicted, prediction), weights.dtype) * weights


def _count(outcome: str, labels: Any, predictions: Any, weights: Any) -> Total:
    labels, predictions = paired(labels, predictions, dtypes.bool_)
    hits = _weight_of(outcome, labels, predictions, weights_for(predictions, weights))
    return running_total("count", reduce_sum(hits))


def counts_at(
    thresholds: Any, labels: Any, predictions: Any, weights: Any, outcomes: Iterable[str] = OUTCOMES
) -> list[Total]:
    """For each outcome, its count at each threshold that a prediction must exceed."""
    labels, predictions = paired(labels, predictions)
    predictions = cast(predictions, dtypes.float32)
    in_range = reduce_all((predictions >= 0) & (predictions <= 1))
    with control_dependencies([require(in_range, ["predictions must be in [0, 1]"])]):
        predicted = reshape(predictions, [1, -1]) > constant(thresholds, dtypes.float32)[:, None]
    weights = reshape(weights_for(predictions, weights), [1, -1])
    labels = reshape(cast(labels, dtypes.bool_), [1, -1])
    sums = {key: reduce_sum(_weight_of(key, labels, predicted, weights), 1) for key in outcomes}
    return [running_total(key, amount, [len(thresholds)]) for key, amount in sums.items()]


def _counter(outcome: str) -> Callable[..., Metric]:
    def metric(
        labels: Any,
        predictions: Any,
        weights: Any = None,
        metrics_collections: Any = None,
        updates_collections: Any = None,
        name: str | None = None,
    ) -> Metric:
        with variable_scope(name, outcome, (predictions, labels, weights)):
            total = _count(outcome, labels, predictions, weights)
            return metric_of(identity, [total], metrics_collections, updates_collections)

    metric.__name__, metric.__doc__ = outcome, f"The weight of the {outcome.replace('_', ' ')}."
    return metric


def share(default_name: str, part: str, rest: str) -> Callable[..., Metric]:
    """The metric that is one outcome's share of two."""

    def metric(
        labels: Any,
        predictions: Any,
        weights: Any = None,
        metrics_collections: Any = None,
        updates_collections: Any = None,
        name: str | None = None,
    ) -> Metric:
        with variable_scope(name, default_name, (predictions, labels, weights)):
            counts = [_counter(key)(labels, predictions, weights) for key in (part, rest)]
            return metric_of(
                lambda a, b: divide_no_nan(a, a + b),
                counts,
                metrics_collections,
                updates_collections,
            )

    metric.__name__, metric.__doc__ = default_name, f"{part} / ({part} + {rest})."
    return metric


def at_thresholds(default_name: str, *outcomes: str) -> Callable[..., Metric]:
    """The metric that is one outcome's count, or its share of two, at each threshold."""

    def formula(part: Tensor, rest: Tensor | None = None) -> Tensor:
        return part if rest is None else part / (EPSILON + part + rest)

    def metric(
        labels: Any,
        predictions: Any,
        thresholds: Any,
        weights: Any = None,
        metrics_collections: Any = None,
        updates_collections: Any = None,
        name: str | None = None,
    ) -> Metric:
        with variable_scope(name, default_name, (predictions, labels, weights)):
            counts = counts_at(thresholds, labels, predictions, weights, outcomes)
            return metric_of(formula, counts, metrics_collections, updates_collections)

    metric.__doc__ = f"The {default_name.removesuffix('_at_thresholds')} at each threshold."
    return metric


true_positives, false_negatives, true_negatives, false_positives = map(_counter, OUTCOMES)
true_positives_at_thresholds = at_thresholds("true_positives", "true_positives")
false_negatives_at_thresholds = at_thresholds("false_negatives", "false_negatives")
true_negatives_at_thresholds = at_thresholds("true_negatives", "true_negatives")
false_positives_at_thresholds = at_thresholds("false_positives", "false_positives")
precision = share("precision", "true_positives", "false_positives")
recall = share("recall", "true_positives", "false_negatives")
precision_at_thresholds = at_thresholds(
    "precision_at_thresholds", "true_positives", "false_positives"
)
recall_at_thresholds = at_thresholds("recall_at_thresholds", "true_positives", "false_negatives")
