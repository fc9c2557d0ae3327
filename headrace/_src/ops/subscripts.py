"""The meaning of `tensor[key]`."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from headrace._src.core import dtypes
from headrace._src.core.tensor_shape import dimension_value
from headrace._src.graph.building import apply, convert, is_tensor, op_scope
from headrace._src.graph.defaults import executing_eagerly
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import casts, dynamic_slices, gathering, logic, shaping, slicing


def getitem(tensor: Any, key: Any) -> Tensor:
    """`tensor[key]`, for NumPy's basic indices, scalar tensors, or one boolean mask."""
    if isinstance(key, bool) or (hasattr(key, "dtype") and dtypes.bool_ == key.dtype):
        return slicing.boolean_mask(tensor, key)
    items = list(key) if isinstance(key, (list, tuple)) else [key]
    with op_scope(None, "strided_slice", tensor) as scope:
        items = [_checked_item(item) for item in items]
        varies = [_is_gathered(item) for item in items]
        basic = [
            slice(None) if moving else item for item, moving in zip(items, varies, strict=True)
        ]
        result = _basic_index(tensor, basic, None if any(varies) else scope)
        for at in (at for at, moving in enumerate(varies) if moving):
            last = not any(varies[at + 1 :])
            result = _take(result, items[at], _axis_of(items, basic, at), scope if last else None)
        return result


def _is_gathered(item: Any) -> bool:
    """Compiled code is specialised on a slice's bounds, so items that move are gathered instead."""
    if isinstance(item, slice) and not is_tensor(item.step) and item.step in (None, 1):
        ends = (item.start, item.stop)
        return all(isinstance(at, Tensor) and dynamic_slices.varies(at) for at in ends)
    return isinstance(item, Tensor) and item.spec.constant is None


def _checked_item(item: Any) -> Any:
    if item is None or item is ...:
        return item
    if isinstance(item, slice):
        parts = map(dimension_value, (item.start, item.stop, item.step))
        return slice(*(None if part is None else _checked_number(part) for part in parts))
    return _checked_number(item)


def _checked_number(number: Any) -> int | Tensor:
    if type(number) is int:
        return number
    if is_tensor(number):
        tensor = convert(number)
        if tensor.dtype in dtypes.SIGNED and not tensor.spec.rank:
            return tensor if tensor.dtype in dtypes.INDICES else casts.cast(tensor, dtypes.int32)
    elif hasattr(number, "__index__") and np.ndim(number) == 0:
        return operator.index(number)
    raise TypeError(
        "An index may hold only integers, slices, an ellipsis, tf.newaxis and scalar integer "
        f"tensors, but got {number!r}."
    )


def _encoded(item: Any) -> tuple[tuple[Any, Any, Any], list[str]]:
    """The (begin, end, stride) for one item of an index, and the masks that it sets."""
    if item is None or item is ...:
        return (0, 0, 1), ["new_axis_mask" if item is None else "ellipsis_mask"]
    if not isinstance(item, slice):
        return (item, item + 1, 1), ["shrink_axis_mask"]
    ends = {"begin_mask": item.start, "end_mask": item.stop}
    begin, end = (0 if at is None else at for at in ends.values())
    stride = 1 if item.step is None else item.step
    return (begin, end, stride), [mask for mask, at in ends.items() if at is None]


def _basic_index(tensor: Any, items: Sequence[Any], name: str | None) -> Tensor:
    encoded = [_encoded(item) for item in items]
    masks: dict[str, Any] = dict.fromkeys(slicing.MASKS, 0)
    for bit, (_, names) in enumerate(encoded):
        for mask in names:
            masks[mask] |= 1 << bit
    bounds = [_bound_vector([numbers[part] for numbers, _ in encoded]) for part in range(3)]
    return apply(slicing.STRIDED_SLICE, tensor, *bounds, name=name, **masks)


def _bound_vector(numbers: Sequence[Any]) -> Any:
    if executing_eagerly() and all(type(n) is int and abs(n) < 2**31 for n in numbers):
        return numbers  # `apply` remembers the tensors for these.
    wide = any(n.dtype is dtypes.int64 if is_tensor(n) else abs(n) >= 2**31 for n in numbers)
    dtype = dtypes.int64 if wide else dtypes.int32
    return convert([casts.cast(n, dtype) if is_tensor(n) else n for n in numbers], dtype, "stack")


def _axis_of(items: Sequence[Any], basic: Sequence[Any], at: int) -> int:
    """The axis that item `at` indexes, after the basic index and the gathers before this one."""
    if any(item is ... for item in items[:at]):
        return -sum(item is None or isinstance(item, slice) for item in basic[at:])
    return sum(item is None or isinstance(item, slice) for item in items[:at])


def _take(x: Tensor, item: Any, axis: int, name: str | None) -> Tensor:
    if isinstance(item, slice):
        return dynamic_slices.between(x, item.start, item.stop, axis, name)
    position = shaping.ensure_shape(item, ()) if item.spec.rank is None else item
    length = shaping.shape(x, position.dtype)[axis]
    from_end = (position < 0) & (position >= -length)
    wrapped = logic.where(from_end, position + length, position)
    return gathering.gather(x, wrapped, axis=axis, name=name)
