"""Tracing Case and While into Control nodes.

A history is an array with a row for each iteration. Where a loop's length depends on data, the
array's length is a guess.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from headrace._src.compiler.instruction import ControlInstruction, Subroutine
from headrace._src.graph.list_values import DenseList, contents, zeros_like
from headrace._src.ir import build, control, guesses, nodes, primitives
from headrace._src.ir.control import OpenBody
from headrace._src.ir.nodes import Node
from headrace._src.ir.scalar_functions import NotTraceableError
from headrace._src.ir.tracer import Tracer, as_node

_FIRST_GUESS = 64


class Recorder(Protocol):
    def call(self, subroutine: Subroutine, values: Sequence[Any]) -> list[Any]:
        """The subroutine's results, then its histories' items."""


def _like(value: Any, array: Any) -> Any:
    return DenseList(value.length, array, value.depth) if isinstance(value, DenseList) else array


class _Carried:
    """The arrays that the bodies of one Control node change. The first is its selector."""

    def __init__(self, selector: Any) -> None:
        self._start = nodes.Input((), (), np.dtype(bool)).serial
        self.initial: list[Node] = []
        self.parameters: list[Node] = []
        self.places: dict[int, int] = {}
        """The place among these of each of the op's outputs that is one."""
        if selector.size != 1:
            raise NotTraceableError("a condition that is not a scalar")
        self.add(build.reshape(as_node(selector), ()))

    def add(self, initial: Node) -> int:
        self.initial.append(initial)
        self.parameters.append(nodes.Input((), initial.shape, initial.dtype))
        return len(self.initial) - 1

    def add_output(self, position: int, initial: Node) -> int:
        self.places[position] = self.add(initial)
        return self.places[position]

    def update(self, position: int, value: Any, what: str) -> dict[int, Node]:
        node, parameter = as_node(value), self.parameters[position]
        if node.shape != parameter.shape:
            raise NotTraceableError(f"{what} has shapes {parameter.shape} and {node.shape}")
        return {} if node is parameter or node.size == 0 else {position: node}

    def is_outside(self, node: Node) -> bool:
        return node.serial < self._start

    def is_fixed(self, value: Any) -> bool:
        """Whether a value that a body gave can be had without running the body."""
        array, _ = contents(value)
        if not isinstance(array, Tracer) or array.size == 0:
            return True
        node = build.behind_views(array.node)
        return self.is_outside(node) or isinstance(node, nodes.Constant)

    def enter_states(self, states: Sequence[Any]) -> dict[int, Any]:
        if not all(state.initialized for state in states):
            raise NotTraceableError("a variable that is first given a value inside control flow")
        return {self.add(state.node): state for state in states}

    def reset_states(self, states: dict[int, Any]) -> None:
        for position, state in states.items():
            state.node = self.parameters[position]

    def state_updates(self, states: dict[int, Any]) -> dict[int, Node]:
        updates: dict[int, Node] = {}
        for position, state in states.items():
            updates |= self.update(position, state.read(), "a variable")
        return updates

    def close(
        self, bodies: Sequence[OpenBody], states: dict[int, Any], outputs: list[Any], repeats: bool
    ) -> list[Any]:
        """Makes the node, and gives `outputs` with its results in their places."""
        node = control.close(self.initial, self.parameters, bodies, self.is_outside, repeats)
        if repeats or any(body.checks for body in bodies):
            primitives.recorded_checks.get().append(node)
        for place, state in states.items():
            state.node = control.result(node, place)
        for position, place in self.places.items():
            outputs[position] = _like(outputs[position], Tracer(control.result(node, place)))
        return outputs


# Case


def trace_case(recorder: Recorder, case: ControlInstruction, values: Sequence[Any]) -> list[Any]:
    index, branches = values[0], case.subroutines
    if isinstance(index, Tracer):
        return _CaseTrace(recorder, case, values).finish()
    branch = branches[index if 0 <= index < len(branches) else -1]
    results = recorder.call(branch, values)
    outputs = results[: branch.result_count]
    outputs += [DenseList(1, None)] * (len(case.outputs) - len(outputs))
    for position, item in branch.with_histories(results):
        outputs[position] = DenseList.repeating(1, item)
    return outputs


class _CaseTrace:
    def __init__(self, recorder: Recorder, case: ControlInstruction, values: Sequence[Any]) -> None:
        self._branches = case.subroutines
        self._carried = carried = _Carried(values[0])
        self._states = carried.enter_states([values[position] for position in case.written_inputs])
        self._outputs: list[Any] = [DenseList(1, None)] * len(case.outputs)
        self._results: list[list[Any]] = []
        self._bodies: list[OpenBody] = []
        for branch in self._branches:
            carried.reset_states(self._states)
            with primitives.recording_checks() as checks:
                self._results.append(recorder.call(branch, values))
            self._bodies.append(OpenBody(carried.state_updates(self._states), checks))

    def finish(self) -> list[Any]:
        for position in range(self._branches[0].result_count):
            self._merge(position, [results[position] for results in self._results])
        for branch, results, body in zip(self._branches, self._results, self._bodies, strict=True):
            for position, item in branch.with_histories(results):
                self._keep_history(position, item, body)
        return self._carried.close(self._bodies, self._states, self._outputs, repeats=False)

    def _merge(self, position: int, options: list[Any]) -> None:
        carried = self._carried
        model = next((x for x in options if contents(x)[0] is not None), options[0])
        self._outputs[position] = model
        if carried.is_fixed(model) and all(_is_same(model, option) for option in options):
            return
        array, _ = contents(model)
        # A list that one branch passes on is updated by the others, and copied by none.
        lists = (x.array for x in options if isinstance(x, DenseList))
        passed = (x.node for x in lists if isinstance(x, Tracer) and carried.is_outside(x.node))
        start = next(passed, None) or nodes.Empty((), array.shape, array.dtype)
        place = carried.add_output(position, start)
        for body, option in zip(self._bodies, options, strict=True):
            given, _ = contents(option)
            given = zeros_like(array) if given is None else given
            if not (isinstance(given, Tracer) and given.node is start):
                body.updates.update(carried.update(place, given, "a result"))

    def _keep_history(self, position: int, item: Any, body: OpenBody) -> None:
        self._outputs[position] = history = DenseList.repeating(1, item)
        if not self._carried.is_fixed(item):
            array = history.array
            place = self._carried.add_output(position, nodes.Empty((), array.shape, array.dtype))
            body.updates.update(self._carried.update(place, array, "a history"))


def _is_same(first: Any, second: Any) -> bool:
    (a, _), (b, _) = contents(first), contents(second)
    if isinstance(a, Tracer) or isinstance(b, Tracer):
        return isinstance(a, Tracer) and isinstance(b, Tracer) and a.node is b.node
    if a is None or b is None:
        return a is b
    return a.shape == b.shape and a.size <= 64 and a.tobytes() == b.tobytes()


# While


def trace_while(recorder: Recorder, loop: ControlInstruction, values: Sequence[Any]) -> list[Any]:
    values = list(values)
    (first,) = recorder.call(loop.subroutines[0], values)
    while True:
        attempt = _LoopTrace(recorder, loop, values, first)
        revealed = attempt.lists_given_shapes()
        if not revealed:
            return attempt.finish()
        attempt.abandon()
        for position, items in revealed.items():
            values[position] = items.zeros()


class _LoopTrace:
    """One iteration: the body, and then the condition for the next."""

    def __init__(
        self, recorder: Recorder, loop: ControlInstruction, values: list[Any], first: Any
    ) -> None:
        self._recorder, self._loop, self._values = recorder, loop, values
        self._condition, self._body = loop.subroutines
        self._carried = carried = _Carried(first)
        self._states = carried.enter_states([values[position] for position in loop.written_inputs])
        carried.reset_states(self._states)
        self._arguments = list(values)
        for position in loop.varying:
            array, _ = contents(values[position])
            if array is not None:
                place = carried.add_output(position, as_node(array))
                parameter = Tracer(carried.parameters[place]) if array.size else array
                self._arguments[position] = _like(values[position], parameter)
        with primitives.recording_checks() as self._checks:
            self._results, self._predicate = self._iterate()

    def _iterate(self) -> tuple[list[Any], Any]:
        results, count = self._recorder.call(self._body, self._arguments), self._body.result_count
        (predicate,) = self._recorder.call(
            self._condition, results[:count] + self._arguments[count:]
        )
        return results, predicate

    def lists_given_shapes(self) -> dict[int, DenseList]:
        """The lists that came in with no item and went out with one. They need another trace."""
        unshaped = (
            position for position in self._loop.varying if position not in self._carried.places
        )
        return {n: self._results[n] for n in unshaped if self._results[n].array is not None}

    def abandon(self) -> None:
        for position, state in self._states.items():
            state.node = self._carried.initial[position]

    def finish(self) -> list[Any]:
        carried = self._carried
        updates = carried.update(
            0, self._predicate.reshape(()), "the condition"
        ) | carried.state_updates(self._states)
        for position, place in self._carried.places.items():
            array, _ = contents(self._results[position])
            array = zeros_like(carried.initial[place]) if array is None else array
            updates |= carried.update(place, array, "a loop variable")
        outputs = self._values[: self._body.result_count]
        outputs += [None] * (len(self._loop.outputs) - len(outputs))
        if self._body.histories:
            self._keep_histories(outputs, updates)
        return carried.close([OpenBody(updates, self._checks)], self._states, outputs, repeats=True)

    def _keep_histories(self, outputs: list[Any], updates: dict[int, Node]) -> None:
        carried, counter = self._carried, self._arguments[0].node
        capacity = self._capacity(updates)
        for position, item in self._body.with_histories(self._results):
            outputs[position] = DenseList.repeating(capacity, item)
            if not carried.is_fixed(item):
                row = contents(item)[0].node
                place = carried.add_output(
                    position, nodes.Empty((), (capacity, *row.shape), row.dtype)
                )
                updates[place] = build.scatter("replace", carried.parameters[place], counter, row)

    def _capacity(self, updates: dict[int, Node]) -> int:
        carried = self._carried
        initial = dict(zip(carried.parameters, carried.initial, strict=True))
        following = {carried.parameters[place]: node for place, node in updates.items()}
        bound, exact = control.most_iterations(as_node(self._predicate), initial, following)
        guess = guesses.room(self._loop, _FIRST_GUESS)
        if bound is not None and (exact or bound <= guess):
            return max(1, bound)
        self._checks.append(guesses.assumption(self._loop, as_node(self._arguments[0] < guess)))
        return guess
