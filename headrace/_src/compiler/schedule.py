"""From fetches and feeds to a list of instructions over numbered slots.

Every read of a variable becomes an instruction of its own, so later passes see only plain values
and explicit state.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from headrace._src.compiler import merging, ordering, pinning
from headrace._src.compiler.instruction import ControlInstruction, Instruction, Schedule, Subroutine
from headrace._src.graph.building import CONST
from headrace._src.graph.function_graph import Body
from headrace._src.graph.operation import Operation, is_alias
from headrace._src.graph.registry import OPS, Effect
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import control


def make_schedule(
    feeds: Sequence[Tensor], fetches: Sequence[Tensor], targets: Sequence[Operation]
) -> Schedule:
    dataflow = ordering.Dataflow(feeds)
    ops = dataflow.prune(fetches, targets)
    used = map(dataflow.resolve, (*fetches, *(x for op in ops for x in op.inputs)))
    builder = _Builder(dataflow, feeds, set(used))
    for op in dataflow.order(ops):
        builder.add(op)
    # A reference variable that is fetched gives its value at the step's end.
    builder.schedule.fetches = [builder.value_of(tensor, []) for tensor in fetches]
    if ops and not next(iter(ops)).graph.synchronous_ops.isdisjoint(ops):
        pinning.pin(builder.schedule)
    schedule = builder.finish()
    merging.merge(schedule)
    return schedule


class _Builder:
    def __init__(
        self, dataflow: ordering.Dataflow, feeds: Sequence[Tensor], used: set[Tensor]
    ) -> None:
        self.schedule = Schedule(feeds, len(feeds))
        self._used = used
        self._dataflow = dataflow
        self._slots = {tensor: slot for slot, tensor in enumerate(feeds)}
        self._state_slots: dict[Operation, int] = {}
        self._done: dict[Operation, Instruction] = {}

    def add(self, op: Operation) -> None:
        definition = op.definition
        if definition.effect is Effect.VARIABLE or is_alias(op):
            return
        if definition is CONST:
            if op.outputs[0] not in self._slots:  # Otherwise it is fed.
                slot = self._slots[op.outputs[0]] = self._new_slot()
                self.schedule.constants[slot] = op.attrs["value"]
            if not op.control_inputs:
                return
        after = [self._done[d] for d in self._dataflow.dependencies(op) if d in self._done]
        inputs = [self._state_slot(op)] if definition.effect is Effect.RANDOM else []
        for argument, tensor in zip(
            definition.arguments_for(len(op.inputs)), op.inputs, strict=True
        ):
            if argument.is_variable:
                inputs.append(self._state_slot(self._dataflow.variable(op, tensor)))
            elif tensor.is_handle and definition.moves_data:
                inputs.append(self._new_slot())  # Whoever uses the copy goes to the variable.
                self.schedule.constants[inputs[-1]] = np.array(None)
            else:
                inputs.append(self.value_of(tensor, after))
        outputs = [self._new_slot() for _ in op.outputs]
        for tensor, slot in zip(op.outputs, outputs, strict=True):
            self._slots.setdefault(tensor, slot)
        if "bodies" in op.attrs:
            subroutines = [self._subroutine(op, body, inputs) for body in op.attrs["bodies"]]
            self._done[op] = ControlInstruction(op, inputs, outputs, after, subroutines)
        else:
            self._done[op] = Instruction(op, definition, op.attrs, inputs, outputs, after)
        self.schedule.instructions.append(self._done[op])

    def _subroutine(self, op: Operation, body: Body, inputs: list[int]) -> Subroutine:
        """Only the histories that this step uses are kept. Random streams are added to `inputs`."""
        feeds = {x: n for n, x in body.parameters.items() if x.spec.held is None}
        variables = {x.op: n for n, x in body.parameters.items() if x.spec.held}
        histories = {
            output.value_index: tensor
            for output, tensor in control.histories(op)
            if output in self._used and tensor.graph is body.graph
        }
        fetches = [*body.results, *histories.values()]
        schedule = make_schedule(list(feeds), fetches, body.graph.effects)
        states = {}
        for slot, owner in schedule.states.items():
            if owner not in variables and self._state_slot(owner) not in inputs:
                inputs.append(self._state_slot(owner))
            states[slot] = variables.get(owner) or inputs.index(self._state_slot(owner))
        return Subroutine(
            schedule, list(feeds.values()), states, len(body.results), list(histories)
        )

    def finish(self) -> Schedule:
        self.schedule.lists = {
            slot for x, slot in self._slots.items() if x.spec.element is not None
        }
        return self.schedule

    def value_of(self, tensor: Tensor, after: list[Instruction]) -> int:
        """The slot with a tensor's value. A reference variable is read here and now."""
        source = self._dataflow.resolve(tensor)
        if source in self._slots:
            return self._slots[source]
        variable, slot = source.op, self._new_slot()
        read = OPS["ReadVariableOp"]
        inputs, attrs = [self._state_slot(variable)], {"dtype": (source.spec.held or source).dtype}
        self.schedule.instructions.append(Instruction(variable, read, attrs, inputs, [slot], after))
        return slot

    def _state_slot(self, op: Operation) -> int:
        if op not in self._state_slots:
            self._state_slots[op] = self._new_slot()
            self.schedule.states[self._state_slots[op]] = op
        return self._state_slots[op]

    def _new_slot(self) -> int:
        self.schedule.slot_count += 1
        return self.schedule.slot_count - 1
