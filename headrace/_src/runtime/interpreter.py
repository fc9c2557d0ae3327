"""Running a stage one NumPy kernel at a time."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from headrace._src.compiler import accounting, tracing
from headrace._src.compiler.instruction import ControlInstruction, Instruction
from headrace._src.compiler.staging import Stage
from headrace._src.core import activity, waiting
from headrace._src.core.activity import Kind, Subject
from headrace._src.core.settings import behavior
from headrace._src.graph.cells import call_locked
from headrace._src.graph.evaluation import KERNEL_ERRORS, require_finite
from headrace._src.runtime import control, replay
from headrace._src.runtime.measurements import InterpretedOp

_KEPT_RECORDINGS = 256


def check_deadline(deadline: float | None) -> None:
    if deadline is not None and time.monotonic() > deadline:
        raise waiting.deadline_exceeded()


class Interpreter:
    def __init__(
        self,
        stage: Stage,
        bodies: Mapping[Instruction, Sequence[control.Body]],
        closing: waiting.Cancellation,
        reason: Callable[[Instruction], str],
    ) -> None:
        """`reason` tells a profile why an instruction is not compiled."""
        self._stage = stage
        self._recordings: dict[tuple[Any, ...], replay.Recording | None] = {}
        """By input shapes. None for those that have come once."""
        self._reason = reason
        self._bodies = bodies
        self._closing = closing
        last_use = {
            slot: instruction
            for instruction in stage.instructions
            for slot in (*instruction.inputs, *instruction.outputs)
        }
        self._program: dict[Instruction, list[int]] = {i: [] for i in stage.instructions}
        temporaries = {slot for i in stage.instructions for slot in i.outputs} - set(stage.outputs)
        for slot in temporaries:
            self._program[last_use[slot]].append(slot)

    def run(self, slots: list[Any], deadline: float | None) -> None:
        with np.errstate(all="ignore"):
            if activity.listeners or behavior.checks_numerics:
                return self._run_all(self._program, slots, deadline)
            key = replay.key_of(self._stage, slots)
            if recording := self._recordings.get(key):
                return self._replay(recording, slots, deadline)
            # Shapes that come only once are not worth recording.
            recorder = replay.Recorder(self._stage, slots) if key in self._recordings else None
            self._run_all(self._program, slots, deadline, recorder)
            if len(self._recordings) >= _KEPT_RECORDINGS:
                self._recordings = {}
            self._recordings[key] = recorder.recording if recorder else None

    def _run_all(
        self,
        program: Mapping[Instruction, list[int]],
        slots: list[Any],
        deadline: float | None,
        recorder: replay.Recorder | None = None,
    ) -> None:
        run = self._run_timed if activity.listeners else self._run_one
        for instruction, finished in program.items():
            check_deadline(deadline)
            inputs = [slots[slot] for slot in instruction.inputs]
            results = run(instruction, inputs, deadline)
            if behavior.checks_numerics:
                _check(instruction, inputs, results)
            _store(slots, instruction.outputs, results)
            if recorder:
                recorder.add(instruction, inputs, results, finished)
            del inputs, results  # A variable's value that is held must be copied to be updated.
            for slot in finished:
                slots[slot] = None

    def _replay(
        self, recording: replay.Recording, slots: list[Any], deadline: float | None
    ) -> None:
        for slot, value in recording.known.items():
            slots[slot] = value
        get = slots.__getitem__
        results: Any
        for instruction, inputs, call, dtype, expected, finished in recording.steps:
            if deadline is not None:
                check_deadline(deadline)
            if call is None:
                results = self._run_one(instruction, [*map(get, inputs)], deadline)
            else:
                try:
                    results = call(*map(get, inputs))
                except KERNEL_ERRORS as error:
                    raise instruction.failure(error) from error.__cause__
            if dtype is not None:
                only = results[0] if type(results) in (list, tuple) else results
                slots[instruction.outputs[0]] = np.asarray(only, dtype)
            else:
                _store(slots, instruction.outputs, results)
                if expected and [x.shape for x in results] != expected:
                    del results
                    return self._run_after(instruction, slots, deadline)
            results = only = None
            for slot in finished:
                slots[slot] = None

    def _run_after(self, last: Instruction, slots: list[Any], deadline: float | None) -> None:
        """Goes on in full, from an instruction whose results' shapes were not as recorded."""
        for slot in self._program[last]:
            slots[slot] = None
        rest = self._stage.instructions[self._stage.instructions.index(last) + 1 :]
        self._run_all({i: self._program[i] for i in rest}, slots, deadline)

    def _run_one(
        self, instruction: Instruction, inputs: list[Any], deadline: float | None
    ) -> list[Any]:
        if isinstance(instruction, ControlInstruction):
            bodies = self._bodies[instruction]
            return control.run(instruction, bodies, inputs, deadline, self._closing)
        if instruction.definition.waits:
            return waiting.call_limited(
                _execute, instruction, inputs, deadline=deadline, cancellation=self._closing
            )
        return _execute(instruction, inputs)

    def _run_timed(
        self, instruction: Instruction, inputs: list[Any], deadline: float | None
    ) -> list[Any]:
        asked = time.perf_counter_ns()
        source = accounting.source_of(instruction)
        if instruction.definition.waits:
            subject = Subject(Kind.INPUT, source.label, "", source.line)
        else:
            subject = Subject(
                Kind.INTERPRETED, source.label, self._reason(instruction), source.line
            )
        with activity.Span(subject, InterpretedOp(source, []), asked) as span:
            results = self._run_one(instruction, inputs, deadline)
            span.details.shapes.extend(tracing.shapes_of(results))
        return results


def _store(slots: list[Any], places: Sequence[int], values: Sequence[Any]) -> None:
    for slot, value in zip(places, values):  # noqa: B905 (The keyword makes it much slower.)
        slots[slot] = value


def _check(instruction: Instruction, inputs: list[Any], results: list[Any]) -> None:
    try:
        require_finite(results, inputs)
    except ValueError as error:
        raise instruction.failure(error) from None


def _execute(instruction: Instruction, inputs: list[Any]) -> list[Any]:
    try:
        if not instruction.states or instruction.definition.waits:
            return instruction.run(inputs)
        return call_locked(inputs, instruction.run, inputs)
    except KERNEL_ERRORS as error:
        # A user's exception in a py_func is worth its traceback. NumPy's is not.
        raise instruction.failure(error) from error.__cause__
