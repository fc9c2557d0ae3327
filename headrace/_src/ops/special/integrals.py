"""The integrals of Dawson, Fresnel and Spence, and the exponential integral."""

from __future__ import annotations

import math

import numpy as np

from headrace._src.ops import logic, unary
from headrace._src.ops.special import hosted
from headrace._src.ops.special.bessel import integral

_FAR = 6.5
"""Where the series of the error function's tail reaches double precision before it diverges."""
_FAR_EXPONENT = 40
"""The same, for the exponential integral."""


def _tail_series(square: np.ndarray) -> np.ndarray:
    """The sum of `(2k - 1)!! / (2 * square) ** k`."""
    total = term = np.ones_like(square)
    for k in range(1, 40):
        term = term * (k - 0.5) / square
        total = total + term
    return total


def _dawsn(x: np.ndarray) -> np.ndarray:
    near = integral(lambda t: np.exp(t * (t - 2 * x)), x)
    return np.where(np.abs(x) < _FAR, near, _tail_series(x**2) / (2 * x))


def _expint(x: np.ndarray) -> np.ndarray:
    near = np.euler_gamma + np.log(x) + integral(lambda t: np.expm1(t) / t, x)
    far = np.polyval([float(math.factorial(k)) for k in reversed(range(_FAR_EXPONENT))], 1 / x)
    return np.select([x == 0, x < _FAR_EXPONENT], [-np.inf, near], np.exp(x) / x * far)


def _fresnel(x: np.ndarray) -> np.ndarray:
    """C + iS."""
    angle = math.pi / 2 * x**2
    near = integral(lambda t: np.exp(0.5j * math.pi * t**2), x)
    swing = np.exp(1j * angle) * _tail_series(1j * angle) / (1j * math.pi * x)
    far = np.sign(x) * (0.5 + 0.5j) + np.where(np.isinf(angle), 0, swing)
    return np.where(angle < _FAR**2, near, far)


def _spence(x: np.ndarray) -> np.ndarray:
    """The dilogarithm of `1 - x`. Two identities bring the argument of its series under a half."""
    small = np.where(x > 1, 1 / x, x)
    argument = np.minimum(small, 1 - small)
    series = argument * np.polyval([1 / k**2 for k in range(50, 0, -1)], argument)
    logs = np.where(small == 0, 0, np.log(small) * np.log1p(-small))
    of_small = np.where(small < 0.5, math.pi**2 / 6 - logs - series, series)
    return np.where(x > 1, -of_small - np.log(x) ** 2 / 2, of_small)


dawsn = hosted.unary("Dawsn", _dawsn, lambda g, x, y: g * (1 - 2 * x * y))
expint = hosted.unary("Expint", _expint, lambda g, x, y: g * unary.exp(x) / x)
fresnel_cos = hosted.unary(
    "FresnelCos", lambda x: _fresnel(x).real, lambda g, x, y: g * unary.cos(math.pi / 2 * x * x)
)
fresnel_sin = hosted.unary(
    "FresnelSin", lambda x: _fresnel(x).imag, lambda g, x, y: g * unary.sin(math.pi / 2 * x * x)
)
spence = hosted.unary(
    "Spence",
    _spence,
    lambda g, x, y: g * logic.where(logic.equal(x, 1), -1, unary.log(x) / (1 - x)),
)
