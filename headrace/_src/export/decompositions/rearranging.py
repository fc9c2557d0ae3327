"""Ops that put elements in another order."""

from __future__ import annotations

from typing import Any

import numpy as np

from headrace._src.export import expressions as ex
from headrace._src.export.expressions import has_ranks, known, rank, with_constants
from headrace._src.export.tables import DECOMPOSITIONS
from headrace._src.graph.building import apply
from headrace._src.graph.operation import Operation
from headrace._src.graph.tensor import Tensor
from headrace._src.ops.binary import maximum


@DECOMPOSITIONS.row("ReverseV2", when=with_constants(1))
def _reverse(op: Operation, x: Tensor, axes: Tensor) -> Tensor:
    spans = {axis % rank(x): slice(None, None, -1) for axis in known(axes)}
    return ex.sliced(x, spans) if spans else x


@DECOMPOSITIONS.row("ReverseSequence", when=has_ranks)
def _reverse_sequence(
    op: Operation, x: Tensor, lengths: Tensor, seq_dim: int, batch_dim: int
) -> Tensor:
    leading = [batch_dim % rank(x), seq_dim % rank(x)]
    order = leading + [axis for axis in range(rank(x)) if axis not in leading]
    steps, ends = ex.count_to(ex.dims(x)[seq_dim]), apply("ExpandDims", ex.int32(lengths), 1)
    sources = ex.where(steps < ends, ends - 1 - steps, steps)
    result = apply("GatherV2", ex.transpose(x, order), sources, 1, batch_dims=1)
    return ex.transpose(result, np.argsort(order).tolist())


@DECOMPOSITIONS.row("Roll", when=with_constants(2))
def _roll(op: Operation, x: Tensor, shifts: Tensor, axes: Any) -> Tensor:
    listed = axes.spec.constant.ravel().tolist()
    for at, axis in enumerate(listed):
        length, shift = ex.dims(x)[axis], ex.reshape(ex.int32(shifts), [len(listed)])[at]
        x = ex.gather(x, (ex.count_to(length) - shift) % maximum(length, 1), axis)
    return x


@DECOMPOSITIONS.row("InvertPermutation", when=has_ranks)
def _invert_permutation(op: Operation, x: Tensor) -> Tensor:
    positions = apply("Cast", ex.count_to(ex.dims(x)[0]), DstT=x.dtype)
    return apply("TensorScatterUpdate", x, apply("ExpandDims", x, 1), positions)


def _channels_last(op: Operation) -> bool:
    return has_ranks(op) and op.attrs["data_format"] == "NHWC"


@DECOMPOSITIONS.row("SpaceToDepth", when=_channels_last)
def _space_to_depth(op: Operation, x: Tensor, block_size: int, data_format: str) -> Tensor:
    batch, height, width, depth = ex.dims(x)
    rows, columns = height // block_size, width // block_size
    blocks = ex.reshape(x, [batch * rows, block_size, columns, block_size * depth])
    return ex.reshape(
        ex.transpose(blocks, [0, 2, 1, 3]), [batch, rows, columns, depth * block_size**2]
    )


@DECOMPOSITIONS.row("DepthToSpace", when=_channels_last)
def _depth_to_space(op: Operation, x: Tensor, block_size: int, data_format: str) -> Tensor:
    batch, height, width, depth = ex.dims(x)
    blocks = ex.reshape(x, [batch * height, width, block_size, depth // block_size])
    sizes = [batch, height * block_size, width * block_size, depth // block_size**2]
    return ex.reshape(ex.transpose(blocks, [0, 2, 1, 3]), sizes)


def _pairs(table: Tensor, count: int) -> dict[int, list[ex.Size]]:
    """A row for each axis after the first."""
    flat = ex.items(apply("Reshape", table, [2 * count]))
    return {1 + at: flat[2 * at : 2 * at + 2] for at in range(count)}


@DECOMPOSITIONS.row("SpaceToBatchND", when=with_constants(1))
def _space_to_batch(op: Operation, x: Tensor, block_shape: Tensor, paddings: Tensor) -> Tensor:
    blocks = known(block_shape)
    count = len(blocks)
    x = ex.padded(x, _pairs(paddings, count))
    batch, *sizes = ex.dims(x)
    outer, rest = [size // n for size, n in zip(sizes, blocks, strict=False)], sizes[count:]
    split = [size for pair in zip(outer, blocks, strict=True) for size in pair]
    order = [*range(2, 2 * count + 1, 2), 0, *range(1, 2 * count, 2), 2 * count + 1]
    moved = ex.transpose(ex.reshape(x, [batch, *split, ex.product(rest)]), order)
    return ex.reshape(moved, [batch * ex.product(blocks), *outer, *rest])


@DECOMPOSITIONS.row("BatchToSpaceND", when=with_constants(1))
def _batch_to_space(op: Operation, x: Tensor, block_shape: Tensor, crops: Tensor) -> Tensor:
    blocks = known(block_shape)
    count = len(blocks)
    batch, *sizes = ex.dims(x)
    batch, outer, rest = batch // ex.product(blocks), sizes[:count], sizes[count:]
    paired = [axis for at in range(count) for axis in (count + 1 + at, at)]
    split = ex.reshape(x, [*blocks, batch, *outer, ex.product(rest)])
    whole = [size * n for size, n in zip(outer, blocks, strict=True)]
    x = ex.reshape(ex.transpose(split, [count, *paired, 2 * count + 1]), [batch, *whole, *rest])
    pairs = _pairs(crops, count).items()
    return ex.sliced(x, {axis: slice(a, whole[axis - 1] - b) for axis, (a, b) in pairs})
