"""Convolutions with fewer multiplications, by Winograd's method.

A tile of `m` outputs under `r` taps is a product of polynomials, read backwards. So it needs only
`m + r - 1` multiplications: one at each of 0, some pairs +p and -p, and infinity. In two dimensions
a convolution becomes a matrix product over the channels for each pair of points.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from headrace._src.ir import build, nodes
from headrace._src.ir.nodes import Node

_PAIRS = {4: (1.0,), 6: (0.625, 1.5)}
"""The positive points, by how many there are in all. With more, float32 would lose too much."""
_FEWEST_MULTIPLIES = 40_000_000
"""Below this, the gain would not repay compiling three kernels for one."""
# In the time of a multiplication: a transformed element of an image, a constant, and a variable.
_PIXEL_COST, _CONSTANT_COST, _VARIABLE_COST = 14, 20, 60

Line = list[Node]


class _Axis(NamedTuple):
    """How one spatial axis is tiled. With one point, it is left as it is."""

    outputs: int
    taps: int
    points: int

    @property
    def step(self) -> int:
        return self.points - self.taps + 1

    @property
    def tiles(self) -> int:
        return -(-self.outputs // self.step)

    @property
    def pairs(self) -> tuple[float, ...]:
        return _PAIRS[self.points]


def use_winograd(node: Node) -> Node:
    """Rewrites a two-dimensional convolution of stride 1, or its filter's gradient."""
    if not isinstance(node, nodes.Contract) or (node.batch_rank, node.depth_rank) != (0, 3):
        return node
    a, b = node.inputs
    if not isinstance(a, nodes.View) or (a.ndim, b.ndim) != (6, 4) or node.dtype.kind != "f":
        return node
    if a.size * b.shape[-1] < _FEWEST_MULTIPLIES:
        return node
    is_constant = isinstance(b, nodes.Constant)
    if (image := image_under(a)) and (axes := _best_axes(a.shape, b.shape[-1], is_constant)):
        return _convolve(image, b, axes)
    patches = build.transpose(a, [3, 4, 5, 0, 1, 2])
    if (image := image_under(patches)) and (axes := _best_axes(patches.shape, b.shape[-1], False)):
        return _filter_gradient(image, b, axes)
    return node


def image_under(patches: Node) -> Node | None:
    """The image that a view of [batch, *windows, *taps, channels] shows every window of."""
    if not isinstance(patches, nodes.View):
        return None
    batch, *extents, channels = patches.shape
    columns = np.array(patches.steps)
    for windows, taps in ((1, 3), (2, 4)):
        if min(patches.shape[windows], patches.shape[taps]) == 1:
            columns[:, windows] += columns[:, taps]
        elif not np.array_equal(columns[:, windows], columns[:, taps]):
            return None
    shape = batch, extents[0] + extents[2] - 1, extents[1] + extents[3] - 1, channels
    return build.view(patches.inputs[0], shape, patches.starts, columns[:, [0, 1, 2, 5]].tolist())


def _best_axes(patches: Sequence[int], outputs: int, is_constant: bool) -> Sequence[_Axis] | None:
    batch, height, width, rows, columns, inputs = patches
    weight_cost = _CONSTANT_COST if is_constant else _VARIABLE_COST

    def cost(axes: Sequence[_Axis]) -> float:
        tiles = batch * math.prod(axis.tiles for axis in axes)
        each = tiles + weight_cost + tiles * _PIXEL_COST * (inputs + outputs) / (inputs * outputs)
        return each * math.prod(axis.points for axis in axes)

    def options(length: int, taps: int) -> list[_Axis]:
        return [
            _Axis(length, taps, n) for n in ([1] if taps == 1 else _PAIRS) if n > taps or n == 1
        ]

    choices = itertools.product(options(height, rows), options(width, columns))
    best = min(choices, key=cost, default=None)
    direct = rows * columns * (batch * height * width + _CONSTANT_COST)
    return best if best and cost(best) < 0.8 * direct else None


def _convolve(image: Node, filters: Node, axes: Sequence[_Axis]) -> Node:
    matrix = _filter_matrix(axes)
    taps = build.reshape(filters, (matrix.shape[1], *filters.shape[2:]))
    if isinstance(taps, nodes.Constant):
        with np.errstate(all="ignore"):
            weights = build.constant(np.tensordot(matrix.astype(taps.dtype), taps.value, 1))
    else:
        weights = build.contract(build.constant(matrix, taps.dtype), taps, 0, 1)
    # Each tile's points lie together, since many far-apart streams may crowd one set of the cache.
    items = [build.transpose(item, [1, 2, 3, 0, 4]) for item in _transformed(image, axes)]
    by_point = build.transpose(build.concatenate(items, 3), [3, 0, 1, 2, 4])
    products = build.contract(by_point, weights, 1, 1)
    (_, batch, down, across, channels), (high, wide) = products.shape, (x.step for x in axes)
    by_tile = build.transpose(products, [1, 2, 3, 0, 4])
    items = [at_point(by_tile, n) for n in range(len(matrix))]
    tiles = build.concatenate(_along_both(_power_sums, items, axes[1].points, axes), 3)
    tiles = build.reshape(tiles, (batch, down, across, high, wide, channels))
    shape = batch, down * high, across * wide, channels
    whole = build.reshape(build.transpose(tiles, [0, 1, 3, 2, 4, 5]), shape)
    return build.sliced(whole, list(map(range, (batch, *(x.outputs for x in axes), channels))))


def _filter_gradient(image: Node, gradient: Node, axes: Sequence[_Axis]) -> Node:
    items = _tile_items(gradient, [axis.step for axis in axes], axes)
    values = build.concatenate(_along_both(_values_at_points, items, axes[1].step, axes), 0)
    tiles = build.concatenate(_transformed(image, axes), 0)
    sums = build.contract(build.transpose(tiles, [0, 4, 1, 2, 3]), values, 1, 3)
    taps = build.contract(build.constant(_filter_matrix(axes).T, sums.dtype), sums, 0, 1)
    return build.reshape(taps, (*(axis.taps for axis in axes), *sums.shape[1:]))


def _transformed(image: Node, axes: Sequence[_Axis]) -> Line:
    """For each point, the image's value there, as [1, batch, *tiles, channels]."""
    items = _tile_items(image, [axis.points for axis in axes], axes)
    return _along_both(_interpolating_sums, items, axes[1].points, axes)


def _tile_items(image: Node, sizes: Sequence[int], axes: Sequence[_Axis]) -> Line:
    """For each place in a tile, row by row, its pixel in every tile."""
    lengths = [(axis.tiles - 1) * axis.step + size for axis, size in zip(axes, sizes, strict=True)]
    widths = [(0, length - has) for length, has in zip(lengths, image.shape[1:], strict=False)]
    image = build.pad(image, [(0, 0), *widths, (0, 0)], build.constant(0, image.dtype))
    # Once in memory, each place is at a fixed distance from the first, with no bounds to check.
    image = build.copy(image) if image.inputs else image
    batch, channels = image.shape[0], image.shape[-1]
    shape = 1, batch, axes[0].tiles, axes[1].tiles, channels
    steps = np.diag([0, 1, axes[0].step, axes[1].step, 1])[1:].tolist()
    places = itertools.product(*map(range, sizes))
    return [build.view(image, shape, (0, *place, 0), steps) for place in places]


def at_point(x: Node, number: int) -> Node:
    ranges = list(map(range, x.shape))
    ranges[3] = range(number, number + 1)
    return build.sliced(x, ranges)


def _along_both(
    transform: Callable[[Line, _Axis], Line], items: Line, width: int, axes: Sequence[_Axis]
) -> Line:
    """Transforms the columns of a tile, and then its rows."""

    def along(line: Sequence[Node], axis: _Axis) -> Line:
        return transform(list(line), axis) if axis.points > 1 else list(line)

    columns = [along(items[n::width], axes[0]) for n in range(width)]
    return [item for row in zip(*columns, strict=True) for item in along(row, axes[1])]


# The points are always in the order 0, +p, -p, +q, -q, infinity.


@cache
def _in_squares(roots: tuple[float, ...]) -> list[float]:
    """The coefficients of the product of x * x - root * root, in rising powers of x * x."""
    return np.atleast_1d(np.poly(np.square(roots)))[::-1].tolist()


def _others(axis: _Axis, point: float) -> tuple[float, ...]:
    return tuple(other for other in axis.pairs if other != point)


def _filter_matrix(axes: Sequence[_Axis]) -> np.ndarray:
    """Taps to their polynomial's value at each point, over that of the point's own polynomial."""

    def matrix(axis: _Axis) -> np.ndarray:
        if axis.points == 1:
            return np.ones((1, 1))
        powers = np.arange(axis.taps)
        rows = [(powers == 0) / _in_squares(axis.pairs)[0]]
        for p in axis.pairs:
            own = 2 * p * p * math.prod(p * p - q * q for q in _others(axis, p))
            rows += [p**powers / own, (-p) ** powers / own]
        return np.array([*rows, powers == axis.taps - 1])

    return np.kron(*map(matrix, axes))


def _interpolating_sums(items: Line, axis: _Axis) -> Line:
    """For each point, the items weighted by the polynomial that is zero at all the others."""
    every = _in_squares(axis.pairs)
    sums = [_weighted(items[0::2], every)]
    for point in axis.pairs:
        weights = _in_squares(_others(axis, point))
        even, odd = _weighted(items[2::2], weights), _weighted(items[1:-1:2], weights)
        sums += [_weighted([odd, even], [sign * point, 1]) for sign in (1, -1)]
    return [*sums, _weighted(items[1::2], every)]


def _values_at_points(items: Line, axis: _Axis) -> Line:
    values = [items[0]]
    for point in axis.pairs:
        even, odd = (
            _weighted(half, [point ** (2 * n) for n in range(len(half))])
            for half in (items[0::2], items[1::2])
        )
        values += [_weighted([odd, even], [sign * point, 1]) for sign in (1, -1)]
    return [*values, items[-1]]


def _power_sums(items: Line, axis: _Axis) -> Line:
    """The transpose of `_values_at_points`."""
    pairs = list(zip(items[1:-1:2], items[2:-1:2], strict=True))
    by_parity = [[_weighted(pair, [1, sign]) for pair in pairs] for sign in (1, -1)]
    sums = []
    for power in range(axis.step):
        ends = [items[0]] * (power == 0) + [items[-1]] * (power == axis.step - 1)
        weights = [point**power for point in axis.pairs] + [1] * len(ends)
        sums.append(_weighted(by_parity[power % 2] + ends, weights))
    return sums


def _weighted(items: Sequence[Node], weights: Sequence[float]) -> Node:
    terms = sorted(zip(weights, items, strict=True), key=lambda term: term[0] != 1)
    (weight, total), dtype = terms[0], items[0].dtype
    if weight != 1:
        total = build.elementwise("multiply", [total, build.constant(weight, dtype)], dtype)
    for weight, item in terms[1:]:
        if abs(weight) == 1:
            total = build.elementwise("add" if weight > 0 else "subtract", [total, item], dtype)
        else:
            operands = [item, build.constant(weight, dtype), total]
            total = build.elementwise("multiply_add", operands, dtype)
    return total
