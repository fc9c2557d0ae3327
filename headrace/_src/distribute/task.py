"""What one task keeps: its variables and other state, and each session's registered parts."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

from headrace._src.compiler.instruction import Schedule
from headrace._src.compiler.places import NO_GPUS, Gpus
from headrace._src.core import confinement, errors, locks, waiting
from headrace._src.distribute import holding
from headrace._src.distribute.gate import Gate, Turnstile, Update
from headrace._src.distribute.meeting import Meeting
from headrace._src.graph.cells import Cell
from headrace._src.graph.operation import Operation
from headrace._src.graph.sharing import SharedName, cell_in
from headrace._src.runtime.compiled import Arenas
from headrace._src.runtime.plan import Plan

_REMEMBERED_STEPS = 1024
"""A step's cancellation may arrive before the step does."""

Step = tuple[int, Update | None]
"""A run of a plan: its number, and the update that it belongs to."""


class PartPlan(Plan):
    """The plan of a part, whose inputs are not in the first slots."""

    def __init__(self, turnstile: Turnstile, *arguments: Any, gpus: Gpus) -> None:
        super().__init__(*arguments, guard=turnstile.guard, gpus=gpus)  # type: ignore[misc]
        self._turnstile = turnstile

    def compute_from(
        self, values: Mapping[int, Any], deadline: float | None, update: Update | None = None
    ) -> dict[int, Any]:
        slots = list(self._later_slots)
        for slot, value in values.items():
            slots[slot] = value
        self._turnstile.run(self._run_stages, slots, deadline, update or holding.thread.update)
        return {slot: slots[slot] for slot in self._fetches}


class Registration(NamedTuple):
    """A part, as a task that is in another process is told of it."""

    device: str
    schedule: Schedule
    keys: Mapping[int, Hashable]
    receives: Sequence[Sequence[int]]
    sends: Sequence[Sequence[int]]
    reply: int | None
    """Which of the sends is to the client."""


class TaskSession:
    """One session's share of a task."""

    def __init__(self, task: Task, threads: int) -> None:
        self.closing = waiting.Cancellation()
        self.parts: dict[int, tuple[PartPlan, Registration]] = {}
        self._task = task
        self._threads = threads
        self._cells: dict[Hashable, Cell] = {}
        self._arenas = Arenas()

    def cell(self, key: Hashable, op: Operation, device: str) -> Cell:
        """State with a SharedName outlives sessions. Any other key is private to this one."""
        cells = self._task.shared if isinstance(key, SharedName) else self._cells
        with self._task.lock:
            cell = cell_in(cells, key, op, device)
            cell.is_served = self._task.is_served and cells is self._task.shared
        return cell

    def bind(self, cell: Cell) -> None:
        """Takes in a cell that exists already, which is its own key."""
        self._cells[cell] = cell

    def plan(
        self,
        device: str,
        schedule: Schedule,
        keys: Mapping[int, Hashable],
        gpus: Gpus = NO_GPUS,
    ) -> PartPlan:
        cells = {slot: self.cell(keys[slot], op, device) for slot, op in schedule.states.items()}
        turnstile = Turnstile(self._task.gate, schedule, self.closing)
        shared = self._threads, self._arenas, self.closing
        return PartPlan(turnstile, schedule, cells, *shared, gpus=gpus)

    def close(self, reason: str) -> None:
        self.closing.cancel(reason)
        self.parts, self._cells, self._arenas = {}, {}, Arenas()


class Task:
    """Its public methods are the messages that it takes. A session's key is (client, number)."""

    def __init__(self, name: str, is_served: bool = False) -> None:
        self.name = name
        self.is_served = is_served
        """Whether all of its sessions are in other processes, and so get copies of its values."""
        self.shared: dict[Any, Cell] = {}
        self.lock = locks.new_lock()
        self.gate = Gate()
        self._meeting = Meeting()
        self._sessions: dict[tuple[str, int], TaskSession] = {}
        self._steps: WeakValueDictionary[Hashable, waiting.Cancellation] = WeakValueDictionary()
        self._cancelled: deque[waiting.Cancellation] = deque(maxlen=_REMEMBERED_STEPS)

    def open(self, session: tuple[str, int], threads: int) -> None:
        self._sessions[session] = TaskSession(self, threads)
        self.gate.open(session)

    def session(self, key: tuple[str, int]) -> TaskSession:
        if (found := self._sessions.get(key)) is None:
            problem = f"{self.name} no longer has this session: it was closed or reset."
            raise errors.AbortedError(None, None, problem)
        return found

    def register(self, key: tuple[str, int], number: int, part: Registration) -> None:
        session = self.session(key)
        session.parts[number] = session.plan(part.device, part.schedule, part.keys), part

    def forget(self, key: tuple[str, int], number: int) -> None:
        if (session := self._sessions.get(key)) is not None:
            session.parts.pop(number, None)

    def run(
        self,
        key: tuple[str, int],
        number: int,
        step: Step,
        timeout: float | None,
        granted: Sequence[Any],
        *received: Sequence[Any],
    ) -> list[list[Any]]:
        """Gives a list of values for each of the part's sends."""
        plan, part = self.session(key).parts[number]
        values = {
            slot: value
            for slots, group in zip(part.receives, received, strict=True)
            for slot, value in zip(slots, group, strict=True)
        }
        deadline = None if timeout is None else time.monotonic() + timeout
        with confinement.granting(granted):
            made = waiting.call_limited(
                plan.compute_from, values, deadline, step[1], cancellation=self._step(key, step)
            )
        return [[made[slot] for slot in slots] for slots in part.sends]

    def cancel(self, key: tuple[str, int], step: Step) -> None:
        cancellation = self._step(key, step)
        cancellation.cancel("The step was cancelled.")
        self._cancelled.append(cancellation)

    def close(self, key: tuple[str, int]) -> None:
        if (session := self._sessions.pop(key, None)) is not None:
            session.close("The Session was closed.")
            self.gate.close(key)

    def ping(self) -> None:
        """Its answer shows that the task is not frozen."""

    def is_filled(self) -> bool:
        """Whether any of its variables has a value."""
        with self.lock:
            return any(cell.layout is not None for cell in self.shared.values())

    def at_gate(self, method: str, *arguments: Any) -> Any:
        return getattr(self.gate, method)(*arguments)

    def read(self, key: SharedName) -> Any:
        with (cell := self.shared[key]).lock:
            return cell.read()

    def write(self, key: SharedName, name: str, device: str, value: Any) -> None:
        with self.lock:
            cell = self.shared.setdefault(key, Cell(name, value.dtype, None, device))
        with cell.lock:
            cell.is_served = self.is_served
            cell.write(value)

    def discard(self, key: SharedName) -> None:
        with self.lock:
            self.shared.pop(key, None)

    def swap(self, client: str, name: str, index: int, messages: Sequence[Any]) -> list[Any]:
        return self._meeting.swap(client, name, index, messages)

    def leave(self, client: str, reason: str, linger: float) -> None:
        self._meeting.leave(client, reason, linger)

    def lose(self, client: str) -> None:
        """Ends a dead client's waits, which would otherwise take what is meant for the living."""
        self._meeting.leave(client, "has died or cannot be reached.")
        for name in [name for name in list(self.shared) if name.container == client]:
            self.discard(name)  # They were its eager variables.
        for key in [key for key in list(self._sessions) if key[0] == client]:
            self.close(key)

    def reset(self, containers: Sequence[str]) -> None:
        for key in list(self._sessions):
            self.close(key)
        with self.lock:
            for name in list(self.shared):
                if name.container in containers:
                    del self.shared[name]

    def _step(self, key: tuple[str, int], step: Step) -> waiting.Cancellation:
        with self.lock:
            return self._steps.setdefault((key, step), waiting.Cancellation())
