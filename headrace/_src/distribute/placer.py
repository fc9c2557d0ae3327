"""Choosing a device for each instruction of a step.

State goes to the first device that fits its request, so that every session finds it in one place,
and an op goes where its state is. What is still open goes where it costs least, among the devices
that the step uses anyway: a step never comes to depend on a task that it did not name.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from headrace._src.compiler import placement
from headrace._src.compiler.instruction import ControlInstruction, Instruction, Schedule, Subroutine
from headrace._src.core import devices, dtypes, errors
from headrace._src.distribute import costs
from headrace._src.graph.operation import Operation, describe_failure
from headrace._src.graph.registry import Effect

Owners = Mapping[int, Operation]
"""The op of the outermost graph, or the random op, whose state each slot holds."""

_PLAIN_READS = ("ReadVariableOp", "Identity")
_CHECKPOINT_OPS = (
    *("Save", "SaveSlices", "SaveV2", "MergeV2Checkpoints"),
    *("Restore", "RestoreSlice", "RestoreV2"),
)


class Placement(NamedTuple):
    devices: dict[Instruction, str]
    driven: set[Instruction]
    """The loops and branches that no one device can run. The client runs them, body by body."""


def owners_in(body: Subroutine, caller: Instruction, owners: Owners) -> Owners:
    return {slot: owners[caller.inputs[position]] for slot, position in body.states.items()}


def needs_client(op: Operation) -> bool:
    """Python functions, and datasets and iterators, which may hold them, stay in their process.

    So do checkpoints' ops: the client lists, checks and deletes their files.
    """
    plain = (x.spec for x in (*op.inputs, *op.outputs) if x.spec.content is x.spec)
    has_objects = any(spec.dtype in (dtypes.variant, dtypes.resource) for spec in plain)
    return has_objects or op.type in _CHECKPOINT_OPS or any(map(callable, op.attrs.values()))


def _is_colocated(op: Operation) -> bool:
    """Inside a body, the ops that it is tied to may be stand-ins, so only its request counts."""
    return bool(op.colocated_with) and not op.graph.building_function


class Placer:
    """It remembers where it put each op, so that all of a session's steps agree."""

    def __init__(self, available: placement.DeviceSet, client: str, logs: bool) -> None:
        self.placed: dict[Operation, str] = {}
        self._available = available
        self._client = client
        self._logs = logs
        self._home = self._first("")
        """It is preferred for what is open."""

    def place(self, schedule: Schedule, owners: Owners) -> Placement:
        fixed: dict[Instruction, str] = {}
        driven: set[Instruction] = set()
        for instruction in schedule.instructions:
            if isinstance(instruction, ControlInstruction):
                whole = self._whole_device(instruction, owners)
                driven.update([] if whole else [instruction])
                fixed[instruction] = whole or self._client
            elif device := self._required(instruction, owners):
                fixed[instruction] = device
        used = list(dict.fromkeys([self._home, *fixed.values()]))
        choices = {
            i: [fixed[i]] if i in fixed else self._choices(i, used) for i in schedule.instructions
        }
        chosen = _cheapest(schedule, choices, self._home, self._client)
        for instruction, device in chosen.items():
            if instruction not in driven:
                self._record(instruction, device, owners)
        return Placement(chosen, driven)

    def state_device(self, owner: Operation) -> str:
        if owner not in self.placed:
            self._remember(owner, self._client if needs_client(owner) else self._preferred(owner))
        return self.placed[owner]

    def _first(self, request: str) -> str:
        device = self._available.first(request)
        assert device is not None
        return device

    def _preferred(self, op: Operation) -> str:
        if _is_colocated(op):
            return self.state_device(op.colocated_with[-1])
        return self._first(self._available.request_of(op))

    def _required(self, instruction: Instruction, owners: Owners) -> str | None:
        """The device that an instruction must have, if its request is not all that decides."""
        op = instruction.op
        states = [owners[slot] for slot in instruction.states]
        found = {self.state_device(x) for x in states if x.definition.effect is not Effect.RANDOM}
        found.update([self._client] if needs_client(op) else [])
        if len(found) > 1:
            problem = (
                f"it needs state on {' and on '.join(sorted(found))}, which must be one device"
            )
            message = describe_failure(op.type, op.name, op.line, problem)
            raise errors.InvalidArgumentError(None, op, message)
        if found:
            return found.pop()
        return self.placed.get(op) or (self._preferred(op) if _is_colocated(op) else None)

    def _choices(self, instruction: Instruction, used: Sequence[str]) -> list[str]:
        request = self._available.request_of(instruction.op)
        fitting = [x for x in used if devices.matches(request, x)] or [self._first(request)]
        if instruction.definition.effect in (Effect.READS, Effect.EXTERNAL):
            return [self._first(request)]  # Whose files it sees must not depend on costs.
        return fitting

    def _whole_device(self, control: ControlInstruction, owners: Owners) -> str | None:
        """A device that can run all of a loop or a branch, if there is one."""
        needs = list(dict.fromkeys(self._needs(control, owners)))
        own = self._choices(control, [self._home])
        candidates = [*own, *(self._available.first(x) or self._client for x in needs)]
        fitting = (
            x for x in dict.fromkeys(candidates) if all(devices.matches(n, x) for n in needs)
        )
        return next(fitting, None)

    def _needs(self, control: ControlInstruction, owners: Owners) -> Iterator[str]:
        """The requests of all that is inside."""
        copied = copied_states(control, owners).keys()
        for instruction, inner in _inside(control, owners):
            if instruction.definition.name in _PLAIN_READS:
                read = {inner[slot] for slot in instruction.states} - copied
                yield from map(self.state_device, read)
            else:
                request = self._required(instruction, inner)
                yield request or self._available.request_of(instruction.op)

    def _record(self, instruction: Instruction, device: str, owners: Owners) -> None:
        for op in (instruction.op, *(owners[slot] for slot in instruction.states)):
            if op not in self.placed and op.definition.effect is not Effect.VARIABLE:
                self._remember(op, device)

    def _remember(self, op: Operation, device: str) -> None:
        self.placed[op] = device
        if self._logs:
            placement.log(op, device)


def copied_states(control: ControlInstruction, owners: Owners) -> dict[Operation, int]:
    """The variables, with their slots, that a loop or a call may be given a copy of.

    They are those that it only reads whole. A branch gets none, since it may be there to guard
    against a variable that has no value yet.
    """
    if not (control.repeats or len(control.subroutines) == 1):
        return {}
    others = {
        inner[slot]
        for instruction, inner in _inside(control, owners)
        if instruction.definition.name != "ReadVariableOp"
        for slot in instruction.states
    }
    return {owners[slot]: slot for slot in control.states if owners[slot] not in others}


def _inside(control: ControlInstruction, owners: Owners) -> Iterator[tuple[Instruction, Owners]]:
    """Each plain instruction of its bodies, at any depth, with the owners of that body's slots."""
    for body in control.subroutines:
        inner = owners_in(body, control, owners)
        for instruction in body.schedule.instructions:
            if isinstance(instruction, ControlInstruction):
                yield from _inside(instruction, inner)
            else:
                yield instruction, inner


def _cheapest(
    schedule: Schedule, choices: Mapping[Instruction, Sequence[str]], home: str, client: str
) -> dict[Instruction, str]:
    """A sweep forwards follows the inputs, and one backwards also weighs where the results go."""
    chosen = {i: options[0] for i, options in choices.items() if len(options) == 1}
    undecided = [i for i in choices if i not in chosen]
    links = _links(schedule) if undecided else {}

    def cost(instruction: Instruction, device: str) -> float:
        ends = ((client if x is None else chosen.get(x), size) for x, size in links[instruction])
        moving = math.fsum(costs.transfer(size) for at, size in ends if at not in (None, device))
        return moving + (0 if device == home else costs.work(instruction.op))

    for instruction in (*undecided, *reversed(undecided)):
        chosen[instruction] = min(choices[instruction], key=lambda x: cost(instruction, x))
    return {instruction: chosen[instruction] for instruction in choices}


def _links(schedule: Schedule) -> dict[Instruction, list[tuple[Instruction | None, int]]]:
    """Whom each instruction shares a value with, and its bytes. None stands for the client."""
    sources: dict[int, tuple[Instruction | None, int]] = {
        slot: (None, costs.size(tensor)) for slot, tensor in enumerate(schedule.feeds)
    }
    links: dict[Instruction, list[tuple[Instruction | None, int]]] = defaultdict(list)
    for instruction in schedule.instructions:
        for source, size in (sources[slot] for slot in instruction.inputs if slot in sources):
            links[instruction].append((source, size))
            if source is not None:
                links[source].append((instruction, size))
        for slot, tensor in zip(instruction.outputs, instruction.op.outputs, strict=False):
            sources[slot] = instruction, costs.size(tensor)
    for source, size in (sources[slot] for slot in schedule.fetches if slot in sources):
        if source is not None:
            links[source].append((None, size))
    return links
