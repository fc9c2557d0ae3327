"""Loads and unloads versions as sources announce them, and hands out handles to requests.

One thread decides what happens next, and others call the loaders. A request takes no lock.
"""

from __future__ import annotations

import contextlib
import logging
import math
import queue
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

from headrace._src.core import errors
from headrace._src.serving import background
from headrace._src.serving.policies import AvailabilityPreserving, SwapPolicy
from headrace._src.serving.servables import (
    Loader,
    Source,
    State,
    VersionStatus,
    as_op_error,
    not_found,
)
from headrace._src.serving.streams import Stream
from headrace._src.serving.versions import Handle, Version

log = logging.getLogger("headrace.serving")


class Manager:
    """Keeps the aspired versions of any number of streams loaded, within a memory budget.

    A failed load is tried `max_num_load_retries` more times, or for ever if that is negative.
    """

    def __init__(
        self,
        policy: SwapPolicy | None = None,
        *,
        memory_budget: int | None = None,
        max_num_load_retries: int = 5,
        load_retry_seconds: float = 60.0,
        num_load_threads: int = 1,
        num_unload_threads: int = 1,
    ) -> None:
        self._policy = policy or AvailabilityPreserving()
        self._budget = math.inf if memory_budget is None else memory_budget
        self._retries = math.inf if max_num_load_retries < 0 else max_num_load_retries
        self._retry_seconds = load_retry_seconds
        self._idle = {"load": max(num_load_threads, 1), "unload": max(num_unload_threads, 1)}
        self._streams: dict[str, Stream] = {}
        self._sources: list[Source] = []
        self._listeners: list[Callable[[str, VersionStatus], None]] = []
        self._events: list[tuple[str, VersionStatus]] = []
        self._changed = threading.Condition()
        self._wakes: queue.SimpleQueue[None] = queue.SimpleQueue()  # Safe to use in a __del__.
        self._is_closed = False
        self._thread = threading.Thread(target=self._manage, name="serving manager", daemon=True)
        self._thread.start()

    def handle(self, name: str, version: int | None = None) -> Handle:
        """A hold on an available version, by default the latest. Raises NotFoundError."""
        while True:
            try:
                found = self._streams[name].serving[version]
            except KeyError:
                raise not_found(name, version) from None
            handle = Handle(found)
            if found.is_serving:  # Asked after counting, so an unload cannot miss this handle.
                return handle
            handle.release()

    def handles(self, names: Sequence[str]) -> list[Handle]:
        """For the parts of one model: a hold on each, at the latest version that they all have."""
        while True:
            streams = [self._streams.get(name) for name in names]
            numbers = [{n for n in x.serving if n is not None} if x else set() for x in streams]
            if not (shared := set.intersection(*numbers)):
                raise not_found(", ".join(names), None)
            with contextlib.suppress(errors.NotFoundError):  # One has just been unloaded.
                return [self.handle(name, max(shared)) for name in names]

    def add_source(self, source: Source) -> None:
        """Starts a source, which is closed with the manager."""
        self._sources.append(source)
        source.start(self)

    def set_aspired_versions(self, name: str, loaders: Mapping[int, Loader]) -> None:
        """Replaces the versions that a stream should have.

        The same loader as before changes nothing. Another one loads that version anew.
        """
        for number, loader in loaders.items():
            if not isinstance(number, int) or not isinstance(loader, Loader):
                raise TypeError(f"Expected a Loader by an int, but got {loader!r} by {number!r}.")
        with self._changed:
            if not self._is_closed:
                self._streams.setdefault(name, Stream(name, self._wake)).aspire(loaders)
        self._wake()

    def subscribe(self, listener: Callable[[str, VersionStatus], None]) -> None:
        """Has a quick function called with the name and status at each change of a version."""
        self._listeners.append(listener)

    def names(self) -> list[str]:
        """The streams that have a version which is aspired or still loaded."""
        with self._changed:
            return sorted(name for name, stream in self._streams.items() if stream.versions)

    def statuses(self, name: str, version: int | None = None) -> list[VersionStatus]:
        """Newest first. It is empty for a name or a version that was never announced."""
        with self._changed:
            found = self._streams[name].statuses() if name in self._streams else []
        return [status for status in found if version in (None, status.version)]

    def is_loading(self, name: str) -> bool:
        """Whether an aspired version has yet to finish its first try."""
        with self._changed:
            versions = self._streams[name].versions if name in self._streams else []
            return any(x.is_aspired and x.state < State.AVAILABLE and not x.error for x in versions)

    @property
    def reserved_memory(self) -> int:
        """The sum of the estimates of the versions that are loading or loaded."""
        with self._changed:
            return sum(version.reserved for version in self._versions())

    def wait_until(self, condition: Callable[[], Any], timeout: float | None = None) -> bool:
        """Waits for a condition on the versions' states, and says whether it came true."""
        with self._changed:
            return bool(self._changed.wait_for(condition, timeout))

    def wait_until_available(
        self, name: str, version: int | None = None, timeout: float | None = None
    ) -> bool:
        def is_available() -> bool:
            return name in self._streams and version in self._streams[name].serving

        return self.wait_until(is_available, timeout)

    def close(self, timeout: float | None = None) -> bool:
        """Unloads everything once its handles are released. Says whether that ended in time."""
        while self._sources:
            self._sources.pop().close()
        with self._changed:
            self._is_closed = True
            for stream in self._streams.values():
                stream.aspire({})
        self._wake()
        self._thread.join(timeout)
        return not self._thread.is_alive()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _wake(self) -> None:
        self._wakes.put(None)

    def _versions(self) -> list[Version]:
        return [version for stream in self._streams.values() for version in stream.versions]

    def _manage(self) -> None:
        while True:
            with self._changed:
                now = time.monotonic()
                for stream in self._streams.values():
                    self._retire(stream)
                for stream in self._streams.values():
                    self._admit(stream, now)
                events, self._events = self._events, []
                is_done = self._is_closed and not self._versions()
                retries = [x.retry_at - now for x in self._versions() if x.retry_at > now]
                self._changed.notify_all()
            for event in events:
                self._report(*event)
            if is_done:
                return
            with contextlib.suppress(queue.Empty):
                self._wakes.get(timeout=min([*retries, threading.TIMEOUT_MAX]))

    def _report(self, name: str, status: VersionStatus) -> None:
        level = logging.WARNING if status.error_code else logging.INFO
        what = f"{status.state.name} {status.error_message}".rstrip()
        log.log(level, "Version %d of %s: %s", status.version, name, what)
        for listener in self._listeners:
            try:
                listener(name, status)
            except Exception:
                log.exception("A listener to the manager failed.")

    def _move(self, version: Version, state: State) -> None:
        version.state = state
        self._streams[version.name].publish()
        self._events.append((version.name, version.status()))

    def _retire(self, stream: Stream) -> None:
        due = self._policy.to_unload(stream.transition())
        for version in stream.versions:
            is_due = version.number in due or self._is_closed
            if version.is_waiting and not version.is_aspired:
                self._move(version, State.END)
            elif version.state is State.AVAILABLE and not version.is_aspired and is_due:
                self._move(version, State.UNLOADING)
            if version.state is State.UNLOADING and not (version.users or version.is_busy):
                self._start("unload", self._unload, version)
        stream.forget_ended()

    def _admit(self, stream: Stream, now: float) -> None:
        for version in sorted(stream.versions, key=lambda x: -x.number):
            if not version.is_waiting or version.retry_at > now:
                continue
            if version.estimate is None:
                self._start("load", self._estimate, version)
            elif self._policy.may_load(stream.transition()) and self._idle["load"]:
                self._load_if_it_fits(version, version.estimate)

    def _load_if_it_fits(self, version: Version, needed: int) -> None:
        free = self._budget - self.reserved_memory
        if needed <= free:
            version.reserved = needed
            self._move(version, State.LOADING)
            self._start("load", self._load, version)
        elif not any(x.state is State.UNLOADING for x in self._versions()):
            problem = f"It needs {needed:,} bytes, and the memory budget has {free:,} left."
            self._fail(version, errors.ResourceExhaustedError(None, None, problem))
            self._wake()

    def _fail(self, version: Version, error: errors.OpError) -> None:
        version.error, version.estimate, version.reserved = error, None, 0
        version.failures += 1
        version.retry_at = time.monotonic() + self._retry_seconds
        self._move(version, State.LOADING if version.failures <= self._retries else State.END)

    def _start(self, lane: str, job: Callable[[Version], State | None], version: Version) -> None:
        if self._idle[lane]:
            self._idle[lane] -= 1
            version.is_busy = True
            name, arguments = f"serving {lane}", (lane, job, version)
            threading.Thread(target=self._work, name=name, args=arguments, daemon=True).start()

    def _work(self, lane: str, job: Callable[[Version], State | None], version: Version) -> None:
        state = error = None
        with background.sharing_python():
            try:
                state = job(version)
            except BaseException as failure:
                error = as_op_error(failure)
            if error and version.estimate is not None:
                with background.returning_memory():
                    pass  # What the load had built is garbage by now.
        with self._changed:
            self._idle[lane] += 1
            version.is_busy = False
            if error:
                self._fail(version, error)
            elif state is State.END:
                self._end(version)
            elif state is State.AVAILABLE:
                version.error = None
                self._move(version, state)
        self._wake()

    def _end(self, version: Version) -> None:
        version.reserved = 0
        self._move(version, State.END)
        for other in self._versions():  # What lacked room need not wait out its interval.
            if other.error and other.error.error_code == errors.RESOURCE_EXHAUSTED:
                other.retry_at = 0

    def _estimate(self, version: Version) -> None:
        version.estimate = int(version.loader.estimate_memory())

    def _load(self, version: Version) -> State:
        version.servable = version.loader.load()
        background.trim_heap()
        return State.AVAILABLE

    def _unload(self, version: Version) -> State:
        with background.returning_memory():
            try:
                version.loader.unload(version.servable)
            except Exception:
                log.exception("Version %d of %s did not unload well.", version.number, version.name)
            version.servable = None
        return State.END
