"""Running a stage one NumPy kernel at a time."""

from __future__ import annotations

import time
from collections.abc import Sequence
from typing import Any

import numpy as np

from headrace._src.compiler.instruction import KERNEL_ERRORS, Instruction
from headrace._src.compiler.staging import Stage
from headrace._src.core import errors


def check_deadline(deadline: float | None) -> None:
    if deadline is not None and time.monotonic() > deadline:
        raise errors.DeadlineExceededError(None, None, "The step ran past its timeout.")


class Interpreter:
    def __init__(self, stage: Stage) -> None:
        last_use = {
            slot: instruction
            for instruction in stage.instructions
            for slot in (*instruction.inputs, *instruction.outputs)
        }
        self._program: dict[Instruction, list[int]] = {i: [] for i in stage.instructions}
        temporaries = {slot for i in stage.instructions for slot in i.outputs} - set(stage.outputs)
        for slot in temporaries:
            self._program[last_use[slot]].append(slot)

    def run(self, slots: list[Any], deadline: float | None) -> None:
        with np.errstate(all="ignore"):
            for instruction, finished in self._program.items():
                check_deadline(deadline)
                try:
                    _execute(instruction, slots)
                except KERNEL_ERRORS as error:
                    # A user's exception in a py_func is worth its traceback. NumPy's is not.
                    raise instruction.failure(error) from error.__cause__
                for slot in finished:
                    slots[slot] = None


def _execute(instruction: Instruction, slots: list[Any]) -> None:
    inputs = [slots[slot] for slot in instruction.inputs]
    if instruction.states:
        cells = sorted({slots[slot] for slot in instruction.states}, key=lambda cell: cell.rank)
        results = _run_locked(instruction, inputs, cells)
    else:
        results = instruction.run(inputs)
    for slot, result in zip(instruction.outputs, results, strict=True):
        slots[slot] = result


def _run_locked(instruction: Instruction, inputs: list[Any], cells: Sequence[Any]) -> list[Any]:
    if not cells:
        return instruction.run(inputs)
    with cells[0].lock:
        return _run_locked(instruction, inputs, cells[1:])
