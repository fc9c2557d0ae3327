"""Arrays as text, in the two forms that TensorFlow's print and assert ops write."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

_ESCAPES = {n: f"\\{n:03o}" for n in (*range(32), 127)} | str.maketrans(
    {"\n": "\\n", "\r": "\\r", "\t": "\\t", '"': '\\"', "'": "\\'", "\\": "\\\\"}
)


def decoded(value: bytes) -> str:
    return value.decode(errors="backslashreplace")


def _element(value: Any) -> str:
    if isinstance(value, bytes):
        return decoded(value).translate(_ESCAPES)
    if value.dtype.kind in "biu":
        return str(int(value))
    if value.dtype.kind == "c":
        return f"({_element(value.real)},{_element(value.imag)})"
    # Few digits if they identify the number, and otherwise as many as any number needs.
    kind, few, many = (np.float64, 15, 17) if value.dtype == np.float64 else (np.float32, 6, 9)
    short = f"{float(value):.{few}g}"
    return short if kind(short) == kind(value) else f"{float(value):.{many}g}"


def edges(array: Any, count: int) -> str:
    """The first and last `count` entries along each axis, a row to a line. -1 means all."""

    def show(part: Any, depth: int) -> str:
        if depth == array.ndim:
            return f'"{_element(part)}"' if isinstance(part, bytes) else _element(part)
        gap = "\n" * (array.ndim - depth - 1)
        gap += " " * (depth + 1) if gap else " "
        return "[" + gap.join(_ends(part, count, lambda row: show(row, depth + 1))) + "]"

    return show(array[()], 0) if array.size else "[]"


def ragged(values: np.ndarray, row_splits: Sequence[np.ndarray], count: int) -> str:
    """A ragged tensor as nested lists, with the first and last `count` entries of each."""

    def dense(part: Any) -> str:
        if np.ndim(part):
            return "[" + ", ".join(_ends(part, count, dense)) + "]"
        return f"'{_element(part)}'" if isinstance(part, bytes) else _element(part)

    def rows(depth: int, positions: range) -> str:
        if depth == len(row_splits):
            return dense(values[positions.start : positions.stop])
        splits = row_splits[depth]
        shown = _ends(positions, count, lambda n: rows(depth + 1, range(*splits[n : n + 2])))
        return "[" + ", ".join(shown) + "]"

    return rows(0, range(len(row_splits[0]) - 1))


def _ends(rows: Any, count: int, show: Callable[[Any], str]) -> list[str]:
    if count < 0 or len(rows) <= 2 * count:
        return [show(row) for row in rows]
    return [*map(show, rows[:count]), "...", *map(show, rows[len(rows) - count :])]


def start(array: Any, count: int) -> str:
    """The first `count` elements, on one line and in brackets. -1 means all."""
    cut = 0 <= count < array.size

    def show(part: np.ndarray, left: int) -> str:
        if part.ndim == 1:
            return " ".join(map(_element, part[:left]))
        row_size = part[0].size
        rows = [(part[n], left - n * row_size) for n in range(min(len(part), -(-left // row_size)))]
        return "".join(
            f"[{show(row, n)}{'...' * (row.ndim == 1 and n < row.size)}]" for row, n in rows
        )

    shown = show(np.atleast_1d(array), count if cut else array.size) if array.size else ""
    return f"[{shown}{'...' * cut}]"
