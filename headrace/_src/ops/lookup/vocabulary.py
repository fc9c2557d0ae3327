"""Reading a table's keys and values from the lines of a text file."""

from __future__ import annotations

import codecs
from collections.abc import Callable
from typing import Any

import numpy as np

from headrace._src.core import dtypes
from headrace._src.core.dtypes import DType
from headrace._src.formats import files

WHOLE_LINE = -2
LINE_NUMBER = -1


def read_lines(path: files.Path, wanted: int = 0) -> list[bytes]:
    """However an editor has saved them. Empty ones at the end count only towards `wanted`."""
    data = files.read(path)
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) and b"\0" in data:
        raise ValueError(f"{files.as_path(path)} is in UTF-16. Save it as UTF-8")
    data = data.removeprefix(codecs.BOM_UTF8)
    ending = b"\n" if b"\n" in data else b"\r"
    lines = [line.removesuffix(b"\r") for line in data.removesuffix(ending).split(ending) if data]
    while len(lines) > max(wanted, 0) and not lines[-1]:
        lines.pop()
    return lines


class Vocabulary:
    """The first `size` lines of a file, or all of them if that is -1."""

    def __init__(self, path: files.Path, size: int, delimiter: str, offset: int) -> None:
        self._path, self._delimiter, self._offset = files.as_path(path), delimiter.encode(), offset
        lines = read_lines(path)
        if len(lines) < size:
            raise ValueError(f"vocab_size is {size}, but {self._path} has {len(lines)} lines")
        if not lines:
            raise ValueError(f"{self._path} is empty")
        self._lines = lines if size < 0 else lines[:size]
        if b"" in self._lines:
            raise self._fault(self._lines.index(b""), "it is empty")

    def column(self, index: int, dtype: DType) -> np.ndarray:
        """One field of every line, the whole lines, or their numbers."""
        if index == LINE_NUMBER:
            if dtype is not dtypes.int64:
                raise ValueError(f"line numbers are int64, but the table takes {dtype.name}")
            return np.arange(len(self._lines), dtype=np.int64) + self._offset
        fields = self._lines if index == WHOLE_LINE else self._fields(index)
        if dtype is dtypes.string:
            return np.array(fields, object)
        if not (dtype.is_integer or dtype.is_floating):
            raise ValueError(f"a text file cannot give {dtype.name} values")
        return self._numbers(fields, int if dtype.is_integer else float, dtype)

    def _fields(self, index: int) -> list[bytes]:
        rows = [line.split(self._delimiter) for line in self._lines]
        for number, row in enumerate(rows):
            if len(row) <= index:
                delimiter = self._delimiter.decode()
                problem = f"it needs {index + 1} fields split by {delimiter!r}, but has {len(row)}"
                line = self._lines[number].decode(errors="replace")
                raise self._fault(number, f"{problem}: {line!r:.80}")
        return [row[index] for row in rows]

    def _numbers(self, fields: list[bytes], parse: Callable[..., Any], dtype: DType) -> np.ndarray:
        numbers = np.empty(len(fields), dtype.numpy)
        for number, field in enumerate(fields):
            try:
                numbers[number] = parse(field.replace(b"_", b"?"))  # Python alone allows 1_000.
            except (ValueError, OverflowError):
                text = field.decode(errors="replace")
                raise self._fault(number, f"{text!r:.80} is not a valid {dtype.name}") from None
        return numbers

    def _fault(self, number: int, problem: str) -> ValueError:
        return ValueError(f"{self._path}, line {number + 1}: {problem}")
