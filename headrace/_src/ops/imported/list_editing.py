"""TensorFlow's further ops on lists. Those that change a list's length run on the host."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np

from headrace._src.core import dtypes, shapes
from headrace._src.graph import list_values
from headrace._src.graph.building import apply
from headrace._src.graph.list_values import DenseList, TensorList, TreeList
from headrace._src.graph.operation import Operation
from headrace._src.graph.registry import OpDef, Spec, define
from headrace._src.graph.tensor import Tensor
from headrace._src.ir import primitives
from headrace._src.ir.primitives import Array
from headrace._src.ops import filling, gathering, joining, lists, shaping

SET_ITEM_ON_HOST = dataclasses.replace(lists.SET_ITEM_GROWING, compiles=False)


def _infer_resize(items: Spec, size: Spec) -> Spec:
    shapes.with_rank(size.shape, 0, "the size")
    return items


def _resize(items: TreeList, size: np.ndarray) -> TreeList:
    if size < 0:
        raise ValueError(f"a list cannot have {size} items")
    return items.resized(int(size))


RESIZE: OpDef = define(
    OpDef(
        "TensorListResize",
        "input_handle: variant, size: int32",
        _infer_resize,
        _resize,
        lambda op, grad: [apply(RESIZE, grad, length(op.inputs[0])), None],
        compiles=False,
        moves_data=True,
    )
)
PREFIX = dataclasses.replace(RESIZE)
"""One that never lengthens. Its items and its length can be had without running it."""
POP = dataclasses.replace(RESIZE)
"""One that takes off the last item."""


def _push_gradient(op: Operation, grad: Tensor) -> list[Tensor]:
    items, item = op.inputs
    count = length(items)
    return [apply(RESIZE, grad, count), apply(lists.ITEM_OR_ZEROS, grad, count, item)]


PUSH = define(
    OpDef(
        "TensorListPushBack",
        "input_handle: variant, tensor: any",
        lambda items, item: lists.SET_ITEM.infer(items, Spec(dtypes.int32, ()), item),
        lambda items, item: items.set(items.length, item),
        _push_gradient,
        compiles=False,
        moves_data=True,
    )
)


def _infer_scatter(items: Spec, rows: Spec, indices: Spec) -> Spec:
    shape = shapes.with_rank_at_least(rows.shape, 1, "the tensor")
    count = shapes.with_rank(indices.shape, 1, "indices")[0]
    shapes.merge_dim(count, shape[0] if shape else None, "the numbers of indices and of rows")
    item = Spec(rows.dtype, None if shape is None else shape[1:])
    return lists.SET_ITEM.infer(items, Spec(dtypes.int32, ()), item)  # type: ignore[return-value]


def _scatter(items: TensorList, rows: Array, indices: Array) -> TensorList:
    primitives.require_in_range(indices, items.length)
    if not isinstance(items, DenseList):
        return _scatter_growing(items, rows, indices)
    array = items.stack(list_values.zeros_like(np.empty(rows.shape[1:], rows.dtype)))
    shapes.merge(array.shape[1:], rows.shape[1:], "the shapes of the list's items and the new ones")
    return DenseList(items.length, primitives.scatter("replace", array, indices, rows))


def _scatter_growing(items: TensorList, rows: np.ndarray, indices: np.ndarray) -> TensorList:
    primitives.require_in_range(indices, dtypes.int32.max)
    for position, index in enumerate(indices):
        items = items.set(index, rows[position, ...])
    return items


def _scatter_gradient(op: Operation, grad: Tensor) -> list[Tensor | None]:
    _, rows, indices = op.inputs
    shape = joining.concat([[length(op.outputs[0])], shaping.shape(rows)[1:]], 0)
    stacked = apply(lists.STACK, grad, shape, rank_known=True, dtype=rows.dtype)
    sized = lists.from_tensor(stacked)
    cleared = apply(SCATTER, sized, filling.zeros_like(rows), indices)
    return [cleared, gathering.gather(stacked, indices), None]


SCATTER = define(
    OpDef(
        "TensorListScatterIntoExistingList",
        "input_handle: variant, tensor: T, indices: int32",
        _infer_scatter,
        _scatter,
        _scatter_gradient,
        moves_data=True,
    )
)
SCATTER_GROWING = dataclasses.replace(SCATTER, kernel=_scatter_growing, compiles=False)


def _maker(items: Tensor) -> Operation | None:
    op = getattr(items, "op", None)
    while op is not None and (op.type == "Identity" or op.definition.renames):
        items = op.inputs[items.value_index]
        op = items.op
    return op


def _whole(items: Tensor) -> tuple[Tensor, Tensor] | None:
    """For the first items of a list, that list and how many they are."""
    op = _maker(items)
    return op.inputs if op is not None and op.definition in (PREFIX, POP) else None  # type: ignore[return-value]


def is_empty(items: Tensor) -> bool:
    """Whether it is plain from the graph that a list has no items."""
    op = _maker(items)
    return op is not None and op.definition is lists.RESERVE and op.inputs[0].spec.constant == 0


def length(items: Tensor) -> Tensor:
    whole = _whole(items)
    return lists.length(items) if whole is None else whole[1]


def prefix(items: Tensor, count: Any) -> Tensor:
    whole = _whole(items)
    return apply(PREFIX, items if whole is None else whole[0], count)


def holder(items: Tensor, index: Any) -> tuple[Tensor, Any]:
    """The list to read an item from, and its index. So a history stays in compiled code."""
    whole = _whole(items)
    return (items, index) if whole is None else (whole[0], lists.checked_index(index, whole[1]))
