"""Slices whose bounds move from run to run, as `x[:, t]` does in a loop.

Compiled code is specialised on a slice's bounds, so these are read as the gathers that our own
subscripts make.
"""

from __future__ import annotations

from typing import Any

from headrace._src.autodiff.gradients import gradients
from headrace._src.graph.building import convert
from headrace._src.graph.defaults import executing_eagerly
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import dynamic_slices, filling, slicing, subscripts
from headrace._src.saving.translation import reads


def _elements(vector: Tensor) -> list[Any]:
    known = vector.spec.items() or ()
    packed = vector.op.inputs if vector.op.type == "Pack" else vector
    return [packed[n] if at is None else at for n, at in enumerate(known)]


def _item(begin: Any, end: Any, stride: int, masks: set[str]) -> Any:
    if "ellipsis_mask" in masks:
        return ...
    if "new_axis_mask" in masks:
        return None
    if "shrink_axis_mask" in masks:
        return begin
    return slice(
        None if "begin_mask" in masks else begin, None if "end_mask" in masks else end, stride
    )


def _moving_key(begin: Tensor, end: Tensor, strides: Tensor, masks: dict[str, int]) -> Any:
    """The subscript that these bounds mean, or None unless they move."""
    steps = strides.spec.constant
    if executing_eagerly() or steps is None or steps.ndim != 1 or not steps.all():
        return None
    if not (begin.spec.shape == end.spec.shape == steps.shape and dynamic_slices.varies(begin)):
        return None
    bounds = zip(_elements(begin), _elements(end), steps.tolist(), strict=True)
    return tuple(
        _item(*numbers, {name for name, mask in masks.items() if mask >> bit & 1})
        for bit, numbers in enumerate(bounds)
    )


@reads("StridedSlice")
def _strided_slice(x: Tensor, begin: Tensor, end: Tensor, strides: Tensor, **masks: int) -> Any:
    key = _moving_key(begin, end, strides, masks)
    return NotImplemented if key is None else subscripts.getitem(x, key)


@reads("StridedSliceGrad")
def _strided_slice_grad(
    shape: Tensor, begin: Tensor, end: Tensor, strides: Tensor, dy: Tensor, **masks: int
) -> Any:
    key = _moving_key(begin, end, strides, masks) if dy.dtype.is_floating else None
    if key is None:
        return NotImplemented
    whole = filling.zeros(shape, dy.dtype)
    return convert(gradients(subscripts.getitem(whole, key), whole, dy)[0])


@reads("Slice")
def _slice(x: Tensor, begin: Tensor, size: Tensor) -> Any:
    return slicing.slice(x, begin, size) if slicing.moving_axes(begin, size) else NotImplemented
