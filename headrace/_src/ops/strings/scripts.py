"""Which script each code point belongs to. Python's `unicodedata` does not say."""

from __future__ import annotations

import functools
import sys
from importlib import resources

import numpy as np

_UNKNOWN, _INVALID = 103, -1


@functools.cache
def _table() -> dict[str, tuple[int, list[tuple[int, int]]]]:
    """By name, each script's number and ranges."""
    table = {}
    for line in resources.files(__package__).joinpath("scripts.txt").read_text().splitlines()[1:]:
        number, name, *spans = line.split()
        ends = (span.split("-") for span in spans)
        table[name] = int(number), [(int(pair[0], 16), int(pair[-1], 16)) for pair in ends]
    return table


def ranges_of(name: str) -> list[tuple[int, int]] | None:
    return _table()[name][1] if name in _table() else None


@functools.cache
def _numbers() -> np.ndarray:
    numbers = np.full(sys.maxunicode + 1, _UNKNOWN, np.int16)
    for number, ranges in _table().values():
        for low, high in ranges:
            numbers[low : high + 1] = number
    return numbers


def numbers_of(codes: np.ndarray) -> np.ndarray:
    is_valid = (codes >= 0) & (codes <= sys.maxunicode)
    return np.where(is_valid, _numbers().take(codes, mode="clip"), _INVALID)
