"""What makes a training step one message to a parameter server on this machine, and not two.

The reply to a step's last part brings what the next step's first part would read. The task counts
the calls that it finishes, in memory that its clients can see. If the count has not moved when the
next step starts, no one has been told of a later state, and so those values are the task's own.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from headrace._src.compiler.instruction import ControlInstruction
from headrace._src.core import devices, errors, locks
from headrace._src.distribute import envelopes
from headrace._src.distribute.partitioning import Part
from headrace._src.graph.registry import Effect

Sends = list[list[Any]]


class Reading(NamedTuple):
    calls: int
    sends: Sends | None
    """None if the client asked only for the count."""


def count_in(window: envelopes.Address) -> np.ndarray:
    return envelopes.mapped(window)[:8].view(np.int64)


class CallCounter:
    """The task's side."""

    def __init__(self) -> None:
        self.window = envelopes.Window()
        self._count = count_in(self.window.address)
        self._lock = locks.new_lock()

    def add_call(self) -> int:
        """Comes before the call's reply."""
        with self._lock:
            self._count[0] = count = self._count.item() + 1
        return count

    def take_reading(self, read: Callable[[], Sends] | None) -> Reading | None:
        before = self._count.item()
        if read is None:
            return Reading(before, None)
        try:
            sends = read()
        except errors.OpError:
            return None  # The step that it belongs to will meet the error, if there is one.
        return Reading(before + 1, sends) if self.add_call() == before + 1 else None


class KeptReading:
    """The client's side, for one part."""

    def __init__(self, count: np.ndarray) -> None:
        self.is_wanted = False
        """Whether the last reading was in time. So a job that cannot gain copies nothing more."""
        self._count = count
        self._readings: deque[Reading | None] = deque(maxlen=1)
        self.keep = self._readings.append

    def take(self) -> Sends | None:
        """What the part would send now, if that is known."""
        try:
            reading = self._readings.pop()
        except IndexError:
            reading = None
        self.is_wanted = reading is not None and reading.calls == self._count.item()
        return reading.sends if reading is not None and self.is_wanted else None


def pairs(remote: Sequence[Part]) -> Iterator[tuple[Part, Part]]:
    """Each task's first part, if it can be read ahead, with its last."""
    by_task: dict[str, list[Part]] = {}
    for part in remote:
        by_task.setdefault(devices.task_of(part.device), []).append(part)
    for first, *later in by_task.values():
        if later and not first.sources and all(map(_only_reads, first.schedule.instructions)):
            yield first, later[-1]


def _only_reads(instruction: Any) -> bool:
    if isinstance(instruction, ControlInstruction) or instruction.waits:
        return False
    definition = instruction.definition
    return definition.name == "ReadVariableOp" or (
        definition.effect is Effect.PURE and instruction.compiles
    )
