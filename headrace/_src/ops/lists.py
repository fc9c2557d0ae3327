"""Tensor lists: what TensorArrays are made of, and where loops keep values for their gradients.

The gradient of a list is a list, in which an item that was never set stands for zeros.
"""

from __future__ import annotations

import dataclasses
import functools
from typing import Any

import numpy as np

from headrace._src.core import dtypes, shapes
from headrace._src.graph import list_values
from headrace._src.graph.building import apply
from headrace._src.graph.list_values import TensorList, TreeList
from headrace._src.graph.operation import Operation
from headrace._src.graph.registry import OpDef, Spec, define, no_gradient
from headrace._src.graph.tensor import Tensor
from headrace._src.ir import guesses, primitives
from headrace._src.ir.primitives import Array
from headrace._src.ops import binary, filling, shaping, variables
from headrace._src.ops.sources import pass_gradient

_FIRST_ROOM = 16


def list_of(element: Spec) -> Spec:
    return Spec(dtypes.variant, (), element=element._replace(value=None))


def _element(items: Spec) -> Spec:
    if items.element is None:
        raise TypeError("input_handle must be a tensor list")
    return items.element


def _define(name: str, inputs: str, infer: Any, kernel: Any, gradient: Any, **fields: Any) -> OpDef:
    return define(OpDef(name, inputs, infer, kernel, gradient, moves_data=True, **fields))


def _blank(dtype: dtypes.DType, shape: shapes.Shape) -> np.ndarray | None:
    if not shapes.is_known(shape):
        return None
    return np.broadcast_to(np.array(b"" if dtype is dtypes.string else 0, dtype.numpy), shape)


def _infer_reserve(length: Spec, element: Spec) -> Spec:
    shapes.with_rank(length.shape, 0, "the size")
    if length.constant is not None and length.constant < 0:
        raise ValueError(f"the size must not be negative, but is {length.constant}")
    return list_of(element)


RESERVE = _define(
    "TensorListReserve",
    "num_elements: static index",
    _infer_reserve,
    lambda length, element: list_values.reserve(int(length)),
    no_gradient,
)
LENGTH = _define(
    "TensorListLength",
    "input_handle: variant",
    lambda items: Spec(dtypes.int32, ()),
    lambda items: items.length,
    no_gradient,
    reads_shape_only=True,
)


def _infer_get(items: Spec, index: Spec, element: Spec) -> Spec:
    shapes.with_rank(index.shape, 0, "the index")
    return element


def read(items: TensorList, index: Array, element: Spec) -> Any:
    primitives.require_in_range(index, items.length, "index")
    item = items.get(index)
    if item is None and element.element is not None:
        return list_values.reserve(0)
    item = _blank(element.dtype, element.shape) if item is None else item
    if item is None and isinstance(items, TreeList) and (other := items.any_item()) is not None:
        item = _blank(element.dtype, other.shape)
    if item is None:
        raise ValueError(f"item {index} was never written, and its shape is not known")
    _check_read(element.shape, item.shape)
    return item


@functools.lru_cache(1024)
def _check_read(declared: shapes.Shape, found: shapes.Shape) -> None:
    shapes.merge(declared, found, "the shapes of the list's items and the one read")


def _get_gradient(op: Operation, grad: Tensor) -> list[Tensor | None]:
    items, index = op.inputs[:2]
    return [apply(ONE_ITEM, items, index, grad), *[None] * (len(op.inputs) - 1)]


GET_ITEM = _define(
    "TensorListGetItem", "input_handle: variant, index: index", _infer_get, read, _get_gradient
)


def _checked_index(index: Array, count: Array) -> Array:
    explain = "index = {} is not in [0, {})".format
    primitives.require((index >= 0) & (index < count), explain, index, count)
    return index


CHECKED_INDEX = _define(
    "TensorListIndex",
    "index: index, count: int32",
    lambda index, count: Spec(index.dtype, index.shape),
    _checked_index,
    no_gradient,
)


def _get_or_zeros(items: TensorList, index: Array, like: Any) -> Any:
    item = items.get(index)
    return list_values.zeros_like(like) if item is None else item


ITEM_OR_ZEROS = _define(
    "TensorListGetItemOrZeros",
    "input_handle: variant, index: index, like: any",
    lambda items, index, like: like._replace(value=None),
    _get_or_zeros,
    _get_gradient,
)


def _one_item(like: TensorList, index: Array, item: Any) -> TensorList:
    return like.zeros().set(index, item, "add")


def _item_gradient(op: Operation, grad: Tensor) -> Tensor:
    return apply(ITEM_OR_ZEROS, grad, op.inputs[1], op.inputs[2])


ONE_ITEM = _define(
    "TensorListOfOneItem",
    "like: variant, index: index, item: any",
    lambda like, index, item: like,
    _one_item,
    lambda op, grad: [None, None, _item_gradient(op, grad)],
)


def _infer_set(items: Spec, index: Spec, item: Spec, **attrs: Any) -> Spec:
    element = _element(items)
    shapes.with_rank(index.shape, 0, "the index")
    if item.dtype is not element.dtype:
        raise TypeError(f"the list holds {element.dtype.name}, but the item is {item.dtype.name}")
    shapes.merge(element.shape, item.shape, "the shapes of the list's items and the new one")
    return items


def _set(items: TensorList, index: Array, item: Any) -> TensorList:
    primitives.require_in_range(index, items.length, "index")
    return items.set(index, item)


def _set_growing(items: TensorList, index: Array, item: Any, **attrs: Any) -> TensorList:
    primitives.require_in_range(index, dtypes.int32.max, "index")
    if primitives.is_tracing():
        primitives.assume(WITH_ROOM, index < items.length)
    return items.set(index, item)


def _set_gradient(op: Operation, grad: Tensor) -> list[Tensor | None]:
    _, index, item = op.inputs
    # The item is read first, so that compiled code can clear it in place and not in a copy.
    item_grad = _item_gradient(op, grad)
    return [apply(op.definition, grad, index, zeros_like(item)), None, item_grad]


SET_ITEM = _define(
    "TensorListSetItem",
    "input_handle: variant, index: index, item: any",
    _infer_set,
    _set,
    _set_gradient,
)
SET_ITEM_GROWING = dataclasses.replace(
    SET_ITEM, kernel=_set_growing, attrs={"resize_if_index_out_of_bounds": True}
)


def _with_room(items: TensorList) -> TensorList:
    if not isinstance(items, list_values.DenseList):
        return items
    spare = guesses.room(WITH_ROOM, _FIRST_ROOM)
    if items.array is None:
        return list_values.reserve(items.length + spare)
    widths = [(0, spare)] + [(0, 0)] * (items.array.ndim - 1)
    return list_values.unstack(primitives.pad(items.array, widths))


# In compiled code a list cannot grow, so one that is going to starts out longer than it need be.
WITH_ROOM = _define("TensorListWithRoom", "x: variant", lambda x: x, _with_room, pass_gradient)
# This keeps a list on the host, where it has just its own length.
WITHOUT_ROOM = _define(
    "TensorListWithoutRoom", "x: variant", lambda x: x, lambda x: x, pass_gradient, compiles=False
)


def _infer_stack(items: Spec, shape: Spec, rank_known: bool, dtype: dtypes.DType) -> Spec:
    dims = shape.items() if rank_known else None
    dims = None if dims is None else tuple(None if dim == -1 else dim for dim in dims)
    return Spec(_element(items).dtype, dims)


def _stack(items: TensorList, shape: np.ndarray, rank_known: bool, dtype: dtypes.DType) -> Array:
    length, *dims = (None if dim == -1 else dim for dim in shape.tolist())
    stacked = items.stack(_blank(dtype, tuple(dims) if rank_known else None))
    if stacked is None and not (length or items.length):
        return np.zeros([0, *(dim or 0 for dim in dims)], dtype.numpy)
    if stacked is None:
        raise ValueError("no item was written, and the items' shape is not known")
    if rank_known:
        shapes.merge(tuple(dims), stacked.shape[1:], "the shapes of the list's items")
    # The gradient of a list that grew may be longer or shorter than the list was.
    missing = 0 if length is None else length - len(stacked)
    return primitives.pad(stacked[:length], [(0, max(0, missing))] + [(0, 0)] * (stacked.ndim - 1))


STACK = _define(
    "TensorListStack",
    "input_handle: variant, shape: static index",
    _infer_stack,
    _stack,
    lambda op, grad: [from_tensor(grad), None],
)


def _infer_from_tensor(x: Spec) -> Spec:
    shape = shapes.with_rank_at_least(x.shape, 1, "the tensor")
    return list_of(Spec(x.dtype, None if shape is None else shape[1:]))


def _from_tensor_gradient(op: Operation, grad: Tensor) -> Tensor:
    (x,) = op.inputs
    return apply(STACK, grad, shaping.shape(x), rank_known=True, dtype=x.dtype)


FROM_TENSOR = _define(
    "TensorListFromTensor",
    "tensor: T",
    _infer_from_tensor,
    list_values.unstack,
    _from_tensor_gradient,
)
ZEROS_LIKE = _define(
    "TensorListZerosLike", "x: variant", lambda x: x, lambda x: x.zeros(), no_gradient
)
ADD = _define(
    "TensorListAdd",
    "x: variant, y: variant",
    lambda x, y: x,
    lambda x, y: x.plus(y),
    lambda op, grad: [grad, grad],
)


def reserve(length: Any, element: Spec, name: str | None = None) -> Tensor:
    return apply(RESERVE, length, name=name, element=element)


def from_tensor(x: Any) -> Tensor:
    return apply(FROM_TENSOR, x)


def checked_index(index: Any, count: Tensor) -> Tensor:
    return apply(CHECKED_INDEX, index, count)


def with_room(items: Tensor) -> Tensor:
    """A list that may grow. It may seem to have unwritten items at its end."""
    return apply(WITH_ROOM, items)


def without_room(items: Tensor) -> Tensor:
    return apply(WITHOUT_ROOM, items)


def length(items: Tensor) -> Tensor:
    return apply(LENGTH, items)


def get_item(items: Tensor, index: Any, element: Spec | None = None) -> Tensor:
    """An item. `element` may say more of it than the list's own type does."""
    return apply(GET_ITEM, items, index, element=element or _element(items.spec))


def set_item(items: Tensor, index: Any, item: Any, grow: bool = False) -> Tensor:
    return apply(SET_ITEM_GROWING if grow else SET_ITEM, items, index, item)


def stack(items: Tensor, item_shape: shapes.Shape, length: Any = None) -> Tensor:
    """The items along a new first axis. The shape and length are what is known of them."""
    dims = [-1 if dim is None else dim for dim in (length, *(item_shape or ()))]
    dtype = _element(items.spec).dtype
    return apply(STACK, items, dims, rank_known=item_shape is not None, dtype=dtype)


def zeros_like(x: Tensor) -> Tensor:
    """The zero gradient for a tensor, a list or a variable's handle."""
    if x.spec.element is not None:
        return apply(ZEROS_LIKE, x)
    return filling.zeros_like(variables.read(x) if x.spec.held else x)


def add(x: Tensor, y: Tensor) -> Tensor:
    """The sum of two tensors or of two lists."""
    return binary.add(x, y) if x.spec.element is None else apply(ADD, x, y)
