"""Sequences of a length that is known as the model is loaded. They are Python lists."""

from __future__ import annotations

from headrace._src.core import dtypes
from headrace._src.export.onnx_import import values
from headrace._src.export.onnx_import.table import map_all, maps
from headrace._src.export.onnx_import.values import Setting
from headrace._src.formats.op_signatures import MAX_OUTPUTS
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import joining

map_all(
    SequenceConstruct=lambda *xs: list(xs),
    SequenceEmpty=lambda dtype=None: [],  # The first item brings the type.
    SequenceLength=lambda xs: values.tensor_of(len(xs), dtypes.int64),
)


def _place(position: Setting, count: int, last: int) -> int:
    (place,) = [last] if position is None else values.fixed(position, "position")
    if not -count <= place <= last:
        raise ValueError(f"the position {place} is outside a sequence of {count}")
    return place + count if place < 0 else place


@maps("SequenceAt", settings="position")
def _at(xs: list[Tensor], position: Setting) -> Tensor:
    return xs[_place(position, len(xs), len(xs) - 1)]


@maps("SequenceInsert", settings="position")
def _insert(xs: list[Tensor], x: Tensor, position: Setting = None) -> list[Tensor]:
    place = _place(position, len(xs), len(xs))
    return [*xs[:place], x, *xs[place:]]


@maps("SequenceErase", settings="position")
def _erase(xs: list[Tensor], position: Setting = None) -> list[Tensor]:
    place = _place(position, len(xs), len(xs) - 1)
    return [*xs[:place], *xs[place + 1 :]]


@maps("ConcatFromSequence")
def _concat(xs: list[Tensor], axis: int, new_axis: int) -> Tensor:
    return (joining.stack if new_axis else joining.concat)(xs, axis)


@maps("SplitToSequence", settings="split")
def _split(x: Tensor, split: Setting = None, *, axis: int, keepdims: int) -> list[Tensor]:
    if split is not None and values.rank_of(values.tensor_of(split)) == 1:
        return joining.split(x, values.tensor_of(split), axis)
    (length,) = values.fixed(values.length_of(x, axis), "number of parts")
    (size,) = [1] if split is None else values.fixed(split, "split")
    if size < 1 or length > size * MAX_OUTPUTS:
        raise ValueError(f"a sequence must have at most {MAX_OUTPUTS:,} parts, and none be empty")
    if split is None and not keepdims:
        return joining.unstack(x, length, axis)
    return joining.split(x, [min(size, length - at) for at in range(0, length, size)], axis)
