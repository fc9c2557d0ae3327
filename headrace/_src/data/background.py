"""Threads that read a cursor ahead of its consumer, and may work on what they read."""

from __future__ import annotations

import atexit
import contextlib
import functools
import os
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

from headrace._src.core import confinement, errors, waiting
from headrace._src.data.chunks import CHUNK_BYTES, NOTHING, Chunk
from headrace._src.data.cursors import Cursor, State, kept

Items = Sequence[Chunk | BaseException]
Job = Callable[[], Items]

_PATIENCE_AT_EXIT = 2.0
_AHEAD = 16
"""The most chunks that are prefetched unasked. Large ones count for more, down to two of them."""

_running: weakref.WeakSet[_Crew] = weakref.WeakSet()


class _Slot:
    """The place of one job's results in the order."""

    def __init__(self, size: int, items: Items | None = None) -> None:
        self.size, self.items = size, items


class _Crew:
    """What the threads share. Idle ones do not keep it alive, since its source's functions may
    refer to whatever owns the iterator.
    """

    def __init__(
        self,
        source: Cursor,
        next_job: Callable[[Cursor], tuple[int, Job] | None],
        threads: int,
        capacity: int,
        refill_below: int,
    ) -> None:
        self.source, self._next_job, self._capacity = source, next_job, capacity
        self._refill_below = refill_below
        self.slots: deque[_Slot] = deque()
        self.threads: list[threading.Thread] = []
        self._thread_count = threads
        self._changed = waiting.new_condition()
        self._cancellation = waiting.Cancellation()
        self.stop = functools.partial(_stop, self._changed, self._cancellation)
        self._process = 0
        self._busy = self._held = 0
        self._is_reading = self._is_drained = self._is_paused = self._is_resting = False

    def start(self) -> None:
        self._check_process()
        if self._is_paused:
            with self._changed:
                self._is_paused = False
                self._changed.notify_all()
        if not self._process:
            self._process, self._held = os.getpid(), sum(slot.size for slot in self.slots)
            _running.add(self)
            serve = functools.partial(_serve, weakref.ref(self), self._changed, self._cancellation)
            run = functools.partial(confinement.call_sealed, confinement.sealed.seal, serve)
            for _ in range(self._thread_count):
                self.threads.append(threading.Thread(None, run, "tf.data", daemon=True))
                self.threads[-1].start()

    def _check_process(self) -> None:
        if self._process not in (0, os.getpid()):
            problem = "This iterator's threads did not survive a fork. Make a new one in the child."
            raise errors.FailedPreconditionError(None, None, problem)

    def take(self) -> Items | None:
        self.start()
        with self._changed:
            waiting.wait_until(self._changed, self._has_answer)
            if not self.slots:
                return None
            slot = self.slots.popleft()
            self._held -= slot.size
            if self._held < self._refill_below:
                self._is_resting = False
                self._changed.notify_all()
            return slot.items

    def _has_answer(self) -> bool:
        self._cancellation.check()
        return self.slots[0].items is not None if self.slots else self._is_drained

    def pause(self) -> None:
        """Returns once no thread is at work. None will be until the next `start`."""
        self._check_process()
        with self._changed:
            self._is_paused = True
            waiting.wait_until(self._changed, lambda: not self._busy)

    def may_read(self) -> bool:
        is_free = not (self._is_reading or self._is_paused or self._is_resting)
        return self._is_drained or (is_free and self._held < self._capacity)

    def claim_source(self) -> bool:
        """Once `may_read`, and under the same lock. False at the end."""
        if self._is_drained:
            return False
        self._is_reading = True
        self._busy += 1
        return True

    def work(self) -> None:
        found = self._read()
        slot = _Slot(found[0] if found else 0)
        with self._changed:
            self._is_reading, self._is_drained = False, found is None
            self.slots += [slot] if found else []
            self._held += slot.size
            self._is_resting = self._held >= self._capacity
            if self._thread_count > 1:
                self._changed.notify_all()
        try:
            slot.items = found[1]() if found else ()
        except BaseException as error:
            slot.items = [kept(error)]
        with self._changed:
            self._busy -= 1
            self._changed.notify_all()

    def _read(self) -> tuple[int, Job] | None:
        try:
            return self._next_job(self.source)
        except BaseException as error:
            return 1, functools.partial(list, [kept(error)])


def _stop(changed: threading.Condition, cancellation: waiting.Cancellation) -> None:
    cancellation.cancel("The iterator was closed.")
    with changed:
        changed.notify_all()


def _serve(
    reference: weakref.ref[_Crew], changed: threading.Condition, cancellation: waiting.Cancellation
) -> None:
    """The life of a thread."""

    def take_turn() -> bool:
        waiting.check_limits()
        with changed:
            waiting.wait_until(changed, lambda: (crew := reference()) is None or crew.may_read())
            if (crew := reference()) is None or not crew.claim_source():
                return False
        crew.work()
        return True

    with contextlib.suppress(errors.CancelledError):
        while waiting.call_limited(take_turn, cancellation=cancellation):
            pass


class Background(Cursor):
    """Gives the results of jobs in order, while threads do those that follow.

    `next_job` reads the source, on one thread at a time, and gives a size and a job, or None at the
    end. Threads start no job while the sizes of those not yet taken add up to `capacity`, and
    then none until they are below `refill_below`, if that is given.
    """

    def __init__(
        self, source: Cursor, next_job: Any, threads: int, capacity: int, refill_below: int = 0
    ) -> None:
        super().__init__()
        self._crew = _Crew(source, next_job, threads, capacity, refill_below or capacity)
        weakref.finalize(self, self._crew.stop)

    def start(self) -> None:
        self._crew.start()

    def _produce(self) -> Chunk | None:
        if (items := self._crew.take()) is None:
            return None
        self._ready += items
        return NOTHING

    def state(self) -> State:
        self._crew.pause()
        slots = [[slot.size, slot.items] for slot in self._crew.slots]
        return super().state() | {"slots": slots, "source": self._crew.source.state()}

    def restore(self, state: State) -> None:
        super().restore(state)
        self._crew.slots += (_Slot(size, items) for size, items in state["slots"])
        self._crew.source.restore(state["source"])


def prefetched(source: Cursor, elements: int | None) -> Background:
    """Keeps that many elements ready, rounded up to a chunk. With None, it chooses how many.

    It then reads small chunks in bursts, since a step between two reads leaves the caches cold.
    """

    def next_job(source: Cursor) -> tuple[int, Job] | None:
        if (chunk := source.read()) is None:
            return None
        megabytes = min(-(-chunk.nbytes // CHUNK_BYTES) or 1, _AHEAD // 2)
        return chunk.size if elements else megabytes, lambda: [chunk]

    return Background(source, next_job, 1, elements or _AHEAD, elements or _AHEAD // 2 + 1)


@atexit.register
def _stop_all() -> None:
    """A thread must not be in compiled code as that is freed. One that is stuck is left behind."""
    crews, deadline = list(_running), time.monotonic() + _PATIENCE_AT_EXIT
    for crew in crews:
        crew.stop()
    for thread in (thread for crew in crews for thread in crew.threads):
        thread.join(max(0, deadline - time.monotonic()))
