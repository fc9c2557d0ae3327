"""Finding which of a stage's instructions meet other shapes from run to run."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from headrace._src.compiler.instruction import Instruction


class Variation:
    def __init__(self, instructions: Sequence[Instruction]) -> None:
        self._instructions = instructions
        self._first: dict[Instruction, Any] = {}
        self._varying: set[Instruction] = set()

    def look(self) -> set[Instruction]:
        """Call it between runs. Gives those that have been seen with two sets of shapes.

        Loops and branches note none, and count as varying: their bodies have stages of their own.
        """
        for instruction in self._instructions:
            shapes = instruction.last_shapes
            if shapes is None or self._first.setdefault(instruction, shapes) != shapes:
                self._varying.add(instruction)
        return self._varying
