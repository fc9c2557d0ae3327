"""`make_csv_dataset`."""

from __future__ import annotations

import operator
import os
from collections import Counter, OrderedDict
from collections.abc import Callable, Sequence
from typing import Any

from headrace._src.core import text
from headrace._src.data.csv_columns import CsvFiles
from headrace._src.data.cursors import AUTOTUNE
from headrace._src.data.datasets import Dataset, DatasetV1
from headrace._src.data.text_readers import CsvDataset
from headrace._src.formats import gfile
from headrace._src.formats.record_options import TFRecordOptions
from headrace._src.ops.io import csv_parser


def _maker(family: type[Dataset]) -> Callable[..., Dataset]:
    def make_csv_dataset(
        file_pattern: Any,
        batch_size: Any,
        column_names: Sequence[str] | None = None,
        column_defaults: Sequence[Any] | None = None,
        label_name: str | None = None,
        select_columns: Sequence[int | str] | None = None,
        field_delim: str = ",",
        use_quote_delim: bool = True,
        na_value: str = "",
        header: bool = True,
        num_epochs: int | None = None,
        shuffle: bool = True,
        shuffle_buffer_size: Any = 10000,
        shuffle_seed: Any = None,
        prefetch_buffer_size: Any = None,
        num_parallel_reads: Any = None,
        sloppy: bool = False,
        num_rows_for_inference: int | None = 100,
        compression_type: str | None = None,
        ignore_errors: bool = False,
        encoding: str = "utf-8",
    ) -> Dataset:
        """Batches of rows, as a dict of columns, or with `label_name` as that and the labels.

        Names come from the header, and types from the first rows, unless they are given.
        """
        compression = TFRecordOptions.get_compression_type_string(compression_type)
        csv_parser.check_format(text.as_bytes(field_delim), use_quote_delim, ())
        splitter = csv_parser.Splitter(text.as_bytes(field_delim), use_quote_delim)
        files = CsvFiles(_paths(file_pattern, is_sorted=not shuffle), compression, splitter)
        if column_names is None and not header:
            raise ValueError("With no header, column_names must be given.")
        names = files.names(encoding) if column_names is None else list(column_names)
        columns = _columns(names, select_columns, label_name)
        if column_defaults is None:
            missing, limit = text.as_bytes(na_value), num_rows_for_inference
            column_defaults = files.defaults(len(names), columns, header, missing, limit)
        if len(column_defaults) != len(columns):
            raise ValueError(
                f"{len(columns)} columns are read, but {len(column_defaults)} have defaults."
            )

        def rows_of(path: Any) -> Dataset:
            selected = None if select_columns is None else columns
            form = header, field_delim, use_quote_delim, na_value, selected
            rows = CsvDataset(path, column_defaults, compression, None, *form)
            return rows.ignore_errors() if ignore_errors else rows

        def named(*values: Any) -> Any:
            features = OrderedDict(zip((names[n] for n in columns), values, strict=True))
            return features if label_name is None else (features, features.pop(label_name))

        paths = family.from_tensor_slices(list(map(os.fsencode, files.paths)))
        if shuffle:
            paths = paths.shuffle(len(files.paths), shuffle_seed)
        if num_parallel_reads in (None, 1):
            rows = paths.flat_map(rows_of)
        else:
            rows = paths.interleave(rows_of, num_parallel_reads, 1, num_parallel_reads)
        if shuffle:
            rows = rows.shuffle(shuffle_buffer_size, shuffle_seed)
        if num_epochs != 1:
            rows = rows.repeat(num_epochs)
        batches = rows.batch(batch_size, drop_remainder=num_epochs is None).map(named)
        return batches.prefetch(AUTOTUNE if prefetch_buffer_size is None else prefetch_buffer_size)

    return make_csv_dataset


make_csv_dataset, make_csv_dataset_v1 = _maker(Dataset), _maker(DatasetV1)


def _paths(file_pattern: Any, is_sorted: bool) -> list[str]:
    patterns = file_pattern if isinstance(file_pattern, (list, tuple)) else [file_pattern]
    paths = [path for pattern in patterns for path in gfile.glob(pattern)]
    if not paths:
        raise ValueError(f"No files match {file_pattern!r}.")
    return sorted(paths) if is_sorted else paths


def _columns(names: list[str], wanted: Any, label_name: str | None) -> list[int]:
    """The numbers of the columns to read, in order."""
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"column_names has {repeated[0]!r} more than once.")
    columns = sorted(_column(names, x) for x in (range(len(names)) if wanted is None else wanted))
    if len(set(columns)) < len(columns):
        raise ValueError(f"select_columns has a column twice: {wanted}.")
    if label_name is not None and label_name not in (read := [names[n] for n in columns]):
        raise ValueError(f"label_name {label_name!r} is not among the columns {read}.")
    return columns


def _column(names: list[str], key: int | str) -> int:
    if isinstance(key, str) and key in names:
        return names.index(key)
    if isinstance(key, str) or not 0 <= operator.index(key) < len(names):
        raise ValueError(f"select_columns has {key!r}, but the columns are {names}.")
    return int(key)
