"""What both protocols do with a call: find its model, queue it, wait for it and count it."""

from __future__ import annotations

import asyncio
import time
from collections.abc import AsyncGenerator, Callable, Iterator
from concurrent.futures import Future
from functools import partial
from typing import Any, Self

from headrace._src.backends.cpu.cores import usable_cores
from headrace._src.core import errors
from headrace._src.serving.core import ServerCore
from headrace._src.serving.models import Model
from headrace._src.serving.protocols import statuses
from headrace._src.serving.protocols.lanes import Brief, Job, Lane, Next, OnDone
from headrace._src.serving.protocols.routes import Target
from headrace._src.serving.saved_models.servable import SavedModel
from headrace._src.serving.servables import as_op_error
from headrace._src.serving.versions import Handle

_LONGEST_SECONDS = 1e8
"""Compiled code takes its deadline in nanoseconds, as an int64."""
_CLOCK_SLACK_SECONDS = 0.01
"""gRPC cancels a call by its own clock, which may be a little ahead."""


class Call:
    """One request. It holds its version of the model until `end`, or the end of a `with` block."""

    examples = 0
    """How many Examples it brought, for the metrics."""
    _job: Job | None = None
    _future: asyncio.Future[Any] | None = None

    def __init__(self, calls: Calls, target: Target, api: str, deadline: float) -> None:
        self._calls, self._api, self._start = calls, api, time.monotonic()
        self.name, self.deadline = target.name, min(deadline, self._start + _LONGEST_SECONDS)
        try:
            self._handle: Any = calls.handle(target)
        except errors.OpError as error:
            self.end(error.error_code)
            raise
        self.version = self._handle.version

    def submit(self, work: Callable[[Model], Any], on_done: OnDone, is_brief: bool = False) -> None:
        """Runs `work` on one of the model's threads. If it gives a future, that is waited for."""
        function = (Brief if is_brief else Next)(_with_servable, work, self._handle)
        self._job = Job(function, self.deadline, partial(self._returned, on_done))
        self._calls.lane(self._handle).submit(self._job)

    def next(self, is_brief: bool, function: Callable[..., Any], *arguments: Any) -> Next:
        """What `work` gives, to go on with another stage. It keeps the version loaded."""
        return (Brief if is_brief else Next)(_holding, self._handle, function, arguments)

    async def run(self, work: Callable[[Model], Any]) -> Any:
        def on_done(result: Any, error: errors.OpError | None) -> None:
            if not done.cancelled():
                done.set_result((result, error))

        done = asyncio.get_running_loop().create_future()
        self.submit(work, on_done)
        result, error = await done
        if error:
            raise error
        return result

    async def stream(
        self, work: Callable[[Model], Iterator[Any]], seconds_each: float | None = None
    ) -> AsyncGenerator[Any]:
        """The items of `work`. Each is a job, made only once the last has been taken."""
        items = _items(work, self._handle)
        while True:
            if seconds_each is not None:
                self.deadline = time.monotonic() + seconds_each
            try:
                async with asyncio.timeout(seconds_each):
                    item = await self.run(lambda _: next(items, None))
            except TimeoutError:
                raise statuses.expired() from None
            if item is None:
                return
            yield item

    def end(self, code: int) -> None:
        """Gives up whatever is not done. No `on_done` is called after this."""
        if self._job is not None:
            self._job.cancel("The request was given up.")
        if self._future is not None:
            self._future.cancel()
        # Dropping the handle releases it, but not before a job that was given up has stopped.
        self._handle = self._job = self._future = None
        calls, seconds = self._calls, time.monotonic() - self._start
        record = calls.core.metrics.record_request
        record(self.name, self._api, calls.entrypoint, code, seconds, self.examples)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: Any, error: BaseException | None, traceback: Any) -> None:
        if error is None or isinstance(error, Exception):
            self.end(as_op_error(error).error_code if error else errors.OK)
        else:
            is_late = time.monotonic() > self.deadline - _CLOCK_SLACK_SECONDS
            self.end(errors.DEADLINE_EXCEEDED if is_late else errors.CANCELLED)

    def _returned(self, on_done: OnDone, result: Any, error: errors.OpError | None) -> None:
        self._job = None
        if not isinstance(result, Future):
            if self._handle is not None:
                on_done(result, error)
        elif self._handle is None:
            result.cancel()
        else:
            self._future = asyncio.wrap_future(result)
            self._future.add_done_callback(partial(self._settled, on_done))

    def _settled(self, on_done: OnDone, future: asyncio.Future[Any]) -> None:
        if future.cancelled():
            self._returned(on_done, None, errors.CancelledError(None, None, "The model gave up."))
        elif error := future.exception():
            self._returned(on_done, None, as_op_error(error))
        else:
            self._returned(on_done, future.result(), None)


def _with_servable(work: Callable[[Model], Any], handle: Handle) -> Any:
    return work(handle.servable)


def _holding(handle: Handle | None, function: Callable[..., Any], arguments: Any) -> Any:
    """With no handle, the call has ended, and its job is dropped before it gets here."""
    return function(*arguments)


def _items(work: Callable[[Model], Iterator[Any]], handle: Handle) -> Iterator[Any]:
    yield from work(handle.servable)


class Calls:
    """The calls that come by one protocol."""

    def __init__(self, core: ServerCore, entrypoint: str, threads: int, capacity: int) -> None:
        self.core, self.entrypoint = core, entrypoint
        self._threads, self._capacity = threads, capacity
        self._computing_threads = min(threads, max(usable_cores(), 2))
        self._lanes: dict[str, Lane] = {}

    def handle(self, target: Target) -> Handle:
        handle = self.core.handle(*target)
        if not isinstance(handle.servable, Model):
            handle.release()
            problem = f"The servable {target.name} is not a Model, so only its process can call it."
            raise errors.UnimplementedError(None, None, problem)
        return handle

    def lane(self, handle: Handle) -> Lane:
        name = handle.name
        lane = self._lanes.get(name)
        if lane is None:
            lane = self._lanes[name] = Lane(name, self._capacity, partial(self._forget, name))
        # More graphs at once than there are cores would all finish late, and none sooner.
        is_graph = isinstance(handle.servable, SavedModel)
        lane.width = self._computing_threads if is_graph else self._threads
        return lane

    def _forget(self, name: str) -> None:
        if name in self._lanes and self._lanes[name].is_unused:
            del self._lanes[name]
