"""Dealing an image's pixels into the batch and back, which dilates whatever runs in between."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from headrace._src.core import dtypes, shapes
from headrace._src.graph.building import apply, convert, op_scope
from headrace._src.graph.registry import OpDef, Spec, define
from headrace._src.graph.tensor import Tensor
from headrace._src.ir import primitives
from headrace._src.ir.primitives import Array
from headrace._src.ops import arguments, casts, filling, gathering, joining, shaping


def _blocks_and_margins(block_shape: Spec, margins: Spec, what: str) -> tuple[Any, Any]:
    """For each spatial axis, its block's size and the sum of its margins, as far as is known."""
    blocks = arguments.vector_of(block_shape, "block_shape")
    count = None if blocks is None else len(blocks)
    shapes.merge(margins.shape, (count, 2), f"the shape of {what} and [len(block_shape), 2]")
    if blocks is None:
        return None, None
    widths = margins.items() or (None,) * (2 * len(blocks))
    if any(size is not None and size < 1 for size in blocks):
        raise ValueError(f"block_shape must be positive, but is {shapes.describe(blocks)}")
    if any(width is not None and width < 0 for width in widths):
        raise ValueError(f"{what} must not be negative, but are {shapes.describe(widths)}")
    pairs = zip(widths[::2], widths[1::2], strict=True)
    return blocks, [None if a is None or b is None else a + b for a, b in pairs]


def _divided(length: int, divisor: int, what: str) -> int:
    if length % divisor:
        raise ValueError(f"{what} {length} is not a multiple of {divisor}")
    return length // divisor


def _cropped(length: int, margin: int) -> int:
    if margin > length:
        raise ValueError(f"cannot crop {margin} items from an axis of {length}")
    return length - margin


def _shape_rule(
    what: str, new_batch: Callable[[int, int], int], new_length: Callable[[int, int, int], int]
) -> Callable[..., Spec]:
    def infer(x: Spec, block_shape: Spec, margins: Spec) -> Spec:
        blocks, widths = _blocks_and_margins(block_shape, margins, what)
        if blocks is None or x.shape is None:
            return Spec(x.dtype, shapes.unknown(x.rank))
        shapes.with_rank_at_least(x.shape, 1 + len(blocks))
        batch, copies = x.shape[0], shapes.size(blocks)
        batch = None if batch is None or copies is None else new_batch(batch, copies)
        axes: Any = zip(x.shape[1:], blocks, widths, strict=False)
        lengths = [None if None in axis else new_length(*axis) for axis in axes]
        return Spec(x.dtype, (batch, *lengths, *x.shape[1 + len(blocks) :]))

    return infer


def _space_to_batch(x: Array, block_shape: np.ndarray, paddings: np.ndarray) -> Array:
    blocks, rest = block_shape.tolist(), x.shape[1 + len(block_shape) :]
    widths = [(0, 0), *paddings.tolist(), *[(0, 0)] * len(rest)]
    x = primitives.pad(x, widths, b"" if x.dtype == object else 0)
    lengths = [length // size for length, size in zip(x.shape[1:], blocks, strict=False)]
    split = [n for pair in zip(lengths, blocks, strict=True) for n in pair]
    x = x.reshape(len(x), *split, *rest)
    dealt = np.moveaxis(x, range(2, 2 * len(blocks) + 1, 2), range(len(blocks)))
    return dealt.reshape(math.prod(blocks) * len(x), *lengths, *rest)


def _batch_to_space(x: Array, block_shape: np.ndarray, crops: np.ndarray) -> Array:
    blocks, rest = block_shape.tolist(), x.shape[1 + len(block_shape) :]
    batch = len(x) // math.prod(blocks)
    lengths = [length * size for length, size in zip(x.shape[1:], blocks, strict=False)]
    x = x.reshape(*blocks, batch, *x.shape[1:])
    woven = np.moveaxis(x, range(len(blocks)), range(2, 2 * len(blocks) + 1, 2))
    kept = [slice(a, n - b) for n, (a, b) in zip(lengths, crops.tolist(), strict=True)]
    return woven.reshape(batch, *lengths, *rest)[(slice(None), *kept)]


def _define(name: str, inverse: str, what: str, kernel: Any, *rules: Any) -> OpDef:
    return define(
        OpDef(
            name,
            f"input: T, block_shape: static index, {what}: static index",
            _shape_rule(what, *rules),
            kernel,
            lambda op, grad: [apply(inverse, grad, *op.inputs[1:]), None, None],
            moves_data=True,
        )
    )


SPACE_TO_BATCH = _define(
    "SpaceToBatchND",
    "BatchToSpaceND",
    "paddings",
    _space_to_batch,
    lambda batch, copies: batch * copies,
    lambda length, size, margin: _divided(length + margin, size, "the padded length"),
)
BATCH_TO_SPACE = _define(
    "BatchToSpaceND",
    "SpaceToBatchND",
    "crops",
    _batch_to_space,
    lambda batch, copies: _divided(batch, copies, "the batch size"),
    lambda length, size, margin: _cropped(length * size, margin),
)


def space_to_batch(input: Any, block_shape: Any, paddings: Any, name: str | None = None) -> Tensor:
    """Pads the axes after the first, and makes an image of each position within a block."""
    return apply(SPACE_TO_BATCH, input, block_shape, paddings, name=name)


def batch_to_space(input: Any, block_shape: Any, crops: Any, name: str | None = None) -> Tensor:
    """The inverse of `space_to_batch`. One number stands for a square block."""
    blocks = [block_shape] * 2 if isinstance(block_shape, (int, np.integer)) else block_shape
    return apply(BATCH_TO_SPACE, input, blocks, crops, name=name)


def space_to_batch_v1(
    input: Any,
    paddings: Any,
    block_size: Any = None,
    name: str | None = None,
    block_shape: Any = None,
) -> Tensor:
    size = arguments.either("block_shape", block_shape, "block_size", block_size)
    return space_to_batch(input, [size, size], paddings, name)


def batch_to_space_v1(
    input: Any, crops: Any, block_size: Any, name: str | None = None, block_shape: Any = None
) -> Tensor:
    size = arguments.either("block_shape", block_shape, "block_size", block_size)
    return batch_to_space(input, [size, size], crops, name)


def required_space_to_batch_paddings(
    input_shape: Any, block_shape: Any, base_paddings: Any = None, name: str | None = None
) -> tuple[Tensor, Tensor]:
    """Paddings that make each length a multiple of its block, and the crops that undo that."""
    with op_scope(name, "required_space_to_batch_paddings", input_shape, block_shape):
        lengths = convert(input_shape, dtypes.int32, "input_shape")
        blocks = convert(block_shape, dtypes.int32, "block_shape")
        shapes.merge(lengths.spec.shape, blocks.spec.shape, "input_shape and block_shape's shapes")
        before = after = zeros = filling.zeros_like(blocks)
        if base_paddings is not None:
            base = convert(base_paddings, dtypes.int32, "base_paddings")
            before, after = joining.unstack(shaping.ensure_shape(base, [blocks.shape[0], 2]), 2, 1)
        extra = -(before + lengths + after) % blocks
        paddings = joining.stack([before, after + extra], 1, "paddings")
        return paddings, joining.stack([zeros, extra], 1, "crops")


def _same_paddings(filter_shape: Any, rates: list[Tensor]) -> Tensor:
    if filter_shape is None:
        raise ValueError("with_space_to_batch needs filter_shape for 'SAME' padding.")
    overhang = (casts.cast(filter_shape, dtypes.int32)[: len(rates)] - 1) * rates
    return joining.stack([overhang // 2, overhang - overhang // 2], 1)


def _base_paddings(padding: Any, filter_shape: Any, rates: list[Tensor], axes: list[int]) -> Any:
    if isinstance(padding, (list, tuple)):
        return [padding[axis] for axis in axes]
    if padding not in ("SAME", "VALID"):
        raise ValueError(f"padding must be 'SAME', 'VALID' or a list, but is {padding!r}.")
    return _same_paddings(filter_shape, rates) if padding == "SAME" else None


def _on_axes(values: Sequence[Any], axes: list[int], other: Any) -> list[Any]:
    """An item for each axis from the second to the last of `axes`."""
    return [values[axes.index(axis)] if axis in axes else other for axis in range(1, axes[-1] + 1)]


def with_space_to_batch(
    input: Any,
    dilation_rate: Any,
    padding: Any,
    op: Callable[..., Tensor],
    filter_shape: Any = None,
    spatial_dims: Sequence[int] | None = None,
    data_format: str | None = None,
) -> Tensor:
    """`op(input, num_spatial_dims, padding)`, with its windows' taps `dilation_rate` apart."""
    x, rate = convert(input, name="input"), convert(dilation_rate, dtypes.int32, "dilation_rate")
    if (known := arguments.vector_of(rate.spec, "dilation_rate")) is None:
        raise ValueError("with_space_to_batch needs to know the length of dilation_rate.")
    count, first = len(known), 2 if data_format and data_format.startswith("NC") else 1
    axes = list(range(first, first + count) if spatial_dims is None else map(int, spatial_dims))
    if len(axes) != count or axes != sorted(set(axes)) or min(axes, default=1) < 1:
        raise ValueError(f"spatial_dims must be {count} rising axes past the first, not {axes}.")
    if set(known) <= {1}:
        return op(x, count, padding)
    rates = joining.unstack(rate, count)
    base = _base_paddings(padding, filter_shape, rates, axes)
    margins = required_space_to_batch_paddings(gathering.gather(shaping.shape(x), axes), rate, base)
    paddings, crops = (_on_axes(joining.unstack(m, count), axes, [0, 0]) for m in margins)
    blocks = _on_axes(rates, axes, 1)
    return batch_to_space(op(space_to_batch(x, blocks, paddings), count, "VALID"), blocks, crops)
