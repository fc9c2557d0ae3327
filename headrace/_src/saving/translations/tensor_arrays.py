"""TF1's TensorArrays, as lists. The flow that orders an array's ops becomes the list itself.

A handle is then only a constant that says what kind of array it is. To write to an array's gradient
is to make a list of just that item, and the graph's own sums of flows add those lists up.

Before V3 an array's first flow was a plain zero. Such an array grows from an empty list, and its
handle also holds the size that it was made with.
"""

from __future__ import annotations

import enum
from typing import Any

from headrace._src.core import dtypes, shapes
from headrace._src.core.dtypes import DType
from headrace._src.graph.building import apply, convert
from headrace._src.graph.registry import Spec
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import binary, gathering, joining, list_joining, lists
from headrace._src.ops.imported import list_editing
from headrace._src.saving.translation import reads
from headrace._src.saving.translations.lists import concat, get_item, item_shape, typed


class _Kind(enum.IntEnum):
    FIXED = enum.auto()
    GROWING = enum.auto()
    GRADIENT = enum.auto()


def _versions(action: str) -> list[str]:
    return [f"TensorArray{action}{version}" for version in ("", "V2", "V3")]


def _handle(kind: _Kind) -> Tensor:
    return convert([kind.value, 0], dtypes.int32)


def _kind(handle: Tensor) -> _Kind:
    kind, _ = (handle.spec.shape == (2,) and handle.spec.items()) or (None, None)
    if kind is None:
        raise NotImplementedError("it cannot be told which TensorArray it uses")
    return _Kind(kind)


def _items(flow: Tensor, dtype: DType) -> Tensor:
    is_zero_gradient = flow.spec.element is None
    return lists.reserve(0, Spec(dtype, None)) if is_zero_gradient else typed(flow, dtype)


def _to_write(handle: Tensor, flow: Tensor, dtype: DType) -> Tensor:
    items = _items(flow, dtype)
    return lists.zeros_like(items) if _kind(handle) is _Kind.GRADIENT else items


@reads("TensorArrayV3")
def _array(
    size: Tensor,
    *,
    dtype: DType,
    element_shape: shapes.Shape,
    dynamic_size: bool,
    clear_after_read: bool,
    identical_element_shapes: bool,
    tensor_array_name: str,
) -> list[Tensor]:
    """Items are never cleared, and need not have one shape. Only errors would show that."""
    items = lists.reserve(size, Spec(dtype, element_shape))
    return [_handle(_Kind.GROWING if dynamic_size else _Kind.FIXED), items]


@reads("TensorArrayGradV3")
def _gradient(handle: Tensor, flow: Tensor, *, source: str) -> list[Tensor]:
    return [_handle(_Kind.GRADIENT), flow]


@reads("TensorArraySizeV3")
def _size(handle: Tensor, flow: Tensor) -> Tensor:
    return lists.length(flow)


@reads(*_versions("Close"))
def _close(handle: Tensor) -> None:
    return None


@reads(*_versions("Read"))
def _read(handle: Tensor, index: Tensor, flow: Tensor, *, dtype: DType) -> Tensor:
    return get_item(_items(flow, dtype), index, dtype, None)


@reads(*_versions("Write"))
def _write(handle: Tensor, index: Tensor, value: Tensor, flow: Tensor) -> Tensor:
    definition = {
        _Kind.FIXED: lists.SET_ITEM,
        _Kind.GROWING: list_editing.SET_ITEM_ON_HOST,
        _Kind.GRADIENT: lists.ONE_ITEM,
    }[_kind(handle)]
    return apply(definition, _items(flow, value.dtype), index, value)


@reads(*_versions("Gather"))
def _gather(
    handle: Tensor, indices: Tensor, flow: Tensor, *, dtype: DType, element_shape: shapes.Shape
) -> Tensor:
    items = _items(flow, dtype)
    return gathering.gather(lists.stack(items, item_shape(items, element_shape)), indices)


@reads(*_versions("Scatter"))
def _scatter(handle: Tensor, indices: Tensor, value: Tensor, flow: Tensor) -> Tensor:
    grows = _kind(handle) is _Kind.GROWING
    definition = list_editing.SCATTER_GROWING if grows else list_editing.SCATTER
    return apply(definition, _to_write(handle, flow, value.dtype), value, indices)


@reads(*_versions("Concat"))
def _concat(
    handle: Tensor, flow: Tensor, *, dtype: DType, element_shape_except0: shapes.Shape
) -> Any:
    shape = None if element_shape_except0 is None else (None, *element_shape_except0)
    return concat(_items(flow, dtype), dtype, shape)


@reads(*_versions("Split"))
def _split(handle: Tensor, value: Tensor, lengths: Tensor, flow: Tensor) -> Tensor:
    return list_joining.split(value, lengths)


@reads("TensorArray", "TensorArrayV2")
def _old_array(size: Tensor, **attrs: Any) -> Tensor:
    return joining.stack([_Kind.GROWING.value, size])


@reads("TensorArrayGrad", "TensorArrayGradV2")
def _old_gradient(handle: Tensor, flow: Tensor, *, source: str) -> Tensor:
    return _handle(_Kind.GRADIENT)


@reads("TensorArraySize", "TensorArraySizeV2")
def _old_size(handle: Tensor, flow: Tensor) -> Tensor:
    return binary.maximum(handle[1], 0 if flow.spec.element is None else lists.length(flow))


@reads("TensorArrayPack")
def _pack(handle: Tensor, flow: Tensor, *, dtype: DType, element_shape: shapes.Shape) -> Tensor:
    items = _items(flow, dtype)
    return lists.stack(items, item_shape(items, element_shape), _old_size(handle, flow))


@reads("TensorArrayUnpack")
def _unpack(handle: Tensor, value: Tensor, flow: Tensor) -> Tensor:
    return lists.from_tensor(value)
