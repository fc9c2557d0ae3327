"""The functions behind the gamma, beta, zeta and normal distributions."""

from __future__ import annotations

import functools
import math
import statistics
from typing import Any

import numpy as np

from headrace._src.core import shapes
from headrace._src.graph.building import apply, convert, op_scope
from headrace._src.graph.operation import Operation
from headrace._src.graph.registry import OpDef, Spec, define
from headrace._src.graph.tensor import Tensor
from headrace._src.ir import primitives
from headrace._src.ops import binary, families, gamma, reductions, unary
from headrace._src.ops.special import hosted, incomplete

_ROOT_TWO = math.sqrt(2)
_ZETA_TERMS = 32
"""How many terms are summed before the Euler-Maclaurin formula gives the rest."""

# Gamma


def _igamma_gradient(grad: Tensor, a: Tensor, x: Tensor, z: Tensor) -> tuple[Tensor, Tensor]:
    density = unary.exp(binary.xlogy(a - 1, x) - x - gamma.lgamma(a))
    return grad * _igamma_slope(a, x), grad * density


_igamma = hosted.binary(
    "Igamma", functools.partial(incomplete.gamma_tail, upper=False), _igamma_gradient, "a", "x"
)
_igammac = hosted.binary(
    "Igammac",
    functools.partial(incomplete.gamma_tail, upper=True),
    lambda grad, *rest: _igamma_gradient(-grad, *rest),
    "a",
    "x",
)


def _no_second_derivative(*tensors: Tensor) -> None:
    raise LookupError("The gamma distribution has only a first derivative by its shape.")


_igamma_slope = hosted.binary(
    "IgammaGradA", incomplete.gamma_tail_slope, _no_second_derivative, "a", "x"
)
gamma_sample_slope = hosted.binary(
    "RandomGammaGrad", incomplete.gamma_sample_slope, _no_second_derivative, "alpha", "sample"
)


def igamma(a: Any, x: Any, name: str | None = None) -> Tensor:
    """The regularised lower incomplete gamma function."""
    return _igamma(a, x, name)


def igammac(a: Any, x: Any, name: str | None = None) -> Tensor:
    """`1 - igamma(a, x)`, accurate in the upper tail."""
    return _igammac(a, x, name)


# Beta


def _betainc_gradient(op: Operation, grad: Tensor) -> list[Tensor | None]:
    a, b, x = op.inputs
    log_beta = gamma.lgamma(a) + gamma.lgamma(b) - gamma.lgamma(a + b)
    density = unary.exp(binary.xlogy(a - 1, x) + binary.xlog1py(b - 1, -x) - log_beta)
    return [None, None, families.unbroadcast(grad * density, x, [a.spec.shape, b.spec.shape])]


BETAINC = define(
    OpDef(
        "Betainc",
        "a: T, b: T, x: T",
        lambda a, b, x: Spec(
            x.dtype, shapes.broadcast(shapes.broadcast(a.shape, b.shape), x.shape)
        ),
        hosted.kernel_of(incomplete.beta_tail),
        _betainc_gradient,
        accepts=hosted.WIDE_FLOATS,
        compiles=False,
    )
)


def betainc(a: Any, b: Any, x: Any, name: str | None = None) -> Tensor:
    """The regularised incomplete beta function. Only `x` gets a gradient."""
    return apply(BETAINC, a, b, x, name=name)


def lbeta(x: Any, name: str | None = None) -> Tensor:
    """The logarithm of the beta function of the last axis."""
    with op_scope(name, "lbeta", x):
        x = convert(x, name="x")
        of_sum = gamma.lgamma(reductions.reduce_sum(x, -1))
        return reductions.reduce_sum(gamma.lgamma(x), -1) - of_sum


# Zeta


def _zeta_of_positive(x: np.ndarray, q: np.ndarray) -> np.ndarray:
    far = q + _ZETA_TERMS
    power = far**-x
    total, derivative = power * (far / (x - 1) + 0.5), power * x / far
    for k, bernoulli in gamma.BERNOULLI.items():
        total += bernoulli / math.factorial(k) * derivative
        derivative = derivative * (x + k - 1) * (x + k) / far**2
    total = np.where(power == 0, 0, total)
    for step in reversed(range(_ZETA_TERMS)):
        total += (q + step) ** -x
    return total


def _zeta(x: np.ndarray, q: np.ndarray) -> np.ndarray:
    result = np.where((x > 1) & (q > 0), _zeta_of_positive(x, q), np.nan)
    # Negative bases have only whole powers. Their terms are the difference of two more zetas.
    whole = (x > 1) & (q <= 0) & (x == np.floor(x))
    power, base = x[whole], q[whole]
    fraction = base - np.floor(base)
    negative = _zeta_of_positive(power, 1 - fraction) - _zeta_of_positive(power, 1 - base)
    crossing = _zeta_of_positive(power, fraction) + (-1) ** power * negative
    result[whole] = np.where(fraction > 0, crossing, np.where(power % 2, np.nan, np.inf))
    return np.where(x == 1, np.inf, result)


_hurwitz = hosted.binary(
    "Zeta", _zeta, lambda g, x, q, z: (None, -g * x * zeta(x + 1, q)), "x", "q"
)


def zeta(x: Any, q: Any, name: str | None = None) -> Tensor:
    """The sum of `(q + n) ** -x` over the natural numbers. Only `q` gets a gradient."""
    return _hurwitz(x, q, name)


# Normal


def _ndtri(p: np.ndarray) -> np.ndarray:
    result = np.select([p == 0, p == 1], [-np.inf, np.inf], np.nan)
    inside = (p > 0) & (p < 1)
    result[inside] = list(map(statistics.NormalDist().inv_cdf, p[inside].tolist()))
    return result


def _erfinv(x: np.ndarray) -> np.ndarray:
    size = np.abs(x)
    root = -_ndtri((1 - size) / 2) / _ROOT_TWO
    # `1 - size` has lost the last digits of a small number, which a Newton step restores.
    step = (primitives.erf(root) - size) * np.exp(root**2) * math.sqrt(math.pi) / 2
    return np.copysign(np.where(size < 0.5, root - step, root), x)


ndtri = hosted.unary(
    "Ndtri", _ndtri, lambda g, x, y: g * math.sqrt(2 * math.pi) * unary.exp(unary.square(y) / 2)
)
erfinv = hosted.unary(
    "Erfinv", _erfinv, lambda g, x, y: g * (math.sqrt(math.pi) / 2) * unary.exp(unary.square(y))
)


def erfcinv(x: Any, name: str | None = None) -> Tensor:
    """The inverse of `erfc`."""
    with op_scope(name, "erfcinv", x):
        return -ndtri(convert(x, name="x") / 2) / _ROOT_TWO
