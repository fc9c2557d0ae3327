"""Whether a stage must be compiled before its first run, because its loops may be long."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from headrace._src.compiler.instruction import (
    ControlInstruction,
    Instruction,
    Schedule,
    static_slots,
)
from headrace._src.compiler.staging import Stage

_QUICK_TO_COMPILE = 80
"""A stage of up to this many instructions, with those of its bodies."""
_LONG_AXIS = 2048


class Loops:
    """Nothing bounds the time of a loop in general. But one that goes through a tensor list, as an
    RNN does, is about as long as an axis of the data, and a large model is slow to compile for
    each length of sequence that comes by.
    """

    def __init__(self, stage: Stage, schedule: Schedule) -> None:
        self._stage = stage
        every = list(_walk(stage.instructions))
        loops = [i for i in every if isinstance(i, ControlInstruction) and i.repeats]
        self._are_present = bool(loops)
        self._may_wait = len(every) > _QUICK_TO_COMPILE and all(map(_has_list, loops))
        if loops and self._may_wait:
            used = {
                slot for i in stage.instructions for slot in i.inputs
            } & schedule.constants.keys()
            static = used & static_slots(stage.instructions, schedule.lists)
            arrays, sizes = ([schedule.constants[slot] for slot in x] for x in (used, static))
            self._may_wait = _are_short(arrays, sizes)

    def cannot_wait(self, slots: list[Any]) -> bool:
        if not (self._are_present and self._may_wait):
            return self._are_present
        stage = self._stage
        arrays = [slots[slot] for slot in stage.inputs + stage.states]
        return not _are_short(arrays, [slots[slot] for slot in stage.static_inputs])


def _are_short(arrays: Sequence[Any], sizes: Sequence[np.ndarray]) -> bool:
    lengths = [length for x in arrays for length in x.shape or () if length]
    lengths += [x.max() for x in sizes if x.size and x.dtype.kind == "i"]
    return max(lengths, default=0) < _LONG_AXIS


def _has_list(loop: Instruction) -> bool:
    return any(x.spec.element is not None for x in loop.op.inputs)


def _walk(instructions: Sequence[Instruction]) -> Iterator[Instruction]:
    for instruction in instructions:
        yield instruction
        for body in instruction.subroutines if isinstance(instruction, ControlInstruction) else ():
            yield from _walk(body.schedule.instructions)
