"""The lines of a text file, and the rows of a CSV file, however an editor has saved them."""

from __future__ import annotations

import codecs
import itertools
import re
from collections.abc import Iterable, Iterator

from headrace._src.core import errors
from headrace._src.formats import compression, recent_lines
from headrace._src.formats.file_blocks import Batches, blocks_of

MAX_LINE_BYTES = 256 << 20
MAX_QUOTED_BYTES = 16 << 20
"""How far a CSV row is followed over line ends, for a quote to close."""
_MAX_EMPTY_ROWS = 1 << 20
"""A spreadsheet has no more rows, so a longer run of empty ones is data."""

_WIDE_ENCODINGS = {
    "utf-32": (codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE),  # First, as UTF-16's mark starts it.
    "utf-16": (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE),
}
_ALL_BUT_QUOTES = bytes(set(range(256)) - set(b'"\n'))
_CSV_NAME = re.compile(r"\.csv(\.gz|\.z|\.zlib)?$", re.IGNORECASE)


def lines(path: str, compression_type: str = "") -> Batches:
    """What a line reader gives. For a file that is named as CSV, that is its rows."""
    batches = _split(_with_newlines(_as_utf8(path, compression_type), is_csv=False), path)
    rows = _as_rows(batches, b",;\t", True) if _CSV_NAME.search(path) else batches
    return recent_lines.remembered(rows, path)


def csv_rows(path: str, compression_type: str, delimiter: bytes, is_quoted: bool) -> Batches:
    """Every line, up to the empty rows at the end, is a row or part of one."""
    batches = _split(_with_newlines(_as_utf8(path, compression_type), is_csv=True), path)
    return _as_rows(batches, delimiter, is_quoted)


def lines_in(rows: list[bytes]) -> int:
    return len(rows) + b"".join(rows).count(b"\n")


def _as_utf8(path: str, compression_type: str) -> Iterator[bytes]:
    """Blocks with no byte-order mark. A file that has none keeps its bytes."""
    blocks = blocks_of(path, compression_type)
    first = next(blocks, b"")
    if not compression_type and compression.guess(first) == "GZIP":
        problem = f"{path} is not text. It looks as if it needs compression_type='GZIP'."
        raise errors.InvalidArgumentError(None, None, problem)
    encoding = next((x for x, marks in _WIDE_ENCODINGS.items() if first.startswith(marks)), None)
    blocks = itertools.chain([first.removeprefix(codecs.BOM_UTF8)], blocks)
    try:
        yield from map(str.encode, codecs.iterdecode(blocks, encoding)) if encoding else blocks
    except UnicodeDecodeError as cause:
        problem = f"{path} starts as {encoding}, but then is not: {cause.reason}."
        raise errors.DataLossError(None, None, problem) from None


def _with_newlines(blocks: Iterable[bytes], is_csv: bool) -> Iterator[bytes]:
    """In other text a lone CR ends a line only if most do. A stray one must not shift the rest."""
    cr_ends_lines: bool | None = is_csv or None
    follows_cr = False
    for block in filter(None, blocks):
        if cr_ends_lines is None and re.search(rb"\n|\r.", block, re.DOTALL):
            lone = block[:-1].count(b"\r") - block.count(b"\r\n")
            cr_ends_lines = lone > block.count(b"\n")
        if follows_cr:
            block = block.removeprefix(b"\n")
        follows_cr = bool(cr_ends_lines) and block.endswith(b"\r")
        if cr_ends_lines and b"\r" in block:
            block = block.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        yield block


def _split(blocks: Iterable[bytes], path: str) -> Batches:
    unfinished, count = bytearray(), 0
    for block in blocks:
        batch = block.split(b"\n")
        unfinished += batch[0]
        if len(unfinished) > MAX_LINE_BYTES:
            problem = f"{path}, line {count + 1}: it is over the limit of {MAX_LINE_BYTES} bytes."
            raise errors.InvalidArgumentError(None, None, problem)
        if len(batch) > 1:
            batch[0], unfinished = bytes(unfinished), bytearray(batch.pop())
            count += len(batch)
            has_cr = b"\r" in block or batch[0].endswith(b"\r")
            yield [line.rstrip(b"\r") for line in batch] if has_cr else batch
    if unfinished:
        yield [bytes(unfinished).rstrip(b"\r")]


def _as_rows(batches: Batches, delimiters: bytes, is_quoted: bool) -> Batches:
    if is_quoted:
        batches = _Joiner(delimiters).rows(batches)
    return _without_empty_end(batches, delimiters + b" ")


class _Joiner:
    """Joins the lines of a quoted field. If it does not close properly, they stay apart."""

    def __init__(self, delimiters: bytes) -> None:
        marks = re.escape(delimiters)
        opened = rb'"(?:[^"]++|"")*+'
        field = rb'(?:%s"|[^"%s]*+)' % (opened, marks)
        fields = rb"(?:%s[%s])*+" % (field, marks)
        self._ends_open = re.compile(fields + opened).fullmatch
        self._is_whole = re.compile(fields + field).fullmatch
        self._held: list[bytes] = []
        self._size = 0

    def rows(self, batches: Batches) -> Batches:
        for batch in batches:
            if self._held or _has_odd_quotes(batch):
                batch = [row for line in batch for row in self._add(line)]
            if batch:
                yield batch
        if self._held:
            yield self._held

    def _add(self, line: bytes) -> list[bytes]:
        """The rows that a line finishes."""
        if not self._held:
            if not (line.count(b'"') % 2 and self._ends_open(line)):
                return [line]
            self._held, self._size = [line], len(line)
            return []
        self._held.append(line)
        self._size += len(line) + 1
        if self._size <= MAX_QUOTED_BYTES and (b'"' not in line or self._ends_open(b'"' + line)):
            return []
        held, self._held = self._held, []
        is_closed = self._size <= MAX_QUOTED_BYTES and self._is_whole(b'"' + line)
        return [b"\n".join(held)] if is_closed else held


def _has_odd_quotes(batch: list[bytes]) -> bool:
    text = b"\n".join(batch)
    return b'"' in text and b'"' in text.translate(None, _ALL_BUT_QUOTES).replace(b'""', b"")


def _without_empty_end(batches: Batches, filler: bytes) -> Batches:
    empty: list[bytes] = []
    for batch in batches:
        end = len(batch)
        while end and not batch[end - 1].strip(filler):
            end -= 1
        if end or len(empty) > _MAX_EMPTY_ROWS:
            yield empty + batch[:end]
            empty = []
        empty += batch[end:]
