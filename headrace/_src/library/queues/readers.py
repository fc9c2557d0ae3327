"""The reader classes, which turn a queue of file names into keys and records."""

from __future__ import annotations

from typing import Any, NamedTuple

from headrace._src.core import shapes
from headrace._src.formats.record_options import TFRecordOptions
from headrace._src.graph.building import apply
from headrace._src.graph.registry import OpDef
from headrace._src.graph.tensor import Tensor
from headrace._src.library.queues.queues import QueueBase
from headrace._src.library.queues.runners import refuse_eager
from headrace._src.ops.queues import readers
from headrace._src.ops.resources import new_resource


class Record(NamedTuple):
    key: Tensor
    value: Tensor


class Records(NamedTuple):
    keys: Tensor
    values: Tensor


class ReaderBase:
    """Reads the records of one file after another. Several threads may share it."""

    def __init__(self, reader_ref: Any, supports_serialize: bool = False) -> None:
        refuse_eager("A reader")
        self.reader_ref = reader_ref
        self.supports_serialize = supports_serialize

    def read(self, queue: Any, name: str | None = None) -> Any:
        """The next key and record. At the end of a file it dequeues the name of another."""
        return Record(*self._read(readers.READ, queue, name))

    def read_up_to(self, queue: Any, num_records: Any, name: str | None = None) -> Any:
        """Vectors of keys and records. At the end of a file there may be fewer than asked for."""
        return Records(*self._read(readers.READ_UP_TO, queue, name, num_records))

    def _read(self, definition: OpDef, queue: Any, name: str | None, *count: Any) -> Any:
        def use(handle: Tensor, name: str | None) -> Any:
            return apply(definition, self.reader_ref, handle, *count, name=name)

        return queue._with_handle(use, name) if isinstance(queue, QueueBase) else use(queue, name)

    def num_records_produced(self, name: str | None = None) -> Tensor:
        return apply(readers.RECORDS_PRODUCED, self.reader_ref, name=name)

    def num_work_units_completed(self, name: str | None = None) -> Tensor:
        """How many files it has finished."""
        return apply(readers.UNITS_COMPLETED, self.reader_ref, name=name)

    def serialize_state(self, name: str | None = None) -> Tensor:
        """A string for `restore_state`, if the reader `supports_serialize`."""
        return apply(readers.SERIALIZE, self.reader_ref, name=name)

    def restore_state(self, state: Any, name: str | None = None) -> Any:
        return apply(readers.RESTORE, self.reader_ref, state, name=name)

    def reset(self, name: str | None = None) -> Any:
        """Drops the current file, and the counts."""
        return apply(readers.RESET, self.reader_ref, name=name)


class TextLineReader(ReaderBase):
    """Lines, without their ends. A key is "file:line"."""

    def __init__(self, skip_header_lines: int | None = None, name: str | None = None) -> None:
        skipped = shapes.whole(skip_header_lines or 0)
        super().__init__(new_resource(readers.TEXT_LINE, name, skip_header_lines=skipped))


class FixedLengthRecordReader(ReaderBase):
    """Records that start `hop_bytes` apart, or touch. `encoding` is "GZIP", "ZLIB" or none."""

    def __init__(
        self,
        record_bytes: int,
        header_bytes: int | None = None,
        footer_bytes: int | None = None,
        hop_bytes: int | None = None,
        name: str | None = None,
        encoding: str | None = None,
    ) -> None:
        handle = new_resource(
            readers.FIXED_LENGTH,
            name,
            record_bytes=shapes.whole(record_bytes),
            header_bytes=shapes.whole(header_bytes or 0),
            footer_bytes=shapes.whole(footer_bytes or 0),
            hop_bytes=shapes.whole(hop_bytes or 0),
            encoding=encoding or "",
        )
        super().__init__(handle)


class TFRecordReader(ReaderBase):
    """The records of TFRecord files. A key is "file:offset"."""

    def __init__(self, name: str | None = None, options: Any = None) -> None:
        compression = TFRecordOptions.get_compression_type_string(options)
        super().__init__(new_resource(readers.TF_RECORD, name, compression_type=compression))


class WholeFileReader(ReaderBase):
    """Each file as one record, whose key is its name."""

    def __init__(self, name: str | None = None) -> None:
        super().__init__(new_resource(readers.WHOLE_FILE, name), supports_serialize=True)


class IdentityReader(ReaderBase):
    """Each string of the queue, as both key and record."""

    def __init__(self, name: str | None = None) -> None:
        super().__init__(new_resource(readers.IDENTITY, name), supports_serialize=True)
