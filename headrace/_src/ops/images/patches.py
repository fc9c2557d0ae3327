"""The ops that lay each sliding window of an image or volume out along the channels."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from headrace._src.core import dtypes, shapes
from headrace._src.graph.building import apply
from headrace._src.graph.operation import Operation
from headrace._src.graph.registry import OpDef, Spec, define
from headrace._src.graph.tensor import Tensor
from headrace._src.ir.primitives import Array
from headrace._src.ops import arguments, filling, joining, reductions, segments, shaping, windowing

Steps = Sequence[int]


def _count(sliding: windowing.Sliding, axis: int, length: shapes.Dim, size: int) -> shapes.Dim:
    """Unlike a convolution's, a window may be one too long to fit, and then there are none."""
    if length is not None and sliding.sweep(axis, length, size).windows == 0:
        return 0
    return sliding.windows(axis, length, size)


def _infer(x: Spec, rank: int, ksizes: Steps, sliding: windowing.Sliding) -> Spec:
    arguments.check_choice("padding", sliding.padding, ("SAME", "VALID"))
    windowing.check_steps("ksizes", ksizes, rank, (0, rank - 1))
    sliding.check(rank, (0, rank - 1))
    dims = shapes.with_rank(x.shape, rank)
    counts = [_count(sliding, axis, dims[axis], ksizes[axis]) for axis in range(1, rank - 1)]
    depth = None if dims[-1] is None else dims[-1] * math.prod(ksizes)
    return Spec(x.dtype, (dims[0], *counts, depth))


def _infer_image(x: Spec, ksizes: Steps, strides: Steps, rates: Steps, padding: str) -> Spec:
    return _infer(x, 4, ksizes, windowing.Sliding(strides, padding, dilations=rates))


def _infer_volume(x: Spec, ksizes: Steps, strides: Steps, padding: str) -> Spec:
    return _infer(x, 5, ksizes, windowing.Sliding(strides, padding))


def _patches(x: Array, ksizes: Steps, strides: Steps, padding: str, rates: Steps = ()) -> Array:
    sliding = windowing.Sliding(strides, padding, dilations=rates)
    sweeps = {a: sliding.sweep(a, x.shape[a], ksizes[a]) for a in range(1, x.ndim - 1)}
    shape = len(x), *(s.windows for s in sweeps.values()), x.shape[-1] * math.prod(ksizes)
    if 0 in shape:
        return np.zeros(shape, x.dtype)
    windows = windowing.unfold(x, sweeps)
    last = windows.ndim - 1
    return windows.transpose(0, *range(1, last, 2), *range(2, last, 2), last).reshape(shape)


def _gradient(op: Operation, grad: Tensor) -> Tensor:
    """The same op, on an image of pixel numbers, tells where each part of `grad` belongs."""
    rank = len(op.attrs["ksizes"])
    batch, *extents, channels = joining.unstack(shaping.shape(op.inputs[0], dtypes.int32), rank)
    count = reductions.reduce_prod(extents)
    numbers = shaping.reshape(filling.range(1, count + 1), [1, *extents, 1])
    # Padding gets -1, which a segment sum drops.
    sources = shaping.reshape(apply(op.definition, numbers, **op.attrs), [-1]) - 1
    parts = shaping.reshape(grad, [batch, shaping.size(sources), channels])
    sums = segments.unsorted_segment_sum(shaping.transpose(parts, [1, 0, 2]), sources, count)
    return shaping.reshape(shaping.transpose(sums, [1, 0, 2]), [batch, *extents, channels])


IMAGE_PATCHES = define(
    OpDef(
        "ExtractImagePatches",
        "images: T",
        _infer_image,
        _patches,
        _gradient,
        accepts=dtypes.NUMBERS | {dtypes.bool_},
        moves_data=True,
    )
)
VOLUME_PATCHES = define(
    OpDef(
        "ExtractVolumePatches",
        "input: T",
        _infer_volume,
        _patches,
        _gradient,
        accepts=dtypes.REALS,
        moves_data=True,
    )
)


def _steps(**attrs: Steps) -> dict[str, tuple[int, ...]]:
    return {key: tuple(map(shapes.whole, values)) for key, values in attrs.items()}


def extract_patches(
    images: Any, sizes: Steps, strides: Steps, rates: Steps, padding: str, name: str | None = None
) -> Tensor:
    """For each place of a window on the images, its pixels as one vector."""
    attrs = _steps(ksizes=sizes, strides=strides, rates=rates)
    return apply(IMAGE_PATCHES, images, name=name, padding=padding, **attrs)


def extract_image_patches(
    images: Any,
    ksizes: Any = None,
    strides: Any = None,
    rates: Any = None,
    padding: Any = None,
    name: str | None = None,
    sizes: Any = None,
) -> Tensor:
    """TF1's spelling of `extract_patches`."""
    sizes = arguments.either("sizes", sizes, "ksizes", ksizes)
    return extract_patches(images, sizes, strides, rates, padding, name)


def extract_volume_patches(
    input: Any, ksizes: Steps, strides: Steps, padding: str, name: str | None = None
) -> Tensor:
    """`extract_patches` with three spatial axes."""
    attrs = _steps(ksizes=ksizes, strides=strides)
    return apply(VOLUME_PATCHES, input, name=name, padding=padding, **attrs)
