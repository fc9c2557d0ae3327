"""Running a function once for each of a process's replicas, which take turns.

The first replica is the calling thread. Each other has a thread, only so that it can pause in
`merge_call`, and no two ever run at once. So they build one graph, always in the same order.
"""

from __future__ import annotations

import contextlib
import contextvars
import functools
import queue
import threading
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from headrace._src.distribute.strategies.values import regroup, select
from headrace._src.frontend import variable_creation, variable_scope
from headrace._src.graph import defaults, recording
from headrace._src.graph.building import graph_of
from headrace._src.graph.default_graph import executing_eagerly_outside_functions


class _Paused(NamedTuple):
    arguments: Any


class _Returned(NamedTuple):
    result: Any


class _Abandoned(BaseException):
    """Unwinds a paused replica when another has failed."""


class _Follower:
    """A replica other than the first."""

    def __init__(self, work: Callable[[], Any]) -> None:
        self._reports: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._answers: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._thread = threading.Thread(
            target=contextvars.copy_context().run,
            args=(self._live, _in_these_scopes(work)),
            name="headrace replica",
            daemon=True,
        )
        self.answer: Any = None
        """What its `merge_call` is to return."""

    def _live(self, work: Callable[[], Any]) -> None:
        try:
            self._reports.put(_Returned(work()))
        except BaseException as error:
            self._reports.put(error)

    def advance(self, expected: type) -> Any:
        """Lets it run until it pauses or returns, and gives what it reports."""
        self._answers.put(self.answer) if self._thread.ident else self._thread.start()
        report = self._reports.get()
        if isinstance(report, BaseException):
            raise report
        if not isinstance(report, expected):
            raise RuntimeError("Some replicas made a different number of merge_call()s.")
        return report[0]  # type: ignore[index]

    def pause(self, arguments: Any) -> Any:
        self._reports.put(_Paused(arguments))
        if (answer := self._answers.get()) is _Abandoned:
            raise _Abandoned
        return answer

    def end(self) -> None:
        if self._thread.ident:
            self._answers.put(_Abandoned)
            self._thread.join()


def _in_these_scopes(work: Callable[[], Any]) -> Callable[[], Any]:
    """`work`, to be called on another thread as if from here."""
    graphs, recorders = list(defaults.graphs.items), list(recording.active.recorders)
    graph, creators = graph_of(), variable_creation.creators()
    scopes = dict(vars(graph._scopes))
    take_position = variable_scope.position_for_replica(not executing_eagerly_outside_functions())

    def call() -> Any:
        defaults.graphs.items, recording.active.recorders = graphs, recorders
        vars(graph._scopes).update(scopes)
        take_position()
        with contextlib.ExitStack() as stack:
            for creator in creators:
                stack.enter_context(variable_creation.variable_creator_scope(creator))
            return work()

    return call


class Turns:
    """One call of `work(index)` for each replica."""

    def __init__(self, count: int, work: Callable[[Turns, int], Any]) -> None:
        self._work = functools.partial(work, self)
        self._followers = [_Follower(functools.partial(self._work, n)) for n in range(1, count)]
        self._graph, self._recorders = graph_of(), list(recording.active.recorders)
        self._devices = self._graph._scopes.devices

    def run(self) -> Any:
        try:
            return regroup([self._work(0), *self._advance(_Returned)])
        finally:
            for follower in self._followers:
                follower.end()

    @property
    def can_meet(self) -> bool:
        """Whether the running replica is in the graph that they all started in."""
        return not self._followers or graph_of() is self._graph

    def merge(self, index: int, function: Callable[[Any], Any], arguments: Any) -> Any:
        """Calls the first replica's `function` once, on all the replicas' `arguments`."""
        if not self._followers:
            return select(0, function(arguments))
        if not self.can_meet:
            raise RuntimeError(
                "The replicas cannot meet inside a branch, a loop or a nested tf.function. Move "
                "the merge_call, all_reduce, apply_gradients or update of a mirrored variable out "
                "of it, or put strategy.run inside it."
            )
        if index:
            return self._followers[index - 1].pause(arguments)
        merged = regroup([arguments, *self._advance(_Paused)])
        # The first replica's tapes must not see the others' values, nor its device get the work.
        with recording.paused(), self._graph._setting(devices=self._devices):
            recording.active.recorders += self._recorders
            result = function(merged)
        for number, follower in enumerate(self._followers, 1):
            follower.answer = select(number, result)
        return select(0, result)

    def _advance(self, expected: type) -> Sequence[Any]:
        return [follower.advance(expected) for follower in self._followers]
