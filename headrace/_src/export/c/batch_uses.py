"""Proving that a model uses the size of its batch only to work out shapes.

Tracing folds that size away. So two traces are compared, and what differs must have been used only
in ways that go the same at every other size.
"""

from __future__ import annotations

from collections.abc import Iterable
from itertools import zip_longest
from typing import Any

import numpy as np

from headrace._src.compiler.instruction import ControlInstruction, Instruction
from headrace._src.export.c.tracing import Step, Traced

_ARITHMETIC = frozenset(["AddV2", "Sub", "Mul", "FloorDiv", "Prod", "Cast"])
_FAR = 1 << 30


def first_misuse(small: Traced, large: Traced) -> Instruction | None:
    gap = large.batch - small.batch
    for first, second in zip_longest(small.steps, large.steps):
        if None in (first, second) or first.instruction is not second.instruction:
            return (first or second).instruction
        if not _uses_sizes_as_shapes(first, second):
            return first.instruction
        if first.instruction.op.type == "StridedSlice" and _cuts_short(first, second, gap):
            return first.instruction
    return None


def is_size(first: Any, second: Any) -> bool:
    """Whether a known value differs between the traces, other than by having more equal rows."""
    if first is second or not (isinstance(first, np.ndarray) and isinstance(second, np.ndarray)):
        return False
    if first.ndim != second.ndim or (first.size == 0) != (second.size == 0):
        return True
    pairs = zip(first.shape, second.shape, strict=True)
    row = first[tuple(slice(None if a == b else 1) for a, b in pairs)]
    return not all(((x == row) | ((x != x) & (row != row))).all() for x in (first, second))


def _sizes(first: Iterable[Any], second: Iterable[Any]) -> list[int]:
    return [n for n, pair in enumerate(zip_longest(first, second)) if is_size(*pair)]


def _uses_sizes_as_shapes(first: Step, second: Step) -> bool:
    instruction, sizes = first.instruction, _sizes(first.inputs, second.inputs)
    definition = instruction.definition
    if first.outputs is None or second.outputs is None:
        return not sizes
    if isinstance(instruction, ControlInstruction):
        return set(sizes).isdisjoint(instruction.varying)
    as_data = [n for n in sizes if instruction.inputs[n] not in instruction.static_inputs]
    if not as_data or definition.reads_shape_only:
        return True
    if not all(isinstance(x, np.ndarray) for x in first.outputs):
        return False
    is_still_size = bool(_sizes(first.outputs, second.outputs))
    return definition.moves_data or (definition.name in _ARITHMETIC and is_still_size)


def _cuts_short(first: Step, second: Step, gap: int) -> bool:
    """A slice such as x[:5000] takes the whole of both batches, so it is tried on a far larger."""

    def onward(near: Any, far: Any) -> np.ndarray:
        near, far = np.asarray(near, np.int64), np.asarray(far, np.int64)
        return near + (far - near) * (_FAR // gap)

    (x, *bounds), (y, *later) = first.inputs, second.inputs
    if x.shape == y.shape or first.outputs is None or second.outputs is None:
        return False
    blank = np.broadcast_to(np.int8(0), onward(x.shape, y.shape).tolist())
    (result,) = first.instruction.check([blank, *map(onward, bounds, later)])
    return (
        list(result.shape or ()) != onward(first.outputs[0].shape, second.outputs[0].shape).tolist()
    )
