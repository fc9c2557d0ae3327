"""Resampling along one axis, as a table of the pixels that make up each result and their weights.

Positions are worked out in float32, as TensorFlow's are, so that the same pixels are chosen.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

_CUBIC_STEPS = 1024
"""Bicubic weights are those of the nearest of this many places between two pixels."""
_NEGLIGIBLE = 1000 * np.finfo(np.float32).tiny

_remembered = lru_cache(512)


class Taps(NamedTuple):
    """Result `i` is the sum over `k` of `weights[i, k]` times the pixel at `sources[i, k]`."""

    sources: np.ndarray
    weights: np.ndarray

    def transposed(self, length: int) -> Taps:
        """The table that carries a gradient back to the `length` pixels that this one reads."""
        results, places = np.nonzero(self.weights)
        order = np.argsort(self.sources[results, places], kind="stable")
        results, places = results[order], places[order]
        pixels = self.sources[results, places]
        ranks = np.arange(len(pixels)) - np.searchsorted(pixels, pixels)
        shape = length, ranks.max(initial=0) + 1
        sources, weights = np.zeros(shape, np.int32), np.zeros(shape, np.float32)
        sources[pixels[ranks == 0]] = results[ranks == 0, None]
        sources[pixels, ranks], weights[pixels, ranks] = results, self.weights[results, places]
        return Taps(sources, weights)


def _table(sources: np.ndarray, weights: np.ndarray, length: int) -> Taps:
    return Taps(np.clip(sources, 0, length - 1).astype(np.int32), weights.astype(np.float32))


def _normalized(weights: np.ndarray) -> np.ndarray:
    totals = weights.sum(1, keepdims=True)
    return weights / np.where(np.abs(totals) < _NEGLIGIBLE, np.inf, totals)


def step(old: int, new: int, align_corners: bool) -> np.float32:
    """How many old pixels there are to a new one."""
    ends = align_corners and new > 1
    return np.float32(old - ends) / np.float32(new - ends)


def _positions(old: int, new: int, align_corners: bool, half_pixel_centers: bool) -> np.ndarray:
    shift = np.float32(0.5 * half_pixel_centers)
    return (np.arange(new, dtype=np.float32) + shift) * step(old, new, align_corners) - shift


@_remembered
def nearest(old: int, new: int, align_corners: bool, half_pixel_centers: bool) -> Taps:
    centers = np.arange(new, dtype=np.float32) + np.float32(0.5 * half_pixel_centers)
    positions = (centers * step(old, new, align_corners)).astype(np.float64)
    return _table(np.floor(positions + 0.5 * align_corners)[:, None], np.ones((new, 1)), old)


@_remembered
def linear(old: int, new: int, align_corners: bool, half_pixel_centers: bool) -> Taps:
    positions = _positions(old, new, align_corners, half_pixel_centers)
    below, above = np.floor(positions), np.ceil(positions)
    fractions = positions - below
    return _table(np.stack([below, above], 1), np.stack([1 - fractions, fractions], 1), old)


@_remembered
def cubic(old: int, new: int, align_corners: bool, half_pixel_centers: bool) -> Taps:
    """With half-pixel centers, pixels past an edge are left out. Without, the edge repeats."""
    positions = _positions(old, new, align_corners, half_pixel_centers)[:, None]
    below, offsets = np.floor(positions), np.arange(-1, 3)
    distances = np.abs(np.rint((positions - below) * _CUBIC_STEPS) / _CUBIC_STEPS - offsets)
    sources = below + offsets
    if not half_pixel_centers:
        return _table(sources, _cubic_spline(0, 0.75, distances), old)
    weights = _cubic_spline(0, 0.5, distances) * ((sources >= 0) & (sources < old))
    return _table(sources, _normalized(weights), old)


@_remembered
def covered(old: int, new: int, align_corners: bool) -> Taps:
    """Each weight is how much of an old pixel lies under the new one."""
    edges = np.arange(new + 1, dtype=np.float32)[:, None] * step(old, new, align_corners)
    starts, ends = edges[:-1], edges[1:]
    counts = np.ceil(ends) - np.floor(starts)
    sources = np.floor(starts) + np.arange(max(counts.max(), 1))
    weights = np.maximum(np.minimum(sources + 1, ends) - np.maximum(sources, starts), 0)
    return _table(np.minimum(sources, np.ceil(ends) - 1), weights, old)


def _cubic_spline(b: float, c: float, x: np.ndarray) -> np.ndarray:
    """The family of Mitchell and Netravali (1988)."""
    near = ((12 - 9 * b - 6 * c) * x + (12 * b + 6 * c - 18)) * x * x + (6 - 2 * b)
    far = (((-b - 6 * c) * x + (6 * b + 30 * c)) * x - (12 * b + 48 * c)) * x + (8 * b + 24 * c)
    return np.where(x < 1, near, np.where(x < 2, far, 0)) / 6


def _lanczos(radius: int, x: np.ndarray) -> np.ndarray:
    return np.where(x > radius, 0, np.sinc(x) * np.sinc(x / radius))


FILTERS: dict[str, tuple[float, Callable[[np.ndarray], np.ndarray]]] = {
    "lanczos1": (1, partial(_lanczos, 1)),
    "lanczos3": (3, partial(_lanczos, 3)),
    "lanczos5": (5, partial(_lanczos, 5)),
    "gaussian": (1.5, lambda x: np.where(x < 1.5, np.exp(-2 * x * x), 0)),
    "box": (1, lambda x: (np.sign(0.5 - x) + 1) / 2),
    "triangle": (1, lambda x: np.maximum(1 - x, 0)),
    "keyscubic": (2, partial(_cubic_spline, 0, 0.5)),
    "mitchellcubic": (2, partial(_cubic_spline, 1 / 3, 1 / 3)),
}
"""Each filter's radius, and its weight at a distance."""


@_remembered
def filtered(
    old: int, new: int, scale: np.float32, translation: np.float32, name: str, antialias: bool
) -> Taps:
    """Results whose centers fall outside the image are zero."""
    radius, weight_at = FILTERS[name]
    inverse = 1 / scale
    stretch = max(inverse, np.float32(1)) if antialias else np.float32(1)
    centers = (np.arange(new, dtype=np.float32)[:, None] + 0.5) * inverse - inverse * translation
    first = np.clip(np.ceil(centers - radius * stretch - 0.5), 0, old - 1)
    last = np.clip(np.floor(centers + radius * stretch - 0.5), 0, old - 1)
    sources = first + np.arange(max((last - first).max(), 0) + 1, dtype=np.float32)
    distances = np.abs((sources + 0.5 - centers) * (1 / stretch)).astype(np.float64)
    counted = (sources <= last) & (centers >= 0) & (centers <= old)
    weights = _normalized(np.where(counted, weight_at(distances), 0))
    return _table(np.minimum(sources, last), weights, old)
