"""Event files: TFRecord files of Events, in the folder that TensorBoard is given."""

from __future__ import annotations

import contextlib
import itertools
import os
import socket
import tempfile
import threading
import time
import weakref
from collections.abc import Iterator
from typing import Any, Self

from google.protobuf.message import DecodeError

from headrace._src.core import errors, locks
from headrace._src.formats import files, records
from headrace._src.formats.events import Event

_serials = itertools.count()


class EventFile:
    """A new event file.

    On a disk, each event goes to the operating system at once, so a killed run loses none and
    nothing waits for a flush. A remote store gets them when more than `max_queue` are waiting,
    `flush_secs` after the first of those came, and at the latest when Python exits.
    """

    def __init__(
        self, logdir: files.Path, suffix: str, flush_secs: float, max_queue: int | None = None
    ) -> None:
        if "/" in suffix or os.sep in suffix:
            raise ValueError(f"filename_suffix must not have a slash, but is {suffix!r}.")
        files.makedirs(logdir)
        # TensorBoard reads a folder's files in the order of their names.
        name = f"{int(time.time())}.{socket.gethostname()}.{os.getpid()}.{next(_serials):06}"
        self.path = os.path.join(files.as_path(logdir), f"events.out.tfevents.{name}{suffix}")
        self._sink: _Local = (
            _Remote(self.path, flush_secs, max_queue)
            if files.is_remote(logdir)
            else _Local(self.path)
        )
        self._finalizer = weakref.finalize(self, self._sink.close)
        version = Event(wall_time=time.time(), file_version="brain.Event:2")
        version.source_metadata.writer = "headrace"
        self.write(version)
        self.flush()

    def write(self, event: Any) -> None:
        self._sink.write(event.SerializeToString())

    def flush(self) -> None:
        self._sink.flush()

    def close(self) -> None:
        self._finalizer()


class _Local:
    def __init__(self, path: str) -> None:
        # It has no buffer, whose lock and contents a forked child would inherit.
        buffered: Any = files.open_file(path, "wb")
        self._name, self._file = path, buffered.detach()
        self._lock = locks.new_lock(threading.RLock)
        self._failure: errors.OpError | None = None

    def write(self, record: bytes) -> None:
        with self._lock:
            if self._failure:
                raise self._failure
            try:
                self._append(memoryview(records.framed(record)))
            except errors.OpError as failure:
                # Part of a record may be in the file, and no reader would get past it.
                self._failure = failure
                with contextlib.suppress(OSError):
                    self._file.close()
                raise

    def _append(self, data: memoryview) -> None:
        if self._file.closed:
            raise errors.FailedPreconditionError(None, None, "Writer is closed.")
        with files.translating_errors(self._name):
            while data:
                data = data[self._file.write(data) :]

    def flush(self) -> None:
        """Nothing is ever waiting."""

    def close(self) -> None:
        with self._lock, files.translating_errors(self._name):
            self._file.close()


class _Remote(_Local):
    """An object store cannot append, so a local copy is kept and uploaded whole."""

    def __init__(self, path: str, flush_secs: float, max_queue: int | None) -> None:
        descriptor, self._copy = tempfile.mkstemp(prefix="headrace-events-")
        os.close(descriptor)
        super().__init__(self._copy)
        self._path, self._flush_secs, self._max_queue = path, flush_secs, max_queue
        self._owner = os.getpid()
        self._waiting = 0
        self._timer: threading.Timer | None = None

    def write(self, record: bytes) -> None:
        with self._lock:
            super().write(record)
            self._waiting += 1
            if self._max_queue is not None and self._waiting > self._max_queue:
                self.flush()
            elif self._timer is None:
                delay = min(self._flush_secs, threading.TIMEOUT_MAX)
                self._timer = threading.Timer(delay, self.flush)
                self._timer.daemon = True
                self._timer.start()

    def flush(self) -> None:
        with self._lock:
            if self._timer:
                self._timer.cancel()
                self._timer = None
            if self._waiting:
                files.copy(self._copy, self._path)
                self._waiting = 0

    def close(self) -> None:
        with self._lock:
            super().close()
            if os.getpid() == self._owner:  # A forked child leaves the copy to its parent.
                self.flush()
                files.remove(self._copy, missing_ok=True)


class _EventIterator:
    """Not a generator, so that it can go on after its end when the file has grown."""

    def __init__(self, path: files.Path) -> None:
        self._path = files.as_path(path)
        self._records = records.tf_record_iterator(path)

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        try:
            return Event.FromString(next(self._records))
        except DecodeError:
            problem = f"{self._path} has a record that is not an Event."
            raise errors.DataLossError(None, None, problem) from None


def summary_iterator(path: files.Path) -> Iterator[Any]:
    """The Events in an event file."""
    return _EventIterator(path)
