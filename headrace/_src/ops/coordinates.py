"""The integer bookkeeping of sparse and ragged tensors. Their values go through the dense ops."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from headrace._src.core import dtypes, shapes
from headrace._src.core.dtypes import DType
from headrace._src.graph.building import apply
from headrace._src.graph.evaluation import partly_known
from headrace._src.graph.registry import OpDef, Spec, define, no_gradient
from headrace._src.graph.tensor import Tensor
from headrace._src.ir import primitives
from headrace._src.ir.primitives import Array
from headrace._src.ops import gathering, shaping

_INT64_END = 2**63


def take(x: Any, positions: Any) -> Tensor:
    """The rows of the tensor `x` at `positions`, with a dense gradient."""
    rank = x.shape.rank
    return gathering.gather(x, positions, axis=-(shaping.rank(x) if rank is None else rank))


def length(x: Any, dtype: Any = dtypes.int64) -> Tensor:
    """The size of the first dimension."""
    return shaping.shape(x, dtype)[0]


def _require(x: Array, ok: Array, *details: Array, message: str) -> Array:
    def explain(*values: np.ndarray) -> str:
        texts = (np.array2string(v, separator=", ", threshold=12) for v in values)
        return message.format(*texts)

    primitives.require(ok, explain, *details)
    return x


REQUIRE = define(
    OpDef(
        "Require",
        "input: index, condition: bool, details: list index",
        lambda x, *rest, message: Spec(x.dtype, x.shape),
        _require,
        no_gradient,
    )
)


def provided(x: Tensor, ok: Any, message: str, *details: Any) -> Tensor:
    """The integers `x`, if all of `ok` holds. `details` fill the braces in `message`."""
    return apply(REQUIRE, x, ok, list(details), message=message)


def _infer_same(x: Spec, a: Spec, b: Spec, what: str) -> Spec:
    shapes.merge(a.shape, b.shape, f"the lengths of {what}")
    return Spec(x.dtype, x.shape)


def _require_same(x: Array, a: Array, b: Array, what: str) -> Array:
    return _require(x, a == b, a, b, message=what + " must be equal, but are {} and {}")


REQUIRE_SAME = define(
    OpDef(
        "RequireSame", "input: index, a: index, b: index", _infer_same, _require_same, no_gradient
    )
)


def provided_same(x: Tensor, a: Tensor, b: Tensor, what: str) -> Tensor:
    """The integers `x`, if `a` and `b` are equal."""
    return x if a is b else apply(REQUIRE_SAME, x, a, b, what=what)


# Sparse indices


def entries_shape(indices: Spec, values: Spec, dense_shape: Spec) -> shapes.Dims:
    """For shape rules: the number of entries and the rank, on which the three parts must agree."""
    count, rank = shapes.with_rank(indices.shape, 2, "indices")
    (values_count,) = shapes.with_rank(values.shape, 1, "values")
    (shape_rank,) = shapes.with_rank(dense_shape.shape, 1, "dense_shape")
    return (
        shapes.merge_dim(count, values_count, "the numbers of indices and values"),
        shapes.merge_dim(rank, shape_rank, "the lengths of an index and of dense_shape"),
    )


def require_inside(indices: Array, dense_shape: Array) -> None:
    """For kernels: fails the op unless every index is inside the shape."""

    def explain(values: np.ndarray, dims: np.ndarray) -> str:
        at = ((values < 0) | (values >= dims)).any(1).argmax()
        return f"indices[{at}] = {values[at].tolist()} is out of bounds for shape {dims.tolist()}"

    primitives.require((indices >= 0) & (indices < dense_shape), explain, indices, dense_shape)


def _ascends(indices: Array) -> Array:
    """Whether each index but the first comes after the one before it, in row-major order."""
    before, after = indices[:-1], indices[1:]
    later = np.broadcast_to(False, after.shape[:1])
    for axis in reversed(range(indices.shape[1])):
        later = (after[:, axis] > before[:, axis]) | (later & (after[:, axis] == before[:, axis]))
    return later


def _explain_disorder(indices: np.ndarray) -> str:
    at = _ascends(indices).argmin() + 1
    repeated = np.array_equal(indices[at], indices[at - 1])
    problem = "repeated" if repeated else "out of order. tf.sparse.reorder sorts the indices"
    return f"indices[{at}] = {indices[at].tolist()} is {problem}"


def check_indices(indices: Array, values: Array, dense_shape: Array, ordered: bool) -> Array:
    _require(indices, dense_shape >= 0, dense_shape, message="dense_shape {} has a negative size")
    require_inside(indices, dense_shape)
    if ordered:
        primitives.require(_ascends(indices), _explain_disorder, indices)
    return indices


CHECK_INDICES = define(
    OpDef(
        "SparseCheckIndices",
        "indices: int64, values: T, dense_shape: int64",
        lambda *parts, ordered: Spec(dtypes.int64, entries_shape(*parts)),
        check_indices,
        no_gradient,
    )
)


def _strides(dims: Sequence[int]) -> np.ndarray:
    """Row-major steps: as Python's integers if a flat position might not fit in an int64."""
    steps = [math.prod(dims[axis + 1 :]) for axis in range(len(dims))]
    return np.array(steps, np.int64 if math.prod(max(n, 1) for n in dims) < _INT64_END else object)


def _sort_indices(indices: np.ndarray) -> list[np.ndarray]:
    strides = _strides([int(column.max(initial=0)) + 1 for column in indices.T])
    keys = indices.T[::-1] if strides.dtype == object else (indices @ strides)[None]
    order = np.lexsort(keys)
    in_order = keys.take(order, 1)
    is_new = np.ones(len(order), bool)
    is_new[1:] = (in_order[:, 1:] != in_order[:, :-1]).any(0)
    groups = np.empty_like(order)
    groups[order] = np.cumsum(is_new) - 1
    return [order, groups, indices.take(order[is_new], 0)]


def _infer_sort(indices: Spec) -> list[Spec]:
    count, rank = shapes.with_rank(indices.shape, 2, "indices")
    return [Spec(dtypes.int64, dims) for dims in ((count,), (count,), (None, rank))]


SORT_INDICES = define(
    OpDef(
        "SparseSortIndices",
        "indices: int64",
        _infer_sort,
        _sort_indices,
        no_gradient,
        compiles=False,
    )
)


def sorting_order(indices: Tensor) -> Tensor:
    """The permutation that puts `indices` in row-major order, and keeps equal ones as they are."""
    return apply(SORT_INDICES, indices)[0]


def group(indices: Tensor) -> list[Tensor]:
    """Each index's position among the distinct ones, and those in row-major order."""
    return apply(SORT_INDICES, indices)[1:]


def _resolved(old: shapes.Shape, new: shapes.Dims) -> shapes.Dims:
    """`new` with its -1 worked out, as far as both are known."""
    if new.count(-1) > 1 or any(n is not None and n < -1 for n in new):
        raise ValueError(f"a shape may have one -1 and no other negative size, not {list(new)}")
    total, rest = shapes.size(old), shapes.size(tuple(n for n in new if n != -1))
    if total is None or rest is None:
        return tuple(None if n == -1 else n for n in new)
    missing = total // max(rest, 1) if -1 in new else 1
    if missing * rest != total or missing >= _INT64_END:
        raise ValueError(f"cannot reshape {shapes.describe(old)} to {shapes.describe(new)}")
    return tuple(missing if n == -1 else n for n in new)


def _infer_reshape(indices: Spec, old: Spec, new: Spec) -> list[Spec]:
    count, _ = shapes.with_rank(indices.shape, 2, "indices")
    (rank,), wanted = shapes.with_rank(new.shape, 1, "the new shape"), new.items()
    dims = None if wanted is None else partly_known(_resolved(old.as_shape(), wanted), dtypes.int64)
    return [Spec(dtypes.int64, (count, rank)), Spec(dtypes.int64, (rank,), dims)]


def _reshape(indices: np.ndarray, old: np.ndarray, new: np.ndarray) -> list[Any]:
    dims: Any = _resolved(tuple(old.tolist()), tuple(new.tolist()))
    positions = indices @ _strides(old.tolist())
    return [positions[:, None] // _strides(dims) % np.array(dims, np.int64), dims]


RESHAPE = define(
    OpDef(
        "SparseReshape",
        "input_indices: int64, input_shape: static int64, new_shape: static int64",
        _infer_reshape,
        _reshape,
        no_gradient,
        compiles=False,
    )
)


def _kept_axes(rank_array: np.ndarray, axes: np.ndarray, keep_dims: bool) -> list[int]:
    rank = rank_array.item()
    reduced = {shapes.normalize_axis(axis, rank) for axis in axes.ravel().tolist()}
    return [rank if a in reduced else a for a in range(rank) if keep_dims or a not in reduced]


def _infer_kept_axes(rank: Spec, axes: Spec, keep_dims: bool) -> Spec:
    if rank.constant is None or axes.constant is None:
        return Spec(dtypes.int32, (None,))
    return Spec(dtypes.int32, (len(_kept_axes(rank.constant, axes.constant, keep_dims)),))


KEPT_AXES = define(
    OpDef(
        "KeptAxes",
        "rank: static index, reduction_axes: static index",
        _infer_kept_axes,
        lambda rank, axes, keep_dims: np.array(_kept_axes(rank, axes, keep_dims), np.int32),
        no_gradient,
    )
)
"""The axes that a reduction leaves. With `keep_dims`, the rank stands for each reduced one."""


# Ragged rows


def _infer_range(starts: Spec, limits: Spec, deltas: Spec, Tsplits: DType) -> list[Spec]:  # noqa: N803
    count: shapes.Shape = ()
    for part in (starts, limits, deltas):
        if part.rank not in (None, 0, 1):
            raise ValueError(
                f"expected scalars or vectors, not shape {shapes.describe(part.shape)}"
            )
        if part.rank != 0:
            count = shapes.merge(count or (None,), part.shape, "the shapes of the bounds")
    rows = shapes.size(count)
    return [Spec(Tsplits, (None if rows is None else rows + 1,)), Spec(starts.dtype, (None,))]


def _range(*bounds: np.ndarray, Tsplits: DType) -> list[np.ndarray]:  # noqa: N803
    starts, limits, deltas = np.broadcast_arrays(*map(np.atleast_1d, bounds))
    if not deltas.all():
        raise ValueError("a range's delta must not be 0")
    if starts.dtype.kind == "f":
        counts = np.ceil((limits - starts) / deltas)
        if not np.isfinite(counts).all():
            raise ValueError("a range's bounds must be finite")
    else:
        counts = -((starts.astype(np.int64) - limits) // deltas)
    counts = np.maximum(counts, 0).astype(np.int64)
    splits = np.concatenate([[0], np.cumsum(counts)])
    steps = np.arange(splits[-1]) - np.repeat(splits[:-1], counts)
    return [splits, np.repeat(starts, counts) + steps * np.repeat(deltas, counts)]


RANGE = define(
    OpDef(
        "RaggedRange",
        "starts: T, limits: T, deltas: T",
        _infer_range,
        _range,
        no_gradient,
        attrs={"Tsplits": dtypes.int64},
        accepts=dtypes.INDICES | dtypes.FLOATS,
        compiles=False,
    )
)


def _row_ids(splits: np.ndarray) -> np.ndarray:
    lengths = np.diff(splits)
    if splits[:1].tolist() != [0] or (lengths < 0).any():
        raise ValueError(f"row_splits must start at 0 and never fall, but is {splits}")
    return np.repeat(np.arange(len(lengths)), lengths)


def _infer_row_ids(splits: Spec) -> Spec:
    shapes.with_rank(splits.shape, 1, "row_splits")
    return Spec(splits.dtype, (None,))


ROW_IDS = define(
    OpDef(
        "RaggedRowIds", "row_splits: index", _infer_row_ids, _row_ids, no_gradient, compiles=False
    )
)
