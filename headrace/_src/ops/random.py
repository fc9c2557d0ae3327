"""Random ops. Once seeded, each draws the numbers that TensorFlow does."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from headrace._src.core import dtypes, shapes
from headrace._src.core.dtypes import DType
from headrace._src.graph import seeds
from headrace._src.graph.building import apply, convert, convert_index, op_scope
from headrace._src.graph.registry import Effect, OpDef, Spec, State, define, no_gradient
from headrace._src.graph.tensor import Tensor
from headrace._src.ir import primitives
from headrace._src.ir.primitives import Array
from headrace._src.ir.scalar_functions import NotTraceableError
from headrace._src.ops import binary, philox, shaping, slicing

_BLOCK = 1 << 15
"""NumPy draws this many numbers at a time, so that its temporaries stay in the cache."""
_TRUNCATION = 2.0
_MOST_COMPILED_SAMPLES = 64
_FLOAT64 = np.dtype(np.float64)


def define_random(
    name: str,
    inputs: str,
    infer: Callable[..., Spec],
    kernel: Callable[..., Any],
    gradient: Callable[..., Any] = no_gradient,
    **fields: Any,
) -> OpDef:
    """A random op. Its seeds choose its stream, and are hidden from `infer` and `kernel`."""
    return define(
        OpDef(
            name,
            inputs,
            lambda *specs, seed, seed2, **attrs: infer(*specs, **attrs),
            lambda *values, seed, seed2, **attrs: kernel(*values, **attrs),
            gradient,
            effect=Effect.RANDOM,
            new_state=philox.new_stream,
            **fields,
        )
    )


def draw(definition: OpDef, *inputs: Any, seed: int | None, **attrs: Any) -> Tensor:
    """A random op, seeded by `seed` and the graph's seed."""
    first, second = seeds.get_seed(seed)
    return apply(definition, *inputs, seed=first or 0, seed2=second or 0, **attrs)


def reserve(state: State, count: int) -> Array:
    return philox.reserve(state, count * philox.COUNTERS_PER_ELEMENT)


def sample(state: State, shape: np.ndarray, dtype: Any, transform: Callable[..., Any]) -> Array:
    dims = shape.tolist()
    count = math.prod(dims)
    if count == 0:
        return np.zeros(dims, dtype)
    stream = reserve(state, count)

    def part(start: Array, shape: list[int]) -> Array:
        words = philox.words(start, math.prod(shape), dtype)
        return philox.interleaved(transform(words, dtype), shape)

    if count <= _BLOCK or primitives.is_tracing():
        return part(stream, dims)
    result = np.empty(count, dtype)
    for at in range(0, count, _BLOCK):
        skipped = np.array([at // philox.per_counter(dtype), 0, 0], np.uint64)
        result[at : at + _BLOCK] = part(stream + skipped, [min(_BLOCK, count - at)])
    return result.reshape(dims)


def drawn_shape(shape: Spec) -> shapes.Shape:
    shapes.with_rank(shape.shape, 1, "shape")
    return shape.as_shape()


def _infer_floats(shape: Spec, dtype: DType) -> Spec:
    if not dtype.is_floating:
        raise TypeError(
            f"dtype is {dtype.name}, but must be one of {dtypes.describe(dtypes.FLOATS)}"
        )
    return Spec(dtype, drawn_shape(shape))


UNIFORM = define_random(
    "RandomUniform",
    "shape: static index",
    _infer_floats,
    lambda state, shape, dtype: sample(state, shape, dtype.numpy, philox.uniform),
)
NORMAL = define_random(
    "RandomStandardNormal",
    "shape: static index",
    _infer_floats,
    lambda state, shape, dtype: sample(state, shape, dtype.numpy, philox.normal),
)


def _infer_integers(shape: Spec, minval: Spec, maxval: Spec) -> Spec:
    shapes.with_rank(minval.shape, 0, "minval")
    shapes.with_rank(maxval.shape, 0, "maxval")
    return Spec(minval.dtype, drawn_shape(shape))


def integers_between(
    words: list[Array], dtype: np.dtype[Any], minval: Array, maxval: Array
) -> list[Array]:
    explain = "minval must be less than maxval, but they are {} and {}".format
    primitives.require(minval < maxval, explain, minval, maxval)
    columns = philox.unsigned(words, dtype)
    # Unsigned, since the span may not fit the signed type.
    low, high = (bound.reshape(1).astype(columns[0].dtype) for bound in (minval, maxval))
    return [(low + np.fmod(column, high - low)).astype(dtype) for column in columns]


def _uniform_integers(state: State, shape: np.ndarray, minval: Array, maxval: Array) -> Array:
    in_range = functools.partial(integers_between, minval=minval, maxval=maxval)
    return sample(state, shape, minval.dtype, in_range)


UNIFORM_INT = define_random(
    "RandomUniformInt",
    "shape: static index, minval: T, maxval: T",
    _infer_integers,
    _uniform_integers,
    accepts=dtypes.INDICES,
)


def _truncated_normal(state: State, shape: np.ndarray, dtype: DType) -> np.ndarray:
    """Each group of a few elements takes the first draws that fit, from counters of its own."""
    count, width = math.prod(shape.tolist()), philox.per_counter(dtype.numpy)
    stream = reserve(state, count)
    groups = np.empty((-(-count // width), width), dtype.numpy)
    filled = np.zeros(len(groups), np.intp)
    unfinished = np.arange(len(groups))
    offsets = unfinished.astype(np.uint64) * (width * philox.COUNTERS_PER_ELEMENT // 4)
    while unfinished.size:
        for column in philox.normal(philox.words_at(stream, offsets), dtype.numpy):
            fits = (np.abs(column) < _TRUNCATION) & (filled[unfinished] < width)
            rows = unfinished[fits]
            groups[rows, filled[rows]] = column[fits]
            filled[rows] += 1
        short = filled[unfinished] < width
        unfinished, offsets = unfinished[short], offsets[short] + 1
    return groups.reshape(-1)[:count].reshape(shape.tolist())


TRUNCATED_NORMAL = define_random(
    "TruncatedNormal", "shape: static index", _infer_floats, _truncated_normal, compiles=False
)


def _shuffle(state: State, value: np.ndarray) -> np.ndarray:
    if value.size <= 1 or len(value) <= 1:
        return value
    swaps = len(value) - 1
    words = philox.words(philox.reserve(state, -(-swaps // 4)), swaps, np.dtype(np.uint32))
    order = list(range(len(value)))
    for here, word in enumerate(philox.interleaved(words, [swaps]).tolist()):
        there = here + word % (len(order) - here)
        order[here], order[there] = order[there], order[here]
    return value[order]


SHUFFLE = define_random(
    "RandomShuffle",
    "value: T",
    lambda value: Spec(value.dtype, value.shape),
    _shuffle,
    compiles=False,
    moves_data=True,
)


def _infer_multinomial(logits: Spec, num_samples: Spec, output_dtype: DType) -> Spec:
    if output_dtype not in dtypes.INDICES:
        raise ValueError(f"dtype is {output_dtype.name}, but must be int32 or int64")
    batch, classes = shapes.with_rank(logits.shape, 2, "logits")
    if classes == 0:
        raise ValueError("logits must have at least one class")
    shapes.with_rank(num_samples.shape, 0, "num_samples")
    return Spec(output_dtype, (batch, *(num_samples.as_shape() or (None,))))


def _multinomial(
    state: State, logits: Array, num_samples: np.ndarray, output_dtype: DType
) -> Array:
    shape = len(logits), int(num_samples)
    stream = reserve(state, shape[0] * 8 * -(-shape[1] // 4))
    words = philox.words(stream, math.prod(shape), _FLOAT64)
    fractions = philox.interleaved(philox.uniform(words, _FLOAT64), shape)
    finite = np.where(np.isfinite(logits), logits.astype(np.float64), -np.inf)
    weights = np.where(np.isfinite(finite), np.exp(finite - finite.max(1, keepdims=True)), 0)
    if primitives.is_tracing():
        return _count_below(weights, fractions)
    pairs = zip(np.cumsum(weights, 1), fractions, strict=True)
    classes = [np.searchsorted(sums, row * sums[-1], "right") for sums, row in pairs]
    return np.reshape(classes, shape)


def _count_below(weights: Array, fractions: Array) -> Array:
    """The same search, from primitives: running sums by doubling, then a pass for each sample."""
    if fractions.shape[1] > _MOST_COMPILED_SAMPLES:
        raise NotTraceableError("more samples than a linear search suits")
    sums, classes = weights, weights.shape[1]
    for shift in (1 << n for n in range((classes - 1).bit_length())):
        sums = sums + primitives.pad(sums[:, :-shift], [(0, 0), (shift, 0)])
    targets = fractions * sums[:, -1:]
    return primitives.total((sums[:, None, :] <= targets[:, :, None]).astype(np.int64), [2])


MULTINOMIAL = define_random(
    "Multinomial",
    "logits: T, num_samples: static int32",
    _infer_multinomial,
    _multinomial,
    attrs={"output_dtype": dtypes.int64},
    accepts=dtypes.REALS,
)


def shape_tensor(shape: Any) -> Tensor:
    return convert_index(shape, "shape")


def _is_int(value: Any, number: int) -> bool:
    return isinstance(value, int) and value == number


def uniform(
    shape: Any,
    minval: Any = 0,
    maxval: Any = None,
    dtype: Any = dtypes.float32,
    seed: int | None = None,
    name: str | None = None,
) -> Tensor:
    """Draws from [minval, maxval). For floats, `maxval` defaults to 1."""
    dtype = dtypes.as_dtype(dtype)
    if dtype not in dtypes.FLOATS | dtypes.INDICES:
        raise ValueError(f"dtype must be a float, int32 or int64, but is {dtype.name}.")
    if maxval is None and dtype.is_integer:
        raise ValueError(f"Drawing {dtype.name} needs a maxval.")
    maxval = 1 if maxval is None else maxval
    with op_scope(name, "random_uniform", shape, minval, maxval) as scope:
        shape = shape_tensor(shape)
        if dtype.is_floating and _is_int(minval, 0) and _is_int(maxval, 1):
            return draw(UNIFORM, shape, seed=seed, dtype=dtype)
        low, high = convert(minval, dtype, "min"), convert(maxval, dtype, "max")
        if dtype.is_integer:
            return draw(UNIFORM_INT, shape, low, high, seed=seed, name=scope)
        unit = draw(UNIFORM, shape, seed=seed, dtype=dtype)
        if _is_int(minval, 0):
            return binary.multiply(unit, high)
        return binary.add(unit * (high - low), low, scope)


def _gaussian(definition: OpDef, default_name: str) -> Callable[..., Tensor]:
    def function(
        shape: Any,
        mean: Any = 0.0,
        stddev: Any = 1.0,
        dtype: Any = dtypes.float32,
        seed: int | None = None,
        name: str | None = None,
    ) -> Tensor:
        with op_scope(name, default_name, shape, mean, stddev) as scope:
            shape = shape_tensor(shape)
            mean, stddev = convert(mean, dtype, "mean"), convert(stddev, dtype, "stddev")
            unit = draw(definition, shape, seed=seed, dtype=dtypes.as_dtype(dtype))
            return binary.add(unit * stddev, mean, scope)

    return function


normal = _gaussian(NORMAL, "random_normal")
normal.__doc__ = "Draws from a normal distribution."
truncated_normal = _gaussian(TRUNCATED_NORMAL, "truncated_normal")
truncated_normal.__doc__ = "Draws from a normal distribution, within two deviations of its mean."


def shuffle(value: Any, seed: int | None = None, name: str | None = None) -> Tensor:
    """`value` with its rows in a random order."""
    return draw(SHUFFLE, value, seed=seed, name=name)


def categorical(
    logits: Any,
    num_samples: Any,
    dtype: Any = None,
    seed: int | None = None,
    name: str | None = None,
) -> Tensor:
    """For each row of unnormalised log probabilities, `num_samples` classes drawn from it."""
    dtype = dtypes.as_dtype(dtypes.int64 if dtype is None else dtype)
    with op_scope(name, "categorical", logits):
        logits = convert(logits, name="logits")
        return draw(MULTINOMIAL, logits, num_samples, seed=seed, output_dtype=dtype)


def multinomial(
    logits: Any,
    num_samples: Any,
    seed: int | None = None,
    name: str | None = None,
    output_dtype: Any = None,
) -> Tensor:
    """TF1's spelling of `categorical`."""
    return categorical(logits, num_samples, output_dtype, seed, name or "multinomial")


def crop(value: Any, size: Any, seed: int | None = None, name: str | None = None) -> Tensor:
    """A block of `size` from a uniformly random place in `value`."""
    with op_scope(name, "random_crop", value, size) as scope:
        value, size = convert(value, name="value"), convert(size, dtypes.int32, "size")
        # A size that is too large is left for the slice to refuse.
        places = binary.maximum(shaping.shape(value) - size + 1, 1)
        draws = uniform(shaping.shape(places), 0, dtypes.int32.max, dtypes.int32, seed)
        return slicing.slice(value, draws % places, size, scope)
