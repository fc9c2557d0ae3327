"""A whole signature as one program of primitives, for one batch size.

A session would cut it into stages. A library has no host to go back to, so whatever is known at
this size is worked out now, and the rest must trace.
"""

from __future__ import annotations

import dataclasses
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from headrace._src.compiler import tracing
from headrace._src.compiler.instruction import ControlInstruction, Instruction, Schedule, Subroutine
from headrace._src.compiler.schedule import make_schedule
from headrace._src.export.c.stand_ins import STAND_INS
from headrace._src.export.c.statuses import Failure, Status
from headrace._src.export.model import ExportError, Signature
from headrace._src.graph.cells import Cell
from headrace._src.graph.operation import Operation
from headrace._src.ir import guesses, nodes, primitives
from headrace._src.ir.nodes import Node, Program
from headrace._src.ir.scalar_functions import NotTraceableError
from headrace._src.ir.tracer import Tracer, as_node, is_traced

_MOST_UNROLLED = 512


class MisfitError(ExportError):
    """The model itself refuses the shapes that it was traced for."""


class Step(NamedTuple):
    """An instruction as it was traced. For what a body gave back, there are no outputs."""

    instruction: Instruction
    inputs: Sequence[Any]
    outputs: Sequence[Any] | None


@dataclass
class Traced:
    program: Program
    """After the signature's inputs it takes a ticket: a number that no other run has had."""
    batch: int
    steps: list[Step]
    results: list[Any]
    checked: dict[Any, Instruction]

    def failure(self, check: nodes.Check) -> Failure:
        if isinstance(check, nodes.Assumption):
            problem = "a slice reaches outside its tensor"
            return Failure(Status.OUT_OF_RANGE, f"{title(check.origin[-1].op)}: {problem}.")
        name = title(self.checked[check.explain].op)
        if isinstance(bounds := getattr(check.explain, "func", None), primitives.OutOfRange):
            problem = f"a value of {bounds.what} is not in [0, {bounds.limit})"
            return Failure(Status.OUT_OF_RANGE, f"{name}: {problem}.")
        return Failure(Status.INVALID_VALUE, f"{name} refuses the values that it was given.")


def title(op: Operation) -> str:
    return f"{op.type} {op.name!r}"


class Traceable:
    def __init__(self, signature: Signature) -> None:
        self.inputs, self.outputs = signature.inputs, signature.outputs
        self._schedule = make_schedule([*self.inputs.values()], [*self.outputs.values()], [])
        self._streams = {slot: Cell.for_op(op, "") for slot, op in self._schedule.states.items()}
        _use_stand_ins(self._schedule)

    def trace(self, batch: int) -> Traced:
        schedule = self._schedule
        inputs: list[Node] = [
            nodes.Input(
                (), tuple(batch if n is None else n for n in x.spec.shape or ()), x.dtype.numpy
            )
            for x in self.inputs.values()
        ]
        values: dict[int, Any] = dict(enumerate(map(Tracer, inputs))) | schedule.constants
        ticket = nodes.Input((), (), np.dtype(np.uint64))
        values.update((slot, _stream(cell, ticket)) for slot, cell in self._streams.items())
        with np.errstate(all="ignore"), primitives.recording_checks() as checks:
            with guesses.guessing(Counter()) as made:
                recorder = _Recorder(made)
                recorder.run_all(schedule.instructions, values)
        results = [values[slot] for slot in schedule.fetches]
        program = Program([*inputs, ticket], list(map(as_node, results)), {}, checks)
        return Traced(program, batch, recorder.steps, results, recorder.checked)


def _stream(cell: Cell, ticket: Node) -> tracing.TracedState:
    """The ticket goes into the upper half of Philox's counter, so that runs share no state."""
    state = tracing.TracedState(cell)
    state.node = (Tracer(ticket) * np.array([0, 1, 0], np.uint64) + cell.value).node
    return state


def _use_stand_ins(schedule: Schedule) -> None:
    for instruction in schedule.instructions:
        if kernel := STAND_INS.find(instruction.op):
            instruction.definition = dataclasses.replace(instruction.definition, kernel=kernel)
        for body in instruction.subroutines if isinstance(instruction, ControlInstruction) else ():
            _use_stand_ins(body.schedule)


class _Recorder(tracing.Recorder):
    def __init__(self, made: guesses.Guesses) -> None:
        super().__init__(made)
        self.steps: list[Step] = []
        self._within: list[Instruction] = []

    def run_all(self, instructions: Sequence[Instruction], values: dict[int, Any]) -> None:
        """Goes on past an op that fails, to list the others that do."""
        problems = []
        for instruction in instructions:
            try:
                if all(slot in values for slot in instruction.inputs):
                    self.run([instruction], values)
            except tracing.UntraceableInstructionError as error:
                while isinstance(error.__cause__, tracing.UntraceableInstructionError):
                    error = error.__cause__
                problem = f"{title(error.instruction.op)}: {error.reason}"
                if not isinstance(error.__cause__, NotTraceableError):
                    raise MisfitError(f"The model fails on these shapes, in {problem}.") from None
                problems.append(f"  {problem}")
        if problems:
            raise ExportError("\n".join(["C cannot express these ops:", *problems]))

    def results(self, instruction: Instruction, inputs: list[Any]) -> list[Any]:
        if isinstance(instruction, ControlInstruction):
            outputs = self._control_results(instruction, inputs)
        else:
            pairs = zip(instruction.inputs, inputs, strict=True)
            if is_traced(*(x for slot, x in pairs if slot in instruction.static_inputs)):
                raise NotTraceableError(
                    "its shape depends on values that are known only as it runs"
                )
            outputs = instruction.run(inputs)
        self.steps.append(Step(instruction, inputs, outputs))
        return outputs

    def call(self, subroutine: Subroutine, values: Sequence[Any]) -> list[Any]:
        results = super().call(subroutine, values)
        fresh = [x for x in results if not any(x is given for given in values)]
        self.steps.append(Step(self._within[-1], fresh, None))
        return results

    def _control_results(self, control: ControlInstruction, inputs: list[Any]) -> list[Any]:
        streams = {x: x.node for x in inputs if isinstance(x, tracing.TracedState)}
        self._within.append(control)
        try:
            return super().results(control, inputs)
        except NotTraceableError:
            for stream, node in streams.items():
                stream.node = node
            if not control.repeats or (results := self._unrolled(control, inputs)) is None:
                raise
            return results
        finally:
            self._within.pop()

    def _unrolled(self, loop: ControlInstruction, values: list[Any]) -> list[Any] | None:
        """A loop whose values change shape can still be written out, if its length is known."""
        condition, body = loop.subroutines
        for _ in range(_MOST_UNROLLED + 1):
            (goes_on,) = self.call(condition, values)
            if is_traced(goes_on):
                break
            if not goes_on:
                return values[: body.result_count]
            values = self.call(body, values) + values[body.result_count :]
        return None
