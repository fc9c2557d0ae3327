"""Small labelled data sets in CSV files."""

from __future__ import annotations

import csv
import io
import re
from typing import Any, NamedTuple

import numpy as np

from headrace._src.formats import files, message_files

Rows = list[tuple[int, list[str]]]
"""Each with the number of the line that it ends on."""


class Dataset(NamedTuple):
    data: Any
    target: Any


class Datasets(NamedTuple):
    train: Any
    validation: Any
    test: Any


def load_csv_with_header(
    filename: str, target_dtype: Any, features_dtype: Any, target_column: int = -1
) -> Dataset:
    """Reads a file whose first row starts with the numbers of samples and of features."""
    (_, header), *rows = _rows(filename)
    try:
        declared = int(header[0]), int(header[1])
    except (ValueError, IndexError):
        raise ValueError(
            f"{filename} must start with its numbers of samples and features, not {header!s:.200}."
        ) from None
    dataset = _split(filename, rows, target_dtype, features_dtype, target_column)
    if dataset.data.shape != declared:
        raise ValueError(
            f"{filename} says that it has {declared!s:.80} samples and features, "
            f"but has {dataset.data.shape}."
        )
    return dataset


def load_csv_without_header(
    filename: str, target_dtype: Any, features_dtype: Any, target_column: int = -1
) -> Dataset:
    """Reads a file that has a sample in every row."""
    return _split(filename, _rows(filename), target_dtype, features_dtype, target_column)


def shrink_csv(filename: str, ratio: int) -> None:
    """Writes every `ratio`th row to a file beside this one, with "_small" in its name."""
    text = io.StringIO()
    csv.writer(text).writerows(row for _, row in _rows(filename)[::ratio])
    stem, dot, suffix = files.as_path(filename).rpartition(".")
    files.write_atomically(f"{stem}_small.{suffix}" if dot else f"{suffix}_small", text.getvalue())


def _rows(filename: str) -> Rows:
    try:
        text = message_files.decode_text(files.read(filename))
    except UnicodeDecodeError as error:
        raise ValueError(f"{filename} is not UTF-8 text, at offset {error.start}.") from None
    reader = csv.reader(io.StringIO(text, newline=""))
    try:
        rows = [(reader.line_num, row) for row in reader if any(map(str.strip, row))]
    except csv.Error as error:
        raise ValueError(f"{filename}, line {reader.line_num}: {error}.") from None
    if not rows:
        raise ValueError(f"{filename} is empty.")
    return rows


def _split(
    filename: str, rows: Rows, target_dtype: Any, features_dtype: Any, column: int
) -> Dataset:
    width = len(rows[0][1]) if rows else 0
    data, targets = [], []
    for line, row in rows:
        place = f"{filename}, line {line}"
        if len(row) != width:
            raise ValueError(f"{place}: it has {len(row)} fields, and those before have {width}.")
        if width == 1 and re.search("[;\t]", row[0]):
            raise ValueError(f"{place}: commas must separate its fields, but it is {row[0]!r:.80}.")
        if not -width <= column < width:
            raise ValueError(f"{place}: it has {width} fields, so no column {column}.")
        targets.append(_converted(row.pop(column), target_dtype, place))
        data.append(_converted_row(row, features_dtype, place))
    return Dataset(np.array(data, dtype=features_dtype), np.array(targets, dtype=target_dtype))


def _converted_row(row: list[str], dtype: Any, place: str) -> Any:
    try:
        return np.array(row, dtype)
    except (ValueError, OverflowError):  # One at a time is slow, but tells which it is.
        return [_converted(field, dtype, place) for field in row]


def _converted(field: str, dtype: Any, place: str) -> Any:
    try:
        return np.array(field, dtype)[()]
    except (ValueError, OverflowError):
        raise ValueError(f"{place}: {field!r:.80} is not a valid {np.dtype(dtype)}.") from None
