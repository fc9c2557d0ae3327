"""A step in which one op may wait for another that the graph does not order before it.

An enqueue and a dequeue, say, or dequeues from two queues that one producer fills. The step is cut
into parts, each of which can be held up only by what it depends on. The caller runs them in order,
and another thread takes the next ready part only while one stalls.
"""

from __future__ import annotations

import dataclasses
import functools
import threading
from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

from headrace._src.compiler import staging
from headrace._src.compiler.instruction import Instruction, Schedule
from headrace._src.core import confinement, waiting
from headrace._src.runtime.tiers import Environment, Stages

Sources = dict[Instruction, set[Instruction]]


class _Part(NamedTuple):
    stages: Stages
    after: set[Stages]


def stages_of(environment: Environment) -> Stages | SideBySide:
    """What runs a schedule."""
    schedule = environment.schedule
    waiters = [instruction for instruction in schedule.instructions if instruction.waits]
    if len(waiters) > 1:
        sources = _sources(schedule)
        behind = _waiters_behind(sources)
        if any(len(behind[waiter]) < position for position, waiter in enumerate(waiters)):
            return SideBySide(environment, sources, behind)
    return Stages(environment)


def _sources(schedule: Schedule) -> Sources:
    """What each instruction follows. Using the same queue does not order two."""
    unordered = {slot for i in schedule.instructions for slot in i.waited_states}
    edges = staging.edges_of(schedule, unordered)
    return {instruction: {source for source, _ in found} for instruction, found in edges}


def _waiters_behind(sources: Sources) -> dict[Instruction, frozenset[Instruction]]:
    behind: dict[Instruction, frozenset[Instruction]] = {}
    for instruction, direct in sources.items():
        waiters = frozenset(source for source in direct if source.waits)
        behind[instruction] = waiters.union(*(behind[source] for source in direct))
    return behind


def _up_to_waiters(sources: Sources) -> set[Instruction]:
    found = {instruction for instruction in sources if instruction.waits}
    for instruction in reversed(sources):
        if instruction in found:
            found |= sources[instruction]
    return found


class SideBySide:
    def __init__(
        self,
        environment: Environment,
        sources: Sources,
        behind: dict[Instruction, frozenset[Instruction]],
    ) -> None:
        early = _up_to_waiters(sources)
        groups: dict[Hashable, list[Instruction]] = defaultdict(list)
        for instruction in filter(early.__contains__, sources):
            groups[instruction if instruction.waits else behind[instruction]].append(instruction)
        made = [(_stages_for(group, environment), group) for group in groups.values()]
        home = {instruction: stages for stages, group in made for instruction in group}
        self._parts = [
            _Part(stages, {home[source] for i in group for source in sources[i]} - {stages})
            for stages, group in made
        ]
        # What no wait depends on stays whole, so that it compiles as it would have.
        self._rest = _stages_for([i for i in sources if i not in early], environment, is_last=True)
        every = [*(part.stages for part in self._parts), self._rest]
        self.stages = [stage for stages in every for stage in stages.stages]
        self.runners = [runner for stages in every for runner in stages.runners]

    def run(self, slots: list[Any], deadline: float | None) -> None:
        _Run(self._parts, slots, deadline).finish()
        self._rest.run(slots, deadline)


def _stages_for(
    instructions: list[Instruction], environment: Environment, is_last: bool = False
) -> Stages:
    whole = environment.schedule
    others = set() if is_last else set(whole.instructions) - set(instructions)
    kept = [*whole.fetches, *(slot for other in others for slot in other.inputs)]
    part = dataclasses.replace(whole, instructions=instructions, fetches=kept)
    return Stages(dataclasses.replace(environment, schedule=part))


class _Run:
    def __init__(self, parts: Sequence[_Part], slots: list[Any], deadline: float | None) -> None:
        self._left = list(parts)
        self._done: set[Stages] = set()
        self._slots, self._deadline = slots, deadline
        self._lock = threading.Lock()
        self._threads: list[threading.Thread] = []
        self._failures: list[BaseException] = []
        self._abandoned = waiting.Cancellation()
        self._limits = waiting.current_limits()

    def finish(self) -> None:
        try:
            self._work(self._take())
            self._join()
        except BaseException as error:
            self._fail(error)
            self._join()
            if not isinstance(error, Exception):
                raise
        if self._failures:
            raise self._failures[0]

    def _take(self) -> _Part | None:
        with self._lock:
            for position, part in enumerate(self._left):
                if part.after <= self._done and not self._failures:
                    return self._left.pop(position)
        return None

    def _work(self, part: _Part | None) -> None:
        while part is not None:
            run = functools.partial(part.stages.run, self._slots, self._deadline)
            waiting.call_limited(run, cancellation=self._abandoned, on_stall=self._add_thread)
            with self._lock:
                self._done.add(part.stages)
            part = self._take()

    def _add_thread(self, waited: float) -> None:
        if (part := self._take()) is not None:
            work = confinement.sealed.seal, self._help, part
            thread = threading.Thread(None, confinement.call_sealed, "headrace step", work)
            thread.daemon = True
            thread.start()
            self._threads.append(thread)

    def _help(self, part: _Part) -> None:
        waiting.adopt_limits(self._limits)
        try:
            self._work(part)
        except BaseException as error:
            self._fail(error)

    def _fail(self, error: BaseException) -> None:
        self._failures.append(error)
        self._abandoned.cancel("Another op of the step has failed.")

    def _join(self) -> None:
        for thread in self._threads:  # Only a live thread adds to the list.
            thread.join()
