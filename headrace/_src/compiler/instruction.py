"""Schedules, and the instructions in them, which run on arrays or on tracers."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from headrace._src.core import dtypes, errors
from headrace._src.graph.evaluation import error_class, run_kernel
from headrace._src.graph.list_values import TensorList
from headrace._src.graph.operation import Operation, describe_failure
from headrace._src.graph.registry import Effect, OpDef, Spec
from headrace._src.graph.tensor import Tensor
from headrace._src.ir.scalar_functions import NATIVE_DTYPES
from headrace._src.ops import control


class Instruction:
    def __init__(
        self,
        op: Operation,
        definition: OpDef,
        attrs: Mapping[str, Any],
        inputs: Sequence[int],
        outputs: Sequence[int],
        after: Sequence[Instruction],
    ) -> None:
        self.op = op
        self.definition = definition
        self.attrs = attrs
        self.inputs = tuple(inputs)
        self.outputs = tuple(outputs)
        self.after = tuple(after)
        """The instructions that the graph orders before this one."""
        self._hidden = int(definition.effect is Effect.RANDOM)
        self._arguments = definition.arguments_for(len(inputs) - self._hidden)
        pairs = list(zip(self._arguments, inputs[self._hidden :], strict=True))
        self.static_inputs = tuple(slot for argument, slot in pairs if argument.is_static)
        self._static_positions = [n for n, x in enumerate(self._arguments) if x.is_static]
        variables = (slot for argument, slot in pairs if argument.is_variable)
        self.states = (*inputs[: self._hidden], *variables)
        writes = definition.writes or definition.effect is Effect.RANDOM
        self.written_states = self.states if writes else ()
        self.waits = definition.waits
        self.waited_states = self.states if self.waits else ()
        self._checked: tuple[Any, Sequence[Spec]] = (None, ())

    @property
    def compiles(self) -> bool:
        return self.obstacle() is None

    def obstacle(self) -> str | None:
        """Why it can never be compiled, if so."""
        return _foreign_dtype(self.op) if self.definition.compiles else "it runs only on the host"

    def run(self, values: Sequence[Any]) -> list[Any]:
        outputs = self.check(values[self._hidden :])
        return run_kernel(self.definition, values, self.attrs, outputs)

    def check(self, values: Sequence[Any]) -> Sequence[Spec]:
        """Runs the op's shape rule on the actual inputs, unless they are as they were last time."""
        key = [value.shape for value in values]
        for position in self._static_positions:
            key.append(values[position].tolist())
        last_key, outputs = self._checked
        if key != last_key:
            inputs = [self._spec(position, value) for position, value in enumerate(values)]
            outputs = self.definition.output_specs(inputs, self.attrs)
            self._checked = key, outputs
        return outputs

    @property
    def last_shapes(self) -> Any:
        """The shapes and static values of its inputs when it last ran, or None."""
        return self._checked[0]

    def _spec(self, position: int, value: Any) -> Spec:
        if isinstance(value, TensorList):
            return self.op.inputs[position].spec
        dtype = dtypes.as_dtype(value.dtype)
        declared = self.op.inputs[position : position + 1]
        if dtype is dtypes.string and declared and declared[0].dtype is dtypes.variant:
            dtype = dtypes.variant  # To NumPy, both are objects.
        return Spec(dtype, value.shape, value if self._arguments[position].is_static else None)

    def failure(self, problem: Exception | str) -> errors.OpError:
        """The error to raise for what went wrong in this op."""
        kind = error_class(problem)
        if isinstance(problem, MemoryError):
            problem = f"out of memory. {problem}"
        message = describe_failure(self.op.type, self.op.name, self.op.line, problem)
        return kind(None, self.op, message, errors.UNKNOWN)

    def __repr__(self) -> str:
        return f"{list(self.outputs)} = {self.definition.name}{list(self.inputs)} {self.op.name}"


@dataclass
class Schedule:
    """Instructions over numbered slots. The feeds are in the first slots, in the order given."""

    feeds: Sequence[Tensor]
    slot_count: int
    instructions: list[Instruction] = field(default_factory=list)
    constants: dict[int, np.ndarray] = field(default_factory=dict)
    states: dict[int, Operation] = field(default_factory=dict)
    """The variable or random op whose state each of these slots holds."""
    lists: set[int] = field(default_factory=set)
    """The slots that hold tensor lists."""
    fetches: list[int] = field(default_factory=list)
    interpreted: set[int] | None = None
    """If its stages are pinned to tiers, the slots whose users are never compiled."""


def static_slots(instructions: Sequence[Instruction], lists: set[int]) -> set[int]:
    """The slots whose values, and not just shapes, decide the shapes in some instructions."""
    static: set[int] = set()
    for instruction in reversed(instructions):
        definition = instruction.definition
        folds = definition.effect is Effect.PURE and lists.isdisjoint(instruction.inputs)
        if folds and not definition.reads_shape_only and static.intersection(instruction.outputs):
            static.update(instruction.inputs)
        static.update(instruction.static_inputs)
    return static


@dataclass
class Subroutine:
    """A body of a control-flow op. It fetches the body's results, then its histories' items."""

    schedule: Schedule
    positions: list[int]
    """The input of the instruction that each feed is."""
    states: dict[int, int]
    """The input of the instruction that each of its state slots is."""
    result_count: int
    histories: list[int]
    """The output of the instruction that each history is."""

    def with_histories(self, results: Sequence[Any]) -> Iterator[tuple[int, Any]]:
        return zip(self.histories, results[self.result_count :], strict=True)

    def written_inputs(self) -> set[int]:
        return {self.states[slot] for i in self.schedule.instructions for slot in i.written_states}

    def static_inputs(self) -> set[int]:
        static = static_slots(self.schedule.instructions, self.schedule.lists)
        return {position for slot, position in enumerate(self.positions) if slot in static}


class ControlInstruction(Instruction):
    """A Case or a While. After the op's own inputs come the random streams of its bodies."""

    def __init__(
        self,
        op: Operation,
        inputs: Sequence[int],
        outputs: Sequence[int],
        after: Sequence[Instruction],
        subroutines: Sequence[Subroutine],
    ) -> None:
        super().__init__(op, op.definition, op.attrs, inputs[: len(op.inputs)], outputs, after)
        self.subroutines = subroutines
        self.repeats = op.type == control.WHILE
        self.varying = control.varying_positions(op) if self.repeats else [0]
        """The inputs that change from one iteration to the next, or a Case's index."""
        self.written_inputs = sorted(set().union(*(body.written_inputs() for body in subroutines)))
        static = set().union(*(body.static_inputs() for body in subroutines)) - set(self.varying)
        self.inputs = tuple(inputs)
        self.states += self.inputs[len(op.inputs) :]
        self.written_states = tuple(inputs[position] for position in self.written_inputs)
        inside = [(body, i) for body in subroutines for i in body.schedule.instructions if i.waits]
        self.waits = bool(inside)
        self.waited_states = tuple(inputs[b.states[n]] for b, i in inside for n in i.waited_states)
        self.static_inputs = tuple(inputs[n] for n in static if op.inputs[n].dtype.is_integer)

    def obstacle(self) -> str | None:
        inside = (i for body in self.subroutines for i in body.schedule.instructions)
        culprit = next((instruction for instruction in inside if not instruction.compiles), None)
        if culprit is None:
            return _foreign_dtype(self.op)
        return f"it holds an op that does not compile, {culprit.op.type}"


def _foreign_dtype(op: Operation) -> str | None:
    for tensor in (*op.inputs, *op.outputs):
        if (dtype := tensor.spec.content.dtype).numpy not in NATIVE_DTYPES:
            return f"compiled code has no {dtype.name} tensors"
    return None
