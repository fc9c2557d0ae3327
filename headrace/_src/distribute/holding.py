"""A client's side of a checkpoint that is a cut: naming its updates, and holding everyone else's.

Each part of an update says how many parts write on each task, so an ordinary step needs no further
message. A saver shuts the gates (see gate.py), learns from their reports which updates have begun
and not finished, and admits only those until none is left.
"""

from __future__ import annotations

import contextlib
import itertools
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Protocol

from headrace._src.core import errors, settings, waiting
from headrace._src.distribute.gate import Lane, Progress, Report, SessionKey, Update
from headrace._src.frontend.logs import get_logger

UNCOUNTED = 1 << 62
"""As a number of parts: the client drives a loop or a branch, and will say when it is over."""
_FIRST_PAUSE, _LONGEST_PAUSE = 0.001, 0.05

_numbers = itertools.count()


class _Thread(threading.local):
    update: Update | None = None
    is_holding = False


thread = _Thread()


class Gates(Protocol):
    """The gates of a session's tasks, by the task's name."""

    def send(self, task: str, *message: Any) -> Callable[[], Any]:
        """Gives what waits for the answer."""

    def tell(self, task: str, *message: Any) -> None:
        """Does nothing if the session has not met the task."""


class Updater:
    """Makes each run of a plan one update. `parts` counts those that write on each task."""

    def __init__(self, session: SessionKey, parts: Mapping[str, int], gates: Gates) -> None:
        self._session, self._parts, self._gates = session, tuple(parts.items()), gates
        self._is_counted = all(count < UNCOUNTED for count in parts.values())

    def run(self, step: Callable[..., None], *arguments: Any) -> None:
        """A saver's own thread writes as it pleases."""
        if thread.is_holding:
            return step(*arguments)
        update = (self._session, threading.get_ident()), next(_numbers), self._parts
        outer, ends_by_itself = thread.update, False
        try:
            thread.update = update
            step(*arguments)
            ends_by_itself = self._is_counted
        finally:
            thread.update = outer
            for task, _ in () if ends_by_itself else self._parts:
                self._gates.tell(task, "end", update)


@contextlib.contextmanager
def holding(session: SessionKey, tasks: set[str], gates: Gates) -> Iterator[None]:
    """In this block, each update has made all of its writes on these tasks, or none."""
    if thread.is_holding:
        yield
        return
    hold, limit = ((session, threading.get_ident()), next(_numbers)), settings.cluster_wait()

    def admit(updates: set[Update]) -> dict[str, Report]:
        answers = {task: gates.send(task, "hold", *hold, updates, limit) for task in sorted(tasks)}
        return {task: answer() for task, answer in answers.items()}

    try:
        thread.is_holding = True
        held_at = _settle(admit, limit)
        yield
        if time.monotonic() - held_at > limit:
            _warn(f"The save took more than {limit:g} s, so updates went on")
    finally:
        thread.is_holding = False
        for task in tasks:
            with contextlib.suppress(errors.OpError):
                gates.tell(task, "release", *hold)


def _settle(admit: Callable[[set[Update]], dict[str, Report]], limit: float) -> float:
    """Returns once the gates admit nothing and nothing is partial. Gives when they were shut."""
    admitted: set[Update] = set()
    start, pause = time.monotonic(), _FIRST_PAUSE
    while True:
        asked_at = time.monotonic()
        partial = _partial(admit(admitted))
        if partial and asked_at - start > limit:
            _warn(f"A worker's update has not finished in {limit:g} s")
            admit(set())
            return asked_at
        if not (partial or admitted):
            return asked_at
        if partial and admitted:
            time.sleep(pause := min(pause * 1.5, _LONGEST_PAUSE))
        waiting.check_limits()
        admitted = partial


def _partial(reports: Mapping[str, Report]) -> set[Update]:
    latest: dict[Lane, Update] = {}
    for report in reports.values():
        for lane, progress in report.lanes.items():
            latest[lane] = max(progress.update, latest.get(lane, progress.update))
    return {update for update in latest.values() if _is_partial(update, reports)}


def _is_partial(update: Update, reports: Mapping[str, Report]) -> bool:
    lane, _, parts = update
    known = {task: report.lanes.get(lane) for task, report in reports.items()}
    found = {task: x for task, x in known.items() if x is not None and x.update == update}
    if not any(x.has_begun for x in found.values()):
        return False
    if any(x.stuck_at is not None for x in found.values()):
        return False
    if any(x.is_over for x in found.values()):
        return any(x.stages_running for x in found.values())
    return any(
        found.get(task, Progress(update)).parts_written < count
        for task, count in parts
        if task in reports and lane[0] in reports[task].sessions
    )


def _warn(problem: str) -> None:
    advice = "HEADRACE_CLUSTER_WAIT sets how long."
    get_logger().warning("%s, and this checkpoint may mix steps. %s", problem, advice)
