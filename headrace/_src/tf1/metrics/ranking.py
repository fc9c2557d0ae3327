"""The metrics of the k best classes, for examples that may each have several labels."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from headrace._src.core import dtypes
from headrace._src.graph.building import op_scope
from headrace._src.graph.tensor import Tensor
from headrace._src.library.sparse import layout, sets
from headrace._src.library.sparse.tensor import (
    SparseTensor,
    convert_to_tensor_or_sparse_tensor,
    to_dense,
)
from headrace._src.ops.binary import divide_no_nan, minimum
from headrace._src.ops.casts import cast
from headrace._src.ops.filling import ones_like, zeros_like
from headrace._src.ops.joining import concat
from headrace._src.ops.logic import equal
from headrace._src.ops.reductions import reduce_any, reduce_sum
from headrace._src.ops.scans import cumsum
from headrace._src.ops.shaping import expand_dims, reshape, shape
from headrace._src.ops.sorting import top_k
from headrace._src.tf1.metrics.state import Metric, metric_of, running_total, weights_for


def _label_sets(labels: Any, best: Tensor) -> Any:
    """The labels with a last axis, as `best` has, along which each example's are."""
    labels = convert_to_tensor_or_sparse_tensor(labels)
    if isinstance(labels, SparseTensor):
        labels = SparseTensor(labels.indices, cast(labels.values, dtypes.int64), labels.dense_shape)
        if labels.shape.rank is not None and labels.shape.rank + 1 == best.ndim:
            return layout.reshape(labels, concat([labels.dense_shape, [1]], 0))
        return labels
    labels = cast(labels, dtypes.int64)
    if labels.ndim is not None and best.ndim is not None:
        return labels if labels.ndim == best.ndim else expand_dims(labels, -1)
    return reshape(labels, concat([shape(best)[:-1], [-1]], 0))


def _named(kind: str, k: int | None, class_id: int | None = None) -> str:
    suffix = "" if class_id is None else f"_class{class_id}"
    return f"{kind}_at_{'k' if k is None else k}{suffix}"


def _sizes(labels: Any, best: Tensor, class_id: int | None) -> dict[str, Tensor]:
    """For each example, how many classes are predicted, are labels, and are both."""
    if class_id is None:
        both = sets.intersection(best, labels)
        found = {"precision": sets.union(best, best), "recall": sets.union(labels, labels)}
        return {key: sets.size(x) for key, x in (found | {"both": both}).items()}
    only = zeros_like(best[..., :1]) + class_id
    predicted, labelled = (sets.size(sets.intersection(only, x)) for x in (best, labels))
    return {"precision": predicted, "recall": labelled, "both": predicted * labelled}


def _weighted_sum(amounts: Tensor, weights: Any) -> Tensor:
    amounts = cast(amounts, dtypes.float64)
    return reduce_sum(amounts * weights_for(amounts, weights, dtypes.float64))


def _metrics_at_k(kind: str, miss: str) -> tuple[Callable[..., Metric], Callable[..., Metric]]:
    def at_top_k(
        labels: Any,
        predictions_idx: Any,
        k: int | None = None,
        class_id: int | None = None,
        weights: Any = None,
        metrics_collections: Any = None,
        updates_collections: Any = None,
        name: str | None = None,
    ) -> Metric:
        with op_scope(name, _named(kind, k, class_id), predictions_idx, labels, weights):
            best = cast(predictions_idx, dtypes.int64)
            sizes = _sizes(_label_sets(labels, best), best, class_id)
            amounts = {"true_positive": sizes["both"], miss: sizes[kind] - sizes["both"]}
            totals = [
                running_total(_named(key, k, class_id), _weighted_sum(x, weights))
                for key, x in amounts.items()
            ]
            return metric_of(
                lambda a, b: a / (a + b), totals, metrics_collections, updates_collections
            )

    def at_k(
        labels: Any,
        predictions: Any,
        k: int,
        class_id: int | None = None,
        weights: Any = None,
        metrics_collections: Any = None,
        updates_collections: Any = None,
        name: str | None = None,
    ) -> Metric:
        best = top_k(predictions, k).indices
        collections = metrics_collections, updates_collections
        return at_top_k(labels, best, k, class_id, weights, *collections, name)

    at_top_k.__doc__ = f"The {kind} of the given classes, or of the one `class_id` among them."
    at_k.__doc__ = f"The {kind} of the `k` best classes, or of the one `class_id` among them."
    return at_top_k, at_k


precision_at_top_k, precision_at_k = _metrics_at_k("precision", "false_positive")
recall_at_top_k, recall_at_k = _metrics_at_k("recall", "false_negative")


def average_precision_at_top_k(
    labels: Any,
    predictions_idx: Any,
    weights: Any = None,
    metrics_collections: Any = None,
    updates_collections: Any = None,
    name: str | None = None,
    num_classes: Any = None,
) -> Metric:
    """The mean over examples of the precision at each place where a label is predicted."""
    best = cast(predictions_idx, dtypes.int64)
    if best.ndim is None or (k := best.shape.as_list()[-1]) is None:
        raise ValueError(f"The number of predicted classes must be known, but is in {best.shape}.")
    with op_scope(name, _named("average_precision", k), best, labels, weights):
        labels, count = _label_sets(labels, best), None
        if isinstance(labels, SparseTensor):
            labels, count = to_dense(labels, -1), sets.size(labels)
        if count is None:
            valid = labels >= 0
            if num_classes is not None:
                valid &= labels < cast(num_classes, dtypes.int64)
            count = reduce_sum(cast(valid, dtypes.int32), -1)
        hits = cast(reduce_any(equal(best[..., None], labels[..., None, :]), -1), dtypes.float64)
        precisions = cumsum(hits, -1) / np.arange(1.0, k + 1)
        averages = reduce_sum(precisions * hits, -1) / cast(minimum(count, k), dtypes.float64)
        totals = [
            running_total("max", _weighted_sum(ones_like(averages), weights)),
            running_total("total", _weighted_sum(averages, weights)),
        ]
        return metric_of(
            lambda most, total: divide_no_nan(total, most),
            totals,
            metrics_collections,
            updates_collections,
        )


def average_precision_at_k(
    labels: Any,
    predictions: Any,
    k: int,
    weights: Any = None,
    metrics_collections: Any = None,
    updates_collections: Any = None,
    name: str | None = None,
) -> Metric:
    """The mean average precision of the `k` best classes."""
    if k < 1:
        raise ValueError(f"k must be at least 1, but is {k}.")
    best, collections = top_k(predictions, k).indices, (metrics_collections, updates_collections)
    return average_precision_at_top_k(
        labels, best, weights, *collections, name, shape(predictions)[-1]
    )
