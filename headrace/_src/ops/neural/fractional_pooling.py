"""Fractional pooling (Graham, 2014): cells of two lengths, in a random order, tile each axis.

An axis's cells are given by their bounds. If they overlap, each also has the next one's first item.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from headrace._src.core import dtypes, shapes
from headrace._src.graph import seeds
from headrace._src.graph.building import apply
from headrace._src.graph.operation import Operation
from headrace._src.graph.registry import Effect, OpDef, Spec, State, define
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import philox, shaping

_ATTRS = {
    "pseudo_random": False,
    "overlapping": False,
    "deterministic": False,
    "seed": 0,
    "seed2": 0,
}
_BOUNDS = "row_pooling_sequence: int64, col_pooling_sequence: int64"


class FractionalPool(NamedTuple):
    output: Tensor
    row_pooling_sequence: Tensor
    col_pooling_sequence: Tensor


def _cell_count(length: shapes.Dim, ratio: float) -> shapes.Dim:
    if length is not None and length < ratio:
        raise ValueError(f"a pooling ratio of {ratio} does not fit an axis of length {length}")
    return None if length is None else int(np.float32(length) / np.float32(ratio))


def _infer(x: Spec, pooling_ratio: Sequence[float], **attrs: Any) -> list[Spec]:
    ratios = list(pooling_ratio)
    if len(ratios) != 4 or not all(ratio >= 1 for ratio in ratios) or ratios[::3] != [1, 1]:
        raise ValueError(f"pooling_ratio must be [1, a, b, 1] with a, b >= 1, but is {ratios}")
    if not attrs["deterministic"] and (attrs["seed"] or attrs["seed2"]):
        raise ValueError("seeds are only for when deterministic is True")
    batch, *space, channels = shapes.with_rank(x.shape, 4)
    counts = list(map(_cell_count, space, ratios[1:3]))
    bounds = [Spec(dtypes.int64, (None if n is None else n + 1,)) for n in counts]
    return [Spec(x.dtype, (batch, *counts, channels)), *bounds]


def _shuffled_bounds(length: int, count: int, draw: Callable[[int], np.ndarray]) -> np.ndarray:
    sizes = [length // count + (n < length % count) for n in range(count)]
    for n, word in enumerate(draw(count).tolist()[: count - 1]):
        other = n + word % (count - n)
        sizes[n], sizes[other] = sizes[other], sizes[n]
    return np.cumsum([0, *sizes])


def _even_bounds(length: int, count: int, draw: Callable[[int], np.ndarray]) -> np.ndarray:
    """Bounds that are evenly spaced from a random start, which keeps the end cells in range."""
    step, short = length / count, length // count
    limit = min((short + 2) / step - 1, (length + 1 - short) / step - (count - 1))
    fraction, _ = philox.uniform(list(draw(4)[:, None]), np.dtype(np.float64))
    inner = np.ceil(step * (np.arange(1, count) + fraction * limit)).astype(np.int64) - 1
    return np.concatenate([[0], inner, [length]])


def _draw_bounds(state: State, shape: Sequence[int], attrs: dict[str, Any]) -> list[np.ndarray]:
    def draw(count: int) -> np.ndarray:
        stream = philox.reserve(state, math.ceil(count / 4))
        return philox.interleaved(philox.words(stream, count, np.dtype(np.uint32)), [count])

    start, make = state.read(), _even_bounds if attrs["pseudo_random"] else _shuffled_bounds
    counts: list[Any] = list(map(_cell_count, shape[1:3], attrs["pooling_ratio"][1:3]))
    bounds = [make(length, count, draw) for length, count in zip(shape[1:3], counts, strict=True)]
    if attrs["deterministic"]:
        state.write(start)
    return bounds


def _axis_taps(length: int, bounds: np.ndarray, overlapping: bool) -> list[tuple[Any, Any]]:
    starts, ends = bounds[:-1], np.minimum(bounds[1:] + overlapping, length)
    if (starts < 0).any() or (starts >= ends).any():
        raise ValueError(f"a pooling sequence must rise from 0 to {length}, but is {bounds}")
    reach = range((ends - starts).max(initial=0))
    return [(np.minimum(starts + n, ends - 1), starts + n < ends) for n in reach]


def _taps(shape: Any, rows: Any, columns: Any, overlapping: bool) -> Iterator[tuple[Any, Any]]:
    """For each place in a cell, its index into the image, and which cells are large enough."""
    across = _axis_taps(shape[2], columns, overlapping)
    for i, has_row in _axis_taps(shape[1], rows, overlapping):
        for j, has_column in across:
            yield (slice(None), i[:, None], j), (has_row[:, None] & has_column)[..., None]


def _max_pool(x: np.ndarray, *cells: Any) -> np.ndarray:
    return np.max([x[index] for index, _ in _taps(x.shape, *cells)], 0)


def _avg_pool(x: np.ndarray, *cells: Any) -> np.ndarray:
    taps = list(_taps(x.shape, *cells))
    sums: Any = sum(np.where(inside, x[index], 0) for index, inside in taps)
    return sums / sum(inside for _, inside in taps)


def _max_pool_grad(x: Any, y: Any, dy: Any, rows: Any, columns: Any, overlapping: bool) -> Any:
    dx, is_pending = np.zeros_like(x), np.ones(dy.shape, bool)
    for index, _ in _taps(x.shape, rows, columns, overlapping):
        is_first = is_pending & (x[index] == y)
        np.add.at(dx, index, np.where(is_first, dy, 0))
        is_pending &= ~is_first
    return dx


def _avg_pool_grad(shape: Any, dy: Any, rows: Any, columns: Any, overlapping: bool) -> Any:
    dx, taps = np.zeros(shape.tolist()), list(_taps(shape, rows, columns, overlapping))
    shares = dy / sum(inside for _, inside in taps)
    for index, inside in taps:
        np.add.at(dx, index, np.where(inside, shares, 0))
    return dx


def _input_spec(shape: shapes.Shape, *inputs: Spec) -> Spec:
    """`shape`, once it is seen to fit some pooled tensors and the two sequences."""
    (batch, *space, channels), (*pooled, rows, columns) = shapes.with_rank(shape, 4), inputs
    lengths = (shapes.with_rank(x.shape, 1, "a pooling sequence")[0] for x in (rows, columns))
    expected = (batch, *(None if n is None else n - 1 for n in lengths), channels)
    for x in pooled:
        shapes.merge(expected, x.shape, "the expected and the given pooled shape")
    return Spec(pooled[0].dtype, (batch, *space, channels))


def _define(name: str, pool: Any, backprop: Any, context: str, infer: Any, given: Any) -> OpDef:
    """`context` names what the gradient op takes before the gradient, and `given(op)` makes it."""

    def kernel(state: State, x: np.ndarray, **attrs: Any) -> list[np.ndarray]:
        bounds = _draw_bounds(state, x.shape, attrs)
        return [pool(x, *bounds, attrs["overlapping"]), *bounds]

    def gradient(op: Operation, grad: Tensor, *_: Any) -> Tensor:
        overlapping = op.attrs["overlapping"]
        return apply(f"{name}Grad", *given(op), grad, *op.outputs[1:], overlapping=overlapping)

    common: dict[str, Any] = {"accepts": dtypes.REALS, "compiles": False}
    inputs = f"{context}, out_backprop: T, {_BOUNDS}"
    define(OpDef(f"{name}Grad", inputs, infer, backprop, None, {"overlapping": False}, **common))
    common |= {"effect": Effect.RANDOM, "new_state": philox.new_stream}
    return define(OpDef(name, "value: T", _infer, kernel, gradient, _ATTRS, **common))


def _functions(op_type: OpDef) -> tuple[Callable[..., FractionalPool], ...]:
    def v1(
        value: Any,
        pooling_ratio: Any,
        pseudo_random: bool = False,
        overlapping: bool = False,
        deterministic: bool = False,
        seed: int = 0,
        seed2: int = 0,
        name: str | None = None,
    ) -> FractionalPool:
        """Pools cells of random bounds. Returns the result, and the rows' and columns' bounds."""
        attrs = dict(
            zip(_ATTRS, (pseudo_random, overlapping, deterministic, seed, seed2), strict=True)
        )
        ratios = tuple(map(float, pooling_ratio))
        return FractionalPool(*apply(op_type, value, name=name, pooling_ratio=ratios, **attrs))

    def v2(
        value: Any,
        pooling_ratio: Any,
        pseudo_random: bool = False,
        overlapping: bool = False,
        seed: int = 0,
        name: str | None = None,
    ) -> FractionalPool:
        ratios = (
            [1, pooling_ratio, pooling_ratio, 1] if np.ndim(pooling_ratio) == 0 else pooling_ratio
        )
        first, second = seeds.get_seed(seed) if seed else (0, 0)
        return v1(
            value, ratios, pseudo_random, overlapping, bool(seed), first or 0, second or 0, name
        )

    v2.__doc__ = v1.__doc__
    return v1, v2


fractional_max_pool_v1, fractional_max_pool = _functions(
    _define(
        "FractionalMaxPool",
        _max_pool,
        _max_pool_grad,
        "orig_input: T, orig_output: T",
        lambda x, *others, overlapping: _input_spec(x.shape, *others),
        lambda op: [op.inputs[0], op.outputs[0]],
    )
)
fractional_avg_pool_v1, fractional_avg_pool = _functions(
    _define(
        "FractionalAvgPool",
        _avg_pool,
        _avg_pool_grad,
        "orig_input_tensor_shape: static int64",
        lambda shape, *others, overlapping: _input_spec(shape.as_shape(), *others),
        lambda op: [shaping.shape(op.inputs[0], dtypes.int64)],
    )
)
