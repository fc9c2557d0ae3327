"""Slices whose start is data.

Compiled code is specialised on the bounds of an ordinary slice, so one that moves at every run
would be compiled over and over. These are gathers, and are specialised only on their size.
"""

from __future__ import annotations

import numpy as np

from headrace._src.core import shapes
from headrace._src.graph import evaluation
from headrace._src.graph.building import apply
from headrace._src.graph.operation import Operation
from headrace._src.graph.registry import Effect, OpDef, Spec, define, no_gradient
from headrace._src.graph.tensor import Tensor
from headrace._src.ir import guesses, primitives
from headrace._src.ir.primitives import Array
from headrace._src.ir.scalar_functions import NotTraceableError
from headrace._src.ir.tracer import as_node, is_traced
from headrace._src.ops import arguments, gathering, shaping


def varies(tensor: Tensor) -> bool:
    """Whether the value can differ between two runs in which every shape is the same."""
    pending, seen = [tensor], set()
    while pending:
        tensor = pending.pop()
        if tensor.spec.constant is not None:
            continue
        op = tensor.op
        if op in seen or op.definition.reads_shape_only:
            continue
        if op.type == "Placeholder" or not evaluation.is_foldable(op.definition):
            return True
        seen.add(op)
        pending += op.inputs
    return False


def _infer_dynamic_slice(x: Spec, start: Spec, size: Spec, axis: int, pads: bool) -> Spec:
    shapes.with_rank(start.shape, 0, "the start")
    count = arguments.count_of(size, "the size")
    if x.shape is None:
        return Spec(x.dtype, None)
    axis = shapes.normalize_axis(axis, len(x.shape))
    length = x.shape[axis]
    if not pads and count is not None and length is not None and count > length:
        raise ValueError(f"size {count} does not fit a dimension of {length}")
    return Spec(x.dtype, (*x.shape[:axis], count, *x.shape[axis + 1 :]))


def _dynamic_slice(x: Array, start: Array, size: np.ndarray, axis: int, pads: bool) -> Array:
    axis, length, count = axis % x.ndim, x.shape[axis], size.item()
    positions = primitives.iota(count, gathering.row_dtype(start, length), like=start) + start
    part = primitives.gather(x, positions, axis)
    if pads:
        inside = (positions >= 0) & (positions < length)
        inside = inside.reshape(count, *[1] * (x.ndim - 1 - axis))
        return np.where(inside, part, np.zeros((), x.dtype))
    primitives.require(
        (start >= 0) & (start <= length - count),
        lambda at: f"begin {at} and size {count} do not fit a dimension of {length}",
        start,
    )
    return part


def _dynamic_slice_gradient(op: Operation, grad: Tensor) -> list[Tensor | None]:
    (x, start, _), axis = op.inputs, op.attrs["axis"]
    whole = apply(DYNAMIC_SLICE, grad, -start, shaping.shape(x)[axis], axis=axis, pads=True)
    return [whole, None, None]


DYNAMIC_SLICE = define(
    OpDef(
        "DynamicSlice",
        "input: T, start: index, size: static index",
        _infer_dynamic_slice,
        _dynamic_slice,
        _dynamic_slice_gradient,
        attrs={"pads": False},  # Whether places outside the input are zero, rather than an error.
        moves_data=True,
    )
)


def _span(begin: Array, end: Array, length: np.ndarray) -> tuple[Array, int]:
    if not is_traced(begin, end):
        span = range(length)[begin:end]
        return span.start, len(span)
    # A window of one width, as in x[i : i + 8], is guessed never to be cut short.
    count = guesses.constant_difference(as_node(end), as_node(begin))
    if count is None or not 0 <= count <= length or guesses.was_wrong(SLICE_SPAN):
        raise NotTraceableError("a slice whose length varies")
    primitives.assume(SLICE_SPAN, (begin >= 0) & (begin <= int(length) - count))
    return begin, count


def _infer_span(begin: Spec, end: Spec, length: Spec) -> list[Spec]:
    shapes.with_rank(begin.shape, 0, "the start of a slice")
    shapes.with_rank(end.shape, 0, "the end of a slice")
    return [Spec(length.dtype, ())] * 2


# It is never folded, so that what follows is specialised on the count, and not on the bounds.
SLICE_SPAN = define(
    OpDef(
        "SliceSpan",
        "begin: index, end: index, length: static index",
        _infer_span,
        _span,
        no_gradient,
        effect=Effect.READS,
    )
)


def between(x: Tensor, begin: Tensor, end: Tensor, axis: int, name: str | None) -> Tensor:
    """Python's `begin:end` along `axis`: it counts negatives from the end, and is cut to fit."""
    start, count = apply(SLICE_SPAN, begin, end, shaping.shape(x, begin.dtype)[axis])
    return apply(DYNAMIC_SLICE, x, start, count, name=name, axis=axis)
