"""Data sets that are read through queues."""

from __future__ import annotations

import abc
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from headrace._src.core import dtypes
from headrace._src.formats import gfile
from headrace._src.graph.building import convert, op_scope
from headrace._src.graph.tensor import Tensor
from headrace._src.library.queues import fullness, queues
from headrace._src.library.queues.coordinator import Coordinator
from headrace._src.library.queues.producers import string_input_producer
from headrace._src.library.queues.readers import ReaderBase
from headrace._src.library.queues.runners import QueueRunner, add_queue_runner, start_queue_runners
from headrace._src.ops.binary import add_n


class Dataset:
    """Where some records are, and how to read and decode them. Other keywords become attributes."""

    def __init__(
        self,
        data_sources: Any,
        reader: Any,
        decoder: Any,
        num_samples: int,
        items_to_descriptions: Any,
        **kwargs: Any,
    ) -> None:
        self.data_sources, self.reader, self.decoder = data_sources, reader, decoder
        self.num_samples, self.items_to_descriptions = num_samples, items_to_descriptions
        vars(self).update(kwargs)


class DataDecoder(abc.ABC):
    """What turns a record into tensors."""

    @abc.abstractmethod
    def decode(self, data: Any, items: Any) -> list[Any]:
        """A tensor for each of the items."""

    @abc.abstractmethod
    def list_items(self) -> list[str]:
        """The names of the items that it can give."""


class DataProvider:
    """The tensors of one example, by name."""

    def __init__(self, items_to_tensors: dict[str, Any], num_samples: int) -> None:
        self._items_to_tensors, self._num_samples = items_to_tensors, num_samples

    def get(self, items: Any) -> list[Any]:
        if not isinstance(items, (list, tuple)) or set(items) - set(self.list_items()):
            raise ValueError(
                f"items must be a list of names from {self.list_items()}, but is {items!r}."
            )
        return [self._items_to_tensors[item] for item in items]

    def list_items(self) -> list[str]:
        return list(self._items_to_tensors)

    def num_samples(self) -> int:
        return self._num_samples


class DatasetDataProvider(DataProvider):
    """The next example of a `Dataset`, with the key of its record."""

    def __init__(
        self,
        dataset: Any,
        num_readers: int = 1,
        reader_kwargs: Any = None,
        shuffle: bool = True,
        num_epochs: int | None = None,
        common_queue_capacity: int = 256,
        common_queue_min: int = 128,
        record_key: str = "record_key",
        seed: int | None = None,
        scope: str | None = None,
    ) -> None:
        if record_key in (items := list(dataset.decoder.list_items())):
            raise ValueError(f"record_key {record_key!r} is also the name of one of the items.")
        sizes = common_queue_capacity, common_queue_min
        key, record = parallel_read(
            dataset.data_sources,
            dataset.reader,
            num_epochs,
            num_readers,
            reader_kwargs,
            shuffle,
            None,
            *sizes,
            seed,
            scope,
        )
        tensors = dict(zip(items, dataset.decoder.decode(record, items), strict=True))
        super().__init__(tensors | {record_key: key}, dataset.num_samples)


class ParallelReader(ReaderBase):
    """Several readers, each on a thread, whose records meet in one queue."""

    def __init__(
        self, reader_class: Any, common_queue: Any, num_readers: int = 4, reader_kwargs: Any = None
    ) -> None:
        if list(common_queue.dtypes) != [dtypes.string] * 2:
            raise TypeError(
                f"common_queue must hold pairs of strings, but holds {common_queue.dtypes}."
            )
        self.common_queue, self.num_readers = common_queue, num_readers
        self._readers = [reader_class(**reader_kwargs or {}) for _ in range(num_readers)]

    def _fill_from(self, queue: Any) -> Any:
        puts = [self.common_queue.enqueue(reader.read(queue)) for reader in self._readers]
        add_queue_runner(QueueRunner(self.common_queue, puts))
        return self.common_queue

    def read(self, queue: Any, name: str | None = None) -> Any:
        return self._fill_from(queue).dequeue(name=name)

    def read_up_to(self, queue: Any, num_records: Any, name: str | None = None) -> Any:
        return self._fill_from(queue).dequeue_up_to(num_records, name)

    def num_records_produced(self, name: str | None = None) -> Tensor:
        return add_n([reader.num_records_produced() for reader in self._readers], name)

    def num_work_units_completed(self, name: str | None = None) -> Tensor:
        return add_n([reader.num_work_units_completed() for reader in self._readers], name)


def get_data_files(data_sources: Any) -> list[str]:
    """The files that a path, a pattern or a list of those names."""
    if isinstance(data_sources, (list, tuple)):
        found = [path for source in data_sources for path in get_data_files(source)]
    else:
        source = os.fspath(data_sources)
        found = gfile.glob(source) if set(source) & set("*?[") else [source]
    if not found:
        raise ValueError(f"No data files found in {data_sources}.")
    return found


def parallel_read(
    data_sources: Any,
    reader_class: Any,
    num_epochs: int | None = None,
    num_readers: int = 4,
    reader_kwargs: Any = None,
    shuffle: bool = True,
    dtypes: Any = None,
    capacity: int = 256,
    min_after_dequeue: int = 128,
    seed: int | None = None,
    scope: str | None = None,
) -> Any:
    """The next key and record, from files that several readers go through at once."""
    with op_scope(scope, "parallel_read"):
        paths = string_input_producer(
            get_data_files(data_sources), num_epochs, shuffle, seed, name="filenames"
        )
        make = (
            partial(queues.RandomShuffleQueue, min_after_dequeue=min_after_dequeue, seed=seed)
            if shuffle
            else queues.FIFOQueue
        )
        common = make(capacity, dtypes=dtypes or ["string"] * 2, name="common_queue")
        fullness.summarize(common, f"fraction_of_{capacity}_full", capacity)
        return ParallelReader(reader_class, common, num_readers, reader_kwargs).read(paths)


def single_pass_read(
    data_sources: Any, reader_class: Any, reader_kwargs: Any = None, scope: str | None = None
) -> Any:
    """The next key and record, in one pass over the files in their order."""
    with op_scope(scope, "single_pass_read"):
        paths = string_input_producer(
            get_data_files(data_sources), 1, False, capacity=1, name="filenames"
        )
        return reader_class(**reader_kwargs or {}).read(paths)


def prefetch_queue(
    tensors: Any,
    capacity: int = 8,
    num_threads: int = 1,
    dynamic_pad: bool = False,
    shared_name: str | None = None,
    name: str | None = None,
) -> Any:
    """A queue that threads keep filled with values of a list or a dict of tensors."""
    names = list(tensors) if isinstance(tensors, dict) else None
    parts = [convert(x) for x in (tensors.values() if names else tensors)]
    with op_scope(name, "prefetch_queue", parts):
        make = queues.PaddingFIFOQueue if dynamic_pad else queues.FIFOQueue
        queue = make(
            capacity, [x.dtype for x in parts], [x.shape for x in parts], names, shared_name
        )
        add_queue_runner(QueueRunner(queue, [queue.enqueue(tensors)] * num_threads))
        fullness.summarize(queue, f"fraction_of_{capacity}_full", capacity)
        return queue


class NestedQueueRunnerError(Exception):
    """`QueueRunners` was entered inside another."""


_running = threading.Lock()


@contextmanager
def queue_runners(session: Any) -> Iterator[Coordinator]:
    """Keeps the graph's queues filled for the length of a `with` block."""
    if not _running.acquire(blocking=False):
        raise NestedQueueRunnerError("QueueRunners cannot be nested.")
    coordinator = Coordinator()
    try:
        start_queue_runners(session, coordinator)
        yield coordinator
    finally:
        _running.release()
        coordinator.request_stop()
        coordinator.join()
