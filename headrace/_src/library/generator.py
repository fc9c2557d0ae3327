"""`tf.random.Generator`: a stream of random numbers whose place is kept in a variable."""

from __future__ import annotations

import enum
import os
from typing import Any, Self

import numpy as np

from headrace._src.core import dtypes
from headrace._src.frontend import replication
from headrace._src.frontend.tracking import AutoTrackable
from headrace._src.frontend.variables import Variable
from headrace._src.graph import scopes
from headrace._src.graph.building import apply, convert, is_tensor, op_scope
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import (
    assignments,
    casts,
    filling,
    joining,
    random,
    reductions,
    sources,
    stateless_random,
    variables,
)
from headrace._src.ops.philox import COUNTERS_PER_ELEMENT
from headrace._src.ops.sampling import distributions
from headrace._src.ops.stateless_random import PHILOX

_STATE_WORDS = 3
"""The two halves of the counter, and then the key."""


class Algorithm(enum.Enum):
    """The kinds of generator. Headrace has only Philox."""

    PHILOX = PHILOX
    THREEFRY = 2
    AUTO_SELECT = stateless_random.AUTO_SELECT


def create_rng_state(seed: Any, alg: Any) -> Tensor:
    """A generator's state, from an integer or from the last of its three numbers."""
    stateless_random.check_algorithm(alg)
    if is_tensor(seed):
        words = casts.cast(seed, dtypes.int64)
        return joining.concat([[0] * _STATE_WORDS, words[:_STATE_WORDS]], 0)[-_STATE_WORDS:]
    if np.ndim(seed) == 0:
        seed = [int(seed) >> 64 * position for position in range(_STATE_WORDS)]
    numbers = [0] * _STATE_WORDS + [int(word) % 2**64 for word in seed[:_STATE_WORDS]]
    return convert(np.array(numbers[-_STATE_WORDS:], np.uint64).view(np.int64))


def read_and_skip(handle: Tensor, state: Tensor, count: Any) -> Tensor:
    """`state`, once the variable that it was read from has moved `count` numbers on."""
    words = casts.bitcast(state, dtypes.uint64)
    low = words[0] + casts.cast(count, dtypes.uint64) * np.uint64(COUNTERS_PER_ELEMENT)
    high = words[1] + casts.cast(low < words[0], dtypes.uint64)
    advanced = casts.bitcast(joining.concat([[low, high], words[2:]], 0), dtypes.int64)
    assigned = assignments.ASSIGN(handle, advanced)
    with scopes.control_dependencies([] if assigned is None else [assigned]):
        return sources.identity(state[:_STATE_WORDS])


def keyed_draw(op_type: str, state: Tensor, shape: Tensor, *bounds: Any, **attrs: Any) -> Tensor:
    words = casts.bitcast(state, dtypes.uint64)
    return apply(op_type, shape, words[2:], words[:2], PHILOX, *bounds, **attrs)


class Generator(AutoTrackable):
    """Draws numbers that depend only on its state, which a checkpoint saves."""

    def __init__(self, copy_from: Any = None, state: Any = None, alg: Any = None) -> None:
        stateless_random.check_algorithm(alg)
        if (copy_from is None) == (state is None):
            raise ValueError("A Generator needs one of copy_from and state. Or use from_seed.")
        if replication.current.mode.trace_key:
            raise NotImplementedError("headrace cannot make a Generator under a strategy.")
        if not isinstance(state, Variable):
            first = _checked(state) if copy_from is None else copy_from.state
            state = Variable(first, trainable=False, name="StateVar")
        self._state_var = state

    @classmethod
    def from_state(cls, state: Any, alg: Any) -> Self:
        return cls(state=state, alg=alg)

    @classmethod
    def from_seed(cls, seed: Any, alg: Any = None) -> Self:
        return cls(state=create_rng_state(seed, alg))

    @classmethod
    def from_non_deterministic_state(cls, alg: Any = None) -> Self:
        return cls.from_seed(int.from_bytes(os.urandom(8 * _STATE_WORDS)), alg)

    @classmethod
    def from_key_counter(cls, key: Any, counter: Any, alg: Any) -> Self:
        return cls(state=_joined(key, counter), alg=alg)

    @property
    def state(self) -> Variable:
        return self._state_var

    @property
    def algorithm(self) -> int:
        return PHILOX

    @property
    def key(self) -> Tensor:
        return self._state_var[-1]

    def reset(self, state: Any) -> None:
        self._state_var.assign(_checked(state))

    def reset_from_seed(self, seed: Any) -> None:
        self.reset(create_rng_state(seed, PHILOX))

    def reset_from_key_counter(self, key: Any, counter: Any) -> None:
        self.reset(_joined(key, counter))

    def skip(self, delta: Any) -> Tensor:
        """Moves on as if `delta` numbers were drawn, and gives the state from before."""
        handle = self._state_var.handle
        return read_and_skip(handle, variables.read(handle), delta)

    def _draw(self, kind: str, shape: Any, *bounds: Any, **attrs: Any) -> Tensor:
        shape = random.shape_tensor(shape)
        state = self.skip(reductions.reduce_prod(shape))
        return keyed_draw(f"Stateless{kind}V2", state, shape, *bounds, **attrs)

    def _gaussian(self, kind: str, shape: Any, mean: Any, stddev: Any, dtype: Any) -> Tensor:
        mean, stddev = convert(mean, dtype), convert(stddev, dtype)
        return self._draw(kind, shape, dtype=mean.dtype) * stddev + mean

    def normal(
        self,
        shape: Any,
        mean: Any = 0.0,
        stddev: Any = 1.0,
        dtype: Any = dtypes.float32,
        name: str | None = None,
    ) -> Tensor:
        with op_scope(name, "stateful_normal", shape, mean, stddev):
            return self._gaussian("RandomNormal", shape, mean, stddev, dtype)

    def truncated_normal(
        self,
        shape: Any,
        mean: Any = 0.0,
        stddev: Any = 1.0,
        dtype: Any = dtypes.float32,
        name: str | None = None,
    ) -> Tensor:
        with op_scope(name, "truncated_normal", shape, mean, stddev):
            return self._gaussian("TruncatedNormal", shape, mean, stddev, dtype)

    def uniform(
        self,
        shape: Any,
        minval: Any = 0,
        maxval: Any = None,
        dtype: Any = dtypes.float32,
        name: str | None = None,
    ) -> Tensor:
        """Draws from [minval, maxval). Integers with both bounds None take their whole range."""
        dtype = dtypes.as_dtype(dtype)
        if dtype.is_integer and (minval is None) != (maxval is None):
            raise ValueError(f"Drawing {dtype.name} needs both minval and maxval, or both as None.")
        if dtype.is_integer and minval is None:
            return self.uniform_full_int(shape, dtype, name)
        with op_scope(name, "stateful_uniform", shape, minval, maxval):
            low, high = convert(minval, dtype), convert(1 if maxval is None else maxval, dtype)
            if dtype.is_integer:
                return self._draw("RandomUniformInt", shape, low, high)
            return self._draw("RandomUniform", shape, dtype=dtype) * (high - low) + low

    def uniform_full_int(
        self, shape: Any, dtype: Any = dtypes.uint64, name: str | None = None
    ) -> Tensor:
        with op_scope(name, "stateful_uniform_full_int", shape):
            return self._draw("RandomUniformFullInt", shape, dtype=dtypes.as_dtype(dtype))

    def binomial(
        self,
        shape: Any,
        counts: Any,
        probs: Any,
        dtype: Any = dtypes.int32,
        name: str | None = None,
    ) -> Tensor:
        seed = self.uniform_full_int([2], dtypes.int64)
        return distributions.stateless_binomial(shape, seed, counts, probs, dtype, name)

    def make_seeds(self, count: Any = 1) -> Tensor:
        """Seeds for stateless ops, one in each column."""
        keys = self.uniform_full_int([count], dtypes.int64)
        return joining.stack([keys, filling.zeros_like(keys)])

    def split(self, count: int = 1) -> list[Generator]:
        """New generators, independent of this one and of each other."""
        keys = joining.unstack(self.uniform_full_int([count], dtypes.int64), count)
        return [Generator.from_key_counter(key, [0, 0], PHILOX) for key in keys]


def _checked(state: Any) -> Tensor:
    if not is_tensor(state) and np.shape(state) == (_STATE_WORDS,):
        state = create_rng_state(state, PHILOX)
    state = convert(state, dtypes.int64)
    if state.spec.shape != (_STATE_WORDS,):
        raise ValueError(f"A generator's state is {_STATE_WORDS} numbers, not {state.shape}.")
    return state


def _joined(key: Any, counter: Any) -> Tensor:
    return joining.concat([convert(counter, dtypes.int64), [convert(key, dtypes.int64)]], 0)


_global: list[Generator] = []


def get_global_generator() -> Generator:
    """The process's generator, which is unseeded unless another has been set."""
    if not _global:
        with scopes.init_scope():
            _global.append(Generator.from_non_deterministic_state())
    return _global[0]


def set_global_generator(generator: Generator) -> None:
    """Replaces the process's generator."""
    _global[:] = [generator]
