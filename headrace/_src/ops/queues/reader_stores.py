"""What a reader op holds in a session: the file that it is in, and how far it has got."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import numpy as np
from google.protobuf import message

from headrace._src.core import errors, waiting
from headrace._src.formats import file_blocks, files, records, text_lines
from headrace._src.formats.file_blocks import Batches
from headrace._src.formats.queues import ReaderBaseState
from headrace._src.ops.queues.stores import FifoStore

T = TypeVar("T")

_RECORD_FRAME_BYTES = 16


def _next_work(queue: FifoStore) -> bytes:
    first, *others = queue.dequeue()
    if type(first) is np.ndarray and first.size == 1:
        first = first.item()
    if others or type(first) is not bytes:
        raise ValueError("a reader needs a queue whose elements are single strings")
    return first


class ReaderStore:
    """Takes a unit of work, usually a file's name, from a queue whenever it needs one."""

    _first_position = 0
    """What the key of a file's first record ends in."""

    def __init__(self) -> None:
        self._idle = waiting.new_condition()
        self._user: object = None
        self.reset()

    def _open(self, work: bytes) -> Batches:
        raise NotImplementedError

    def _key(self, work: bytes, value: bytes) -> bytes:
        self._position += 1
        return b"%s:%d" % (work, self._position - 1)

    def alone(self, method: Callable[..., T], *arguments: Any) -> T:
        """Calls a method when no other thread is in one. It may wait long, so no lock is held."""
        token = object()
        try:
            with self._idle:
                waiting.wait_until(self._idle, lambda: self._user is None)
                self._user = token
            return method(*arguments)
        finally:
            with self._idle:
                if self._user is token:
                    self._user = None
                    self._idle.notify_all()

    def reset(self) -> None:
        self.records_produced = self.units_completed = 0
        self._begin(None)

    def _begin(self, work: bytes | None) -> None:
        self._work, self._position, self._loaded = work, self._first_position, 0
        self._batches: Batches | None = None
        self._ready: deque[bytes] = deque()

    def read(self, queue: FifoStore, limit: int) -> tuple[list[bytes], list[bytes]]:
        """Keys and values, from one to `limit` of them, all from one unit of work."""
        while limit and not self._ready:
            waiting.check_limits()
            if self._work is None:
                self._begin(_next_work(queue))
            if not self._load():
                self.units_completed += 1
                self._begin(None)
        try:
            while len(self._ready) < limit and self._load():
                waiting.check_limits()
        except errors.DataLossError:
            pass  # It comes again, after the records before it.
        values = [self._ready.popleft() for _ in range(min(limit, len(self._ready)))]
        self.records_produced += len(values)
        return [self._key(self._work or b"", value) for value in values], values

    def _load(self) -> bool:
        """Whether the unit of work had any more. A file that cannot be read is given up."""
        assert self._work is not None
        batches, self._batches = self._batches, None  # An error or Ctrl-C finishes a generator.
        try:
            batches = batches or file_blocks.after(self._open(self._work), self._loaded)
            batch = next(batches, [])
        except errors.OpError:
            if not self._ready:
                self.units_completed += 1
                self._begin(None)
            raise
        self._ready += batch
        self._loaded += len(batch)
        self._batches = batches
        return bool(batch)

    def serialize(self) -> bytes:
        raise NotImplementedError("this kind of reader cannot save its state")

    def restore(self, state: bytes) -> None:
        raise NotImplementedError("this kind of reader cannot restore a state")


class LineStore(ReaderStore):
    def __init__(self, skip_header_lines: int) -> None:
        self._skipped, self._first_position = skip_header_lines, skip_header_lines + 1
        super().__init__()

    def _open(self, work: bytes) -> Batches:
        return file_blocks.after(text_lines.lines(os.fsdecode(work)), self._skipped)


class FixedLengthStore(ReaderStore):
    def __init__(self, encoding: str, **sizes: Any) -> None:
        super().__init__()
        self._encoding, self._sizes = encoding, sizes

    def _open(self, work: bytes) -> Batches:
        return file_blocks.fixed_length_records(os.fsdecode(work), self._encoding, **self._sizes)


class RecordStore(ReaderStore):
    def __init__(self, compression_type: str) -> None:
        super().__init__()
        self._compression_type = compression_type

    def _open(self, work: bytes) -> Batches:
        return iter(records.RecordReader(work, self._compression_type).read_batch, [])

    def _key(self, work: bytes, value: bytes) -> bytes:
        offset = self._position
        self._position += len(value) + _RECORD_FRAME_BYTES
        return b"%s:%d" % (work, offset)


class IdentityStore(ReaderStore):
    """A unit of work is one record, so between reads the counts are all of its state."""

    def _value(self, work: bytes) -> bytes:
        return work

    def read(self, queue: FifoStore, limit: int) -> tuple[list[bytes], list[bytes]]:
        if not limit:
            return [], []
        if self._work is None:
            self._work = _next_work(queue)
        work, self._work = self._work, None
        self.units_completed += 1
        value = self._value(work)
        self.records_produced += 1
        return [work], [value]

    def serialize(self) -> bytes:
        return ReaderBaseState(
            work_started=self.units_completed + (self._work is not None),
            work_finished=self.units_completed,
            num_records_produced=self.records_produced,
            current_work=self._work,
        ).SerializeToString()

    def restore(self, state: bytes) -> None:
        try:
            saved = ReaderBaseState.FromString(state)
        except message.DecodeError:
            saved = None
        counts: Iterable[int] = (saved.work_finished, saved.num_records_produced) if saved else [-1]
        if min(counts) < 0 or saved.work_started - saved.work_finished not in (0, 1):
            raise ValueError("the string is not a reader's state")
        self.units_completed, self.records_produced = counts
        self._work = saved.current_work if saved.work_started > saved.work_finished else None


class WholeFileStore(IdentityStore):
    def _value(self, work: bytes) -> bytes:
        return files.read(work)
