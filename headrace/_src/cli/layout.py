"""Lines of a report."""

from __future__ import annotations

import bisect
import sys
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate


def printable(text: str) -> str:
    """A name from a file must not be able to drive the terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def print_error(error: Exception) -> None:
    lines = str(getattr(error, "message", error)).split("\n")
    print("headrace:", "\n".join(map(printable, lines)), file=sys.stderr)


def clipped(text: str, width: int) -> str:
    """Printable text that fits a line of the terminal."""
    text = printable(text.rstrip())
    ends = list(accumulate(1 + (unicodedata.east_asian_width(c) in "WF") for c in text))
    if not ends or ends[-1] <= width:
        return text
    return text[: bisect.bisect(ends, width - 3)] + "..."


def duration(nanoseconds: float) -> str:
    """To three figures."""
    value = nanoseconds
    for unit in ("ns", "us", "ms", "s"):
        if value < 999.5 or unit == "s":
            break
        value /= 1000
    decimals = 0 if unit == "ns" else (value < 9.995) + (value < 99.95)
    return f"{value:.{decimals}f} {unit}"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def size(length: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if length < 1000:
            return f"{length:.0f} B" if unit == "B" else f"{length:.1f} {unit}"
        length /= 1000
    return f"{length:,.1f} TB"


def section(title: str, rows: Iterable[Sequence[str]]) -> Iterator[str]:
    """A title and rows in columns, or nothing if there are no rows."""
    cells = [list(map(printable, row)) for row in rows]
    if cells:
        widths = [min(60, max(map(len, column))) for column in zip(*cells, strict=True)]
        yield ""
        yield printable(title)
        for row in cells:
            yield "  " + "  ".join(map(str.ljust, row, widths)).rstrip()
