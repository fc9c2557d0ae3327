"""TensorFlow's random op types that are compositions of ours."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from headrace._src.core import dtypes
from headrace._src.graph.building import apply, convert
from headrace._src.graph.tensor import Tensor
from headrace._src.library import generator
from headrace._src.ops import (
    logic,
    random,
    reductions,
    segments,
    stateless_random,
    variables,
)
from headrace._src.ops.coordinates import provided
from headrace._src.ops.sampling import distributions
from headrace._src.ops.stateless_random import AUTO_SELECT, PHILOX
from headrace._src.saving.translation import reads


@reads("StatelessRandomGetAlg")
def _algorithm() -> Tensor:
    return convert(PHILOX)


@reads("StatelessRandomGetKeyCounterAlg")
def _key_counter_algorithm(seed: Tensor) -> list[Tensor]:
    return [*apply(stateless_random.KEY_AND_COUNTER, seed), _algorithm()]


@reads("RngReadAndSkip")
def _read_and_skip(handle: Tensor, algorithm: Tensor, count: Tensor) -> Tensor:
    """A generator's variable holds the two halves of its counter, and then its key."""
    state = variables.read(handle)
    is_philox = logic.equal(algorithm, PHILOX) | logic.equal(algorithm, AUTO_SELECT)
    state = provided(state, is_philox, "the only algorithm is Philox, not {}", algorithm)
    return generator.read_and_skip(handle, state, count)


@reads("RngSkip")
def _skip(*inputs: Tensor) -> None:
    _read_and_skip(*inputs)


def _from_generator(op_type: str) -> Callable[..., Tensor]:
    def read(
        handle: Tensor, algorithm: Tensor, shape: Tensor, *bounds: Tensor, **attrs: Any
    ) -> Any:
        state = _read_and_skip(handle, algorithm, reductions.reduce_prod(shape))
        return generator.keyed_draw(op_type, state, shape, *bounds, **attrs)

    return read


for _theirs, _ours in {
    "StatefulUniform": "StatelessRandomUniformV2",
    "StatefulUniformInt": "StatelessRandomUniformIntV2",
    "StatefulUniformFullInt": "StatelessRandomUniformFullIntV2",
    "StatefulStandardNormalV2": "StatelessRandomNormalV2",
    "StatefulTruncatedNormal": "StatelessTruncatedNormalV2",
}.items():
    reads(_theirs)(_from_generator(_ours))


@reads("NonDeterministicInts")
def _unseeded_integers(shape: Tensor, *, dtype: Any) -> Tensor:
    seed = apply(random.UNIFORM_INT, [2], dtypes.int64.min, dtypes.int64.max, seed=0, seed2=0)
    return stateless_random.stateless_uniform(shape, seed, None, None, dtype)


@reads("RandomPoisson")
def _poisson(shape: Tensor, rate: Tensor, **seeds: Any) -> Tensor:
    return apply(distributions.POISSON, shape, rate, dtype=rate.dtype, **seeds)


@reads("ParameterizedTruncatedNormal")
def _truncated_normal(shape: Tensor, *parameters: Tensor, **seeds: Any) -> Tensor:
    """A parameter that is a vector has an element for each row."""
    fractions = apply(random.UNIFORM, shape, dtype=dtypes.float64, **seeds)
    by_row = (segments.like_rows(x, fractions) for x in parameters)
    return distributions.truncated_quantile(fractions, *by_row)


reads("StatelessParameterizedTruncatedNormal")(
    lambda *inputs: distributions.stateless_parameterized_truncated_normal(*inputs)
)
