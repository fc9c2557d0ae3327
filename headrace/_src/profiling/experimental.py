"""`tf.profiler.experimental`: tracing part of a program into a folder."""

from __future__ import annotations

import os
import socket
import time
from typing import Any, NamedTuple, Self

from headrace._src.core import activity, errors, locks, text
from headrace._src.core.activity import Kind
from headrace._src.formats import files
from headrace._src.profiling import chrome
from headrace._src.profiling.events import EventLog
from headrace._src.profiling.python_calls import PythonCalls

_KINDS_AT_LEVEL = {0: (), 1: (Kind.USER, Kind.STEP)}
"""Higher levels have every kind."""


class ProfilerOptions(NamedTuple):
    """What a profile records.

    `host_tracer_level` 0 is nothing, 1 is steps and `Trace` blocks, and 2 or 3 is everything.
    `python_tracer_level` 1 adds the starting thread's calls of Python functions. Recording starts
    after `delay_ms`. `device_tracer_level` changes nothing.
    """

    host_tracer_level: int = 2
    python_tracer_level: int = 0
    device_tracer_level: int = 1
    delay_ms: int | None = None


class _Profiler:
    def __init__(self, logdir: str, options: ProfilerOptions) -> None:
        self._logdir = logdir
        self._log = EventLog()
        self._kinds = _KINDS_AT_LEVEL.get(options.host_tracer_level, tuple(Kind))
        self._start = time.perf_counter_ns() + int((options.delay_ms or 0) * 1e6)
        self._python = PythonCalls(self._keep) if options.python_tracer_level else None
        self.pid = os.getpid()
        activity.listen(self._hear)

    def _hear(self, span: activity.Span) -> None:
        if span.subject.kind in self._kinds:
            self._keep(span)

    def _keep(self, span: activity.Span) -> None:
        if span.start >= self._start:
            self._log(span)

    def stop(self) -> None:
        activity.stop_listening(self._hear)
        if self._python is not None:
            self._python.stop()

    def save(self) -> None:
        """The trace goes where TensorFlow puts its own, and never in place of an earlier one."""
        name = folder = f"{self._logdir}/plugins/profile/{time.strftime('%Y_%m_%d_%H_%M_%S')}"
        copies = 0
        while files.exists(folder):
            copies += 1
            folder = f"{name}_{copies}"
        files.makedirs(folder)
        chrome.write(f"{folder}/{socket.gethostname()}.trace.json.gz", self._log, self._start)


_running: _Profiler | None = None
_lock = locks.new_lock()


def start(logdir: Any, options: ProfilerOptions | None = None) -> None:
    """Starts to record what every thread does. `stop` writes the trace under `logdir`."""
    global _running
    if not isinstance(logdir, (str, bytes, os.PathLike)):
        raise TypeError(f"logdir must be a path, but is {logdir!r}.")
    options = _checked(options)
    with _lock:
        if _is_running():
            raise errors.AlreadyExistsError(None, None, "A profiler is running already.")
        path = files.as_path(logdir)
        files.makedirs(path)  # A bad folder is better found now than after the run.
        _running = _Profiler(path if "://" in path else os.path.abspath(path), options)


def stop(save: bool = True) -> None:
    """Ends the profile, and with `save` writes it to `logdir/plugins/profile/<time>/`."""
    global _running
    with _lock:
        if _running is None or not _is_running():
            raise errors.UnavailableError(None, None, "There is no running profiler to stop.")
        profiler, _running = _running, None
    profiler.stop()
    if save:
        profiler.save()


def _is_running() -> bool:
    """A forked child does not inherit its parent's profile."""
    return _running is not None and _running.pid == os.getpid()


def _checked(options: Any) -> ProfilerOptions:
    if options is None:
        return ProfilerOptions()
    if not isinstance(options, ProfilerOptions):
        raise TypeError(f"options must be a ProfilerOptions, but is a {type(options).__name__}.")
    for name, value in options._asdict().items():
        value = (value or 0) if name == "delay_ms" else value
        if not isinstance(value, (int, float)) or not value >= 0:
            raise ValueError(f"{name} must be a number that is not negative, but is {value!r}.")
    return options


class Profile:
    """Profiles a `with` block, as `start` and `stop` would."""

    def __init__(self, logdir: Any, options: ProfilerOptions | None = None) -> None:
        self._arguments = logdir, options

    def __enter__(self) -> None:
        start(*self._arguments)

    def __exit__(self, *exception: object) -> None:
        stop()


class Trace:
    """Shows a `with` block in the trace as a slice, with `kwargs` as its arguments."""

    def __init__(self, name: str, **kwargs: Any) -> None:
        self._span: activity.Span | None = None
        if activity.listeners:
            self._span = activity.Span(activity.Subject(Kind.USER, text.as_str_any(name)), {})
            self.set_metadata(**kwargs)

    def set_metadata(self, **kwargs: Any) -> None:
        """Adds arguments that were not known when the block began."""
        if self._span is not None:
            self._span.details.update({key: text.as_str_any(x) for key, x in kwargs.items()})

    def __enter__(self) -> Self:
        if self._span is not None:
            self._span = activity.Span(self._span.subject, self._span.details).__enter__()
        return self

    def __exit__(self, *exception: object) -> None:
        if self._span is not None:
            self._span.__exit__()
