"""Running a stage's kernels on tracers, to get its program of primitives for one set of shapes."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from headrace._src.compiler.control_tracing import trace_case, trace_while
from headrace._src.compiler.instruction import (
    ControlInstruction,
    Instruction,
    Subroutine,
)
from headrace._src.compiler.staging import Stage
from headrace._src.graph.evaluation import KERNEL_ERRORS
from headrace._src.ir import guesses, nodes, primitives
from headrace._src.ir.nodes import Node, Program
from headrace._src.ir.scalar_functions import NotTraceableError
from headrace._src.ir.tracer import Tracer, as_node


class UntraceableInstructionError(NotTraceableError):
    def __init__(self, instruction: Instruction, cause: BaseException) -> None:
        super().__init__(f"{instruction.op.name}: {cause}")
        self.instruction = instruction
        self.reason: str = cause.reason if isinstance(cause, type(self)) else str(cause)
        """The cause, without the names of the ops that it was met in."""


class TracedState:
    """A variable while it is traced. Each write makes a new version of its value."""

    def __init__(self, cell: Any) -> None:
        self.dtype = cell.dtype
        self.initial = nodes.Input((), cell.shape, cell.dtype) if cell.initialized else None
        self.node: Node | None = self.initial
        self.update = 0
        """A number for the instruction that is using it."""
        self._declared_shape = cell.shape

    @property
    def initialized(self) -> bool:
        return self.node is not None

    @property
    def shape(self) -> Any:
        return self._declared_shape if self.node is None else self.node.shape

    def read(self) -> Tracer:
        if self.node is None:
            raise ValueError("the variable is uninitialized")
        return Tracer(self.node)

    def write(self, value: Any) -> None:
        node = as_node(value, self.dtype)
        self.node = nodes.Commit((node,), node.shape, node.dtype, self.update)

    def scatter(self, function: str, indices: Any, updates: Any) -> None:
        self.node = primitives.scatter(function, self.read(), indices, updates).node


@dataclass
class Trace:
    """A program, and the slots that it is connected to."""

    program: Program
    arrays: list[int]
    """The slots of its first inputs."""
    cells: list[int]
    """The slots of the states that are its other inputs."""
    results: list[int]
    """The slots of its first outputs."""
    replaced: list[int]
    """The states that its other outputs replace, since they had no value of that shape."""
    constants: dict[int, np.ndarray]
    """The results that are known without running it."""
    checked: dict[Any, Instruction]
    """The instruction that each of its checks is from, by the check's `explain`."""
    shapes: dict[str, list[Any]]
    """Those of each op's outputs, by its name, for profiles."""


def trace(
    stage: Stage, constants: Mapping[int, np.ndarray], slots: list[Any], misses: Counter[Hashable]
) -> Trace:
    arrays = [slot for slot in stage.inputs if slot not in stage.static_inputs]
    inputs = [nodes.Input((), slots[slot].shape, slots[slot].dtype) for slot in arrays]
    states = {slot: TracedState(slots[slot]) for slot in stage.states}
    values: dict[int, Any] = {**constants, **states}
    values.update((slot, slots[slot]) for slot in stage.static_inputs)
    values.update(zip(arrays, map(Tracer, inputs), strict=True))
    with np.errstate(all="ignore"), primitives.recording_checks() as checks:
        with guesses.guessing(misses) as made:
            recorder = Recorder(made)
            recorder.run(stage.instructions, values)

    results = [slot for slot in stage.outputs if isinstance(values[slot], Tracer)]
    program = Program([*inputs], [values[slot].node for slot in results], {}, checks, made.any_made)
    known = {slot: np.array(values[slot]) for slot in stage.outputs if slot not in results}
    shapes = {i.op.name: shapes_of(values[slot] for slot in i.outputs) for i in stage.instructions}
    traced = Trace(program, arrays, [], results, [], known, recorder.checked, shapes)
    for value in known.values():
        value.flags.writeable = False
    for slot, state in states.items():
        _connect_state(traced, slot, state)
    return traced


def shapes_of(values: Iterable[Any]) -> list[Any]:
    """The shape of each array or tracer, and None for a tensor list."""
    return [x.shape if isinstance(x, (np.ndarray, Tracer)) else None for x in values]


class Recorder:
    def __init__(self, made: guesses.Guesses) -> None:
        self.checked: dict[Any, Instruction] = {}
        self._guesses = made
        self._reports = False
        self._runs = itertools.count()

    def run(self, instructions: Sequence[Instruction], values: dict[int, Any]) -> None:
        checks: list[Any] = primitives.recorded_checks.get()
        for instruction in instructions:
            update, earlier = next(self._runs), len(checks)
            for slot in instruction.states:
                values[slot].update = update
            origin = (*nodes.current_origin(), instruction)
            inputs = [values[slot] for slot in instruction.inputs]
            try:
                results = nodes.on_behalf_of(origin, self.results, instruction, inputs)
            except (NotTraceableError, *KERNEL_ERRORS) as error:
                # If the inputs are at fault, the interpreter will say how, should the op ever run.
                raise UntraceableInstructionError(instruction, error) from error
            values.update(zip(instruction.outputs, map(_folded, results), strict=True))
            for check in checks[earlier:]:
                if isinstance(check, nodes.Check):
                    self.checked.setdefault(check.explain, instruction)
                    self._reports |= isinstance(check, nodes.Report)
            if self._reports and self._guesses.any_made:
                problem = NotTraceableError("a step that may start again would print twice")
                raise UntraceableInstructionError(instruction, problem)

    def results(self, instruction: Instruction, inputs: list[Any]) -> list[Any]:
        if not isinstance(instruction, ControlInstruction):
            return instruction.run(inputs)
        return (trace_while if instruction.repeats else trace_case)(self, instruction, inputs)

    def call(self, subroutine: Subroutine, values: Sequence[Any]) -> list[Any]:
        schedule = subroutine.schedule
        places = {**dict(enumerate(subroutine.positions)), **subroutine.states}
        inner = schedule.constants | {slot: values[position] for slot, position in places.items()}
        self.run(schedule.instructions, inner)
        return [inner[slot] for slot in schedule.fetches]


def _folded(value: Any) -> Any:
    """An empty array has nothing left to compute."""
    is_empty = isinstance(value, Tracer) and value.size == 0
    return np.empty(value.shape, value.dtype) if is_empty else value


def _connect_state(traced: Trace, slot: int, state: TracedState) -> None:
    program, initial, final = traced.program, state.initial, state.node
    if initial is not None:
        traced.cells.append(slot)
        program.inputs.append(initial)
    if final is None or final is initial:
        return
    if initial is None or final.shape != initial.shape:
        traced.replaced.append(slot)
        program.outputs.append(final)
    elif final.size:
        program.updates[len(program.inputs) - 1] = final
