"""Draws from the gamma, Poisson, binomial and truncated normal distributions."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from headrace._src.core import dtypes, shapes
from headrace._src.core.dtypes import DType
from headrace._src.graph.building import apply, convert, convert_all, op_scope
from headrace._src.graph.operation import Operation
from headrace._src.graph.registry import Spec, State
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import (
    binary,
    casts,
    families,
    logic,
    random,
    shaping,
    stateless_random,
    unary,
)
from headrace._src.ops.sampling import rejection
from headrace._src.ops.special import distributions

_FLOATS = dtypes.FLOATS - {dtypes.bfloat16}
_COUNTS = _FLOATS | dtypes.INDICES


def _draws(state: Any, method: Any, parameters: np.ndarray, dims: list[int]) -> np.ndarray:
    """An array of `dims`, which end in the parameters' shape. Each parameter's draws are a run."""
    if (count := math.prod(dims)) == 0:
        return np.zeros(dims)
    runs = np.repeat(parameters.astype(np.float64).ravel(), count // parameters.size)
    return method(random.reserve(state, count), runs).reshape(parameters.size, -1).T.reshape(dims)


def _poisson(state: Any, rate: np.ndarray, dims: list[int], dtype: DType) -> np.ndarray:
    counts = _draws(state, rejection.poisson, rate, dims)
    return np.minimum(counts, dtype.max) if dtype.is_integer else counts


def _counted(dtype: DType) -> DType:
    if dtype not in _COUNTS:
        raise TypeError(f"dtype is {dtype.name}, but must be one of {dtypes.describe(_COUNTS)}")
    return dtype


def _then_parameters(shape: Spec, parameters: Spec) -> shapes.Shape:
    dims = random.drawn_shape(shape)
    return None if dims is None or parameters.shape is None else dims + parameters.shape


def _ending_in(shape: Spec, parameters: Spec) -> shapes.Shape:
    dims = random.drawn_shape(shape)
    if dims is not None and parameters.shape:
        what = "the end of the shape and the parameters' shape"
        shapes.merge(dims[-len(parameters.shape) :], parameters.shape, what)
    return dims


def _gamma_gradient(op: Operation, grad: Tensor) -> list[Tensor | None]:
    *others, alpha = op.inputs
    wide = dtypes.float32 if alpha.dtype in dtypes.HALVES else alpha.dtype
    slope = distributions.gamma_sample_slope(*(casts.cast(x, wide) for x in (alpha, *op.outputs)))
    for_alpha = families.unbroadcast(grad * casts.cast(slope, grad.dtype), alpha)
    return [*[None] * len(others), for_alpha]


def _gamma_kernel(state: State, shape: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    return _draws(state, rejection.gamma, alpha, [*shape.tolist(), *alpha.shape])


GAMMA = random.define_random(
    "RandomGamma",
    "shape: static index, alpha: T",
    lambda shape, alpha: Spec(alpha.dtype, _then_parameters(shape, alpha)),
    _gamma_kernel,
    _gamma_gradient,
    accepts=_FLOATS,
    compiles=False,
)
POISSON = random.define_random(
    "RandomPoissonV2",
    "shape: static index, rate: T",
    lambda shape, rate, dtype: Spec(_counted(dtype), _then_parameters(shape, rate)),
    lambda state, shape, rate, dtype: _poisson(state, rate, [*shape.tolist(), *rate.shape], dtype),
    attrs={"dtype": dtypes.int64},
    accepts=_COUNTS,
    compiles=False,
)
STATELESS_GAMMA, KEYED_GAMMA = (
    stateless_random.define_stateless(
        f"StatelessRandomGamma{version}",
        "shape: static index, {}, alpha: T",
        seeding,
        lambda shape, alpha: Spec(alpha.dtype, _ending_in(shape, alpha)),
        lambda state, shape, alpha: _draws(state, rejection.gamma, alpha, shape.tolist()),
        _gamma_gradient,
        accepts=_FLOATS,
        compiles=False,
    )
    for version, seeding in (("V2", stateless_random.BY_SEED), ("V3", stateless_random.BY_KEY))
)
STATELESS_POISSON = stateless_random.define_stateless(
    "StatelessRandomPoisson",
    "shape: static index, {}, lam: T",
    stateless_random.BY_SEED,
    lambda shape, lam, dtype: Spec(_counted(dtype), _ending_in(shape, lam)),
    lambda state, shape, lam, dtype: _poisson(state, lam, shape.tolist(), dtype),
    accepts=_COUNTS,
    compiles=False,
)


def _infer_binomial(shape: Spec, counts: Spec, probs: Spec, dtype: DType) -> Spec:
    both = Spec(counts.dtype, shapes.broadcast(counts.shape, probs.shape))
    return Spec(_counted(dtype), _ending_in(shape, both))


def _binomial(
    state: Any, shape: np.ndarray, counts: np.ndarray, probs: np.ndarray, dtype: DType
) -> np.ndarray:
    source = np.random.Generator(np.random.Philox(state.read().tolist()))
    trials, chances = np.maximum(counts, 0), np.clip(probs.astype(np.float64), 0, 1)
    return source.binomial(trials.astype(np.int64), chances, shape.tolist())


STATELESS_BINOMIAL = stateless_random.define_stateless(
    "StatelessRandomBinomial",
    "shape: static index, {}, counts: T, probs: T",
    stateless_random.BY_SEED,
    _infer_binomial,
    _binomial,
    attrs={"dtype": dtypes.int64},
    accepts=_COUNTS,
    compiles=False,
)


def _gamma_parameters(alpha: Any, beta: Any, dtype: Any) -> tuple[Tensor, Tensor]:
    alpha, beta = (
        convert(alpha, dtype, "alpha"),
        convert(1 if beta is None else beta, dtype, "beta"),
    )
    dims = shaping.broadcast_dynamic_shape(shaping.shape(alpha), shaping.shape(beta))
    return shaping.broadcast_to(alpha, dims), beta


def _positive(draws: Tensor) -> Tensor:
    """A small shape gives draws that round to zero, which has no logarithm."""
    return binary.maximum(np.finfo(draws.dtype.numpy).tiny, draws)


def gamma(
    shape: Any,
    alpha: Any,
    beta: Any = None,
    dtype: Any = dtypes.float32,
    seed: int | None = None,
    name: str | None = None,
) -> Tensor:
    """`shape` draws from each gamma distribution of shape `alpha` and rate `beta`."""
    with op_scope(name, "random_gamma", shape, alpha, beta):
        shape = random.shape_tensor(shape)
        alpha, beta = _gamma_parameters(alpha, beta, dtype)
        return _positive(random.draw(GAMMA, shape, alpha, seed=seed) / beta)


def stateless_gamma(
    shape: Any,
    seed: Any,
    alpha: Any,
    beta: Any = None,
    dtype: Any = dtypes.float32,
    name: str | None = None,
) -> Tensor:
    """`gamma`, as `seed` decides. `shape` is the result's, and ends in the parameters'."""
    with op_scope(name, "stateless_random_gamma", shape, seed, alpha, beta):
        alpha, beta = _gamma_parameters(alpha, beta, dtype)
        return _positive(apply(STATELESS_GAMMA, random.shape_tensor(shape), seed, alpha) / beta)


def poisson(
    shape: Any,
    lam: Any,
    dtype: Any = dtypes.float32,
    seed: int | None = None,
    name: str | None = None,
) -> Tensor:
    """`shape` draws from each Poisson distribution of rate `lam`."""
    with op_scope(name, "random_poisson", shape, lam):
        shape, dtype = random.shape_tensor(shape), dtypes.as_dtype(dtype)
        return random.draw(POISSON, shape, lam, seed=seed, dtype=dtype)


def poisson_v1(
    lam: Any,
    shape: Any,
    dtype: Any = dtypes.float32,
    seed: int | None = None,
    name: str | None = None,
) -> Tensor:
    return poisson(shape, lam, dtype, seed, name)


def stateless_poisson(
    shape: Any, seed: Any, lam: Any, dtype: Any = dtypes.int32, name: str | None = None
) -> Tensor:
    """`poisson`, as `seed` decides. `shape` is the result's, and ends in the rates'."""
    with op_scope(name, "stateless_random_poisson", shape, seed, lam):
        shape = random.shape_tensor(shape)
        return apply(STATELESS_POISSON, shape, seed, lam, dtype=dtypes.as_dtype(dtype))


def stateless_binomial(
    shape: Any,
    seed: Any,
    counts: Any,
    probs: Any,
    output_dtype: Any = dtypes.int32,
    name: str | None = None,
) -> Tensor:
    """The successes in `counts` trials, as `seed` decides. `shape` ends in the parameters'."""
    with op_scope(name, "stateless_random_binomial", shape, seed, counts, probs) as scope:
        probs = convert(probs, name="probs", hint=dtypes.float32)
        inputs = random.shape_tensor(shape), seed, convert(counts, hint=probs.dtype), probs
        return apply(STATELESS_BINOMIAL, *inputs, name=scope, dtype=dtypes.as_dtype(output_dtype))


def truncated_quantile(fractions: Tensor, *parameters: Tensor) -> Tensor:
    """The quantiles, for float64 `fractions`, of a mean, a deviation and two limits."""
    mean, stddev, least, most = (casts.cast(x, dtypes.float64) for x in parameters)
    # Only the lower tail of the normal distribution keeps its digits, so an upper one is mirrored.
    scale = logic.where(least > mean, -stddev, stddev)
    low, high = (unary.erfc((mean - end) / scale / math.sqrt(2)) / 2 for end in (least, most))
    draws = mean + scale * distributions.ndtri(low + (high - low) * fractions)
    return casts.cast(binary.maximum(binary.minimum(draws, most), least), parameters[0].dtype)


def stateless_parameterized_truncated_normal(
    shape: Any,
    seed: Any,
    means: Any = 0.0,
    stddevs: Any = 1.0,
    minvals: Any = -2.0,
    maxvals: Any = 2.0,
    name: str | None = None,
) -> Tensor:
    """Draws from normal distributions, each kept between two limits, as `seed` decides."""
    with op_scope(name, "stateless_parameterized_truncated_normal", shape, seed, means, stddevs):
        fractions = stateless_random.stateless_uniform(shape, seed, dtype=dtypes.float64)
        parameters = convert_all(means, stddevs, minvals, maxvals)
        return truncated_quantile(fractions, *parameters)
