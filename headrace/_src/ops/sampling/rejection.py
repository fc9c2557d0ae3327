"""Gamma and Poisson draws. Each element takes what it needs from counters of its own."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from headrace._src.ir import primitives
from headrace._src.ops import philox

_FLOAT64 = np.dtype(np.float64)
_SMALL_RATE = 10
"""Below this, multiplying uniform numbers is quicker than rejection."""


class _Counters:
    """The next counter of each element."""

    def __init__(self, stream: np.ndarray, count: int) -> None:
        self._stream = stream
        self._offsets = np.arange(count, dtype=np.uint64) * philox.COUNTERS_PER_ELEMENT

    def source(self, transform: Callable[..., Any]) -> Callable[..., Any]:
        """A function that gives each of some elements a number: each counter's, last first."""
        width = philox.per_counter(_FLOAT64)
        held = np.empty((len(self._offsets), width))
        left = np.zeros(len(self._offsets), np.intp)

        def draw(elements: np.ndarray) -> np.ndarray:
            if (empty := elements[left[elements] == 0]).size:
                words = philox.words_at(self._stream, self._offsets[empty])
                held[empty], left[empty] = np.stack(transform(words, _FLOAT64), 1), width
                self._offsets[empty] += 1
            left[elements] -= 1
            return held[elements, left[elements]]

        return draw


def gamma(stream: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    """A draw for each of a vector of shapes, by the method of Marsaglia and Tsang (2000)."""
    counters = _Counters(stream, len(alpha))
    uniform, normal = counters.source(philox.uniform), counters.source(philox.normal)
    result = np.where(alpha == np.inf, np.inf, np.nan)
    is_exponential = np.abs(alpha - 1) < np.finfo(np.float64).eps
    result[is_exponential] = -np.log1p(-uniform(np.flatnonzero(is_exponential)))
    center = alpha + np.where(alpha < 1, 2 / 3, -1 / 3)
    pending = ~is_exponential & (center > 0) & np.isfinite(center)
    while (elements := np.flatnonzero(pending)).size:
        x = normal(elements)
        cube = (1 + x / 3 / np.sqrt(center[elements])) ** 3
        elements, x, cube = elements[cube > 0], x[cube > 0], cube[cube > 0]
        u, d = uniform(elements), center[elements]
        fits = (u < 1 - 0.0331 * x**4) | (np.log(u) < x**2 / 2 + d * (1 - cube + np.log(cube)))
        result[elements[fits]], pending[elements[fits]] = (d * cube)[fits], False
    boosted = np.flatnonzero((alpha < 1) & ~is_exponential)
    result[boosted] *= uniform(boosted) ** (1 / alpha[boosted])
    return result


def poisson(stream: np.ndarray, rate: np.ndarray) -> np.ndarray:
    """A draw for each of a vector of rates."""
    uniform = _Counters(stream, len(rate)).source(philox.uniform)
    result = np.where(np.isnan(rate) | (rate == np.inf), rate, 0)
    elements = np.flatnonzero(rate < _SMALL_RATE)
    product = np.ones(len(elements))
    while elements.size:
        product *= uniform(elements)
        goes_on = product > np.exp(-rate[elements])
        elements, product = elements[goes_on], product[goes_on]
        result[elements] += 1
    elements = np.flatnonzero((rate >= _SMALL_RATE) & np.isfinite(rate))
    while elements.size:
        result[elements], fits = _try_count(rate[elements], uniform(elements), uniform(elements))
        elements = elements[~fits]
    return result


def _try_count(rate: np.ndarray, u: np.ndarray, v: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A count and whether it stands, by Hörmann's transformed rejection (1993)."""
    b = 0.931 + 2.53 * np.sqrt(rate)
    a = -0.059 + 0.02483 * b
    margin = 0.5 - np.abs(u - 0.5)
    count = np.floor((2 * a / margin + b) * (u - 0.5) + rate + 0.43)
    surely = (margin >= 0.07) & (v <= 0.9277 - 3.6224 / (b - 2))
    possibly = (count >= 0) & ((margin >= 0.013) | (v <= margin))
    hat = np.log(v * (1.1239 + 1.1328 / (b - 3.4)) / (a / margin**2 + b))
    mass = -rate + count * np.log(rate) - primitives.lgamma(count + 1)
    return count, surely | (possibly & (hat <= mass))
