"""The regularised incomplete gamma and beta functions, as arrays of float64."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator

import numpy as np

from headrace._src.ir import primitives
from headrace._src.ops import gamma

_PRECISION = 2.0**-52
_TINY = 1e-150
_LARGE = 1e5
"""From this shape parameter on, an expansion about the normal distribution is the more exact."""
_MOST_TERMS = 20_000
_STEP = 1e-30
"""The imaginary step at which a sum gives its derivative too, with nothing lost to cancellation."""


def _continued_fraction(first: np.ndarray, terms: Iterator[tuple[np.ndarray, ...]]) -> np.ndarray:
    """1 / (first + a1 / (b1 + a2 / (b2 + ...))) for the pairs (a, b), by Lentz's method."""

    def nonzero(x: np.ndarray) -> np.ndarray:
        return np.where(np.abs(x) < _TINY, _TINY, x)

    value = upper = nonzero(first)
    lower, unsettled = np.zeros_like(value), np.ones(value.shape, bool)
    for a, b in itertools.islice(terms, _MOST_TERMS):
        upper, lower = nonzero(b + a / upper), 1 / nonzero(b + a * lower)
        change = np.where(unsettled, upper * lower, 1)
        value = value * change
        slope_moves = np.abs(change.imag) > _STEP * _PRECISION
        unsettled = (np.abs(change.real - 1) > 2 * _PRECISION) | slope_moves
        if not unsettled.any():
            break
    return 1 / value


def _lower_series(a: np.ndarray, x: np.ndarray) -> np.ndarray:
    total = term = 1 / a
    for n in range(1, _MOST_TERMS):
        term = term * x / (a + n)
        total = total + term
        if not (np.abs(term) > np.abs(total) * _PRECISION / 8).any():
            break
    return total


def _tail_over_density(a: np.ndarray, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where the lower tail is the nearer, and the nearer tail over `x**a * exp(-x) / gamma(a)`."""
    is_lower = x < a.real + 1
    usual = (a.real > 0) & (a.real < _LARGE) & (x >= 0) & np.isfinite(x)
    ratio = np.zeros_like(a)
    ratio[usual & is_lower] = _lower_series(a[usual & is_lower], x[usual & is_lower])
    far_a, far_x = a[usual & ~is_lower], x[usual & ~is_lower]
    terms = ((n * (far_a - n), far_x + 2 * n + 1 - far_a) for n in itertools.count(1))
    ratio[usual & ~is_lower] = _continued_fraction(far_x + 1 - far_a, terms)
    return is_lower, ratio


def _log_density(a: np.ndarray, x: np.ndarray) -> np.ndarray:
    """That of `log(x)`, where `x` has the gamma distribution."""
    return np.where(np.isposinf(x), -np.inf, a * np.log(x) - x - primitives.lgamma(a))


def _nearly_normal_tail(a: np.ndarray, x: np.ndarray, side: int) -> np.ndarray:
    """Temme's uniform expansion to its first term. `side` is 1 for the upper tail, or else -1."""
    excess = x / a - 1
    near = np.abs(excess) < 1e-3
    deviance = np.where(
        near,
        excess**2 * np.polyval([1 / 6, -1 / 5, 1 / 4, -1 / 3, 1 / 2], excess),
        excess - np.log1p(excess),
    )
    eta = np.sign(excess) * np.sqrt(2 * deviance)
    skew = np.where(near, np.polyval([-2 / 135, 1 / 12, -1 / 3], eta), 1 / excess - 1 / eta)
    correction = skew * np.exp(-a * deviance) / np.sqrt(2 * math.pi * a)
    return primitives.erfc(side * eta * np.sqrt(a / 2)) / 2 + side * correction


def gamma_tail(a: np.ndarray, x: np.ndarray, upper: bool) -> np.ndarray:
    """The share of the gamma distribution of shape `a` that is below `x`, or above it."""
    is_lower, ratio = _tail_over_density(a, x)
    nearer = ratio * np.exp(_log_density(a, x))
    tail = np.where(is_lower != upper, nearer, 1 - nearer)
    large = (a >= _LARGE) & np.isfinite(x)
    tail[large] = _nearly_normal_tail(a[large], x[large], 1 if upper else -1)
    tail = np.where((a > 0) & (x >= 0), tail, np.nan)
    return tail if upper else np.where(x == 0, 0, tail)


def gamma_sample_slope(a: np.ndarray, x: np.ndarray) -> np.ndarray:
    """How fast `x` must grow with `a` for the share of the distribution below it to stay put."""
    is_lower, ratio = _tail_over_density(a + _STEP * 1j, x)
    slope = ratio.real * (np.log(x) - gamma.of_order(0, a)) + ratio.imag / _STEP
    excess = x / a - 1
    nearly_normal = np.where(excess == 0, 1, x / a * np.log1p(excess) / excess) + 1 / (6 * a)
    result = np.where(a < _LARGE, x * np.where(is_lower, -slope, slope), nearly_normal)
    return np.where(x == 0, 0, np.where((a > 0) & (x > 0), result, np.nan))


def gamma_tail_slope(a: np.ndarray, x: np.ndarray) -> np.ndarray:
    """The derivative of the lower tail by `a`."""
    return np.where(x == 0, 0, -gamma_sample_slope(a, x) * np.exp(_log_density(a, x)) / x)


def _beta_terms(a: np.ndarray, b: np.ndarray, x: np.ndarray) -> Iterator[tuple[np.ndarray, ...]]:
    """The even part of the fraction, in which each term stands for two."""

    def odd(m: int) -> np.ndarray:
        return -(a + m) * (a + b + m) * x / ((a + 2 * m) * (a + 2 * m + 1))

    for m in itertools.count(1):
        even = m * (b - m) * x / ((a + 2 * m - 1) * (a + 2 * m))
        yield -odd(m - 1) * even, 1 + even + odd(m)


def beta_tail(a: np.ndarray, b: np.ndarray, x: np.ndarray) -> np.ndarray:
    """The share of the beta distribution that is below `x`."""
    valid = (a > 0) & (b > 0) & (x >= 0) & (x <= 1)
    is_point = (np.minimum(a, b) == 0) & (a != b) & (x >= 0) & (x <= 1)
    log_beta = primitives.lgamma(a) + primitives.lgamma(b) - primitives.lgamma(a + b)
    density = np.exp(a * np.log(x) + b * np.log1p(-x) - log_beta)
    # The fraction converges quickly only below the mean.
    mirrored = x > (a + 1) / (a + b + 2)
    a, b, x = np.where(mirrored, b, a), np.where(mirrored, a, b), np.where(mirrored, 1 - x, x)
    x = np.where(valid, x, np.nan)
    nearer = density / a * _continued_fraction(1 - (a + b) * x / (a + 1), _beta_terms(a, b, x))
    # A shape of 0 puts the whole distribution at one end.
    nearer = np.where(is_point, a == 0, nearer)
    return np.where(mirrored, 1 - nearer, nearer)
