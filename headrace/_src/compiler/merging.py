"""Joining the ops of a step that cost far less together, such as exchanges between workers."""

from __future__ import annotations

import copy
import itertools
from collections.abc import Sequence

from headrace._src.compiler import staging
from headrace._src.compiler.instruction import ControlInstruction, Instruction, Schedule


def merge(schedule: Schedule) -> None:
    """Makes one instruction of each set of `merges` ops in which none waits for another."""
    if sum(map(_meets, schedule.instructions)) < 2:
        return
    _join_rounds(schedule)
    for earlier, later in itertools.pairwise(filter(_meets, schedule.instructions)):
        later.after += (earlier,)  # Every process must come to them in the same order.


def _meets(instruction: Instruction) -> bool:
    if not isinstance(instruction, ControlInstruction):
        return instruction.definition.merges
    return any(_meets(x) for body in instruction.subroutines for x in body.schedule.instructions)


def _join_rounds(schedule: Schedule) -> None:
    rounds = _rounds(schedule)

    def turn(instruction: Instruction) -> tuple[int, str]:
        definition = instruction.definition
        return rounds[instruction], definition.name if definition.merges else ""

    ordered: list[Instruction] = []
    replaced: dict[Instruction, Instruction] = {}
    for (_, name), group in itertools.groupby(sorted(schedule.instructions, key=turn), turn):
        members = list(group)
        ordered += [_joined(members)] if name else members
        replaced |= dict.fromkeys(members if name else (), ordered[-1])
    for instruction in ordered:
        instruction.after = tuple(replaced.get(x, x) for x in instruction.after)
    schedule.instructions = ordered


def _rounds(schedule: Schedule) -> dict[Instruction, int]:
    """The length of the longest chain of such ops that each instruction waits for."""
    rounds: dict[Instruction, int] = {}
    for instruction, edges in staging.edges_of(schedule):
        rounds[instruction] = max((rounds[x] + x.definition.merges for x, _ in edges), default=0)
    return rounds


def _joined(members: Sequence[Instruction]) -> Instruction:
    members = sorted(members, key=lambda member: member.op.serial)
    op = copy.copy(members[0].op)
    op.inputs = tuple(x for member in members for x in member.op.inputs)
    op.outputs = [x for member in members for x in member.op.outputs]
    return Instruction(
        op,
        op.definition,
        {name: tuple(x for member in members for x in member.attrs[name]) for name in op.attrs},
        [slot for member in members for slot in member.inputs],
        [slot for member in members for slot in member.outputs],
        [source for member in members for source in member.after],
    )
