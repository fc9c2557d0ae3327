"""Pinning the stages of a synchronous job each to one tier.

The interpreter and compiled code round differently, and a restart resets the counts that choose
between them. So a pinned stage is compiled at once, and the ops whose shapes depend on data are
kept out of it.
"""

from __future__ import annotations

from collections.abc import Iterable

from headrace._src.compiler.instruction import ControlInstruction, Instruction, Schedule
from headrace._src.graph.tensor import Tensor

_SHAPED_BY_DATA = (
    *("Unique", "DynamicPartition", "Where", "ListDiff", "NonMaxSuppression", "Bincount"),
    *("Segment", "Sparse", "Deserialize", "Ragged", "StringSplit", "DenseToDense", "DenseToSparse"),
    *("ParseExample", "ParseSingle", "ParseSequence", "CTC"),
)
"""How the names of host ops start whose results may have another shape at each step."""
_SHAPED_BY_INPUTS = {
    **dict.fromkeys(["GatherV2", "SparseToDense"], (1,)),
    **dict.fromkeys(["ScatterNd", "UnsortedSegmentSum"], (2,)),
    **dict.fromkeys(["SparseSegmentSum", "SparseSegmentMean", "SparseSegmentSqrtN"], ()),
}
"""The ops that bring a varying number of rows back to a batch, with the inputs that give its size.

A wrong entry costs only compiling, and a warning if the shapes turn out to be many.
"""


def pin(schedule: Schedule, varying_feeds: Iterable[int] = ()) -> None:
    varying = schedule.interpreted = set(varying_feeds)
    for instruction in schedule.instructions:
        if _pin_bodies(instruction, varying) or _results_vary(instruction, varying):
            results = zip(instruction.outputs, instruction.op.outputs, strict=False)
            varying.update(slot for slot, tensor in results if _may_change_shapes(tensor))


def pin_to_interpreter(schedule: Schedule) -> None:
    schedule.interpreted = set(range(schedule.slot_count))
    for instruction in schedule.instructions:
        for body in instruction.subroutines if isinstance(instruction, ControlInstruction) else ():
            pin_to_interpreter(body.schedule)


def _pin_bodies(instruction: Instruction, varying: set[int]) -> bool:
    """Gives whether the shapes of their results may vary."""
    bodies = instruction.subroutines if isinstance(instruction, ControlInstruction) else ()
    for body in bodies:
        given = (instruction.inputs[position] for position in body.positions)
        pin(body.schedule, (feed for feed, slot in enumerate(given) if slot in varying))
    return any(set(x.schedule.fetches) & (x.schedule.interpreted or set()) for x in bodies)


def _results_vary(instruction: Instruction, varying: set[int]) -> bool:
    definition, inputs = instruction.definition, instruction.inputs
    if definition.name in _SHAPED_BY_INPUTS and not _keeps_variation(instruction):
        return any(inputs[position] in varying for position in _SHAPED_BY_INPUTS[definition.name])
    is_shaped_by_data = not definition.compiles and definition.name.startswith(_SHAPED_BY_DATA)
    return is_shaped_by_data or not varying.isdisjoint(inputs)


def _keeps_variation(instruction: Instruction) -> bool:
    """A gather may take items of a shape, or columns of rows that still vary."""
    if instruction.definition.name != "GatherV2":
        return False
    source, _, axis = instruction.op.inputs
    return axis.spec.constant != 0 or source.dtype.is_integer


def _may_change_shapes(tensor: Tensor) -> bool:
    """Its own, or as an integer that is a size, those of other tensors."""
    shape = tensor.spec.shape
    return shape is None or None in shape or (tensor.dtype.is_integer and len(shape) < 2)
