"""The names and types of the columns of CSV files, from their first rows."""

from __future__ import annotations

import contextlib
import itertools
import statistics
import warnings
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from headrace._src.core import dtypes
from headrace._src.formats import text_lines
from headrace._src.ops.io import csv_faults
from headrace._src.ops.io.csv_faults import CsvError
from headrace._src.ops.io.csv_parser import Splitter
from headrace._src.ops.strings import numbers

_NUMBER_TYPES = (dtypes.int32, dtypes.int64, dtypes.float32, dtypes.float64)
"""A column takes the first that holds all its values."""
_GLANCE = 30
"""How many rows are looked at to tell a header from a title."""


class _Row(NamedTuple):
    path: str
    line: int
    text: bytes

    def error(self, fault: CsvError) -> ValueError:
        return ValueError(fault.describe(f"{self.path}, line {self.line}"))


class CsvFiles(NamedTuple):
    paths: Sequence[str]
    compression_type: str
    splitter: Splitter

    def names(self, encoding: str) -> list[str]:
        """Those in the header, which must be the same in every file."""
        first, *others = (self._names_in(path, encoding) for path in self.paths)
        for path, names in zip(self.paths[1:], others, strict=True):
            if names != first:
                raise ValueError(
                    f"{path} has the columns {names}, but {self.paths[0]} has {first}."
                )
        return first

    def _names_in(self, path: str, encoding: str) -> list[str]:
        following = itertools.islice(self._rows(path), _GLANCE)
        if (header := next(following, None)) is None:
            raise ValueError(f"{path} is empty, and so has no header.")
        if encoding.lower().replace("-", "").startswith(("utf16", "utf32")):
            encoding = "utf-8"  # The byte-order mark has seen to it.
        fields = self._split(header)
        widths = []
        for row in following:
            with contextlib.suppress(CsvError):  # That is for whoever reads the row.
                widths.append(len(self.splitter.fields(row.text)))
        needed = statistics.median_high(widths or [0])
        try:
            csv_faults.check_header(header.text, fields, self.splitter.delimiter, 0, needed)
            _check_distinct(fields)
            return [_name(field, column, encoding) for column, field in enumerate(fields)]
        except CsvError as fault:
            raise header.error(fault) from None

    def defaults(
        self,
        width: int,
        columns: Sequence[int],
        has_header: bool,
        na_value: bytes,
        limit: int | None,
    ) -> list[np.ndarray]:
        """A zero or an empty string for each of `columns`, going by at most `limit` rows."""
        bodies = (itertools.islice(self._rows(path), has_header, None) for path in self.paths)
        guesses = {column: _Guess(column) for column in columns}
        for row in itertools.islice(itertools.chain.from_iterable(bodies), limit):
            fields = self._split(row)
            if len(fields) != width:
                delimiter = self.splitter.delimiter
                raise row.error(csv_faults.wrong_count(row.text, fields, width, delimiter))
            for column, guess in guesses.items():
                if fields[column] not in (b"", na_value):
                    guess.see(fields[column], row)
        return [guess.default() for guess in guesses.values()]

    def _rows(self, path: str) -> Iterator[_Row]:
        """All but the empty lines."""
        line, splitter = 1, self.splitter
        options = self.compression_type, splitter.delimiter, splitter.is_quoted
        for text in itertools.chain.from_iterable(text_lines.csv_rows(path, *options)):
            if text:
                yield _Row(path, line, text)
            line += text_lines.lines_in([text])

    def _split(self, row: _Row) -> list[bytes]:
        try:
            return self.splitter.fields(row.text)
        except CsvError as fault:
            raise row.error(fault) from None


def _check_distinct(names: Sequence[bytes]) -> None:
    first: dict[bytes, int] = {}
    for column, name in enumerate(names):
        if first.setdefault(name, column) != column:
            problem = f"column {first[name] + 1} is named {csv_faults.shown(name)} too"
            raise CsvError(column, problem, "a header of two rows, or none: pass column_names")


def _name(field: bytes, column: int, encoding: str) -> str:
    try:
        return field.decode(encoding)
    except UnicodeDecodeError:
        cause = "another encoding: if it is Windows-1252, pass encoding='cp1252'"
        raise CsvError(column, f"the name {field!r} is not {encoding}", cause) from None


class _Guess:
    """What one column's values so far allow."""

    def __init__(self, column: int) -> None:
        self._column = column
        self._types = list(_NUMBER_TYPES)
        self._numbers = self._words = 0
        self._first_comma: tuple[bytes, _Row] | None = None
        self._first_word: tuple[bytes, _Row] | None = None

    def see(self, field: bytes, row: _Row) -> None:
        if _holds(dtypes.float64, field.strip()):
            self._numbers += 1
            while not _holds(self._types[0], field.strip()):
                del self._types[0]
        elif csv_faults.has_comma_in_number(field):
            self._first_comma = self._first_comma or (field, row)
        else:
            self._words += 1
            self._first_word = self._first_word or (field, row)

    def default(self) -> np.ndarray:
        if self._first_word:
            if self._numbers >= self._words:
                cause = csv_faults.absence(self._first_word[0]) or "a total, a unit or a note"
                warnings.warn(str(self._doubt(*self._first_word, cause)), stacklevel=1)
        elif self._first_comma:
            raise self._doubt(*self._first_comma, csv_faults.DECIMAL_COMMA)
        elif self._numbers:
            return np.zeros(1, self._types[0].numpy)
        return np.array([b""], object)

    def _doubt(self, field: bytes, row: _Row, cause: str) -> ValueError:
        problem = f"{csv_faults.shown(field)} makes text of what may be a column of numbers"
        advice = f"{cause}. If it is text, pass column_defaults"
        return row.error(CsvError(self._column, problem, advice))


def _holds(dtype: dtypes.DType, text: bytes) -> bool:
    number = numbers.reader_of(dtype)(text)
    is_special = number is not None and text.lstrip(b"+-")[:1].isalpha()
    return number is not None and (is_special or abs(number) <= -float(dtype.min))
