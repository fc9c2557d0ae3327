"""Cutting a placed schedule into parts, each of which one device runs without a pause.

A part receives all that it needs before it starts, and sends all that others need when it ends.
So it is one message to its task, and is planned and compiled like any other step.
"""

from __future__ import annotations

import dataclasses
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from headrace._src.compiler.instruction import Instruction, Schedule
from headrace._src.compiler.staging import edges_of
from headrace._src.core import devices


@dataclass(eq=False)
class Part:
    device: str
    schedule: Schedule
    """It has the whole step's slot numbers, and no feeds. It fetches what is needed afterwards."""
    is_driven: bool
    """Whether it is a loop or a branch that the client runs, body by body."""
    sources: dict[Part | None, list[int]] = field(default_factory=dict)
    """The parts that it follows, each with the slots that come from it. None is for the feeds."""


def cut(
    schedule: Schedule,
    placed: Mapping[Instruction, str],
    alone: Collection[Instruction],
    own_task: str,
) -> list[Part]:
    """The parts, in an order that they can run in. Each of `alone` is a part to itself.

    The client runs its own parts to their end, so other tasks' parts of that level start first.
    """
    before = {i: [source for source, _ in edges] for i, edges in edges_of(schedule)}
    places = {i: i if i in alone else placed[i] for i in before}
    levels = _levels(before, places)
    groups: dict[tuple[int, object], list[Instruction]] = defaultdict(list)
    for instruction in schedule.instructions:
        groups[levels[instruction], places[instruction]].append(instruction)
    ordered = sorted(
        groups.values(), key=lambda x: (levels[x[0]], devices.task_of(placed[x[0]]) == own_task)
    )
    parts = [Part(placed[x[0]], _restricted(schedule, x), x[0] in alone) for x in ordered]
    _connect(schedule, parts, before)
    return parts


def _levels(
    before: Mapping[Instruction, list[Instruction]], places: Mapping[Instruction, object]
) -> dict[Instruction, int]:
    """Each change of place starts a level. Then a group joins its place's next one if it can."""
    levels: dict[Instruction, int] = {}
    after: dict[Instruction, list[Instruction]] = defaultdict(list)
    groups: dict[tuple[int, object], list[Instruction]] = defaultdict(list)
    for i, sources in before.items():
        levels[i] = max((levels[x] + (places[x] != places[i]) for x in sources), default=0)
        groups[levels[i], places[i]].append(i)
        for source in sources:
            after[source].append(i)
    following: dict[object, int] = {}
    for level, place in sorted(groups, key=lambda key: -key[0]):
        group, later = groups[level, place], following.get(place)
        others = (levels[user] for i in group for user in after[i] if places[user] != place)
        if later is not None and all(at > later for at in others):
            levels.update(dict.fromkeys(group, later))
        else:
            following[place] = level
    return levels


def _restricted(schedule: Schedule, instructions: list[Instruction]) -> Schedule:
    used = {slot for instruction in instructions for slot in instruction.inputs}
    return dataclasses.replace(
        schedule,
        feeds=(),
        instructions=instructions,
        constants={slot: schedule.constants[slot] for slot in used & schedule.constants.keys()},
        states={slot: schedule.states[slot] for slot in used & schedule.states.keys()},
        fetches=[],
    )


def _connect(
    schedule: Schedule, parts: list[Part], before: Mapping[Instruction, list[Instruction]]
) -> None:
    part_of = {i: part for part in parts for i in part.schedule.instructions}
    makers: dict[int, Part | None] = dict.fromkeys(range(len(schedule.feeds)))
    makers.update((slot, part) for i, part in part_of.items() for slot in i.outputs)
    needed = set(schedule.fetches)
    for part in parts:
        instructions = part.schedule.instructions
        part.sources = {part_of[x]: [] for i in instructions for x in before[i]}
        part.sources.pop(part, None)
        for slot in sorted({slot for i in instructions for slot in i.inputs} & makers.keys()):
            if makers[slot] is not part:
                part.sources.setdefault(makers[slot], []).append(slot)
                needed.add(slot)
    for slot in sorted(needed):
        if (maker := makers.get(slot)) is not None:
            maker.schedule.fetches.append(slot)
