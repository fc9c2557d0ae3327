"""One pool of threads that takes batches from every model's queue in turn."""

from __future__ import annotations

import math
import threading
import time
from collections import deque
from collections.abc import Hashable
from concurrent.futures import Future
from typing import Self

from headrace._src.backends.cpu.cores import usable_cores
from headrace._src.core import errors
from headrace._src.serving.batching import batches
from headrace._src.serving.batching.batches import Task
from headrace._src.serving.batching.parameters import BatchingOptions
from headrace._src.serving.metrics import Metrics
from headrace._src.serving.models import Model
from headrace._src.serving.signatures import Arrays, Signature

_FULL = "The batch scheduling queue to which this task was submitted is full"


class _Group(deque[Task]):
    """Tasks that can share a batch, or those that must each run alone."""

    rows = 0


class ModelQueue:
    """One model's waiting requests. But for `submit`, its methods need the batcher's lock."""

    def __init__(self, batcher: Batcher, options: BatchingOptions) -> None:
        self._batcher, self.options = batcher, options
        self._size, self._timeout = options.batch_size, options.batch_timeout_micros / 1e6
        self._groups: dict[Hashable, _Group] = {}
        self._room = self._capacity = options.max_enqueued_batches * self._size
        self._first_deadline = math.inf

    def submit(
        self, signature: Signature, inputs: Arrays, outputs: tuple[str, ...], deadline: float | None
    ) -> Future[Arrays]:
        """Raises UnavailableError if the queue is full."""
        rows = batches.count_rows(signature, inputs, outputs)
        task = Task(signature, inputs, outputs, deadline, rows)
        is_split = rows > self._size and self.options.enable_large_batch_splitting
        self._batcher.enqueue(self, batches.split(task, self._size) if is_split else [task])
        return task.future

    @property
    def is_empty(self) -> bool:
        return not self._groups

    def add(self, tasks: list[Task]) -> bool:
        """Says whether a thread has anything new to do. A lone request always has room."""
        if sum(map(self._weight, tasks)) > self._room and self._groups:
            raise errors.UnavailableError(None, None, _FULL)
        is_news = False
        for task in tasks:
            key = self._key(task)
            group = self._groups.get(key) or self._groups.setdefault(key, _Group())
            is_news |= not group or key is None or group.rows + task.rows >= self._size
            group.append(task)
            group.rows += self._weight(task)
            self._room -= self._weight(task)
            self._first_deadline = min(self._first_deadline, task.deadline or math.inf)
        return is_news

    def take_expired(self, now: float) -> list[Task]:
        """Makes room, if that could help."""
        if self._room >= self._size or now <= self._first_deadline:
            return []
        waiting = [task for group in self._groups.values() for task in group]
        self._groups, self._room, self._first_deadline = {}, self._capacity, math.inf
        wanted = {task: task.is_wanted(now) for task in waiting}
        self.add([task for task in waiting if wanted[task]])
        return [task for task in waiting if not wanted[task]]

    def take_batch(self, now: float) -> list[Task]:
        for key, group in self._groups.items():
            if self._due(key, group) <= now:
                tasks = [group.popleft()]
                rows = self._weight(tasks[0])
                while key is not None and group and rows + group[0].rows <= self._size:
                    rows += group[0].rows
                    tasks.append(group.popleft())
                group.rows -= rows
                self._room += rows
                del self._groups[key]
                if group:
                    self._groups[key] = group  # At the back, so that the others get a turn.
                return tasks
        return []

    def next_due(self) -> float:
        return min(self._due(key, group) for key, group in self._groups.items())

    def _due(self, key: Hashable, group: _Group) -> float:
        is_ready = key is None or group.rows >= self._size
        return 0 if is_ready else group[0].queued_at + self._timeout

    def _weight(self, task: Task) -> int:
        return min(task.rows, self._size) or 1

    def _key(self, task: Task) -> Hashable:
        if not 0 < task.rows <= self._size:
            return None
        pads, arrays = self.options.pad_variable_length_inputs, task.inputs.values()
        return task.signature, task.outputs, *[x.ndim if pads else x.shape[1:] for x in arrays]


class Batcher:
    """Its threads start with the first model. `options` also serve a model that has none."""

    def __init__(
        self, options: BatchingOptions | None = None, metrics: Metrics | None = None
    ) -> None:
        self.options, self._metrics = options or BatchingOptions(), metrics
        self._changed = threading.Condition(threading.Lock())
        self._waiting: deque[ModelQueue] = deque()
        """The queues that have requests, in the order of their turns."""
        self._threads: list[threading.Thread] = []
        self._is_draining = self._is_closed = False

    def add(self, model: Model, options: BatchingOptions | None = None) -> Model:
        """Batches the model's requests from now on, so that each gives a future."""
        model.queue = ModelQueue(self, options or self.options)
        with self._changed:
            while len(self._threads) < (self.options.num_batch_threads or usable_cores()):
                name = self.options.thread_pool_name
                self._threads.append(threading.Thread(target=self._work, name=name, daemon=True))
                self._threads[-1].start()
        return model

    def enqueue(self, queue: ModelQueue, tasks: list[Task]) -> None:
        expired: list[Task] = []
        try:
            with self._changed:
                if self._is_closed:
                    raise errors.UnavailableError(None, None, "The batcher is closed.")
                was_empty = queue.is_empty
                expired = queue.take_expired(tasks[0].queued_at)
                if queue.add(tasks):
                    self._changed.notify()
                if was_empty:
                    self._waiting.append(queue)
        finally:
            for task in expired:
                task.expire()

    def drain(self) -> None:
        """From now on, no batch waits to be filled."""
        with self._changed:
            self._is_draining = True
            self._changed.notify_all()

    def close(self) -> None:
        """Takes no more requests. The threads end once those that wait have run."""
        self._is_closed = True
        self.drain()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _work(self) -> None:
        while self._run_next():  # In a call of its own, so that an idle thread holds no model.
            pass

    def _run_next(self) -> bool:
        with self._changed:
            while not (found := self._take()):
                if self._is_closed:
                    return False
                due = min((queue.next_due() for queue in self._waiting), default=math.inf)
                self._changed.wait(min(due - time.monotonic(), threading.TIMEOUT_MAX))
            if self._waiting:
                self._changed.notify()
        tasks, options = found
        now = time.monotonic()
        for task in tasks if self._metrics else ():
            self._metrics.record_queuing(self.options.thread_pool_name, now - task.queued_at)  # type: ignore[union-attr]
        batches.run_batch(tasks, options)
        return True

    def _take(self) -> tuple[list[Task], BatchingOptions] | None:
        now = math.inf if self._is_draining else time.monotonic()
        for _ in range(len(self._waiting)):
            queue = self._waiting.popleft()
            tasks = queue.take_batch(now)
            if not queue.is_empty:
                self._waiting.append(queue)
            if tasks:
                return tasks, queue.options
        return None
