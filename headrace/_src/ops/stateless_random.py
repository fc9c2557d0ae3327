"""Random ops whose numbers depend only on a seed tensor, and are TensorFlow's for that seed."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from headrace._src.core import dtypes, shapes
from headrace._src.core.dtypes import DType
from headrace._src.graph.building import apply, convert, op_scope
from headrace._src.graph.registry import OPS, OpDef, Spec, define, no_gradient
from headrace._src.graph.tensor import Tensor
from headrace._src.ir.primitives import Array
from headrace._src.ops import arguments, binary, joining, philox, random

_SCRAMBLING_KEY = np.array([0x02461E29_3EC8F720], np.uint64)
PHILOX, AUTO_SELECT = 1, 3
_ALGORITHMS = (None, "auto_select", "philox", PHILOX, AUTO_SELECT)
_WORDS = dtypes.INDICES | {dtypes.uint32, dtypes.uint64}


class _Stream(NamedTuple):
    """The State of a stream that starts afresh for each draw."""

    value: Array

    def read(self) -> Array:
        return self.value

    def write(self, value: Array) -> None:
        """The next draw has a seed of its own."""


def seeded(seed: Array) -> Any:
    """For kernels: the State that a scrambled seed starts."""
    counter = np.concatenate([seed.astype(np.int64).astype(np.uint64), _SCRAMBLING_KEY])
    words = philox.words_at(counter, np.zeros(1, np.uint32))
    key, high = philox.unsigned(words, np.dtype(np.uint64))
    return _Stream(np.concatenate([np.zeros(1, np.uint64), high, key]))


def keyed(key: Array, counter: Array, alg: np.ndarray) -> Any:
    """For kernels: the State that the KEY_INPUTS start."""
    return _Stream(np.concatenate([counter[:2], key]))


def check_seed(seed: Spec) -> None:
    shapes.merge(seed.shape, (2,), "the shapes of the seed and of a pair")


def check_key(key: Spec, counter: Spec, alg: Spec) -> None:
    check_algorithm(arguments.scalar_of(alg, "alg"))
    shapes.merge(key.shape, (1,), "the shapes of the key and of one number")
    if shapes.with_rank(counter.shape, 1, "the counter")[0] in (0, 1):
        raise ValueError(f"the counter needs 2 numbers, but has {shapes.describe(counter.shape)}")


class Seeding(NamedTuple):
    """The inputs that choose a stream, their check, and how they start it."""

    inputs: str
    check: Callable[..., None]
    start: Callable[..., Any]


BY_SEED = Seeding("seed: index", check_seed, seeded)
BY_KEY = Seeding("key: uint64, counter: uint64, alg: static int32", check_key, keyed)


def define_stateless(
    name: str,
    inputs: str,
    seeding: Seeding,
    infer: Callable[..., Any],
    kernel: Callable[..., Any],
    gradient: Callable[..., Any] = no_gradient,
    **fields: Any,
) -> OpDef:
    """`inputs` has braces where the seeding's go. The kernel gets a State, first, instead."""
    start = inputs[: inputs.index("{}")].count(",")
    end = start + seeding.inputs.count(",") + 1

    def infer_all(*specs: Spec, **attrs: Any) -> Any:
        seeding.check(*specs[start:end])
        return infer(*specs[:start], *specs[end:], **attrs)

    def run(*values: Array, **attrs: Any) -> Array:
        return kernel(seeding.start(*values[start:end]), *values[:start], *values[end:], **attrs)

    return define(OpDef(name, inputs.format(seeding.inputs), infer_all, run, gradient, **fields))


def _like(name: str, inputs: str, seeding: Seeding, stateful: str, **fields: Any) -> OpDef:
    """The stateless twin of an op type."""

    def borrowed(part: str) -> Callable[..., Any]:
        return lambda *inputs, **attrs: getattr(OPS[stateful], part)(
            *inputs, seed=0, seed2=0, **attrs
        )

    return define_stateless(name, inputs, seeding, borrowed("infer"), borrowed("kernel"), **fields)


def _infer_words(shape: Spec, dtype: DType) -> Spec:
    if dtype not in _WORDS:
        raise TypeError(f"dtype is {dtype.name}, but must be one of {dtypes.describe(_WORDS)}")
    return Spec(dtype, random.drawn_shape(shape))


def _define_draws(seeding: Seeding, version: str) -> list[OpDef]:
    def like(kind: str, stateful: str, bounds: str = "", **fields: Any) -> OpDef:
        return _like(f"Stateless{kind}{version}", inputs + bounds, seeding, stateful, **fields)

    inputs, floats = "shape: static index, {}", {"dtype": dtypes.float32}
    return [
        like("RandomUniform", "RandomUniform", attrs=floats),
        like("RandomNormal", "RandomStandardNormal", attrs=floats),
        like("TruncatedNormal", "TruncatedNormal", attrs=floats, compiles=False),
        like(
            "RandomUniformInt", "RandomUniformInt", ", minval: T, maxval: T", accepts=dtypes.INDICES
        ),
        define_stateless(
            f"StatelessRandomUniformFullInt{version}",
            inputs,
            seeding,
            _infer_words,
            lambda state, shape, dtype: random.sample(state, shape, dtype.numpy, philox.unsigned),
            attrs={"dtype": dtypes.uint64},
        ),
    ]


UNIFORM, NORMAL, TRUNCATED_NORMAL, UNIFORM_INT, FULL_INT = _define_draws(BY_SEED, "")
_define_draws(BY_KEY, "V2")
MULTINOMIAL = _like(
    "StatelessMultinomial",
    "logits: T, num_samples: static int32, {}",
    BY_SEED,
    "Multinomial",
    attrs={"output_dtype": dtypes.int64},
    accepts=dtypes.REALS,
)
SHUFFLE = _like(
    "StatelessShuffle", "value: T, {}", BY_KEY, "RandomShuffle", compiles=False, moves_data=True
)
KEY_AND_COUNTER = define_stateless(
    "StatelessRandomGetKeyCounter",
    "{}",
    BY_SEED,
    lambda: [Spec(dtypes.uint64, (1,)), Spec(dtypes.uint64, (2,))],
    lambda state: [state.read()[2:], state.read()[:2]],
)


def check_algorithm(alg: Any) -> None:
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
    check_algorithm(alg)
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
        check_algorithm(alg)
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


def stateless_shuffle(
    value: Any, seed: Any, alg: Any = "auto_select", name: str | None = None
) -> Tensor:
    """`value` with its rows in the order that `seed` decides."""
    check_algorithm(alg)
    with op_scope(name, "stateless_shuffle", value, seed) as scope:
        return apply(SHUFFLE, value, *apply(KEY_AND_COUNTER, seed), PHILOX, name=scope)


def stateless_categorical(
    logits: Any, num_samples: Any, seed: Any, dtype: Any = dtypes.int64, name: str | None = None
) -> Tensor:
    """`categorical`, as `seed` decides."""
    dtype = dtypes.as_dtype(dtypes.int64 if dtype is None else dtype)
    name = name or "stateless_categorical"
    return apply(MULTINOMIAL, logits, num_samples, seed, name=name, output_dtype=dtype)


def stateless_multinomial(
    logits: Any,
    num_samples: Any,
    seed: Any,
    output_dtype: Any = dtypes.int64,
    name: str | None = None,
) -> Tensor:
    """TF1's spelling of `stateless_categorical`."""
    return stateless_categorical(logits, num_samples, seed, output_dtype, name)
