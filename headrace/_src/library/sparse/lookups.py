"""Combining the rows of a table that sparse ids pick."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from headrace._src.core import dtypes
from headrace._src.graph.building import convert, is_tensor, op_scope
from headrace._src.graph.tensor import Tensor
from headrace._src.library import embedding
from headrace._src.library.ragged.tensor import RaggedTensor
from headrace._src.library.sparse import layout
from headrace._src.library.sparse.tensor import SparseTensor, checked
from headrace._src.ops import (
    binary,
    casts,
    gathering,
    joining,
    logic,
    reductions,
    segments,
    shaping,
    unary,
)
from headrace._src.ops.coordinates import provided, provided_same, take

_COMBINERS = ("sum", "mean", "sqrtn")


def combine_rows(rows: Tensor, weights: Any, ids: Tensor, count: Any, combiner: str) -> Tensor:
    """For each of `count` segments, the weighted sum of its rows, normalised by `combiner`."""
    if combiner not in _COMBINERS:
        raise ValueError(f"combiner must be one of {_COMBINERS}, but is {combiner!r}.")
    if weights is None:
        unweighted = {
            "sum": segments.unsorted_segment_sum,
            "mean": segments.unsorted_segment_mean,
            "sqrtn": segments.unsorted_segment_sqrt_n,
        }
        return unweighted[combiner](rows, ids, count)
    weights = segments.like_rows(casts.cast(weights, rows.dtype), rows)
    sums = segments.unsorted_segment_sum(rows * weights, ids, count)
    if combiner == "sum":
        return sums
    if combiner == "mean":
        return binary.divide_no_nan(sums, segments.unsorted_segment_sum(weights, ids, count))
    squares = segments.unsorted_segment_sum(unary.square(weights), ids, count)
    # The root of zero is never taken, since its infinite slope would make the gradient NaN.
    return sums * unary.rsqrt(logic.where(squares > 0, squares, 1))


def _segment_count(ids: Tensor) -> Tensor:
    return binary.maximum(reductions.reduce_max(ids), -1) + 1


def _segment_reduction(combiner: str, op_name: str) -> tuple[Callable[..., Tensor], ...]:
    def function(
        data: Any,
        indices: Any,
        segment_ids: Any,
        num_segments: Any = None,
        name: str | None = None,
        sparse_gradient: bool = False,
    ) -> Tensor:
        with op_scope(name, op_name, data, indices, segment_ids):
            data = data if is_tensor(data) else convert(data, name="data")
            rows = (gathering.gather if sparse_gradient else take)(data, indices)
            ids = shaping.ensure_shape(gathering.as_indices(segment_ids, "segment_ids"), [None])
            in_order = ids >= joining.pad(ids, [[1, 0]])[:-1]
            message = "segment_ids must be sorted and not negative, but are {}"
            ids = provided(ids, in_order, message, ids)
            count = _segment_count(ids) if num_segments is None else num_segments
            return combine_rows(rows, None, ids, count, combiner)

    def version_1(
        data: Any,
        indices: Any,
        segment_ids: Any,
        name: str | None = None,
        num_segments: Any = None,
        sparse_gradient: bool = False,
    ) -> Tensor:
        return function(data, indices, segment_ids, num_segments, name, sparse_gradient)

    function.__doc__ = f"The rows `indices` of `data`, combined by {combiner} in sorted segments."
    return function, version_1


segment_sum, segment_sum_v1 = _segment_reduction("sum", "SparseSegmentSum")
segment_mean, segment_mean_v1 = _segment_reduction("mean", "SparseSegmentMean")
segment_sqrt_n, segment_sqrt_n_v1 = _segment_reduction("sqrtn", "SparseSegmentSqrtN")


def _ids_and_weights(ids: Any, weights: Any) -> tuple[SparseTensor, Tensor | None]:
    ids, weights = (x.to_sparse() if isinstance(x, RaggedTensor) else x for x in (ids, weights))
    ids = checked(ids)
    if weights is None:
        return ids, None
    weights = SparseTensor.from_value(weights)
    what = "the indices of the ids and the weights"
    indices = provided_same(ids.indices, ids.indices, weights.indices, what)
    return SparseTensor(indices, ids.values, ids.dense_shape), weights.values


def embedding_lookup_sparse(
    params: Any,
    sp_ids: Any,
    sp_weights: Any,
    combiner: str | None = None,
    max_norm: Any = None,
    name: str | None = None,
    allow_fast_lookup: bool = False,
) -> Tensor:
    """For each row of `sp_ids` up to the last that has any, its ids' embeddings combined.

    `allow_fast_lookup` is a hint that does not change the result.
    """
    return embedding_lookup_sparse_v1(params, sp_ids, sp_weights, "div", name, combiner, max_norm)


def embedding_lookup_sparse_v1(
    params: Any,
    sp_ids: Any,
    sp_weights: Any,
    partition_strategy: str = "mod",
    name: str | None = None,
    combiner: str | None = None,
    max_norm: Any = None,
    allow_fast_lookup: bool = False,
) -> Tensor:
    with op_scope(name, "embedding_lookup_sparse", params):
        ids, weights = _ids_and_weights(sp_ids, sp_weights)
        found = embedding.embedding_lookup_v1(
            params, ids.values, partition_strategy, max_norm=max_norm
        )
        rows = ids.indices[:, 0]
        return combine_rows(found, weights, rows, _segment_count(rows), combiner or "mean")


def safe_embedding_lookup_sparse(
    embedding_weights: Any,
    sparse_ids: Any,
    sparse_weights: Any = None,
    combiner: str = "mean",
    default_id: Any = None,
    max_norm: Any = None,
    name: str | None = None,
    allow_fast_lookup: bool = False,
) -> Tensor:
    """`embedding_lookup_sparse` along the last axis, with a result for every row.

    Negative ids are dropped, and except in a sum, so are weights that are not positive. A row with
    nothing left gets the embedding of `default_id`, or zeros.
    """
    return safe_embedding_lookup_sparse_v1(
        embedding_weights, sparse_ids, sparse_weights, combiner, default_id, name, "div", max_norm
    )


def safe_embedding_lookup_sparse_v1(
    embedding_weights: Any,
    sparse_ids: Any,
    sparse_weights: Any = None,
    combiner: str = "mean",
    default_id: Any = None,
    name: str | None = None,
    partition_strategy: str = "div",
    max_norm: Any = None,
    allow_fast_lookup: bool = False,
) -> Tensor:
    with op_scope(name, "embedding_lookup", embedding_weights) as scope:
        ids, weights = _ids_and_weights(sparse_ids, sparse_weights)
        keep = ids.values >= 0
        if weights is not None and combiner != "sum":
            keep &= weights > 0
        outer = ids.dense_shape[:-1]
        count = reductions.reduce_prod(outer)
        ids = layout.reshape(ids, [count, ids.dense_shape[-1]])

        def cleaned(sp: SparseTensor, filler: Any) -> SparseTensor:
            sp = layout.retain(sp, keep)
            return sp if default_id is None else layout.fill_empty_rows(sp, filler)[0]

        weights = None if weights is None else cleaned(ids.with_values(weights), 1).values
        ids = cleaned(ids, default_id)
        found = embedding.embedding_lookup_v1(
            embedding_weights, ids.values, partition_strategy, max_norm=max_norm
        )
        result = combine_rows(found, weights, ids.indices[:, 0], count, combiner or "mean")
        dims = joining.concat([outer, shaping.shape(result, dtypes.int64)[1:]], 0)
        return shaping.reshape(result, dims, scope)
