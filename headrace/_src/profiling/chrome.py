"""The Trace Event Format, which Perfetto and chrome://tracing read. Its times are microseconds."""

from __future__ import annotations

import gzip
import json
import os
from collections.abc import Iterable, Iterator
from typing import Any

from headrace._src.formats import files
from headrace._src.profiling.events import EventLog

Event = dict[str, Any]


def process_name(pid: int, name: str) -> Event:
    return {"ph": "M", "name": "process_name", "pid": pid, "args": {"name": name}}


def thread_name(pid: int, tid: int, name: str) -> Event:
    return {"ph": "M", "name": "thread_name", "pid": pid, "tid": tid, "args": {"name": name}}


def event(phase: str, category: str, name: str, pid: int, tid: int, at: int, **more: Any) -> Event:
    """`at` is in nanoseconds."""
    where = {"pid": pid, "tid": tid, "ts": at / 1000}
    return {"ph": phase, "cat": category, "name": name, **where, **more}


def text_of(events: Iterable[Event]) -> str:
    lines = ",\n".join(json.dumps(each, separators=(",", ":")) for each in events)
    return f'{{"traceEvents":[\n{lines}\n]}}\n'


def write(path: str, log: EventLog, start: int) -> None:
    """Writes a log, with times counted from `start`. A name that ends in .gz is compressed."""
    data = text_of(_events(log, start)).encode()
    files.write_atomically(path, gzip.compress(data, 3) if path.endswith(".gz") else data)


def _events(log: EventLog, start: int) -> Iterator[Event]:
    pid, named = os.getpid(), set()
    gap = f" ({log.dropped:,} slices left out of the middle)" if log.dropped else ""
    yield process_name(pid, "headrace" + gap)
    for thread, (name, category, at, duration, arguments) in log.slices():
        if thread not in named:
            named.add(thread)
            yield thread_name(pid, *thread)
        more = {"dur": duration / 1000, "args": arguments}
        yield event("X", category, name, pid, thread.number, at - start, **more)
