"""Putting elements in order. Equal elements keep the order that they came in."""

from __future__ import annotations

import heapq
from typing import Any, NamedTuple

import numpy as np

from headrace._src.core import dtypes, shapes
from headrace._src.core.dtypes import DType
from headrace._src.graph.building import apply, convert, op_scope
from headrace._src.graph.operation import Operation
from headrace._src.graph.registry import OpDef, Spec, define
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import arguments, filling, gathering, scattering, shaping


class TopKV2(NamedTuple):
    values: Any
    indices: Any


def _infer_top_k(x: Spec, k: Spec, sorted: bool, index_type: DType) -> list[Spec]:
    if index_type not in dtypes.INDICES | {dtypes.int16}:
        raise TypeError(f"index_type must be int16, int32 or int64, not {index_type.name}")
    count, dims = arguments.count_of(k, "k"), shapes.with_rank_at_least(x.shape, 1)
    if dims is not None:
        if count is not None and dims[-1] is not None and count > dims[-1]:
            raise ValueError(f"cannot take the top {count} of {dims[-1]} elements")
        if index_type is dtypes.int16 and (dims[-1] or 0) > 2**15:
            raise ValueError(f"int16 cannot number {dims[-1]} elements")
        dims = (*dims[:-1], count)
    return [Spec(x.dtype, dims), Spec(index_type, dims)]


def _descending(x: np.ndarray) -> np.ndarray:
    """A stable descending order, from a stable ascending one of the reversed rows."""
    return x.shape[-1] - 1 - np.argsort(x[..., ::-1], kind="stable")[..., ::-1]


def _contenders(x: np.ndarray, k: int) -> np.ndarray:
    """The positions of each row's `k` largest elements, found without sorting the row."""
    least = np.partition(x, -k)[..., -k, None]
    above, tied = x > least, x == least
    room = k - above.sum(-1, keepdims=True)
    chosen = above | (tied & (np.cumsum(tied, -1) <= room))
    return np.nonzero(chosen)[-1].reshape(*x.shape[:-1], k)


def _heap_order(row: np.ndarray, k: int) -> list[int]:
    """The top `k` as a heap holds them after one pass, which is TensorFlow's unsorted order."""
    heap = [(value, -at) for at, value in enumerate(row[: k + 1].tolist())]
    heapq.heapify(heap)
    heapq.heappop(heap)
    start = k + 1
    while start < len(row):
        places = start + np.flatnonzero(row[start : 2 * start] > heap[0][0])
        for item in zip(row[places].tolist(), (-places).tolist(), strict=True):
            if item > heap[0]:
                heapq.heappop(heap)
                heapq.heappush(heap, item)
        start *= 2
    return [-at for _, at in heap]


def _top_k(x: np.ndarray, k: np.ndarray, sorted: bool, index_type: DType) -> list[np.ndarray]:
    count = k.item()
    is_partial = 0 < count < x.shape[-1] and not np.isnan(x).any()
    if is_partial and not sorted:
        orders = [_heap_order(row, count) for row in x.reshape(-1, x.shape[-1])]
        indices = np.array(orders, np.intp).reshape(*x.shape[:-1], count)
    elif is_partial:
        best = _contenders(x, count)
        indices = np.take_along_axis(best, _descending(np.take_along_axis(x, best, -1)), -1)
    else:
        indices = _descending(x)[..., :count]
    return [np.take_along_axis(x, indices, -1), indices]


def _top_k_gradient(op: Operation, grad: Tensor, _: None) -> list[Tensor | None]:
    dims, indices = shaping.shape(op.inputs[0]), gathering.as_indices(op.outputs[1])
    return [apply(gathering.GATHER_GRAD, grad, indices, -1, dims, batch_dims=-1), None]


TOP_K = define(
    OpDef(
        "TopKV2",
        "input: T, k: static index",
        _infer_top_k,
        _top_k,
        _top_k_gradient,
        attrs={"sorted": True, "index_type": dtypes.int32},
        accepts=dtypes.REALS,
        compiles=False,
    )
)


def top_k(
    input: Any,
    k: Any = 1,
    sorted: bool = True,
    index_type: Any = dtypes.int32,
    name: str | None = None,
) -> TopKV2:
    """The `k` largest elements along the last axis and their indices, always largest first."""
    index_type = dtypes.as_dtype(dtypes.int32 if index_type is None else index_type)
    return TopKV2(*apply(TOP_K, input, k, name=name, index_type=index_type))


def _order_reversed(x: Tensor) -> Tensor:
    """A map that is its own inverse, and turns the least value into the greatest."""
    return -x if x.dtype.is_floating else (x.dtype.min + x.dtype.max) - x


def _swap_with_last(x: Tensor, axis: int) -> Tensor:
    if axis == -1:
        return x
    rank = shaping.rank(x)
    last, other = rank - 1, axis + rank if axis < 0 else axis
    order = scattering.tensor_scatter_nd_update(
        filling.range(rank), [[last], [other]], [other, last]
    )
    return shaping.transpose(x, order)


def _sorted(values: Any, axis: Any, direction: str) -> TopKV2:
    if direction not in ("ASCENDING", "DESCENDING"):
        raise ValueError(f"direction must be ASCENDING or DESCENDING, but is {direction!r}.")
    x, axis = convert(values, name="values"), arguments.scalar_of(convert(axis).spec, "The axis")
    if axis is None:
        raise ValueError("The axis to sort along must be a constant.")
    if x.dtype not in dtypes.REALS:
        raise TypeError(f"Only real numbers can be sorted, not {x.dtype.name}.")
    if x.spec.rank is not None:
        axis = shapes.normalize_axis(axis, x.spec.rank) - x.spec.rank
    key = _order_reversed if direction == "ASCENDING" else convert
    rows = _swap_with_last(key(x), axis)
    top, indices = top_k(rows, shaping.shape(rows)[-1])
    return TopKV2(key(_swap_with_last(top, axis)), _swap_with_last(indices, axis))


def sort(
    values: Any, axis: Any = -1, direction: str = "ASCENDING", name: str | None = None
) -> Tensor:
    """`values` in order along `axis`."""
    with op_scope(name, "sort", values):
        return _sorted(values, axis, direction).values


def argsort(
    values: Any,
    axis: Any = -1,
    direction: str = "ASCENDING",
    stable: bool = False,
    name: str | None = None,
) -> Tensor:
    """The indices that put `values` in order along `axis`. The order is always stable."""
    with op_scope(name, "argsort", values):
        return _sorted(values, axis, direction).indices
