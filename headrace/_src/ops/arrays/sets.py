"""Tensors as sets: distinct slices, differences, and operations on the rows of sparse tensors."""

from __future__ import annotations

import collections
import math
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from headrace._src.core import dtypes, shapes
from headrace._src.core.dtypes import DType
from headrace._src.graph.building import apply
from headrace._src.graph.registry import OpDef, Spec, define, no_gradient
from headrace._src.ops import arguments, coordinates, partitions

_COMPARABLE = dtypes.REALS | {dtypes.bool_, dtypes.string}


class ListDiff(NamedTuple):
    out: Any
    idx: Any


def _infer_list_diff(x: Spec, y: Spec, out_idx: DType) -> list[Spec]:
    shapes.with_rank(x.shape, 1, "x")
    shapes.with_rank(y.shape, 1, "y")
    return [Spec(x.dtype, (None,)), Spec(arguments.index_dtype(out_idx), (None,))]


def _list_diff(x: np.ndarray, y: np.ndarray, out_idx: DType) -> list[np.ndarray]:
    kept = np.flatnonzero(~np.isin(x, y))
    return [x[kept], kept]


LIST_DIFF = define(
    OpDef(
        "ListDiff",
        "x: T, y: T",
        _infer_list_diff,
        _list_diff,
        attrs={"out_idx": dtypes.int32},
        accepts=_COMPARABLE - {dtypes.bool_},
        compiles=False,
    )
)


def setdiff1d(x: Any, y: Any, index_dtype: Any = dtypes.int32, name: str | None = None) -> ListDiff:
    """The elements of the vector `x` that are not in `y`, and their places in `x`."""
    return ListDiff(*apply(LIST_DIFF, x, y, name=name, out_idx=dtypes.as_dtype(index_dtype)))


# Distinct slices


def _infer_unique(x: Spec, axis: Spec, out_idx: DType) -> list[Spec]:
    axes, dims, length = arguments.vector_of(axis, "axis"), shapes.unknown(x.rank), None
    if axes is not None and len(axes) > 1:
        raise ValueError(f"axis must hold one axis or none, but is {shapes.describe(axes)}")
    if axes == ():
        (length,), dims = shapes.with_rank(x.shape, 1), (None,)
    elif shapes.is_known(axes) and x.shape is not None:
        at = shapes.normalize_axis(axes[0], len(x.shape))
        length, dims = x.shape[at], (*x.shape[:at], None, *x.shape[at + 1 :])
    return [Spec(x.dtype, dims), Spec(out_idx, (length,)), Spec(out_idx, (None,))]


def _unique(x: np.ndarray, axis: np.ndarray, out_idx: DType) -> list[np.ndarray]:
    at = axis.item() if axis.size else 0
    slices = np.moveaxis(x, at, 0)
    _, elements, _ = partitions.distinct(slices.ravel())
    rows = elements.reshape(len(slices), math.prod(slices.shape[1:]))
    _, groups, counts = partitions.distinct(np.array([row.tobytes() for row in rows], object))
    return [x.take(np.unique(groups, return_index=True)[1], at), groups, counts]


def _define_unique(op_type: str, outputs: int) -> OpDef:
    return define(
        OpDef(
            op_type,
            "x: T, axis: static index",
            lambda x, axis, out_idx: _infer_unique(x, axis, out_idx)[:outputs],
            lambda x, axis, out_idx: _unique(x, axis, out_idx)[:outputs],
            attrs={"out_idx": dtypes.int32},
            accepts=_COMPARABLE,
            compiles=False,
        )
    )


UNIQUE = _define_unique("UniqueV2", 2)
UNIQUE_WITH_COUNTS = _define_unique("UniqueWithCountsV2", 3)


# The last axis of a tensor holds the members of a set

_OPERATIONS: dict[str, Callable[[set[Any], set[Any]], set[Any]]] = {
    "a-b": operator.sub,
    "b-a": lambda a, b: b - a,
    "intersection": operator.and_,
    "union": operator.or_,
}
_MEMBERS = dtypes.SIGNED | {dtypes.uint8, dtypes.uint16, dtypes.string}


class _Sets(NamedTuple):
    shape: tuple[int, ...]
    members: dict[tuple[int, ...], set[Any]]


def _dense_sets(x: np.ndarray) -> _Sets:
    return _Sets(x.shape[:-1], {at: set(x[at].tolist()) for at in np.ndindex(x.shape[:-1])})


def rows_of(indices: np.ndarray, values: np.ndarray) -> dict[tuple[int, ...], list[Any]]:
    """A sparse tensor's values, by all of their index but its last coordinate."""
    rows = collections.defaultdict(list)
    for index, value in zip(indices[:, :-1].tolist(), values.tolist(), strict=True):
        rows[tuple(index)].append(value)
    return rows


def _sparse_sets(*parts: np.ndarray, ordered: bool) -> _Sets:
    indices, values, dims = parts
    coordinates.check_indices(indices, values, dims, ordered)
    members = {at: set(row) for at, row in rows_of(indices, values).items()}
    return _Sets(tuple(dims[:-1].tolist()), members)


def _operands(inputs: Any) -> list[Any]:
    """The two operands' parts. A dense one has one part, and comes first."""
    cut = 3 if len(inputs) == 6 else 1
    return [inputs[:cut], inputs[cut:]]


def shape_of_rows(*parts: Spec) -> shapes.Shape:
    """The shape, but for its last axis, of a dense tensor or of a sparse one's three parts."""
    dims = parts[0].shape
    if len(parts) == 3:
        dims = parts[2].as_shape() or shapes.unknown(coordinates.entries_shape(*parts)[1])
    shapes.with_rank_at_least(dims, 2, "each operand")
    return None if dims is None else dims[:-1]


def _infer_operation(*inputs: Spec, set_operation: str, validate_indices: bool) -> list[Spec]:
    if set_operation.lower() not in _OPERATIONS:
        raise ValueError(f"set_operation {set_operation!r} is not one of {list(_OPERATIONS)}")
    first, second = (shape_of_rows(*parts) for parts in _operands(inputs))
    dims = shapes.merge(first, second, "the shapes, but for their last axes,")
    rank = None if dims is None else len(dims) + 1
    values = Spec(inputs[-1 if len(inputs) == 2 else -2].dtype, (None,))
    return [Spec(dtypes.int64, (None, rank)), values, Spec(dtypes.int64, (rank,))]


def _operation(*inputs: np.ndarray, set_operation: str, validate_indices: bool) -> list[Any]:
    a, b = (
        _dense_sets(*parts) if len(parts) == 1 else _sparse_sets(*parts, ordered=validate_indices)
        for parts in _operands(inputs)
    )
    combine = _OPERATIONS[set_operation.lower()]
    results = {
        at: sorted(combine(a.members.get(at, set()), b.members.get(at, set())))
        for at in sorted(a.members.keys() | b.members.keys())
    }
    indices = [(*at, n) for at, members in results.items() for n in range(len(members))]
    return [
        np.reshape(indices, (len(indices), len(a.shape) + 1)),
        [member for members in results.values() for member in members],
        [*a.shape, max(map(len, results.values()), default=0)],
    ]


def sparse_arguments(name: str) -> str:
    return f"{name}_indices: int64, {name}_values: T, {name}_shape: static int64"


def _define(op_type: str, inputs: str, infer: Any, kernel: Any) -> OpDef:
    attrs = {"validate_indices": True}
    return define(
        OpDef(op_type, inputs, infer, kernel, no_gradient, attrs, _MEMBERS, compiles=False)
    )


DENSE_TO_DENSE, DENSE_TO_SPARSE, SPARSE_TO_SPARSE = (
    _define(f"{kinds}SetOperation", inputs, _infer_operation, _operation)
    for kinds, inputs in {
        "DenseToDense": "set1: T, set2: T",
        "DenseToSparse": f"set1: T, {sparse_arguments('set2')}",
        "SparseToSparse": f"{sparse_arguments('set1')}, {sparse_arguments('set2')}",
    }.items()
)


def _size(indices: np.ndarray, values: np.ndarray, dims: np.ndarray, validate_indices: bool) -> Any:
    sets = _sparse_sets(indices, values, dims, ordered=validate_indices)
    sizes = np.zeros(sets.shape, np.int32)
    for at, members in sets.members.items():
        sizes[at] = len(members)
    return sizes


SIZE = _define(
    "SetSize",
    sparse_arguments("set"),
    lambda *parts, validate_indices: Spec(dtypes.int32, shape_of_rows(*parts)),
    _size,
)
