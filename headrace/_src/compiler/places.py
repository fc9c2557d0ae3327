"""Which of a process's GPUs each instruction of a schedule runs on, if any."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from headrace._src.compiler.instruction import ControlInstruction, Instruction, Schedule
from headrace._src.core import devices
from headrace._src.graph.cells import Cell
from headrace._src.graph.registry import Effect


class Place(NamedTuple):
    gpu: int | None = None
    """None is the CPU."""
    is_asked_for: bool = False


class Gpus(NamedTuple):
    """Those that a plan may use."""

    every: tuple[Any, ...] = ()
    default: Place = Place(0)
    """For an op that asks for no device."""

    def __bool__(self) -> bool:
        return bool(self.every)

    def place(self, request: str) -> Place:
        if devices.type_of(request) not in ("CPU", "GPU"):
            return self.default if self.every else Place()
        gpu = devices.gpu_for(request, len(self.every))
        return Place(gpu, gpu is not None)

    def within(self, place: Place) -> Gpus:
        """For the ops in a body or a function that runs at `place`."""
        return self._replace(default=place)


class Places(NamedTuple):
    of: dict[Instruction, Place]
    spread: set[Instruction]
    """The loops and branches whose ops are in several places, which the host must drive."""


NO_GPUS = Gpus()


def place(schedule: Schedule, cells: Mapping[int, Cell], gpus: Gpus) -> Places:
    """An op that writes a variable, or picks from it, goes where the variable is."""
    found = Places({}, set())
    for instruction in schedule.instructions if gpus else ():
        own = found.of[instruction] = gpus.place(instruction.op.device)
        if isinstance(instruction, ControlInstruction):
            inside = set(_places_inside(instruction, gpus.within(own)))
            if len({x.gpu for x in inside}) > 1:
                found.spread.add(instruction)
            elif inside:
                found.of[instruction] = max(inside)
        elif _follows_variable(instruction):
            home = gpus.place(cells[instruction.states[0]].device).gpu
            found.of[instruction] = own if own.gpu == home else Place(home)
    return found


def _follows_variable(instruction: Instruction) -> bool:
    definition = instruction.definition
    is_whole_read = definition.name == "ReadVariableOp"
    return bool(instruction.states) and not (is_whole_read or definition.effect is Effect.RANDOM)


def _places_inside(control: ControlInstruction, gpus: Gpus) -> Iterator[Place]:
    for instruction in (i for body in control.subroutines for i in body.schedule.instructions):
        own = gpus.place(instruction.op.device)
        if isinstance(instruction, ControlInstruction):
            yield from _places_inside(instruction, gpus.within(own))
        elif instruction.op.definition.effect is not Effect.VARIABLE:
            yield own
