"""The text that line readers have lately read, so that a fault in a line can be given its place.

It is kept, since a file may be remote or a pipe, and a program may skip thousands of faults.
"""

from __future__ import annotations

from collections import deque

from headrace._src.formats.file_blocks import Batches

_MOST_BATCHES = 32
_MOST_BATCH_BYTES = 1 << 20
_MOST_NUMBERS = 3

_recent: deque[tuple[str, int, bytes]] = deque(maxlen=_MOST_BATCHES)
"""A path, the number of a line, and lines from that one on, each between two line ends."""


def remembered(batches: Batches, path: str) -> Batches:
    number = 1
    for batch in batches:
        if len(text := b"\n".join([b"", *batch, b""])) <= _MOST_BATCH_BYTES:
            _recent.append((path, number, text))
        number += text.count(b"\n") - 1
        yield batch


def place_of(row: bytes) -> str | None:
    """Where a row was last read. If its neighbours repeat it, any of them may be the one."""
    for path, first, text in reversed(_recent.copy()):
        numbers: list[int] = []
        at = -1
        while len(numbers) < _MOST_NUMBERS and (at := text.find(b"\n%s\n" % row, at + 1)) >= 0:
            numbers.append(first + text.count(b"\n", 0, at))
        if numbers:
            return f"{path}, line {' or '.join(map(str, numbers))}"
    return None
