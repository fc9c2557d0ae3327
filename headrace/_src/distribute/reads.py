"""Rewrites of a placed schedule's variable reads, which decide how much crosses between devices."""

from __future__ import annotations

import itertools
from collections import Counter, defaultdict
from typing import Any

from headrace._src.compiler.instruction import ControlInstruction, Instruction, Schedule
from headrace._src.graph.operation import Operation
from headrace._src.graph.registry import OPS, Effect
from headrace._src.ops import variables

Placed = dict[Instruction, str]


def _is_read(instruction: Instruction) -> bool:
    return instruction.definition.name == "ReadVariableOp"


def _users(schedule: Schedule) -> dict[int, list[Instruction]]:
    users: dict[int, list[Instruction]] = defaultdict(list)
    for instruction in schedule.instructions:
        for slot in instruction.inputs:
            users[slot].append(instruction)
    return users


def read_once(schedule: Schedule, placed: Placed) -> None:
    """Makes all the uses of a variable on other devices share a read, between any two writes.

    A reference variable is otherwise read just before each use, at a round trip for each layer.
    TensorFlow, too, sends its value as soon as it can.
    """
    users, versions = _users(schedule), Counter[int]()
    first: dict[Any, int] = {}
    same: dict[int, int] = {}
    for instruction in schedule.instructions:
        versions.update(instruction.written_states)
        if _is_read(instruction):
            (state,), (value,) = instruction.inputs, instruction.outputs
            if users[value] and all(placed[x] != placed[instruction] for x in users[value]):
                if instruction.op.definition.effect is Effect.VARIABLE:
                    instruction.after = ()
                key = state, versions[state], frozenset(instruction.after)
                if first.setdefault(key, value) != value:
                    same[value] = first[key]
    for user in {user for value in same for user in users[value]}:
        user.inputs = tuple(same.get(slot, slot) for slot in user.inputs)
        user.static_inputs = tuple(same.get(slot, slot) for slot in user.static_inputs)
    schedule.fetches = [same.get(slot, slot) for slot in schedule.fetches]
    schedule.instructions = [x for x in schedule.instructions if same.keys().isdisjoint(x.outputs)]


def gather_in_place(schedule: Schedule, placed: Placed) -> None:
    """Joins a table's read to the gather of its rows.

    While the interpreter holds the whole table, another worker's update would have to copy it.
    """
    users, joined = _users(schedule), set()
    for read, gather in itertools.pairwise(schedule.instructions):
        if _only_takes_rows(gather, read, schedule) and placed[gather] == placed[read]:
            if users[read.outputs[0]] == [gather]:
                # It stays the same object, which other instructions refer to.
                slots = [*read.inputs, gather.inputs[1]], gather.outputs
                Instruction.__init__(gather, gather.op, variables.GATHER, {}, *slots, gather.after)
                joined.add(read)
    schedule.instructions = [x for x in schedule.instructions if x not in joined]


def _only_takes_rows(gather: Instruction, read: Instruction, schedule: Schedule) -> bool:
    return (
        gather.definition.name == "GatherV2"
        and _is_read(read)
        and read.op.definition.effect is Effect.VARIABLE
        and gather.inputs[0] == read.outputs[0]
        and (schedule.constants.get(gather.inputs[2]), gather.attrs["batch_dims"]) == (0, 0)
    )


def give_copy(
    schedule: Schedule, control: ControlInstruction, slot: int, copy: Operation
) -> tuple[Instruction, Instruction]:
    """Makes `control` use the variable `copy` for the one in `slot`, with a value read just before.

    Gives the instructions that it adds: the read, and the write to the copy.
    """
    known = [n for n, op in schedule.states.items() if op is copy]
    target, value = known[0] if known else _new_slot(schedule), _new_slot(schedule)
    schedule.states[target] = copy
    dtype = copy.outputs[0].spec.content.dtype
    read = Instruction(
        copy, OPS["ReadVariableOp"], {"dtype": dtype}, [slot], [value], control.after
    )
    attrs = {"validate_shape": False}
    write = Instruction(copy, OPS["AssignVariableOp"], attrs, [target, value], [], [read])
    at = schedule.instructions.index(control)
    schedule.instructions[at:at] = read, write
    control.inputs = tuple(target if x == slot else x for x in control.inputs)
    control.states = tuple(target if x == slot else x for x in control.states)
    return read, write


def _new_slot(schedule: Schedule) -> int:
    schedule.slot_count += 1
    return schedule.slot_count - 1
