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
from headrace._src.graph.cells import call_locked
from headrace._src.graph.evaluation import KERNEL_ERRORS
from headrace._src.runtime import control
from headrace._src.runtime.measurements import InterpretedOp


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
        run = self._run_timed if activity.listeners else self._run_one
        with np.errstate(all="ignore"):
            for instruction, finished in self._program.items():
                check_deadline(deadline)
                inputs = [slots[slot] for slot in instruction.inputs]
                results = run(instruction, inputs, deadline)
                _store(slots, instruction.outputs, results)
                del inputs, results  # A variable's value that is held must be copied to be updated.
                for slot in finished:
                    slots[slot] = None

    def _run_one(
        self, instruction: Instruction, inputs: list[Any], deadline: float | None
    ) -> list[Any]:
        if isinstance(instruction, ControlInstruction):
            run = control.run_while if instruction.repeats else control.run_case
            return run(instruction, self._bodies[instruction], inputs, deadline)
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
    for slot, value in zip(places, values, strict=True):
        slots[slot] = value


def _execute(instruction: Instruction, inputs: list[Any]) -> list[Any]:
    try:
        if not instruction.states or instruction.definition.waits:
            return instruction.run(inputs)
        return call_locked(inputs, instruction.run, inputs)
    except KERNEL_ERRORS as error:
        # A user's exception in a py_func is worth its traceback. NumPy's is not.
        raise instruction.failure(error) from error.__cause__
