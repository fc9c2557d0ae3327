"""Counts, correlations, agreement, and keeping every value."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from headrace._src.core import dtypes, shapes
from headrace._src.frontend.control_flow import cond
from headrace._src.frontend.variable_functions import assign, scatter_update
from headrace._src.frontend.variable_scope import variable_scope
from headrace._src.graph.building import convert
from headrace._src.graph.scopes import control_dependencies
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import filling
from headrace._src.ops.binary import divide_no_nan
from headrace._src.ops.casts import cast
from headrace._src.ops.contractions import trace
from headrace._src.ops.filling import zeros
from headrace._src.ops.joining import concat
from headrace._src.ops.logic import where
from headrace._src.ops.reductions import reduce_sum
from headrace._src.ops.scoring import confusion_matrix
from headrace._src.ops.shaping import shape, transpose
from headrace._src.ops.sources import identity
from headrace._src.ops.unary import sqrt
from headrace._src.tf1.metrics.means import flat_classes
from headrace._src.tf1.metrics.state import (
    Metric,
    collected,
    metric_of,
    metric_variable,
    paired,
    running_total,
    weights_for,
)


def count(
    values: Any,
    weights: Any = None,
    metrics_collections: Any = None,
    updates_collections: Any = None,
    name: str | None = None,
) -> Metric:
    """The number of values, or their weight."""
    with variable_scope(name, "count", (values, weights)):
        total = running_total("count", reduce_sum(weights_for(convert(values), weights)))
        return metric_of(identity, [total], metrics_collections, updates_collections)


def streaming_covariance(
    predictions: Any,
    labels: Any,
    weights: Any = None,
    metrics_collections: Any = None,
    updates_collections: Any = None,
    name: str | None = None,
) -> Metric:
    """The unbiased covariance, with weights as frequencies. It is NaN until they sum to over 1."""

    def formula(n: Tensor, x: Tensor, y: Tensor, xy: Tensor) -> Tensor:
        return cast(where(n > 1, (xy - x * y / n) / (n - 1), math.nan), dtypes.float32)

    with variable_scope(name, "covariance", (predictions, labels, weights)):
        # Plain sums cancel, but in float64 they keep more digits than float32 data has.
        y, x = paired(labels, predictions, dtypes.float64)
        weights = weights_for(x, weights, dtypes.float64)
        terms = {"count": 1.0, "predictions": x, "labels": y, "products": x * y}
        totals = [running_total(key, reduce_sum(weights * term)) for key, term in terms.items()]
        return metric_of(formula, totals, metrics_collections, updates_collections)


def streaming_pearson_correlation(
    predictions: Any,
    labels: Any,
    weights: Any = None,
    metrics_collections: Any = None,
    updates_collections: Any = None,
    name: str | None = None,
) -> Metric:
    """The correlation coefficient of the predictions and the labels."""
    with variable_scope(name, "pearson_r", (predictions, labels, weights)):
        y, x = paired(labels, predictions)
        parts = [streaming_covariance(a, b, weights) for a, b in ((x, y), (x, x), (y, y))]
        return metric_of(
            lambda xy, xx, yy: xy / (sqrt(xx) * sqrt(yy)),
            parts,
            metrics_collections,
            updates_collections,
        )


def cohen_kappa(
    labels: Any,
    predictions_idx: Any,
    num_classes: int,
    weights: Any = None,
    metrics_collections: Any = None,
    updates_collections: Any = None,
    name: str | None = None,
) -> Metric:
    """How much of the way from chance to full agreement the predictions come."""
    if num_classes < 2:
        raise ValueError(f"num_classes must be at least 2, but is {num_classes}.")

    def formula(counts: Tensor) -> Tensor:
        total = reduce_sum(counts)
        chance = divide_no_nan(reduce_sum(reduce_sum(counts, 0) * reduce_sum(counts, 1)), total)
        return divide_no_nan(trace(counts) - chance, total - chance)

    with variable_scope(name, "cohen_kappa", (labels, predictions_idx, weights)):
        labels, predictions, weights = flat_classes(
            labels, predictions_idx, weights, dtypes.float64
        )
        batch = confusion_matrix(labels, predictions, num_classes, weights, dtypes.float64)
        total = running_total("confusions", batch, [num_classes] * 2)
        return metric_of(formula, [total], metrics_collections, updates_collections)


def streaming_concat(
    values: Any,
    axis: int = 0,
    max_size: int | None = None,
    metrics_collections: Any = None,
    updates_collections: Any = None,
    name: str | None = None,
) -> Metric:
    """All the batches, joined along an axis, up to `max_size`. The update gives the new size."""
    with variable_scope(name, "streaming_concat", (values,)):
        if (dims := (values := convert(values)).spec.shape) is None:
            raise ValueError("streaming_concat needs to know the rank of its values.")
        axis = shapes.normalize_axis(axis, len(dims))
        order = [axis, *(other for other in range(len(dims)) if other != axis)]
        if None in (row := [dims[other] for other in order[1:]]):
            raise ValueError(
                f"Only axis {axis} may be of unknown size, but the shape is {values.shape}."
            )
        kept = metric_variable([0, *row], values.dtype, False, "array", [None, *row])
        size = metric_variable([], dtypes.int32, name="size")
        rows = transpose(values, order)[: None if max_size is None else max_size - size]
        end = size + shape(rows)[0]

        def grow() -> Tensor:  # Doubling keeps the copying in proportion to the data.
            return shape(assign(kept, concat([kept, zeros([end, *row], values.dtype)], 0), False))

        with control_dependencies([cond(end > shape(kept)[0], grow, lambda: shape(kept))]):
            written = scatter_update(kept, filling.range(size, end), rows)
        with control_dependencies([written]):
            update = assign(size, end)
        value = transpose(kept[:size], np.argsort(order).tolist())
        value.set_shape([*dims[:axis], None, *dims[axis + 1 :]])
        return collected(value, update, metrics_collections, updates_collections)
