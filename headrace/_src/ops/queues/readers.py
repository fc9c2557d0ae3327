"""The ops that are readers, and those that use them."""

from __future__ import annotations

from typing import Any

import numpy as np

from headrace._src.core import dtypes, shapes
from headrace._src.formats import file_blocks
from headrace._src.formats.record_options import TFRecordOptions
from headrace._src.graph.registry import Spec, State
from headrace._src.ops.arguments import count_of
from headrace._src.ops.queues import queues, reader_stores
from headrace._src.ops.resources import define_resource, define_use, held


def _check_lines(skip_header_lines: int) -> None:
    if skip_header_lines < 0:
        raise ValueError(f"skip_header_lines must not be negative, but is {skip_header_lines}")


def _check_compression(compression_type: str) -> None:
    TFRecordOptions(compression_type)


def _check_fixed_length(encoding: str, **counts: int) -> None:
    _check_compression(encoding)
    file_blocks.check_sizes(**counts)


TEXT_LINE = define_resource(
    "TextLineReaderV2", reader_stores.LineStore, _check_lines, skip_header_lines=0
)
FIXED_LENGTH = define_resource(
    "FixedLengthRecordReaderV2",
    reader_stores.FixedLengthStore,
    _check_fixed_length,
    header_bytes=0,
    footer_bytes=0,
    hop_bytes=0,
    encoding="",
)
TF_RECORD = define_resource(
    "TFRecordReaderV2", reader_stores.RecordStore, _check_compression, compression_type=""
)
WHOLE_FILE = define_resource("WholeFileReaderV2", reader_stores.WholeFileStore, lambda: None)
IDENTITY = define_resource("IdentityReaderV2", reader_stores.IdentityStore, lambda: None)


def _reader(handle: State) -> reader_stores.ReaderStore:
    return held(handle, reader_stores.ReaderStore, "reader")


def _alone(handle: State, method: str, *arguments: Any) -> Any:
    reader = _reader(handle)
    return reader.alone(getattr(reader, method), *arguments)


def _records(handle: State, queue_handle: State, limit: int) -> Any:
    return _alone(handle, "read", queues.store_of(queue_handle), limit)


def _read(handle: State, queue_handle: State) -> list[bytes]:
    return [items[0] for items in _records(handle, queue_handle, 1)]


def _read_up_to(handle: State, queue_handle: State, count: np.ndarray) -> list[np.ndarray]:
    return [np.array(items, object) for items in _records(handle, queue_handle, count.item())]


def _infer_read_up_to(handle: Spec, queue_handle: Spec, count: Spec) -> list[Spec]:
    count_of(count, "num_records")
    return [Spec(dtypes.string, (None,))] * 2


def _infer_restore(handle: Spec, state: Spec) -> list[Spec]:
    shapes.with_rank(state.shape, 0, "state")
    return []


_HANDLE = "reader_handle: variable any"
_HANDLES = f"{_HANDLE}, queue_handle: variable any"
_STRING, _COUNT = Spec(dtypes.string, ()), Spec(dtypes.int64, ())
READ = define_use("ReaderReadV2", _HANDLES, lambda handle, queue_handle: [_STRING] * 2, _read)
READ_UP_TO = define_use(
    "ReaderReadUpToV2", f"{_HANDLES}, num_records: static int64", _infer_read_up_to, _read_up_to
)
RECORDS_PRODUCED = define_use(
    "ReaderNumRecordsProducedV2",
    _HANDLE,
    lambda handle: _COUNT,
    lambda handle: _reader(handle).records_produced,
    only_looks=True,
)
UNITS_COMPLETED = define_use(
    "ReaderNumWorkUnitsCompletedV2",
    _HANDLE,
    lambda handle: _COUNT,
    lambda handle: _reader(handle).units_completed,
    only_looks=True,
)
RESET = define_use(
    "ReaderResetV2", _HANDLE, lambda handle: [], lambda handle: _alone(handle, "reset")
)
SERIALIZE = define_use(
    "ReaderSerializeStateV2",
    _HANDLE,
    lambda handle: _STRING,
    lambda handle: _alone(handle, "serialize"),
)
RESTORE = define_use(
    "ReaderRestoreStateV2",
    f"{_HANDLE}, state: string",
    _infer_restore,
    lambda handle, state: _alone(handle, "restore", state.item()),
)
