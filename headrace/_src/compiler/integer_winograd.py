"""Winograd's method for an 8-bit convolution, with no rounding at all.

Where a CPU multiplies only 16-bit integers, the operands have eight bits to spare. That is room for
small transforms along both axes, or a large one along the rows. A point p/q is the pair (p, q), so
that the transforms are whole, and the divisions wait for the end. There, an odd divisor is a
multiplication modulo 2**32, and a power of two is a shift, for which the sums must leave room.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from headrace._src.compiler import integer_products, winograd
from headrace._src.compiler.tiling import Registers
from headrace._src.ir import build, nodes
from headrace._src.ir.nodes import Node

_POINTS = ((0, 1), (1, 0), (1, 1), (-1, 1), (2, 1), (-2, 1), (1, 2), (-1, 2), (3, 1))
_FEWEST_MULTIPLIES = 2_000_000
# In the time of a multiplication: a term of each transform, and the loading of a weight.
_INPUT_COST, _OUTPUT_COST, _WEIGHT_COST = 1.5, 3, 4


class _Axis(NamedTuple):
    """The transforms along one spatial axis."""

    image: np.ndarray
    """[point, place in a tile]"""
    taps: np.ndarray
    """[point, tap that is left to the product, tap]"""
    inverses: list[int]
    """For each point, 2**shift over its divisor, modulo 2**32."""
    sums: np.ndarray
    """[output, point]"""
    shift: int

    @property
    def points(self) -> int:
        return len(self.image)

    @property
    def step(self) -> int:
        return len(self.sums)

    @property
    def depth(self) -> int:
        return self.taps.shape[1]

    def tiles(self, outputs: int) -> int:
        return -(-outputs // self.step)


Axes = tuple[_Axis, _Axis]


def use_integer_winograd(node: Node, registers: Registers) -> Node:
    """Rewrites a two-dimensional convolution of stride 1 whose filter is constant."""
    if not isinstance(node, nodes.Contract) or (node.batch_rank, node.depth_rank) != (0, 3):
        return node
    a, b = node.inputs
    if (a.ndim, b.ndim) != (6, 4) or a.size * b.shape[-1] < _FEWEST_MULTIPLIES:
        return node
    dot = integer_products.dot_for(node, registers)
    if dot is None or dot.left != np.int16 or not isinstance(b, nodes.Constant):
        return node
    if (image := winograd.image_under(a)) is None:
        return node
    low, high = integer_products.bounds(image)
    middle = (low + high + 1) // 2
    for axes in _worthwhile(node.shape, b.shape):
        if (weights := _weights_if_safe(b.value, middle - low, axes)) is not None:
            values = _transformed(
                integer_products.narrowed(image, np.int16, middle), axes, node.shape
            )
            result = _outputs(_products(values, weights), axes, node.shape)
            return integer_products.with_offset_restored(result, node, middle)
    return node


def _worthwhile(result: Sequence[int], filters: Sequence[int]) -> list[Axes]:
    """The transforms that would save time, the best first."""
    (batch, height, width, outputs), (rows, columns, inputs, _) = result, filters

    def cost(axes: Axes) -> float:
        down, across = axes
        weights, steps = down.depth * across.depth * inputs * outputs, down.step + across.step
        each = (
            _INPUT_COST * (down.points + across.points) * inputs
            + _OUTPUT_COST * (steps + 3) * outputs
        )
        tiles = batch * down.tiles(height) * across.tiles(width)
        return down.points * across.points * (tiles * (weights + each) + _WEIGHT_COST * weights)

    def options(taps: int) -> list[_Axis]:
        return [_axis(count, taps) for count in range(taps + 1, len(_POINTS) + 1)]

    direct = math.prod(filters) * (batch * height * width + _WEIGHT_COST)
    choices = itertools.product([_untransformed(rows), *options(rows)], options(columns))
    return sorted((axes for axes in choices if cost(axes) < 0.8 * direct), key=cost)


def _untransformed(taps: int) -> _Axis:
    one = np.ones((1, 1), int)
    return _Axis(one, np.eye(taps, dtype=int)[None], [1], one, 0)


@functools.cache
def _axis(count: int, taps: int) -> _Axis:
    points = _POINTS[:count]

    def powers(length: int) -> np.ndarray:
        return np.array([[p**n * q ** (length - 1 - n) for n in range(length)] for p, q in points])

    # Each point's polynomial is zero at all the other points.
    factors = [[(-p, q) for p, q in points if (p, q) != point] for point in points]
    image = np.array([functools.reduce(np.convolve, each, np.ones(1, int)) for each in factors])
    divisors = (image * powers(count)).sum(1).tolist()
    twos = [divisor & -divisor for divisor in divisors]
    inverses = [
        max(twos) // t * pow(d // t, -1, 2**32) for d, t in zip(divisors, twos, strict=True)
    ]
    shift = max(twos).bit_length() - 1
    return _Axis(image, powers(taps)[:, None], inverses, powers(count - taps + 1).T, shift)


def _weights_if_safe(filters: np.ndarray, reach: int, axes: Axes) -> np.ndarray | None:
    """[point, rows left, inputs, outputs], if an image within `reach` of 0 can overflow nothing."""
    down, across = axes
    if reach * math.prod(int(abs(axis.image).sum(1).max()) for axis in axes) >= 2**15:
        return None
    largest_sum = reach * int(abs(filters).sum((0, 1, 2), np.int64).max())
    if largest_sum << (down.shift + across.shift) >= 2**31:
        return None
    matrix = np.einsum("prs,qt->pqrst", down.taps, across.taps[:, 0])
    weights = np.tensordot(matrix.astype(float), filters.astype(float), 2)
    return weights.reshape(-1, *weights.shape[2:]) if abs(weights).max() < 2**15 else None


def _transformed(image: Node, axes: Axes, result: Sequence[int]) -> Node:
    """[batch, point, across, down, channels], so that the depth of a product is one run."""
    (down, across), (batch, height, width, _) = axes, result
    spare = (0, -height % down.step), (0, -width % across.step)
    image = build.copy(build.pad(image, [(0, 0), *spare, (0, 0)], build.constant(0, np.int16)))
    shape = batch, 1, across.tiles(width), down.tiles(height) + down.depth - 1, image.shape[-1]
    steps = np.diag([1, 0, across.step, down.step, 1])[[0, 3, 2, 4]].tolist()
    places = itertools.product(range(down.points), range(across.points))
    items = [build.view(image, shape, (0, *place, 0), steps) for place in places]
    return build.concatenate(_along_both(items, down.image, across.image), 1)


def _products(values: Node, weights: np.ndarray) -> Node:
    """[batch, down, across, point, outputs]"""
    (batch, points, across, length, inputs), rows = values.shape, weights.shape[1]
    steps = np.eye(6, dtype=int)[[1, 0, 2, 3, 5]]
    steps[3, 4] = 1
    shape = points, batch, across, length - rows + 1, rows, inputs
    patches = build.view(values, shape, [0] * 5, steps.tolist())
    products = build.contract(patches, build.constant(weights, np.int16), 1, 2, np.int32)
    return build.transpose(products, [1, 3, 2, 0, 4])


def _outputs(products: Node, axes: Axes, result: Sequence[int]) -> Node:
    (down, across), (batch, high, wide, _, channels) = axes, products.shape
    inverses = enumerate(map(math.prod, itertools.product(down.inverses, across.inverses)))
    items = [_times(winograd.at_point(products, n), inverse) for n, inverse in inverses]
    shift = build.constant(down.shift + across.shift, np.int32)
    sums = _along_both(items, down.sums, across.sums)
    tiles = build.concatenate(
        [build.elementwise("right_shift", [x, shift], np.int32) for x in sums], 3
    )
    tiles = build.reshape(tiles, (batch, high, wide, down.step, across.step, channels))
    shape = batch, high * down.step, wide * across.step, channels
    whole = build.reshape(build.transpose(tiles, [0, 1, 3, 2, 4, 5]), shape)
    return build.sliced(whole, list(map(range, result)))


def _along_both(items: list[Node], down: np.ndarray, across: np.ndarray) -> list[Node]:
    """Multiplies the columns of a tile by one matrix, and then its rows by another."""
    width = across.shape[1]
    rows = [[_weighted(items[n::width], row) for n in range(width)] for row in down.tolist()]
    return [_weighted(row, weights) for row in rows for weights in across.tolist()]


def _weighted(items: Sequence[Node], weights: Sequence[int]) -> Node:
    """Items whose weights have the same magnitude share a multiplication."""
    groups = []
    for size in sorted(set(map(abs, weights)) - {0}):
        (sign, total), *others = (
            (w, x) for w, x in zip(weights, items, strict=True) if abs(w) == size
        )
        for weight, item in others:
            total = build.elementwise(
                "add" if weight == sign else "subtract", [total, item], item.dtype
            )
        groups.append(_times(total, sign))
    return functools.reduce(lambda x, y: build.elementwise("add", [x, y], x.dtype), groups)


def _times(x: Node, factor: int) -> Node:
    factors = [x, integer_products.wrapped(factor, x.dtype)]
    return x if factor == 1 else build.elementwise("multiply", factors, x.dtype)
