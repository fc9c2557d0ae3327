"""What both protocols do with a call: find its model, queue it, wait for it and count it."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from typing import Any

from headrace._src.backends.cpu.target import usable_cores
from headrace._src.core import errors
from headrace._src.serving.core import ServerCore
from headrace._src.serving.models import Model
from headrace._src.serving.protocols.lanes import Lane
from headrace._src.serving.protocols.routes import Target
from headrace._src.serving.saved_models.servable import GraphSignature
from headrace._src.serving.servables import as_op_error
from headrace._src.serving.versions import Handle


class Call:
    """One request to one version. It is a context, which holds that version and keeps the count."""

    def __init__(self, calls: Calls, target: Target, api: str, deadline: float) -> None:
        self._calls, self._target, self._api = calls, target, api
        self._start, self.deadline = time.monotonic(), deadline
        self._handle: Handle | None = None
        self.examples = 0
        """How many Examples it brought, for the metrics."""

    def __enter__(self) -> Call:
        try:
            self._handle = handle = self._calls.handle(self._target)
        except errors.OpError as error:
            self.__exit__(None, error, None)
            raise
        self.name, self.version = handle.name, handle.version
        return self

    async def run(self, work: Callable[[Model], Any]) -> Any:
        """What `work` gives on one of the model's threads. If that is a future, its result."""
        assert self._handle is not None
        lane = self._calls.lane(self._handle)
        result = await lane.submit(partial(_with_servable, work, self._handle), self.deadline)
        if not isinstance(result, Future):
            return result
        try:
            return await asyncio.wrap_future(result)
        except Exception as error:
            raise as_op_error(error) from None

    def __exit__(self, kind: Any, error: BaseException | None, traceback: Any) -> None:
        # Dropping it releases it, but not before a job that was given up has stopped running.
        self._handle = None
        now = time.monotonic()
        if error is None:
            code = errors.OK
        elif isinstance(error, Exception):
            code = getattr(error, "error_code", errors.UNKNOWN)
        else:
            code = errors.DEADLINE_EXCEEDED if now > self.deadline - 0.01 else errors.CANCELLED
        record, entrypoint = self._calls.core.metrics.record_request, self._calls.entrypoint
        record(self._target.name, self._api, entrypoint, code, now - self._start, self.examples)


def _with_servable(work: Callable[[Model], Any], handle: Handle) -> Any:
    return work(handle.servable)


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
        if lane is None or lane.loop.is_closed():
            lane = self._lanes[name] = Lane(name, self._capacity, partial(self._forget, name))
        # More graphs at once than there are cores would all finish late, and none sooner.
        is_graph = isinstance(next(iter(handle.servable.signatures.values()), None), GraphSignature)
        lane.width = self._computing_threads if is_graph else self._threads
        return lane

    def _forget(self, name: str) -> None:
        if name in self._lanes and self._lanes[name].is_unused:
            del self._lanes[name]
