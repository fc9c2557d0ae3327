"""The one CSV parser. It splits many rows with a few calls, and converts a column with one.

Rows that are not all alike are split one at a time, which also finds what is wrong with them.
"""

from __future__ import annotations

import codecs
import itertools
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from headrace._src.core import dtypes
from headrace._src.ops.io import csv_faults
from headrace._src.ops.io.csv_faults import CsvError
from headrace._src.ops.strings import numbers

DTYPES = frozenset({dtypes.float32, dtypes.float64, dtypes.int32, dtypes.int64, dtypes.string})

_QUOTED = re.compile(rb'"((?:[^"]++|"")*+)"')


def check_format(field_delim: bytes, use_quote_delim: bool, select_cols: Sequence[int]) -> None:
    if len(field_delim) != 1 or field_delim in b"\r\n" + b'"' * use_quote_delim:
        raise ValueError(f"field_delim must be one byte, not a quote or line end: {field_delim!r}")
    if any(first >= second for first, second in itertools.pairwise([-1, *select_cols])):
        raise ValueError(f"column numbers must rise strictly from 0, but are {list(select_cols)}")


class Splitter:
    """Rows to fields."""

    def __init__(self, delimiter: bytes, is_quoted: bool) -> None:
        self.delimiter, self.is_quoted = delimiter, is_quoted

    def all_fields(self, rows: Sequence[bytes]) -> tuple[list[bytes], int] | None:
        """The fields, with a spare one between rows, and how many a row has. None if irregular."""
        text, delimiter = b"\n".join(rows), self.delimiter
        if b"\r" in text or (b"\xef" in text and codecs.BOM_UTF8 in text):
            rows = list(map(_trimmed, rows))
            text = b"\n".join(rows)
        quoted: list[bytes] = []
        if self.is_quoted and b'"' in text:
            text, quoted = _lift_quoted(text)
            if b"\n" in b"".join(quoted) and any(row.count(b'"') % 2 for row in rows):
                return None
            if text.count(b'"') != len(quoted):
                return None
        spaced = text.replace(b"\n", delimiter + b"\n" + delimiter)
        if len(spaced) - len(text) != 2 * (len(rows) - 1) or b"\r" in text:
            return None
        fields = spaced.split(delimiter)
        stride, rest = divmod(len(fields) + 1, len(rows))
        if rest or fields[stride - 1 :: stride].count(b"\n") != len(rows) - 1:
            return None
        if quoted and not _put_back(quoted, fields, stride):
            return None
        return fields, stride - 1

    def fields(self, row: bytes) -> list[bytes]:
        """Those of one row. Raises CsvError."""
        fields: list[bytes] = []
        row, start = _trimmed(row), 0
        while start <= len(row):
            quoted = self.is_quoted and _QUOTED.match(row, start)
            end = row.find(self.delimiter, quoted.end() if quoted else start)
            end = len(row) if end < 0 else end
            field = row[start:end]
            if quoted and quoted.end() == end:
                field = quoted[1].replace(b'""', b'"')
            elif (self.is_quoted and b'"' in field) or b"\n" in field or b"\r" in field:
                raise csv_faults.bad_quoting(row, field, len(fields), self.delimiter, bool(quoted))
            fields.append(field)
            start = end + 1
        return fields


def _trimmed(row: bytes) -> bytes:
    """Without what is left on a line by splitting a whole file at its newlines."""
    return row.removeprefix(codecs.BOM_UTF8).rstrip(b"\r\n")


def _lift_quoted(text: bytes) -> tuple[bytes, list[bytes]]:
    """The text with one quote in place of each quoted stretch, and what those held."""
    if b'""' in text:
        parts = _QUOTED.split(text)
        return b'"'.join(parts[::2]), [part.replace(b'""', b'"') for part in parts[1::2]]
    parts = text.split(b'"')
    return b'"'.join(parts[::2]), parts[1::2]


def _put_back(quoted: list[bytes], fields: list[bytes], stride: int) -> bool:
    """Whether each quoted stretch was a whole field."""
    columns = [n for n, field in enumerate(fields[:stride]) if field == b'"']
    count = (len(fields) + 1) // stride
    if len(columns) * count == len(quoted):  # Most writers quote a column always or never.
        if all(fields[column::stride].count(b'"') == count for column in columns):
            for position, column in enumerate(columns):
                fields[column::stride] = quoted[position :: len(columns)]
            return True
    if fields.count(b'"') != len(quoted):
        return False
    following = iter(quoted).__next__
    fields[:] = [following() if field == b'"' else field for field in fields]
    return True


class CsvParser:
    """`defaults` has an array for each column that is read, which is empty if it is required.

    A row must have `width` fields, or if that is None, enough for the `selected` columns.
    """

    def __init__(
        self,
        splitter: Splitter,
        defaults: Sequence[np.ndarray],
        na_value: bytes,
        selected: Sequence[int],
        width: int | None,
    ) -> None:
        self.splitter = splitter
        self.needed = selected[-1] + 1 if width is None else width
        self._defaults, self._selected, self._width = defaults, selected, width
        self._na_value = na_value

    @property
    def reads_only_text(self) -> bool:
        return all(default.dtype.hasobject for default in self._defaults)

    def parse(self, rows: Sequence[bytes]) -> list[np.ndarray]:
        """A vector for each column. Raises CsvError, for some row that is at fault."""
        regular = self.splitter.all_fields(rows) if rows else None
        if regular and self.fits(regular[1]):
            fields, stride = regular[0], regular[1] + 1
        else:
            fields, stride = self._fields_by_row(rows), self.needed
        has_underscores = b"_" in b"".join(rows)
        columns = []
        for column, default in zip(self._selected, self._defaults, strict=True):
            texts = fields[column::stride]
            # Python's numbers are among TensorFlow's, unless they have underscores.
            is_plain = not (has_underscores and default.dtype != object and b"_" in b"".join(texts))
            is_simple = is_plain and not (self._na_value and self._na_value in texts)
            values = _converted(texts, default.dtype) if is_simple else None
            if values is None:
                values = self._with_care(texts, default, column, is_plain, rows)
            columns.append(values)
        return columns

    def fits(self, count: int) -> bool:
        return count >= self.needed if self._width is None else count == self._width

    def _fields_by_row(self, rows: Sequence[bytes]) -> list[bytes]:
        fields: list[bytes] = []
        for position, row in enumerate(rows):
            try:
                own = self.splitter.fields(row)
                if not self.fits(len(own)):
                    raise csv_faults.wrong_count(row, own, self.needed, self.splitter.delimiter)
            except CsvError as error:
                raise error.in_row(position) from None
            fields += own[: self.needed]
        return fields

    def _with_care(
        self,
        texts: list[bytes],
        default: np.ndarray,
        column: int,
        is_plain: bool,
        rows: Sequence[bytes],
    ) -> np.ndarray:
        """A column that has missing values, rare forms of numbers, or faults."""
        dtype, items = default.dtype, self._with_defaults(texts, default, column)
        if dtype.hasobject:
            return np.fromiter(items, object, len(items))
        if is_plain and (converted := _converted(items, dtype)) is not None:
            return converted
        read = numbers.reader_of(dtypes.as_dtype(dtype))
        values = [read(item.strip()) if type(item) is bytes else item for item in items]
        if None in values:
            at, delimiter = values.index(None), self.splitter.delimiter
            raise csv_faults.bad_number(rows[at], texts[at], column, dtype, delimiter).in_row(at)
        return np.array(values, dtype)

    def _with_defaults(self, texts: list[bytes], default: np.ndarray, column: int) -> list[Any]:
        missing = (b"", self._na_value)
        if default.size:
            return list(map(dict.fromkeys(missing, default.item()).get, texts, texts))
        for position, text in enumerate(texts):
            if text in missing:
                raise csv_faults.missing_field(column).in_row(position)
        return texts


def _converted(items: list[Any], dtype: np.dtype[Any]) -> np.ndarray | None:
    """None if any is empty, or is not a number that Python reads and that fits."""
    if dtype.hasobject:
        return np.fromiter(items, object, len(items)) if all(items) else None
    try:
        return np.fromiter(map(float if dtype.kind == "f" else int, items), dtype, len(items))
    except (ValueError, OverflowError):
        return None
