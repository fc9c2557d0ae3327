"""Laying contractions out for a CPU's vector registers.

A tile of the result stays in registers while elements of `a` are broadcast against vectors of `b`.
So `a` may have any strides, as a convolution's windows do, but `b` comes in panels of adjacent
columns. Packing it so is an ordinary copy, which fuses with what makes `b` or folds if `b` is
constant.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

from headrace._src.compiler import dot_groups, indexing, views
from headrace._src.compiler.rewrites import as_reduction, largest_divisor
from headrace._src.ir import build, nodes
from headrace._src.ir.nodes import Node

_TALLEST_TILE = 8
"""Each row of a tile takes a general register for its address."""
_SMALL_RESULT = 16384
_SHORTEST_DEPTH_PART = 256
_SHARED_ELEMENTS, _SHARED_COLUMNS, _MANY_ROWS = 4096, 32, 840


class Dot(NamedTuple):
    """An instruction that adds, to each int32 lane, `group` products of narrow integers."""

    left: Any
    right: Any
    group: int


@dataclass(frozen=True)
class Registers:
    count: int
    bytes: int
    dots: tuple[Dot, ...] = ()
    """The best first. No two have the same dtype on the left."""
    shares_weights: bool = False
    """Whether a large constant gets one layout for any rows, so that programs can share it."""


class _Tile(NamedTuple):
    cycles: float
    """For one step of depth over the whole result."""
    height: int
    width: int


class Sizes(NamedTuple):
    batch: tuple[int, ...]
    rows: tuple[int, ...]
    depth: tuple[int, ...]
    columns: tuple[int, ...]

    @staticmethod
    def of(node: nodes.Contract) -> Sizes:
        a, batch = node.inputs[0], node.batch_rank
        kept = a.ndim - node.depth_rank
        return Sizes(a.shape[:batch], a.shape[batch:kept], a.shape[kept:], node.shape[kept:])


def _has_shared_weights(node: nodes.Contract, registers: Registers) -> bool:
    b, columns = build.behind_views(node.inputs[1]), math.prod(Sizes.of(node).columns)
    is_large = b.size >= _SHARED_ELEMENTS and columns >= _SHARED_COLUMNS
    return registers.shares_weights and isinstance(b, nodes.Constant) and is_large


def split_deep_contractions(node: Node, registers: Registers) -> Node:
    """Cuts the depth of a small result into parts that threads can share, then sums the parts."""
    if not isinstance(node, nodes.Contract) or node.size > _SMALL_RESULT or not node.depth_rank:
        return node
    depth = Sizes.of(node).depth
    parts = largest_divisor(depth[0], min(32, math.prod(depth) // _SHORTEST_DEPTH_PART))
    if parts < 4 or _has_shared_weights(node, registers):
        return node
    return split_depth(node, parts)


def split_depth(node: nodes.Contract, parts: int) -> Node:
    """The sum of a batch of products, each over a part of the first axis of depth."""
    batch, rows, depth, columns = Sizes.of(node)
    cut = (parts, depth[0] // parts, *depth[1:])
    a = build.reshape(node.inputs[0], batch + rows + cut)
    b = build.reshape(node.inputs[1], batch + cut + columns)
    order = list(range(a.ndim))
    order.insert(len(batch), order.pop(len(batch + rows)))
    partial = build.contract(build.transpose(a, order), b, len(batch) + 1, len(depth), node.dtype)
    return build.reduce("add", partial, [len(batch)])


def tile_contractions(node: Node, registers: Registers) -> Node:
    if not isinstance(node, nodes.Contract):
        return node
    _, rows, depth, columns = map(math.prod, Sizes.of(node))
    if node.inputs[0].dtype != node.dtype and columns > 1:
        return _tiled_in_groups(node, registers)
    if node.dtype.kind == "f" and depth > 1 and _has_shared_weights(node, registers):
        return _tiled(node, registers)
    if node.dtype.kind != "f" or min(rows, depth, columns) == 1:
        return as_reduction(node)
    swapped = _swapped(node)
    # The swapped product comes out transposed, which costs a pass over it.
    if _cycles(swapped, registers) + 2 * node.size < 0.9 * _cycles(node, registers):
        batch, row_axes, _, column_axes = map(len, Sizes.of(node))
        return _exchange(_tiled(swapped, registers), batch, column_axes, row_axes)
    return _tiled(node, registers)


def _exchange(x: Node, start: int, first: int, second: int) -> Node:
    """Exchanges two adjacent runs of axes."""
    middle = start + first
    return build.transpose(
        x, [*range(start), *range(middle, middle + second), *range(start, middle)]
    )


def _swapped(node: nodes.Contract) -> nodes.Contract:
    batch, rows, depth, columns = map(len, Sizes.of(node))
    a = _exchange(node.inputs[1], batch, depth, columns)
    b = _exchange(node.inputs[0], batch, rows, depth)
    shape = a.shape[: batch + columns] + b.shape[batch + depth :]
    return nodes.Contract((a, b), shape, node.dtype, batch, depth)


def _best_tile(node: nodes.Contract, registers: Registers) -> _Tile:
    tiles = _tiles(node, math.prod(Sizes.of(node).rows), registers)
    if _has_shared_weights(node, registers):
        width = min(_tiles(node, _MANY_ROWS, registers)).width
        tiles = [tile for tile in tiles if tile.width == width]
    return min(tiles)


def _tiles(node: nodes.Contract, rows: int, registers: Registers) -> list[_Tile]:
    columns = math.prod(Sizes.of(node).columns)
    lanes = registers.bytes // node.dtype.itemsize
    # AVX2 has a product's pairs in a register before it adds them.
    free = registers.count - (1 if node.dtype.kind == "f" else 2)
    tiles = []
    for vectors in range(1, 5):
        tallest = min(_TALLEST_TILE, (free - vectors) // vectors)
        for height in range(1, tallest + 1):
            # Two multiply-adds and two loads issue in a cycle, and each result takes four.
            step = max(height * vectors / 2, (height + vectors) / 2, 4)
            step += vectors / 3 + height / 16  # `b` streams from the second cache.
            width = vectors * lanes
            # Whole panels can be read in place, and straddle no cache line.
            step *= 1 if columns % width == 0 or columns < width else 1.1
            count = -(-rows // height) * -(-columns // width)
            tiles.append(_Tile(step * count, height, min(width, columns)))
    return tiles


def _cycles(node: nodes.Contract, registers: Registers) -> float:
    batch, _, depth, _ = map(math.prod, Sizes.of(node))
    b = node.inputs[1]
    packing = 0 if _packs_once(b) else 0.3 if _last_stride(b) == 1 else 1.5
    return _best_tile(node, registers).cycles * batch * depth + packing * b.size


def _packs_once(b: Node) -> bool:
    """Whether packing `b` folds away, or moves out of the loop that it is in."""
    b = build.behind_views(b)
    return isinstance(b, nodes.Constant) or (isinstance(b, nodes.Input) and b.invariant)


def _last_stride(node: Node) -> int:
    loops, at = indexing.variables_for("i", node.shape)
    return views.strided_source(node, at)[1].coefficient(loops[-1])


def _tiled(node: nodes.Contract, registers: Registers) -> Node:
    batch, rows, depth, column_axes = Sizes.of(node)
    columns, tile = math.prod(column_axes), _best_tile(node, registers)
    b = build.reshape(node.inputs[1], (*batch, *depth, columns))
    spare = -columns % tile.width
    b = build.pad(b, [(0, 0)] * (b.ndim - 1) + [(0, spare)], build.constant(0, b.dtype))
    b = build.reshape(b, (*batch, *depth, (columns + spare) // tile.width, tile.width))
    if spare or _last_stride(b) != 1 or _worth_packing(b, math.prod(rows), columns):
        b = _packed(b, len(batch))
    inputs, shape = (node.inputs[0], b), (*batch, *rows, columns)
    product = nodes.TiledContract(inputs, shape, node.dtype, len(batch), len(depth), tile.height)
    return build.reshape(product, node.shape)


def _tiled_in_groups(node: nodes.Contract, registers: Registers) -> Node:
    """A panel of integers has each column's group side by side, and fills its vectors."""
    batch, rows, _, column_axes = Sizes.of(node)
    columns, tile = math.prod(column_axes), _best_tile(node, registers)
    width = tile.width + -tile.width % (registers.bytes // node.dtype.itemsize)
    (group,) = (dot.group for dot in registers.dots if dot.left == node.inputs[0].dtype)
    a, b = dot_groups.in_groups(node, group)
    depth = a.shape[len(batch + rows) :]
    b = build.reshape(b, (*batch, *depth, columns))
    b = build.pad(b, [(0, 0)] * (b.ndim - 1) + [(0, -columns % width)], build.constant(0, b.dtype))
    b = build.reshape(b, (*batch, *depth, b.shape[-1] // width, width))
    inputs, shape = (a, _packed(b, len(batch), is_grouped=True)), (*batch, *rows, columns)
    layout = len(batch), len(depth), tile.height, group
    return build.reshape(nodes.TiledContract(inputs, shape, node.dtype, *layout), node.shape)


def _worth_packing(b: Node, rows: int, columns: int) -> bool:
    """Far-apart rows of a panel crowd the same cache sets, which matters if it is much reused."""
    return _packs_once(b) or (columns * b.dtype.itemsize > 256 and rows > 48)


def _packed(b: Node, batch_rank: int, is_grouped: bool = False) -> Node:
    """`b`, from a copy in which each panel is contiguous."""
    order = list(range(b.ndim))
    order.insert(batch_rank, order.pop(-2))
    if is_grouped:
        order.append(order.pop(-2))
    panels = build.transpose(b, order)
    if isinstance(panels, nodes.Constant):
        # Behind a copy of its own, so that the transpose below is not folded back into it.
        panels = nodes.Reshape((build.constant(panels.value.ravel()),), panels.shape, b.dtype)
    else:
        panels = build.copy(panels)
    return build.transpose(panels, [order.index(axis) for axis in range(b.ndim)])
