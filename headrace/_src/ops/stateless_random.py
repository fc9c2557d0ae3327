"""Random ops whose numbers depend only on a seed tensor, and are TensorFlow's for that seed."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from headrace._src.core import dtypes, shapes
from headrace._src.core.dtypes import DType
from headrace._src.graph.building import apply, convert, op_scope
from headrace._src.graph.registry import OpDef, Spec, define, no_gradient
from headrace._src.graph.tensor import Tensor
from headrace._src.ir.primitives import Array
from headrace._src.ops import binary, joining, philox, random

_SCRAMBLING_KEY = np.array([0x02461E29_3EC8F720], np.uint64)
_ALGORITHMS = (None, "auto_select", "philox", 1, 3)
_WORDS = dtypes.INDICES | {dtypes.uint32, dtypes.uint64}


class _Stream:
    """The State of a stream that starts afresh for each draw, from a scrambled seed."""

    def __init__(self, seed: Array) -> None:
        counter = np.concatenate([seed.astype(np.int64).astype(np.uint64), _SCRAMBLING_KEY])
        words = philox.words_at(counter, np.zeros(1, np.uint32))
        key, high = philox.unsigned(words, np.dtype(np.uint64))
        self._value = np.concatenate([np.zeros(1, np.uint64), high, key])

    def read(self) -> Array:
        return self._value

    def write(self, value: Array) -> None:
        """The next draw has a seed of its own."""


def _define(name: str, stateful: Callable[[], OpDef], bounds: str = "", **fields: Any) -> OpDef:
    def infer(shape: Spec, seed: Spec, *specs: Spec, **attrs: Any) -> Any:
        shapes.merge(seed.shape, (2,), "the shapes of the seed and of a pair")
        return stateful().infer(shape, *specs, seed=0, seed2=0, **attrs)

    def kernel(shape: np.ndarray, seed: Array, *values: Array, **attrs: Any) -> Array:
        return stateful().kernel(_Stream(seed), shape, *values, seed=0, seed2=0, **attrs)  # type: ignore[misc]

    inputs = f"shape: static index, seed: index, {bounds}"
    return define(OpDef(name, inputs, infer, kernel, no_gradient, **fields))


UNIFORM = _define("StatelessRandomUniform", lambda: random.UNIFORM)
NORMAL = _define("StatelessRandomNormal", lambda: random.NORMAL)
TRUNCATED_NORMAL = _define(
    "StatelessTruncatedNormal", lambda: random.TRUNCATED_NORMAL, compiles=False
)
UNIFORM_INT = _define(
    "StatelessRandomUniformInt",
    lambda: random.UNIFORM_INT,
    "minval: T, maxval: T",
    accepts=dtypes.INDICES,
)


def _infer_words(shape: Spec, seed: Spec, dtype: DType) -> Spec:
    shapes.merge(seed.shape, (2,), "the shapes of the seed and of a pair")
    if dtype not in _WORDS:
        raise TypeError(f"dtype is {dtype.name}, but must be one of {dtypes.describe(_WORDS)}")
    return Spec(dtype, random.drawn_shape(shape))


def _words(shape: np.ndarray, seed: Array, dtype: DType) -> Array:
    return random.sample(_Stream(seed), shape, dtype.numpy, philox.unsigned)  # type: ignore[arg-type]


FULL_INT = define(
    OpDef(
        "StatelessRandomUniformFullInt",
        "shape: static index, seed: index",
        _infer_words,
        _words,
        no_gradient,
    )
)


def _check_algorithm(alg: Any) -> None:
    if getattr(alg, "value", alg) not in _ALGORITHMS:
        raise ValueError(f"The only algorithm is 'philox', but alg is {alg!r}.")


def stateless_uniform(
    shape: Any,
    seed: Any,
    minval: Any = 0,
    maxval: Any = None,
    dtype: Any = dtypes.float32,
    name: str | None = None,
    alg: Any = "auto_select",
) -> Tensor:
    """Draws from [minval, maxval). Integers with both bounds None take their whole range."""
    _check_algorithm(alg)
    dtype = dtypes.as_dtype(dtype)
    if dtype not in dtypes.FLOATS | _WORDS:
        raise ValueError(f"dtype must be a float, or a 32 or 64-bit integer, but is {dtype.name}.")
    if dtype.is_integer and (minval is None) != (maxval is None):
        raise ValueError(f"Drawing {dtype.name} needs both minval and maxval, or both as None.")
    with op_scope(name, "stateless_random_uniform", shape, seed, minval, maxval) as scope:
        shape = random.shape_tensor(shape)
        if dtype.is_integer and minval is None:
            return apply(FULL_INT, shape, seed, name=scope, dtype=dtype)
        low, high = (
            convert(minval, dtype, "min"),
            convert(1 if maxval is None else maxval, dtype, "max"),
        )
        if dtype.is_integer:
            return apply(UNIFORM_INT, shape, seed, low, high, name=scope)
        return binary.add(apply(UNIFORM, shape, seed, dtype=dtype) * (high - low), low, scope)


def _gaussian(definition: OpDef, default_name: str) -> Callable[..., Tensor]:
    def function(
        shape: Any,
        seed: Any,
        mean: Any = 0.0,
        stddev: Any = 1.0,
        dtype: Any = dtypes.float32,
        name: str | None = None,
        alg: Any = "auto_select",
    ) -> Tensor:
        _check_algorithm(alg)
        with op_scope(name, default_name, shape, seed, mean, stddev) as scope:
            mean, stddev = convert(mean, dtype, "mean"), convert(stddev, dtype, "stddev")
            unit = apply(definition, random.shape_tensor(shape), seed, dtype=mean.dtype)
            return binary.add(unit * stddev, mean, scope)

    return function


stateless_normal = _gaussian(NORMAL, "stateless_random_normal")
stateless_normal.__doc__ = "Draws from a normal distribution, as `seed` decides."
stateless_truncated_normal = _gaussian(TRUNCATED_NORMAL, "stateless_truncated_normal")
stateless_truncated_normal.__doc__ = "`stateless_normal`, within two deviations of the mean."


def split(seed: Any, num: Any = 2, alg: Any = "auto_select") -> Tensor:
    """`num` new seeds, one in each row."""
    seed = convert(seed)
    return stateless_uniform([num, 2], seed, None, None, seed.dtype, alg=alg)


def fold_in(seed: Any, data: Any, alg: Any = "auto_select") -> Tensor:
    """A new seed from a seed and an integer."""
    data = convert(data)
    return joining.stack([stateless_uniform([], seed, None, None, data.dtype, alg=alg), data])
