"""The datasets of lines, of fixed-length records and of CSV rows."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from headrace._src.core.dtypes import DType
from headrace._src.data.datasets import DatasetV1
from headrace._src.data.readers import STRING, FileDataset
from headrace._src.data.stages import text  # noqa: F401
from headrace._src.formats import compression
from headrace._src.graph.building import convert
from headrace._src.graph.type_specs import TensorSpec
from headrace._src.ops.io import csv


def _given(value: Any, default: Any) -> Any:
    return default if value is None else value


def _stream(compression_type: Any, buffer_size: Any) -> dict[str, Any]:
    return {
        "compression_type": _given(compression_type, ""),
        "buffer_size": _given(buffer_size, compression.BLOCK_BYTES),
    }


class TextLineDataset(FileDataset):
    """The lines of text files, without their ends. Of a file named as CSV, its rows."""

    def __init__(
        self,
        filenames: Any,
        compression_type: Any = None,
        buffer_size: Any = None,
        num_parallel_reads: Any = None,
        name: str | None = None,
    ) -> None:
        arguments = _stream(compression_type, buffer_size)
        self._read(
            filenames,
            num_parallel_reads,
            lambda names: self._make("TextLineDataset", STRING, name, filenames=names, **arguments),
        )


class FixedLengthRecordDataset(FileDataset):
    """The records of `record_bytes` each that lie between each file's header and footer."""

    def __init__(
        self,
        filenames: Any,
        record_bytes: Any,
        header_bytes: Any = None,
        footer_bytes: Any = None,
        buffer_size: Any = None,
        compression_type: Any = None,
        num_parallel_reads: Any = None,
        name: str | None = None,
    ) -> None:
        arguments = _stream(compression_type, buffer_size) | {
            "record_bytes": record_bytes,
            "header_bytes": _given(header_bytes, 0),
            "footer_bytes": _given(footer_bytes, 0),
        }

        def of_files(names: Any) -> Any:
            op_type = "FixedLengthRecordDatasetV2"
            return self._make(op_type, STRING, name, filenames=names, **arguments)

        self._read(filenames, num_parallel_reads, of_files)


class CsvDataset(FileDataset):
    """A tuple for each row. A column's default may be a dtype, which makes it required."""

    def __init__(
        self,
        filenames: Any,
        record_defaults: Sequence[Any],
        compression_type: Any = None,
        buffer_size: Any = None,
        header: Any = False,
        field_delim: Any = ",",
        use_quote_delim: Any = True,
        na_value: Any = "",
        select_cols: Any = None,
        exclude_cols: Any = None,
    ) -> None:
        defaults = [convert([], x) if isinstance(x, DType) else convert(x) for x in record_defaults]
        csv.check_defaults([x.spec for x in defaults])
        spec = tuple(TensorSpec((), x.dtype) for x in defaults)
        arguments = _stream(compression_type, buffer_size) | {
            "record_defaults": defaults,
            "header": header,
            "field_delim": field_delim,
            "use_quote_delim": use_quote_delim,
            "na_value": na_value,
            "select_cols": _given(select_cols, np.zeros(0, np.int64)),
            "exclude_cols": _given(exclude_cols, np.zeros(0, np.int64)),
        }
        self._read(
            filenames,
            None,
            lambda names: self._make("CSVDatasetV2", spec, None, filenames=names, **arguments),
        )


class TextLineDatasetV1(TextLineDataset, DatasetV1):
    """The lines of text files."""


class FixedLengthRecordDatasetV1(FixedLengthRecordDataset, DatasetV1):
    """The fixed-length records of files."""


class CsvDatasetV1(CsvDataset, DatasetV1):
    """A tuple for each row of CSV files."""
