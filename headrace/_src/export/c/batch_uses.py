"""Proving that a model uses the size of its batch only to work out shapes.

Tracing folds that size away. So two traces are compared, and what differs must have been used only
in ways that go the same at every other size.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from itertools import zip_longest
from typing import Any

import numpy as np

from headrace._src.compiler.instruction import ControlInstruction, Instruction
from headrace._src.export.c.tracing import Step, Traced
from headrace._src.ir.tracer import is_traced

_ARITHMETIC = frozenset(["AddV2", "Sub", "Mul", "FloorDiv", "Prod", "Cast"])
_ANY_BATCH = 1 << 30


def first_misuse(small: Traced, large: Traced) -> Instruction | None:
    for first, second in zip_longest(small.steps, large.steps):
        if None in (first, second) or first.instruction is not second.instruction:
            return (first or second).instruction
        if not _uses_sizes_as_shapes(first, second):
            return first.instruction
        if first.instruction.op.type == "StridedSlice" and _cuts_short(second, large.batch):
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


def _cuts_short(step: Step, batch: int) -> bool:
    """A slice such as x[:5000] takes the whole of every batch that was tried."""
    x, *bounds = step.inputs
    if not is_traced(x) or step.outputs is None or x.size % batch:
        return False
    shape = [n // batch * _ANY_BATCH if n % batch == 0 else n for n in x.shape]
    bounds = [np.where(b % batch, b, b.astype(np.int64) // batch * _ANY_BATCH) for b in bounds]
    (result,) = step.instruction.check([np.broadcast_to(np.int8(0), shape), *bounds])
    return math.prod(result.shape or ()) * batch != step.outputs[0].size * _ANY_BATCH  # type: ignore[arg-type]
