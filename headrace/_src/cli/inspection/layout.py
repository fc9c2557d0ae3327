"""Lines of a report."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence


def printable(text: str) -> str:
    """A name from a file must not be able to drive the terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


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
