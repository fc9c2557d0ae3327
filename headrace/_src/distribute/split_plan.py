"""Running a step that has several parts.

The client starts each part of another task with one call. A Send is one of that call's results and
a Recv one of its arguments, so Ray takes a value straight to the part that needs it.
"""

from __future__ import annotations

import itertools
import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

from headrace._src.compiler.instruction import Schedule
from headrace._src.core import confinement, errors, waiting
from headrace._src.distribute import holding, read_ahead
from headrace._src.distribute.partitioning import Part
from headrace._src.distribute.task import Step
from headrace._src.runtime.plan import Plan

LocalPart = Callable[[Mapping[int, Any], float | None], Mapping[int, Any]]
"""From the values that a part receives to those that it sends, by slot."""

_LOOK_SECONDS = 0.05

_steps = itertools.count()


class Pending(Protocol):
    """What a remote part will send."""

    def result(self) -> list[Any]: ...

    def has_succeeded(self, waited: float) -> bool:
        """Raises its error, if it has failed."""


class Calls(waiting.Cancellation):
    """A step's calls to other tasks. Once one has failed or must, the step's waits end.

    Ray passes a failure on only when all of a call's arguments have come, and one may never come.
    """

    def __init__(self, parts: Mapping[Part, RemotePart]) -> None:
        super().__init__()
        self.unstarted = dict(parts)
        self.pending: dict[tuple[Part | None, Part | None], Any] = {}
        """What has been sent and not yet taken, by its route."""
        self.watched: dict[Part, Pending] = {}
        self.failure: errors.OpError | None = None
        self._start = self._looked_at = time.monotonic()

    def check(self) -> None:
        if self.failure is None and (now := time.monotonic()) - self._looked_at >= _LOOK_SECONDS:
            self._looked_at = now
            try:
                self._look(now - self._start)
            except errors.OpError as error:
                self.failure = error
                self.cancel("Another part of the step has failed.")
        super().check()

    def _look(self, waited: float) -> None:
        for part, call in list(self.watched.items()):
            if call.has_succeeded(waited):
                self.watched.pop(part, None)
        for remote in self.unstarted.values():
            remote.check_task(waited)


class RemotePart(Protocol):
    def carry(self, first: Any) -> None: ...

    def prepare(self) -> None:
        """Registers the part with its task, the first time."""

    def start(
        self, step: Step, timeout: float | None, granted: Any, received: list[Any]
    ) -> list[Any]:
        """Gives the sends. Each, like each of `received`, is a list of values or a Pending.

        If none is to the client, one more Pending may follow, which only tells of a failure.
        """

    def check_task(self, waited: float) -> None:
        """Raises UnavailableError if its task has died or is frozen."""

    def cancel(self, step: Step) -> None: ...


class Routes:
    """What goes from where to where. None stands for the client, with all of its own parts."""

    def __init__(self, schedule: Schedule, parts: Sequence[Part], remote: set[Part]) -> None:
        self.slots: dict[tuple[Part | None, Part | None], list[int]] = defaultdict(list)
        for part in parts:
            for source, slots in part.sources.items():
                ends = source if source in remote else None, part if part in remote else None
                if ends != (None, None):
                    self._add(ends, slots)
        for part in filter(remote.__contains__, parts):
            fetched = [slot for slot in part.schedule.fetches if slot in schedule.fetches]
            if fetched or not self.targets(part):  # The step is over when all its parts are.
                self._add((part, None), fetched)

    def _add(self, ends: tuple[Part | None, Part | None], slots: list[int]) -> None:
        self.slots[ends] = sorted({*self.slots[ends], *slots})

    def sources(self, part: Part | None) -> list[Part | None]:
        return [source for source, target in self.slots if target is part]

    def targets(self, part: Part | None) -> list[Part | None]:
        return [target for source, target in self.slots if source is part]


class SplitPlan(Plan):
    def __init__(
        self,
        schedule: Schedule,
        local: Mapping[Part, LocalPart],
        remote: Mapping[Part, RemotePart],
        parts: Sequence[Part],
        routes: Routes,
        closing: waiting.Cancellation,
    ) -> None:
        self.parts = parts
        self.updater: holding.Updater | None = None
        self._local, self._remote, self._closing = local, remote, closing
        self.instructions, self._fetches = schedule.instructions, schedule.fetches
        self._constants = {
            x: schedule.constants[x] for x in schedule.fetches if x in schedule.constants
        }
        self._routes = routes.slots
        self._ends = {part: (routes.sources(part), routes.targets(part)) for part in remote}
        for first, last in read_ahead.pairs([part for part in parts if part in remote]):
            remote[last].carry(remote[first])
        last_use = {x: part for part in parts for slots in part.sources.values() for x in slots}
        self._spent = {
            part: [x for x, user in last_use.items() if user is part and x not in schedule.fetches]
            for part in parts
        }

    def compute(self, feeds: list[Any], deadline: float | None = None) -> list[Any]:
        values = dict(enumerate(feeds)) | self._constants
        run: Any = (self._run,) if self.updater is None else (self.updater.run, self._run)
        waiting.call_limited(*run, values, deadline, deadline=deadline, cancellation=self._closing)
        return [values[slot] for slot in self._fetches]

    def _run(self, values: dict[int, Any], deadline: float | None) -> None:
        if self._closing.reason is not None:
            raise errors.AbortedError(None, None, "The session's cluster has been reset.")
        for remote in self._remote.values():
            remote.prepare()
        step, calls = (next(_steps), holding.thread.update), Calls(self._remote)
        try:
            waiting.call_limited(self._run_parts, step, values, calls, deadline, cancellation=calls)
        except BaseException as error:
            for remote in self._remote.values():
                remote.cancel(step)
            if calls.failure is not None and isinstance(error, errors.OpError):
                raise calls.failure from None
            raise

    def _run_parts(
        self, step: Step, values: dict[int, Any], calls: Calls, deadline: float | None
    ) -> None:
        for part in self.parts:
            if part in self._remote:
                self._start(part, step, values, calls, deadline)
            else:
                self._collect([(source, None) for source in part.sources], values, calls)
                self._run_here(part, values, deadline)
        self._collect(list(calls.pending), values, calls)

    def _run_here(self, part: Part, values: dict[int, Any], deadline: float | None) -> None:
        received = {slot: values[slot] for slots in part.sources.values() for slot in slots}
        for slot in self._spent[part]:  # A variable's value that is held is copied to be updated.
            del values[slot]
        values.update(self._local[part](received, deadline))

    def _start(
        self, part: Part, step: Step, values: dict[int, Any], calls: Calls, deadline: float | None
    ) -> None:
        sources, targets = self._ends[part]
        received = [
            [values[slot] for slot in self._routes[None, part]]
            if x is None
            else calls.pending.pop((x, part))
            for x in sources
        ]
        timeout = None if deadline is None else deadline - time.monotonic()
        sent = calls.unstarted.pop(part).start(step, timeout, confinement.granted(), received)
        routes = [(part, target) for target in targets]
        calls.pending.update(zip(routes, sent[: len(routes)], strict=True))
        if type(sign := calls.pending.get((part, None), sent[-1])) is not list:
            calls.watched[part] = sign

    def _collect(self, routes: list[Any], values: dict[int, Any], calls: Calls) -> None:
        for route in routes:
            if route in calls.pending:
                calls.watched.pop(route[0], None)
                if type(arrived := calls.pending.pop(route)) is not list:
                    arrived = arrived.result()
                values.update(zip(self._routes[route], arrived, strict=True))

    def __str__(self) -> str:
        lines = []
        for part in self.parts:
            received = [slot for slots in part.sources.values() for slot in slots]
            lines.append(f"part on {part.device}: Recv {received}, Send {part.schedule.fetches}")
            lines += [f"  {instruction}" for instruction in part.schedule.instructions]
        return "\n".join(lines)
