"""Small labelled data sets in CSV files."""

from __future__ import annotations

import csv
import io
from typing import Any, NamedTuple

import numpy as np

from headrace._src.formats import files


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
    header, *rows = _rows(filename)
    try:
        declared = int(header[0]), int(header[1])
    except (ValueError, IndexError):
        raise ValueError(
            f"{filename} must start with its numbers of samples and features, not {header}."
        ) from None
    dataset = _split(filename, rows, target_dtype, features_dtype, target_column)
    if dataset.data.shape != declared:
        raise ValueError(
            f"{filename} says that it has {declared} samples and features, "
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
    csv.writer(text).writerows(_rows(filename)[::ratio])
    stem, dot, suffix = files.as_path(filename).rpartition(".")
    files.write_atomically(f"{stem}_small.{suffix}" if dot else f"{suffix}_small", text.getvalue())


def _rows(filename: str) -> list[list[str]]:
    text = files.read(filename).decode("utf-8-sig")
    rows = [row for row in csv.reader(io.StringIO(text, newline="")) if row]
    if not rows:
        raise ValueError(f"{filename} is empty.")
    return rows


def _split(
    filename: str, rows: list[list[str]], target_dtype: Any, features_dtype: Any, column: int
) -> Dataset:
    if len({len(row) for row in rows}) > 1:
        raise ValueError(f"The rows of {filename} have different lengths.")
    targets = [row.pop(column) for row in rows]
    return Dataset(np.array(rows, dtype=features_dtype), np.array(targets, dtype=target_dtype))
