"""Counting the integers in each row of a sparse or ragged tensor, or into a sparse one."""

from __future__ import annotations

from typing import Any, NamedTuple

from headrace._src.core import dtypes
from headrace._src.graph import dispatch
from headrace._src.graph.building import apply, convert, op_scope
from headrace._src.graph.tensor import Tensor
from headrace._src.library.sparse.tensor import SparseTensor, checked
from headrace._src.ops import (
    binary,
    bincounts,
    casts,
    coordinates,
    filling,
    joining,
    logic,
    reductions,
    shaping,
    slicing,
)
from headrace._src.ops.coordinates import length, provided, provided_same


class Rows(NamedTuple):
    """A vector of values, the row of each, and the shape of the rows: empty if all are in one."""

    values: Tensor
    ids: Tensor
    shape: Any

    @classmethod
    def of_sparse(cls, indices: Tensor, values: Tensor, dims: Tensor) -> Rows:
        rank = shaping.size(dims)
        indices = provided(indices, rank <= 2, "counting by row needs rank 1 or 2, not {}", rank)
        return cls(values, logic.where(rank > 1, indices[:, 0], 0), dims[:-1])

    @classmethod
    def of_dense(cls, x: Tensor) -> Rows:
        indices = logic.where(filling.ones_like(x, dtypes.bool_))
        return cls.of_sparse(indices, shaping.reshape(x, [-1]), shaping.shape(x, dtypes.int64))

    @classmethod
    def of_ragged(cls, splits: Tensor, values: Tensor) -> Rows:
        ids = casts.cast(apply(coordinates.ROW_IDS, splits), dtypes.int64)
        return cls(values, ids, joining.stack([length(splits) - 1]))


def _checked_values(rows: Rows) -> Tensor:
    values = casts.cast(rows.values, dtypes.int64)
    return provided(values, values >= 0, "cannot count the negative values in {}", values)


def count_densely(rows: Rows, size: Any, weights: Tensor, binary_output: bool) -> Tensor:
    """`size` bins for each row. Empty `weights` are ones."""
    values, size = _checked_values(rows), casts.cast(size, dtypes.int64)
    total = reductions.reduce_prod(rows.shape) * size
    bins = logic.where(values < size, rows.ids * size + values, total)
    counts = apply(bincounts.BINCOUNT, bins, total, weights, binary_output=binary_output)
    return shaping.reshape(counts, joining.concat([rows.shape, [size]], 0))


def count_sparsely(
    rows: Rows, weights: Tensor, minlength: int, maxlength: int, binary_output: bool
) -> SparseTensor:
    """The bins that any value falls in. A length of -1 sets no limit."""
    values = _checked_values(rows)
    groups, pairs = coordinates.group(joining.stack([rows.ids, values], 1))
    weights = shaping.reshape(weights, [-1])
    counts = apply(bincounts.BINCOUNT, groups, length(pairs), weights, binary_output=binary_output)
    size = binary.maximum(binary.maximum(reductions.reduce_max(values), 0) + 1, minlength)
    if maxlength >= 0:
        size, kept = casts.cast(maxlength, dtypes.int64), pairs[:, 1] < maxlength
        pairs, counts = (slicing.boolean_mask(x, kept) for x in (pairs, counts))
    dims = joining.concat([rows.shape, [size]], 0)
    return SparseTensor(pairs[:, 2 - shaping.size(dims) :], counts, dims)


def _rows_and_weights(x: Any, weights: Any, axis: int | None, dtype: Any) -> tuple[Rows, Tensor]:
    """With no weights, an empty vector of `dtype`, or else of the values' dtype."""
    if axis not in (None, 0, -1):
        raise ValueError(f"axis must be None, 0 or -1, but is {axis}.")
    if hasattr(x, "row_splits"):
        values, layout = shaping.reshape(x.flat_values, [-1]), "row_splits"
        rows = Rows.of_ragged(x.row_splits, values)
        if axis == -1 and x.shape.rank != 2:
            raise ValueError(f"Counting by row needs rank 2, but the shape is {x.shape}.")
    elif isinstance(x, SparseTensor):
        rows, layout = Rows.of_sparse(*checked(x)._components()), "indices"
        values = x.values
    else:
        rows, layout = Rows.of_dense(x := convert(x, name="values")), None
        values = shaping.reshape(x, [-1])
    if axis != -1:
        rows = Rows(values, filling.zeros_like(values, dtypes.int64), filling.zeros([0], "int64"))
    if weights is None:
        return rows, filling.zeros([0], dtype or values.dtype)
    if layout is None:
        return rows, shaping.reshape(weights, [-1])
    if type(weights) is not type(x):
        raise ValueError(f"The weights must be a {type(x).__name__}, as the values are.")
    what = f"the {layout} of the values and the weights"
    same = provided_same(rows.values, getattr(x, layout), getattr(weights, layout), what)
    flat = shaping.reshape(getattr(weights, "flat_values", weights.values), [-1])
    return rows._replace(values=same), flat


@dispatch.overload(SparseTensor, "bincount")
def composite_bincount(
    function: Any,
    arr: Any,
    weights: Any = None,
    minlength: Any = None,
    maxlength: Any = None,
    dtype: Any = dtypes.int32,
    name: str | None = None,
    axis: int | None = None,
    binary_output: bool = False,
) -> Tensor:
    """Only the stored values count."""
    with op_scope(name, "bincount", arr._components()):
        rows, weights = _rows_and_weights(arr, weights, axis, dtype)
        size = bincounts.bin_count(rows.values, minlength, maxlength)
        return count_densely(rows, size, weights, binary_output)


def bincount(
    values: Any,
    weights: Any = None,
    axis: int | None = 0,
    minlength: int | None = None,
    maxlength: int | None = None,
    binary_output: bool = False,
    name: str | None = None,
) -> SparseTensor:
    """`tf.math.bincount` of a dense, sparse or ragged tensor, without the empty bins."""
    if weights is not None and binary_output:
        raise ValueError("Give weights or binary_output, but not both.")
    with op_scope(name, "count", getattr(values, "_components", lambda: values)()):
        rows, weights = _rows_and_weights(values, weights, axis, None)
        least, most = (-1 if limit is None else limit for limit in (minlength, maxlength))
        return count_sparsely(rows, weights, least, most, binary_output)
