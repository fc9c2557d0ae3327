"""Doing an op in another dtype, for a target that lacks it in its own."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from headrace._src.core import dtypes
from headrace._src.core.dtypes import DType
from headrace._src.export.rewriting import like
from headrace._src.graph.operation import Operation
from headrace._src.ops import casts

_WIDER = {
    **dict.fromkeys(dtypes.HALVES, dtypes.float32),
    **dict.fromkeys([dtypes.int8, dtypes.uint8, dtypes.int16, dtypes.uint16], dtypes.int32),
    dtypes.bool_: dtypes.int32,
    dtypes.uint32: dtypes.int64,
}
_BOUND_TO_WIDTH = frozenset(
    """Cast Bitcast LeftShift RightShift PopulationCount NextAfter UnsortedSegmentMax
    UnsortedSegmentMin Dilation2D""".split()
)


def widened(op: Operation, *inputs: Any, **attrs: Any) -> Any:
    """A decomposition that loses nothing."""
    return computed_as(op, _WIDER)


def computed_as(op: Operation, others: Mapping[DType, DType]) -> Any:
    """`op` with each of its inputs cast as `others` says, and its outputs cast back."""
    if any(x.spec.element for x in (*op.inputs, *op.outputs)):
        return NotImplemented
    arguments = op.definition.arguments_for(len(op.inputs))
    wanted = [
        others.get(x.dtype, x.dtype) if len(argument.type) == 1 else x.dtype
        for argument, x in zip(arguments, op.inputs, strict=True)
    ]
    refused = (
        argument.type == "T" and dtype not in op.definition.accepts
        for argument, dtype in zip(arguments, wanted, strict=True)
    )
    if op.type in _BOUND_TO_WIDTH or wanted == [x.dtype for x in op.inputs] or any(refused):
        return NotImplemented
    try:
        results = like(op, list(map(casts.cast, op.inputs, wanted)))
    except TypeError:  # An attribute names the old dtype.
        return NotImplemented
    return [casts.cast(x, y.dtype) for x, y in zip(results, op.outputs, strict=True)]
