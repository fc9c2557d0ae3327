"""Winograd's method along the rows of an 8-bit convolution, with no rounding at all.

Where a CPU multiplies only 16-bit integers, the operands have eight bits to spare. That is room for
a transform along one axis. A point p/q is the pair (p, q), so that both transforms are whole, and
the divisions wait for the end. There, an odd divisor is a multiplication modulo 2**32, and a power
of two is a shift, for which the sums must leave room.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator, Sequence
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


class _Transforms(NamedTuple):
    image: np.ndarray
    """[point, place in a tile]"""
    taps: np.ndarray
    """[point, tap]"""
    sums: list[list[int]]
    """[output][point], which gives the output times 2**shift, modulo 2**32."""
    shift: int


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
    for transforms in _worthwhile(a.shape, b.shape[-1]):
        weights = np.einsum("pt,rtio->prio", transforms.taps, b.value)
        if _fits(transforms, middle - low, b.value, weights):
            centred = integer_products.narrowed(image, np.int16, middle)
            result = _convolve(centred, weights, transforms, node.shape)
            return integer_products.with_offset_restored(result, node, middle)
    return node


def _worthwhile(patches: Sequence[int], outputs: int) -> Iterator[_Transforms]:
    """The transforms that would save time, the best first."""
    batch, height, width, rows, taps, inputs = patches
    weights = rows * inputs * outputs

    def cost(points: int) -> float:
        step = points - taps + 1
        each = weights + _INPUT_COST * points * inputs + _OUTPUT_COST * (step + 4) * outputs
        return points * (batch * height * -(-width // step) * each + _WEIGHT_COST * weights)

    direct = taps * weights * (batch * height * width + _WEIGHT_COST)
    for points in sorted(range(taps + 1, len(_POINTS) + 1), key=cost):
        if cost(points) < 0.8 * direct:
            yield _transforms(points, taps)


@functools.cache
def _transforms(count: int, taps: int) -> _Transforms:
    points, outputs = _POINTS[:count], count - taps + 1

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
    sums = [list(map(int.__mul__, row, inverses)) for row in powers(outputs).T.tolist()]
    return _Transforms(image, powers(taps), sums, int(math.log2(max(twos))))


def _fits(transforms: _Transforms, reach: int, filters: np.ndarray, weights: np.ndarray) -> bool:
    """Whether nothing can overflow, for an image whose values are at most `reach` from zero."""
    largest_operand = max(reach * int(abs(transforms.image).sum(1).max()), abs(weights).max())
    largest_sum = reach * int(abs(filters.astype(np.int64)).sum((0, 1, 2)).max())
    return bool(largest_operand < 2**15 and largest_sum << transforms.shift < 2**31)


def _convolve(
    image: Node, weights: np.ndarray, transforms: _Transforms, shape: Sequence[int]
) -> Node:
    (points, rows, inputs, outputs), (batch, height, width, _) = weights.shape, shape
    step = len(transforms.sums)
    tiles = -(-width // step)
    spare = tiles * step - width
    image = build.pad(image, [(0, 0), (0, 0), (0, spare), (0, 0)], build.constant(0, np.int16))
    image = build.copy(image)
    # A tile's rows follow one another, so that the depth of a product is one run of memory.
    by_tile, steps = (batch, 1, tiles, image.shape[1], inputs), np.eye(5, dtype=int)[[0, 3, 2, 4]]
    steps[2] *= step
    places = [build.view(image, by_tile, (0, 0, n, 0), steps.tolist()) for n in range(points)]
    values = build.concatenate([_weighted(places, row) for row in transforms.image.tolist()], 1)

    steps = np.eye(6, dtype=int)[[1, 0, 2, 3, 5]]
    steps[3, 4] = 1
    patches = build.view(
        values, (points, batch, tiles, height, rows, inputs), [0] * 5, steps.tolist()
    )
    products = build.contract(patches, build.constant(weights, np.int16), 1, 2, np.int32)

    by_point = build.transpose(products, [1, 3, 2, 0, 4])
    items = [winograd.at_point(by_point, n) for n in range(points)]
    shift = build.constant(transforms.shift, np.int32)
    scaled = (_weighted(items, row) for row in transforms.sums)
    sums = build.concatenate(
        [build.elementwise("right_shift", [x, shift], np.int32) for x in scaled], 3
    )
    whole = build.reshape(sums, (batch, height, tiles * step, outputs))
    return build.sliced(whole, list(map(range, shape)))


def _weighted(items: Sequence[Node], weights: Sequence[int]) -> Node:
    dtype = items[0].dtype
    terms = [
        build.elementwise("multiply", [item, integer_products.wrapped(weight, dtype)], dtype)
        for item, weight in zip(items, weights, strict=True)
        if weight
    ]
    return functools.reduce(lambda x, y: build.elementwise("add", [x, y], dtype), terms)
