"""Writing our ops on lists as TensorFlow's."""

from __future__ import annotations

from typing import Any

from headrace._src.core import dtypes
from headrace._src.core.dtypes import DType
from headrace._src.graph.building import convert
from headrace._src.graph.registry import Spec
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import (
    binary,
    casts,
    gathering,
    joining,
    lists,
    shaping,
)
from headrace._src.saving.translation import foreign, writes
from headrace._src.saving.translations.lists import shape_tensor


def _int32(x: Any) -> Tensor:
    return casts.cast(x, dtypes.int32)


def _like(model: Tensor, items: Tensor) -> Tensor:
    items.spec = model.spec
    return items


@writes("TensorListReserve")
def _write_reserve(count: Tensor, *, element: Spec) -> Tensor:
    shape = shape_tensor(element.shape)
    return foreign("TensorListReserve", shape, _int32(count), element_dtype=element.dtype)


@writes("TensorListGetItem")
def _write_get_item(items: Tensor, index: Tensor, *, element: Spec) -> Tensor:
    shape = shape_tensor(element.shape)
    return foreign("TensorListGetItem", items, _int32(index), shape, element_dtype=element.dtype)


@writes("TensorListSetItem")
def _write_set_item(items: Tensor, index: Tensor, item: Tensor, **attrs: Any) -> Any:
    if index.dtype is dtypes.int32:
        return NotImplemented
    return foreign("TensorListSetItem", items, _int32(index), item, **attrs)


@writes("TensorListIndex")
def _write_checked_index(index: Tensor, count: Tensor) -> Tensor:
    """The gather fails for an index out of range."""
    inside = (index >= 0) & (_int32(index) < count)
    return gathering.gather(joining.stack([index]), _int32(~inside))


@writes("TensorListGetItemOrZeros")
def _write_item_or_zeros(items: Tensor, index: Tensor, like: Tensor) -> Tensor:
    if like.spec.element is not None:  # An item that was never set is no list at all there.
        filled = _write_add(items, _write_one_item(items, index, _write_zeros_like(like)))
        return _write_get_item(filled, index, element=like.spec)
    shape = shaping.shape(like)
    return foreign("TensorListGetItem", items, _int32(index), shape, element_dtype=like.dtype)


@writes("TensorListOfOneItem")
def _write_one_item(like: Tensor, index: Tensor, item: Tensor) -> Tensor:
    zeros = _write_zeros_like(like)
    return _like(like, foreign("TensorListSetItem", zeros, _int32(index), item))


@writes("TensorListZerosLike")
def _write_zeros_like(items: Tensor) -> Tensor:
    assert items.spec.element is not None
    return _like(items, _write_reserve(lists.length(items), element=items.spec.element))


@writes("TensorListAdd")
def _write_add(x: Tensor, y: Tensor) -> Tensor:
    """The gradients of a list that grew differ in length."""
    count = binary.maximum(lists.length(x), lists.length(y))
    return _like(x, foreign("AddN", [foreign("TensorListResize", z, count) for z in (x, y)]))


@writes("TensorListWithRoom", "TensorListWithoutRoom")
def _write_room(items: Tensor) -> Tensor:
    return items


@writes("TensorListStack")
def _write_stack(items: Tensor, shape: Tensor, *, rank_known: bool, dtype: DType) -> Tensor:
    known, shape = shape.spec.items(), _int32(shape)
    if not known or known[0] != -1:
        items = foreign("TensorListResize", items, shape[0])
    dims = convert(known[1:], dtypes.int32) if known and None not in known[1:] else shape[1:]
    return foreign("TensorListStack", items, dims if rank_known else -1, element_dtype=dtype)


@writes("TensorListFromTensor")
def _write_from_tensor(x: Tensor) -> Tensor:
    return foreign("TensorListFromTensor", x, shape_tensor(x.spec.shape and x.spec.shape[1:]))


def _foreign_concat(items: Tensor, element: Spec) -> list[Tensor]:
    shape, no_lengths = shape_tensor(element.shape), convert([], dtypes.int64)
    return foreign("TensorListConcatV2", items, shape, no_lengths, element_dtype=element.dtype)


@writes("TensorListConcat")
def _write_concat(items: Tensor, *, element: Spec, length: int | None) -> Tensor:
    return _foreign_concat(items, element)[0]


@writes("TensorListItemLengths")
def _write_item_lengths(items: Tensor, *, element: Spec) -> Tensor:
    return _foreign_concat(items, element)[1]


@writes("TensorListSplit")
def _write_split(x: Tensor, lengths: Tensor) -> Tensor:
    shape = shape_tensor(x.spec.shape and (None, *x.spec.shape[1:]))
    return foreign("TensorListSplit", x, shape, casts.cast(lengths, dtypes.int64))
