"""How a product is cut into blocks that threads share, and slices of depth that fit a cache."""

from __future__ import annotations

from typing import NamedTuple

from headrace._src.backends.llvm.target import Target
from headrace._src.compiler.loops import Kernel, trip_count
from headrace._src.core import settings

_BLOCK_BYTES = 64 * 1024
_BLOCK_ROWS = 96
_DEPTH_SLICE = 384
"""A tile's rows of `a` stay in the first cache, and the block's panels of `b` in the second."""
_TRANSPOSED_SLICE = 256
"""A copy of the block's rows of `a` may be in the second cache too."""
_ENOUGH_BLOCKS = 16
_UNROLLED = 8


def ceil(a: int, b: int) -> int:
    return -(-a // b)


class Blocks(NamedTuple):
    """The size of a block, and how many cover the result."""

    rows: int
    columns: int
    down: int
    across: int


class ProductPlan:
    """The slices set the order of summation, so they never depend on the blocks."""

    def __init__(self, kernel: Kernel, target: Target) -> None:
        assert kernel.product is not None
        self.product = product = kernel.product
        self.dtype = product.dtype
        self.lanes = target.registers.bytes // self.dtype.itemsize
        self.width = ceil(product.width, self.lanes) * self.lanes
        """Of a panel, in whole vectors."""
        self.blocks = self._choose_blocks(1 if kernel.is_alone else _ENOUGH_BLOCKS)

        depth, index = kernel.reduced, product.a.index
        is_transposed = index.is_linear and index.coefficient(product.row) == 1
        is_transposed &= product.a.dtype == self.dtype
        is_transposed &= abs(index.coefficient(depth[-1])) * self.dtype.itemsize >= 512
        is_reused = self.blocks.columns >= 3 * self.width and product.row.extent >= product.height
        self.turns = (
            is_transposed and is_reused and "turn_operands" not in settings.disabled_passes()
        )
        """Whether `a` is read from a copy: see turning.py."""

        longest = _TRANSPOSED_SLICE if is_transposed else _DEPTH_SLICE
        cut = next(n for n in range(len(depth)) if trip_count(depth[n + 1 :]) <= longest)
        self.outer_depth, self.tile_depth = depth[:cut], depth[cut:]
        """The loops that run outside the tiles, and inside. The first inside is cut into slices."""
        # For AArch64, LLVM moves later steps' loads so far up that the tile spills.
        # It regroups a chain of integer additions to the same effect.
        is_unrolled = target.is_x86 and (self.dtype.kind == "f" or product.group == 4)
        self.unroll = _steps_at_once(depth[-1].extent) if is_unrolled else 1
        slices = ceil(depth[cut].extent, longest // trip_count(depth[cut + 1 :]))
        step = self.unroll if cut == len(depth) - 1 else 1
        self.slice = ceil(depth[cut].extent, slices * step) * step
        self.is_sliced = cut > 0 or self.slice < depth[cut].extent

    def _choose_blocks(self, enough: int) -> Blocks:
        product = self.product
        tiles, panels = ceil(product.row.extent, product.height), product.panel.extent
        tallest = _BLOCK_ROWS // product.height
        widest = _BLOCK_BYTES // (_BLOCK_ROWS * self.width * self.dtype.itemsize)
        down, across = ceil(tiles, tallest), ceil(panels, max(1, widest))
        while True:
            high, wide = ceil(tiles, down), ceil(panels, across)
            down, across = ceil(tiles, high), ceil(panels, wide)
            rows, columns = high * product.height, wide * self.width
            if product.batch.extent * down * across >= enough or high == wide == 1:
                return Blocks(rows, columns, down, across)
            if wide == 1 or (high > 1 and 2 * rows > columns):
                down *= 2
            else:
                across *= 2


def _steps_at_once(extent: int) -> int:
    return extent if extent <= _UNROLLED else next(n for n in (4, 3, 2, 1) if extent % n == 0)
