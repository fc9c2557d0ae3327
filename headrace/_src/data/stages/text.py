"""The cursors of lines, of fixed-length records and of CSV rows."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from headrace._src.core import dtypes, errors
from headrace._src.data.chunks import Chunk, strings
from headrace._src.data.dataset_ops import stage
from headrace._src.data.stages.files import FileCursor
from headrace._src.formats import file_blocks, record_options, text_lines
from headrace._src.graph.registry import Spec
from headrace._src.ops.io import csv, csv_faults, csv_parser
from headrace._src.ops.io.csv_faults import CsvError


def _check_stream(compression_type: bytes, buffer_size: int) -> None:
    record_options.as_options(compression_type.decode())
    if buffer_size < 0:
        raise ValueError(f"buffer_size must not be negative, but is {buffer_size}")


@stage("TextLineDataset")
class Lines(FileCursor):
    prepare = staticmethod(_check_stream)

    def __init__(self, filenames: np.ndarray, compression_type: bytes) -> None:
        super().__init__(filenames)
        self._compression = compression_type.decode()

    def _read_file(self, path: str) -> Iterator[Chunk]:
        return map(_line_chunk, text_lines.lines(path, self._compression))


def _line_chunk(lines: list[bytes]) -> Chunk:
    """TensorFlow's dataset, unlike its reader, drops a CR wherever it is."""
    if b"\r" in b"".join(lines):
        lines = [line.replace(b"\r", b"") for line in lines]
    return Chunk([strings(lines)])


@stage("FixedLengthRecordDataset", "FixedLengthRecordDatasetV2")
class FixedLengthRecords(FileCursor):
    def __init__(
        self,
        filenames: np.ndarray,
        header_bytes: int,
        record_bytes: int,
        footer_bytes: int,
        compression_type: bytes = b"",
    ) -> None:
        super().__init__(filenames)
        self._layout = compression_type.decode(), record_bytes, header_bytes, footer_bytes

    @staticmethod
    def prepare(
        header_bytes: int,
        record_bytes: int,
        footer_bytes: int,
        buffer_size: int,
        compression_type: bytes = b"",
    ) -> None:
        _check_stream(compression_type, buffer_size)
        file_blocks.check_sizes(record_bytes, header_bytes, footer_bytes)

    def _read_file(self, path: str) -> Iterator[Chunk]:
        batches = file_blocks.fixed_length_records(path, *self._layout, must_be_whole=True)
        return (Chunk([strings(batch)]) for batch in batches)


@stage("CSVDataset", "CSVDatasetV2")
class CsvRows(FileCursor):
    vectors = ("filenames", "select_cols", "exclude_cols")

    def __init__(
        self, filenames: np.ndarray, compression_type: bytes, header: bool, parser: Any
    ) -> None:
        super().__init__(filenames)
        self._settings = compression_type.decode(), header, parser

    @staticmethod
    def prepare(
        compression_type: bytes,
        buffer_size: int,
        field_delim: bytes,
        use_quote_delim: bool,
        na_value: bytes,
        record_defaults: Sequence[np.ndarray],
        select_cols: np.ndarray,
        exclude_cols: Any = (),
    ) -> dict[str, Any]:
        _check_stream(compression_type, buffer_size)
        csv.check_defaults([Spec(dtypes.as_dtype(x.dtype), x.shape) for x in record_defaults])
        selected, excluded = (np.ravel(x).tolist() for x in (select_cols, exclude_cols))
        for columns in (selected, excluded):
            csv_parser.check_format(field_delim, use_quote_delim, columns)
        splitter = csv_parser.Splitter(field_delim, use_quote_delim)
        layout = _layout(len(record_defaults), selected, excluded)
        return {"parser": csv_parser.CsvParser(splitter, record_defaults, na_value, *layout)}

    def _read_file(self, path: str) -> Iterator[Chunk | errors.OpError]:
        return _csv_items(path, *self._settings)


def _layout(count: int, selected: list[int], excluded: list[int]) -> tuple[list[int], int | None]:
    """The columns to read, and the width of a row if that is fixed."""
    if selected and excluded:
        raise ValueError("give select_cols or exclude_cols, but not both")
    if selected and len(selected) != count:
        raise ValueError(f"there are {len(selected)} select_cols, but {count} record_defaults")
    if selected:
        return selected, None
    kept = sorted(set(range(count + len(excluded))).difference(excluded))[:count]
    return kept, count + sum(column < count + len(excluded) for column in excluded)


def _csv_items(
    path: str, compression_type: str, needs_header: bool, parser: csv_parser.CsvParser
) -> Iterator[Chunk | errors.OpError]:
    splitter, line = parser.splitter, 1
    for batch in text_lines.csv_rows(
        path, compression_type, splitter.delimiter, splitter.is_quoted
    ):
        places: Sequence[int] = range(len(batch))
        rows = batch
        if parser.needed > 1 and not all(batch):  # In one column, an empty line is a missing value.
            places, rows = [n for n in places if batch[n]], list(filter(None, batch))
        if needs_header and rows:
            try:
                _check_header(rows[0], parser)
            except CsvError as error:
                raise _located(error, path, line + places[0]) from None
            places, rows, needs_header = places[1:], rows[1:], False
        for item in _parsed(rows, parser):
            if isinstance(item, CsvError):
                yield _located(item, path, line + text_lines.lines_in(batch[: places[item.row]]))
            else:
                yield item
        line += text_lines.lines_in(batch)
    if needs_header:
        raise errors.InvalidArgumentError(None, None, f"{path} is empty, and so has no header.")


def _check_header(row: bytes, parser: csv_parser.CsvParser) -> None:
    """With numbers to read, a wrong header shows in the next row. With only text it would not."""
    fields = parser.splitter.fields(row)
    if parser.reads_only_text or csv_faults.names_separator(row, parser.splitter.delimiter):
        csv_faults.check_header(row, fields, parser.splitter.delimiter, parser.needed)


def _parsed(rows: list[bytes], parser: csv_parser.CsvParser) -> Iterator[Chunk | CsvError]:
    """After a fault it goes on in steps that double, so that many faults take linear time."""
    start, step = 0, len(rows)
    while part := rows[start : start + step]:
        try:
            with np.errstate(over="ignore"):
                item: Chunk | CsvError = Chunk(parser.parse(part))
        except CsvError as error:
            if error.row:
                step = error.row
                continue
            item = error.in_row(start)
        yield item
        start, step = (start + step, 2 * step) if isinstance(item, Chunk) else (start + 1, 1)


def _located(error: CsvError, path: str, line: int) -> errors.OpError:
    return errors.InvalidArgumentError(None, None, error.describe(f"{path}, line {line}"))
