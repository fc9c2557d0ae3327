"""Joining a list's items along their first axis, and cutting a tensor into a list."""

from __future__ import annotations

from typing import Any

import numpy as np

from headrace._src.core import dtypes, shapes
from headrace._src.graph import list_values
from headrace._src.graph.building import apply
from headrace._src.graph.list_values import DenseList, TensorList, TreeList
from headrace._src.graph.operation import Operation
from headrace._src.graph.registry import OpDef, Spec, define, no_gradient
from headrace._src.graph.tensor import Tensor
from headrace._src.ir import primitives
from headrace._src.ir.primitives import Array
from headrace._src.ir.scalar_functions import NotTraceableError
from headrace._src.ops import filling, lists


def _items(items: TensorList, element: Spec) -> list[Array]:
    found = [lists.read(items, np.array(n), element) for n in range(items.length)]
    for item in found:
        shapes.with_rank_at_least(item.shape, 1, "each item")
    return found


def _infer_concat(items: Spec, element: Spec, length: int | None) -> Spec:
    shape = shapes.with_rank_at_least(element.shape, 1, "each item")
    if shape is None:
        return element
    rows = None if length is None or shape[0] is None else length * shape[0]
    return Spec(element.dtype, (rows, *shape[1:]))


def _concat(items: TensorList, element: Spec, length: int | None) -> Array:
    if isinstance(items, DenseList) and items.array is not None:
        count, *shape = items.array.shape
        shapes.with_rank_at_least(tuple(shape), 1, "each item")
        return items.array.reshape(count * shape[0], *shape[1:])
    if items.length == 0:
        return np.zeros([0, *(dim or 0 for dim in (element.shape or ())[1:])], element.dtype.numpy)
    first, *rest = _items(items, element)
    for item in rest:
        shapes.merge(first.shape[1:], item.shape[1:], "the shapes of the items' rows")
    return np.concatenate([first, *rest])


def _concat_gradient(op: Operation, grad: Tensor) -> Tensor:
    return split(grad, apply("TensorListItemLengths", *op.inputs, element=op.attrs["element"]))


def _lengths(items: TensorList, element: Spec) -> np.ndarray:
    if isinstance(items, DenseList) and items.array is not None:
        return np.full(items.length, items.array.shape[1])
    return np.array([len(item) for item in _items(items, element)])


def _infer_split(x: Spec, lengths: Spec) -> Spec:
    shape = shapes.with_rank_at_least(x.shape, 1, "the tensor")
    shapes.with_rank(lengths.shape, 1, "lengths")
    if shape is None:
        return lists.list_of(Spec(x.dtype, None))
    sizes = [] if lengths.constant is None else lengths.constant.tolist()
    if min(sizes, default=0) < 0:
        raise ValueError(f"lengths must not be negative, but are {sizes}")
    if lengths.constant is not None:
        shapes.merge_dim(shape[0], sum(sizes), "the number of rows and the sum of lengths")
    return lists.list_of(Spec(x.dtype, (sizes[0] if len(set(sizes)) == 1 else None, *shape[1:])))


def _split(x: Array, lengths: np.ndarray) -> TensorList:
    if len(set(lengths.tolist())) <= 1:
        return list_values.unstack(x.reshape(len(lengths), lengths.max(initial=0), *x.shape[1:]))
    if primitives.is_tracing():
        raise NotTraceableError("a list whose items differ in shape")
    return TreeList.of(np.split(x, np.cumsum(lengths)[:-1]))


def _split_gradient(op: Operation, grad: Tensor) -> list[Tensor | None]:
    x, lengths = op.inputs
    # Adding zeros gives a shape to the items that have no gradient.
    filled = lists.add(split(filling.zeros_like(x), lengths), grad)
    return [concat(filled, op.outputs[0].spec.content.shape), None]


CONCAT = define(
    OpDef(
        "TensorListConcat",
        "input_handle: variant",
        _infer_concat,
        _concat,
        _concat_gradient,
        moves_data=True,
    )
)
ITEM_LENGTHS = define(
    OpDef(
        "TensorListItemLengths",
        "input_handle: variant",
        lambda items, element: Spec(dtypes.int64, (None,)),
        _lengths,
        no_gradient,
        reads_shape_only=True,
    )
)
SPLIT = define(
    OpDef(
        "TensorListSplit",
        "tensor: T, lengths: static index",
        _infer_split,
        _split,
        _split_gradient,
        moves_data=True,
    )
)


def concat(items: Tensor, item_shape: shapes.Shape, length: int | None = None) -> Tensor:
    """The items, joined. The shape and length are what is known of them."""
    return apply(CONCAT, items, element=Spec(items.spec.content.dtype, item_shape), length=length)


def split(x: Any, lengths: Any) -> Tensor:
    return apply(SPLIT, x, lengths)
