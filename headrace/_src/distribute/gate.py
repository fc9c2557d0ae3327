"""A task's side of a checkpoint that is a cut: the gate that writes to its variables go through.

An update is one run of a session that writes variables. The gate is open to any number at once, and
only notes how far each thread's latest has come. While a saver holds it (see holding.py), it admits
just those that the saver names.
"""

from __future__ import annotations

import dataclasses
import functools
import time
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any, NamedTuple

from headrace._src.compiler.instruction import Instruction, Schedule
from headrace._src.compiler.staging import Stage
from headrace._src.core import waiting
from headrace._src.graph.operation import Operation
from headrace._src.graph.registry import Effect
from headrace._src.runtime.transfers import Run

SessionKey = tuple[str, int]
Lane = tuple[SessionKey, int]
"""One thread's use of a session. Its updates follow each other, so only the last can be partial."""
Update = tuple[Lane, int, tuple[tuple[str, int], ...]]
"""Its lane, its number, and how many of its parts write on each task. A plain tuple ships fast."""

_STUCK_SECONDS = 1
"""An update that waits this long between two writes may be waiting for one that is held."""
_FRESH_SECONDS = 0.25


@dataclasses.dataclass
class Progress:
    """Of one update on one task."""

    update: Update
    has_begun: bool = False
    parts_written: int = 0
    stages_running: int = 0
    is_at_gate: bool = False
    is_over: bool = False
    stuck_at: float | None = None


class Report(NamedTuple):
    sessions: set[SessionKey]
    lanes: dict[Lane, Progress]


class _Hold(NamedTuple):
    admitted: Collection[Update]
    until: float


class Gate:
    def __init__(self) -> None:
        self._changed = waiting.new_condition()
        self._sessions: set[SessionKey] = set()
        self._lanes: dict[Lane, Progress] = {}
        self._holds: dict[Lane, _Hold] = {}
        self._released: dict[Lane, int] = {}
        """Each saver's last hold, since a message may arrive after the one that ends it."""

    def open(self, session: SessionKey) -> None:
        with self._changed:
            self._sessions.add(session)

    def close(self, session: SessionKey) -> None:
        tables: list[dict[Lane, Any]] = [self._lanes, self._holds, self._released]
        with self._changed:
            self._sessions.discard(session)
            for table in tables:
                for lane in [lane for lane in table if lane[0] == session]:
                    del table[lane]
            self._changed.notify_all()

    # A saver's messages

    def hold(self, lane: Lane, number: int, admitted: Collection[Update], seconds: float) -> Report:
        """Admits only these updates from now on, for at most `seconds`."""
        with self._changed:
            now = time.monotonic()
            if lane[0] in self._sessions and number > self._released.get(lane, -1):
                self._holds[lane] = _Hold(admitted, now + seconds)
                self._changed.notify_all()
            lanes = {key: dataclasses.replace(x) for key, x in self._lanes.items()}
            for progress in lanes.values():
                if progress.stuck_at is not None and now - progress.stuck_at > _FRESH_SECONDS:
                    progress.stuck_at = None
            return Report(set(self._sessions), lanes)

    def release(self, lane: Lane, number: int) -> None:
        with self._changed:
            if lane[0] in self._sessions and number > self._released.get(lane, -1):
                self._released[lane] = number
                self._holds.pop(lane, None)
                self._changed.notify_all()

    # An update's side

    def end(self, update: Update) -> None:
        """For one that has failed, or whose parts could not be counted beforehand."""
        with self._changed:
            self._progress(update).is_over = True

    def enter(
        self, update: Update, deadline: float | None, closing: waiting.Cancellation
    ) -> Progress:
        with self._changed:
            progress = self._progress(update)
            if self._holds:
                progress.is_at_gate = True
                wait = waiting.wait_until, self._changed, lambda: self._admits(update)
                waiting.call_limited(*wait, deadline=deadline, cancellation=closing)
                progress.is_at_gate = False
            progress.has_begun, progress.stuck_at = True, None
            progress.stages_running += 1
            return progress

    def leave(self, progress: Progress, stages_left: list[int]) -> None:
        with self._changed:
            stages_left[0] -= 1
            progress.stages_running -= 1
            progress.parts_written += not stages_left[0]

    def note_wait(self, update: Update, seconds: float) -> None:
        with self._changed:
            progress = self._progress(update)
            if seconds >= _STUCK_SECONDS and not progress.is_at_gate:
                progress.stuck_at = time.monotonic()

    def _admits(self, update: Update) -> bool:
        now = time.monotonic()
        return all(update in x.admitted or now > x.until for x in self._holds.values())

    def _progress(self, update: Update) -> Progress:
        """Of an update that its lane has left behind, it is one that no one looks at."""
        lane, number, _ = update
        known = self._lanes.get(lane)
        if known is not None and known.update[1] >= number:
            return known if known.update[1] == number else Progress(update)
        fresh = Progress(update)
        if lane[0] in self._sessions:
            self._lanes[lane] = fresh
        return fresh


def written_variables(
    instructions: Iterable[Instruction], owners: Mapping[int, Operation]
) -> list[Operation]:
    """Tables count as variables. Queues, iterators and random streams do not."""
    written = (owners[slot] for i in instructions for slot in i.written_states)
    return [x for x in written if x.definition.effect is Effect.VARIABLE and not x.definition.waits]


class Turnstile:
    """Takes a part through the gate stage by stage, since it may wait in a queue between them."""

    def __init__(self, gate: Gate, schedule: Schedule, closing: waiting.Cancellation) -> None:
        self._gate, self._owners, self._closing = gate, schedule.states, closing
        self._waits = any(instruction.waits for instruction in schedule.instructions)
        self._stages = 0

    def guard(self, stage: Stage, run: Run) -> Run:
        if not written_variables(stage.instructions, self._owners):
            return run
        self._stages += 1

        def guarded(slots: list[Any], deadline: float | None) -> None:
            update, stages_left = slots[-1]
            if update is None:
                return run(slots, deadline)
            progress = self._gate.enter(update, deadline, self._closing)
            try:
                run(slots, deadline)
            finally:
                self._gate.leave(progress, stages_left)

        return guarded

    def run(
        self, stages: Run, slots: list[Any], deadline: float | None, update: Update | None
    ) -> None:
        """The update rides in one more slot, since stages may run on other threads."""
        slots.append((update, [self._stages]))
        if update is None or not self._waits:
            return stages(slots, deadline)
        on_stall: Callable[[float], None] = functools.partial(self._gate.note_wait, update)
        waiting.call_limited(stages, slots, deadline, on_stall=on_stall)
