"""The Bessel functions of orders 0 and 1: by their integrals near 0, and Hankel's series beyond."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from headrace._src.core import dtypes
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import logic, unary
from headrace._src.ops.special import hosted

Function = Callable[..., Tensor]

_FAR = 25.0
"""Where Hankel's series reaches double precision before it diverges."""
_NEAR = 1e-9
"""Below this, the leading term at a singularity is exact."""
_NEGLIGIBLE = 40.0
"""An integrand is cut off where it has fallen by the exponential of this."""


def _hankel(order: int, z: np.ndarray) -> np.ndarray:
    """The series that multiplies `sqrt(pi / 2z) * exp(-z)` in K(z)."""
    total = term = np.ones_like(z)
    for k in range(1, 24):
        term = term * (4 * order**2 - (2 * k - 1) ** 2) / (8 * k) / z
        total = total + term
    return total


def integral(integrand: Callable[[Any], Any], end: Any, points: int = 64) -> Any:
    """From 0 to `end`, by Gauss-Legendre quadrature."""
    pairs = zip(*np.polynomial.legendre.leggauss(points), strict=True)
    return sum(weight * integrand((node + 1) * end / 2) for node, weight in pairs) * end / 2


def _scaled_i(order: int, x: np.ndarray) -> np.ndarray:
    size = np.abs(x)
    total = term = (size / 2) ** order
    for k in range(1, 48):
        term = term * size**2 / (4 * k * (k + order))
        total = total + term
    far = _hankel(order, -size) / np.sqrt(size) / math.sqrt(2 * math.pi)
    return np.sign(x) ** order * np.where(size < _FAR, total * np.exp(-size), far)


def _k_near_zero(order: int, x: np.ndarray) -> np.ndarray:
    return np.where(x <= 0, np.inf, 1 / x if order else -np.log(x / 2) - np.euler_gamma)


def _scaled_k(order: int, x: np.ndarray) -> np.ndarray:
    def integrand(t: np.ndarray) -> np.ndarray:
        return np.exp(-2 * x * np.sinh(t / 2) ** 2) * np.cosh(order * t)

    middle = integral(integrand, np.arccosh(1 + _NEGLIGIBLE / x), 128)
    far = _hankel(order, x) * math.sqrt(math.pi / 2) / np.sqrt(x)
    return np.select(
        [x < _NEAR, x < _FAR], [_k_near_zero(order, x) * np.exp(np.abs(x)), middle], far
    )


def _wave(order: int, x: np.ndarray) -> np.ndarray:
    """J + iY, far from 0."""
    phase = np.exp(1j * x) * np.exp(-0.25j * math.pi * (2 * order + 1))
    return _hankel(order, -1j * x) * phase * math.sqrt(2 / math.pi) / np.sqrt(x)


def _j(order: int, x: np.ndarray) -> np.ndarray:
    size, turn = np.abs(x), np.sin if order else np.cos
    near = integral(lambda t: turn(size * np.sin(t)) * np.sin(t) ** order, math.pi) / math.pi
    return np.sign(x) ** order * np.where(size < _FAR, near, _wave(order, size).real)


def _y(order: int, x: np.ndarray) -> np.ndarray:
    growth = np.sinh if order else np.cosh
    swinging = integral(lambda t: np.sin(x * np.sin(t) - order * t), math.pi)
    end = np.arcsinh(_NEGLIGIBLE / x)
    falling = integral(lambda t: np.exp(-x * np.sinh(t)) * growth(order * t), end, 128)
    choices = [-2 * _k_near_zero(order, x) / math.pi, (swinging - 2 * falling) / math.pi]
    return np.select([x < _NEAR, x < _FAR], choices, _wave(order, x).imag)


def _i(order: int, x: np.ndarray) -> np.ndarray:
    half = np.exp(np.abs(x) / 2)  # The whole exponential overflows before the result does.
    return np.where(np.isinf(x), np.sign(x) ** order, _scaled_i(order, x)) * half * half


def _k(order: int, x: np.ndarray) -> np.ndarray:
    return _scaled_k(order, x) * np.exp(-x)


def _over(y: Tensor, x: Tensor) -> Tensor:
    """`y / x`, for a function of order 1 that leaves 0 with a slope of a half."""
    at_zero = logic.equal(x, 0)
    return logic.where(at_zero, 0.5, y / logic.where(at_zero, 1, x))


def _bessel(kind: str, formula: Any, slope: Callable[[Tensor, Tensor], Tensor]) -> Function:
    """`slope` takes the argument and the result."""
    of_order = functools.partial(formula, int(kind[1]))
    accepts = dtypes.FLOATS - {dtypes.bfloat16}
    return hosted.unary(f"Bessel{kind}", of_order, lambda g, x, y: g * slope(x, y), accepts)


bessel_i0: Function = _bessel("I0", _i, lambda x, y: bessel_i1(x))
bessel_i1: Function = _bessel("I1", _i, lambda x, y: bessel_i0(x) - _over(y, x))
bessel_i0e: Function = _bessel("I0e", _scaled_i, lambda x, y: bessel_i1e(x) - unary.sign(x) * y)
bessel_i1e: Function = _bessel(
    "I1e", _scaled_i, lambda x, y: bessel_i0e(x) - unary.sign(x) * y - _over(y, x)
)
bessel_k0: Function = _bessel("K0", _k, lambda x, y: -bessel_k1(x))
bessel_k1: Function = _bessel("K1", _k, lambda x, y: -bessel_k0(x) - y / x)
bessel_k0e: Function = _bessel("K0e", _scaled_k, lambda x, y: y - bessel_k1e(x))
bessel_k1e: Function = _bessel("K1e", _scaled_k, lambda x, y: y - bessel_k0e(x) - y / x)
bessel_j0: Function = _bessel("J0", _j, lambda x, y: -bessel_j1(x))
bessel_j1: Function = _bessel("J1", _j, lambda x, y: bessel_j0(x) - _over(y, x))
bessel_y0: Function = _bessel("Y0", _y, lambda x, y: -bessel_y1(x))
bessel_y1: Function = _bessel("Y1", _y, lambda x, y: bessel_y0(x) - y / x)
