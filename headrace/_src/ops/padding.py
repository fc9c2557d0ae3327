"""The ops behind `joining.pad`: padding with a constant, and with a mirror image."""

from __future__ import annotations

from typing import Any

import numpy as np

from headrace._src.core import dtypes, shapes
from headrace._src.graph.building import apply
from headrace._src.graph.operation import Operation
from headrace._src.graph.registry import OpDef, Spec, define
from headrace._src.graph.tensor import Tensor
from headrace._src.ir import primitives
from headrace._src.ir.primitives import Array
from headrace._src.ops import filling, shaping, slicing


def _infer_resized(x: Spec, paddings: Spec, sign: int) -> Spec:
    """`x` with the paddings added, or with a sign of -1 taken away."""
    rank, pair = shapes.with_rank(paddings.shape, 2, "paddings")
    shapes.merge_dim(pair, 2, "the length of each padding and 2")
    rank = shapes.merge_dim(x.rank, rank, "the input's rank and the number of paddings")
    if rank is None:
        return Spec(x.dtype, None)
    widths = paddings.items() or (None,) * (2 * rank)
    if any(width is not None and width < 0 for width in widths):
        raise ValueError(f"paddings must not be negative, but are {shapes.describe(widths)}")
    spans = zip(shapes.with_rank(x.shape, rank), widths[::2], widths[1::2], strict=True)
    dims = [s[0] + sign * (s[1] + s[2]) if shapes.is_known(s) else None for s in spans]
    return Spec(x.dtype, tuple(dims))


def _infer_pad_v2(x: Spec, paddings: Spec, value: Spec) -> Spec:
    shapes.with_rank(value.shape, 0, "constant_values")
    return _infer_resized(x, paddings, 1)


def _pad_gradient(op: Operation, grad: Tensor) -> list[Tensor | None]:
    x, paddings, *value = op.inputs
    inside = slicing.slice(grad, paddings[:, 0], shaping.shape(x, paddings.dtype))
    return [inside, None, *[None] * len(value)]


PAD = define(
    OpDef(
        "Pad",
        "input: T, paddings: static index",
        lambda x, paddings: _infer_resized(x, paddings, 1),
        lambda x, paddings: primitives.pad(x, paddings, filling.zeros_array((), x.dtype)),
        _pad_gradient,
    )
)
PAD_V2 = define(
    OpDef(
        "PadV2",
        "input: T, paddings: static index, constant_values: T",
        _infer_pad_v2,
        primitives.pad,
        _pad_gradient,
        moves_data=True,
    )
)

_SKIPPED = {"REFLECT": 1, "SYMMETRIC": 0}
"""How many elements at an edge each mode leaves out of the mirror image."""


def _infer_mirror_pad(x: Spec, paddings: Spec, mode: str) -> Spec:
    result = _infer_resized(x, paddings, 1)
    if x.shape is not None and paddings.constant is not None:
        for length, pair in zip(x.shape, paddings.constant.tolist(), strict=True):
            if length is not None and max(pair) > max(length - _SKIPPED[mode], 0):
                raise ValueError(f"{mode} cannot pad a dimension of {length} by {pair}")
    return result


def _span(x: Array, axis: int, start: int, stop: int) -> Array:
    return x[(*[slice(None)] * axis, slice(start, stop))]


def _mirror_pad(x: Array, paddings: np.ndarray, mode: str) -> Array:
    skip = _SKIPPED[mode]
    for axis, (low, high) in enumerate(paddings.tolist()):
        if low + high:
            end = x.shape[axis] - skip
            before, after = _span(x, axis, skip, skip + low), _span(x, axis, end - high, end)
            x = np.concatenate([np.flip(before, axis), x, np.flip(after, axis)], axis)
    return x


def _fold_mirror_images(x: Array, paddings: np.ndarray, mode: str) -> Array:
    skip = _SKIPPED[mode]
    for axis, (low, high) in enumerate(paddings.tolist()):
        length = x.shape[axis] - low - high
        before, after = _span(x, axis, 0, low), _span(x, axis, low + length, x.shape[axis])
        x = _span(x, axis, low, low + length)
        for image, start in ((before, skip), (after, length - skip - high)):
            if count := image.shape[axis]:
                widths: list[Any] = [(0, 0)] * x.ndim
                widths[axis] = start, length - start - count
                x = x + primitives.pad(np.flip(image, axis), widths)
    return x


MIRROR_PAD = define(
    OpDef(
        "MirrorPad",
        "input: T, paddings: static index",
        _infer_mirror_pad,
        _mirror_pad,
        lambda op, grad: [apply(MIRROR_PAD_GRAD, grad, op.inputs[1], **op.attrs), None],
        moves_data=True,
    )
)
MIRROR_PAD_GRAD: OpDef = define(
    OpDef(
        "MirrorPadGrad",
        "input: T, paddings: static index",
        lambda x, paddings, mode: _infer_resized(x, paddings, -1),
        _fold_mirror_images,
        lambda op, grad: [apply(MIRROR_PAD, grad, op.inputs[1], **op.attrs), None],
        accepts=dtypes.NUMBERS,
    )
)
