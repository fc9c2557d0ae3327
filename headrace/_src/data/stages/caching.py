"""Keeping a dataset's elements, in memory or in a file. Only a whole pass is kept."""

from __future__ import annotations

import contextlib
import os
import weakref
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from headrace._src.core import confinement, errors, shapes
from headrace._src.data import stored
from headrace._src.data.chunks import CHUNK_BYTES, CHUNK_ELEMENTS, NOTHING, Chunk, Column, Loose
from headrace._src.data.cursors import (
    Context,
    Cursor,
    Recipe,
    Shared,
    State,
    invalid,
    same_cardinality,
)
from headrace._src.data.dataset_ops import stage
from headrace._src.data.stages.files import FileCursor
from headrace._src.formats import files
from headrace._src.formats.records import RecordReader, TFRecordWriter
from headrace._src.graph.registry import Spec

SUFFIX = ".chunks"


class _Memory(Shared):
    def __init__(self) -> None:
        self.chunks: list[Chunk] | None = None

    def state(self) -> Any:
        return self.chunks

    def restore(self, state: Any) -> None:
        self.chunks = state


class _FromMemory(Cursor):
    saved = ("_position",)

    def __init__(self, chunks: Sequence[Chunk]) -> None:
        super().__init__()
        self._chunks, self._position = chunks, 0

    def _produce(self) -> Chunk | None:
        self._position += 1
        return self._chunks[self._position - 1] if self._position <= len(self._chunks) else None


class _FromFile(FileCursor):
    def __init__(self, path: str, specs: Sequence[Spec]) -> None:
        super().__init__(np.array([path], object))
        self._specs = specs

    def _read_file(self, path: str) -> Iterator[Chunk]:
        return _stored_chunks(path, self._specs)


def _stored_chunks(path: str, specs: Sequence[Spec]) -> Iterator[Chunk]:
    with contextlib.closing(RecordReader(path)) as reader:
        while records := reader.read_batch():
            for chunk in map(stored.loads, records):
                if not (isinstance(chunk, Chunk) and _fits(chunk, specs)):
                    raise invalid(f"The cache {path} holds elements of another type. Delete it")
                yield chunk


def _fits(chunk: Chunk, specs: Sequence[Spec]) -> bool:
    def fits(row: np.ndarray, spec: Spec) -> bool:
        return row.dtype == spec.dtype.numpy and shapes.compatible(row.shape, spec.shape)

    def all_fit(column: Column, spec: Spec) -> bool:
        rows = column.rows if type(column) is Loose else [column[0, ...]]
        return all(fits(row, spec) for row in rows)

    is_whole = chunk.size > 0 and len(chunk.columns) == len(specs)
    return is_whole and all(map(all_fit, chunk.columns, specs))


class _FileSink:
    """A file that gets its name only once it is whole."""

    def __init__(self, path: str) -> None:
        self._path, self._temporary = path, files.temporary_name(path)
        self._writer = TFRecordWriter(self._temporary)
        self._discard = weakref.finalize(self, _discard, self._writer, self._temporary, os.getpid())

    def append(self, chunk: Chunk) -> None:
        self._writer.write(stored.dumps(chunk))

    def commit(self) -> None:
        self._writer.close()
        files.sync(self._temporary)
        files.rename(self._temporary, self._path)
        self._discard.detach()


def _discard(writer: TFRecordWriter, path: str, process: int) -> None:
    if os.getpid() == process:
        with contextlib.suppress(errors.OpError):
            writer.close()
        files.remove(path, missing_ok=True)


@stage("CacheDataset", "CacheDatasetV2")
class Cache(Cursor):
    """A pass that was restored part way through cannot fill a file, and leaves that to the next."""

    saved = ("_input", "_parts", "_size", "_count")

    def __init__(
        self,
        context: Context,
        input_dataset: Recipe,
        filename: bytes,
        memory: _Memory,
        specs: Sequence[Spec],
    ) -> None:
        super().__init__()
        self._path = filename and os.fsdecode(filename) + SUFFIX
        self._context, self._recipe, self._memory = context, input_dataset, memory
        self._specs = specs
        self._parts: list[Chunk] = []
        self._size = self._count = 0
        self._left = input_dataset.cardinality
        self._begin(files.exists(self._path) if self._path else memory.chunks is not None)

    def _begin(self, is_full: bool) -> None:
        self._is_full, self._fills = is_full, not is_full
        self._sink: Any = None if self._path else []
        if not is_full:
            self._input = self._recipe.open(self._context)
        elif self._path:
            self._input = _FromFile(str(self._path), self._specs)
        else:
            self._input = _FromMemory(self._memory.chunks or ())

    @staticmethod
    def prepare(filename: bytes, confined: bool = False) -> Any:
        if filename and confined:
            confinement.check(filename)
        return {"memory": _Memory()}

    cardinality = staticmethod(same_cardinality)

    def _produce(self) -> Chunk | None:
        chunk = self._input.read()
        if self._fills:
            try:
                self._keep(chunk)
                if chunk is not None and self._is_last(chunk):
                    self._keep(None)
                    self._fills = False
            except errors.OpError:
                self._fills, self._sink = False, None
                self._input.unread(chunk or NOTHING)
                raise
        return chunk

    def _is_last(self, chunk: Chunk) -> bool:
        """A reader that knows the length, as Keras's `fit` does, never asks for the end."""
        self._left -= chunk.size
        return self._left == 0 and not self._input.fill()

    def _keep(self, chunk: Chunk | None) -> None:
        if self._sink is None:
            self._sink = _FileSink(str(self._path))
        if chunk is not None:
            self._parts.append(chunk)
            self._size, self._count = self._size + chunk.nbytes, self._count + chunk.size
        is_large = self._size >= CHUNK_BYTES // 2 or self._count >= CHUNK_ELEMENTS
        if self._parts and (is_large or chunk is None):
            self._sink.append(_compact(Chunk.joined(self._parts)))
            self._parts, self._size, self._count = [], 0, 0
        if chunk is None and self._path:
            self._sink.commit()
        elif chunk is None:
            self._memory.chunks = self._sink

    def state(self) -> State:
        so_far = None if self._path else self._sink
        return super().state() | {"is_full": self._is_full, "so_far": so_far}

    def restore(self, state: State) -> None:
        self._begin(state["is_full"])
        super().restore(state)
        self._sink = state["so_far"]
        self._fills = self._fills and not self._path


def _compact(chunk: Chunk) -> Chunk:
    """A view that skips rows, as a shard is, would keep all of them in memory."""
    columns = [x if type(x) is Loose else np.ascontiguousarray(x) for x in chunk.columns]
    return Chunk(columns, chunk.size)
