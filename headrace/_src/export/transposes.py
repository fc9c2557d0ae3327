"""Moving transposes down a graph until they meet and cancel, as those around convolutions do."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from headrace._src.export.model import Signature, bodies, constant
from headrace._src.export.rewriting import as_results, like, refined, rewrite
from headrace._src.export.tables import OpTable
from headrace._src.graph.building import apply
from headrace._src.graph.operation import Operation
from headrace._src.graph.registry import Effect
from headrace._src.graph.tensor import Tensor

Order = tuple[int, ...]

SINKING = OpTable()
"""Each row is (op, its new inputs, order) to its outputs, or None to leave the op as it is.

Some input is a transpose by `order`, which the row puts after the op instead.
"""

ELEMENTWISE = """Abs AddN AddV2 Cast Ceil Cos Elu Equal Erf Erfc Exp Floor Greater GreaterEqual
    LeakyRelu Less LessEqual Log LogicalAnd LogicalNot LogicalOr Maximum Minimum Mul Neg Pow RealDiv
    Reciprocal Relu Relu6 Rint Round Rsqrt SelectV2 Selu Sigmoid Sign Sin Softplus Softsign Sqrt
    Square SquaredDifference Sub Tanh""".split()


def cancel(signature: Signature) -> Signature:
    """`signature`, or an equal one with no more transposes."""
    kept, moved = (rewrite(x, _as_reshape) for x in (signature, rewrite(signature, _sink)))
    return moved if _count(moved) <= _count(kept) else kept


def _as_reshape(op: Operation, inputs: list[Tensor]) -> Tensor | None:
    order = order_of(op.outputs[0])
    if order is None or inputs[0].spec.shape is None:
        return None
    return _reshaped(inputs[0], inputs[0].spec.shape, order)


def _reshaped(x: Tensor, dims: Any, order: Any) -> Tensor | None:
    """`x`, taken to have `dims`, in another order, if only axes of length 1 move."""
    long_axes = [axis for axis in order if dims[axis] != 1]
    if long_axes != sorted(long_axes) or dims.count(None) > 1 or 0 in dims:
        return None
    source = x.op.inputs[0] if x.op.type == "Reshape" else x
    return apply("Reshape", source, [dims[axis] or -1 for axis in order])


def _count(signature: Signature) -> int:
    return sum(op.type == "Transpose" for op in signature.all_ops())


def sunk(made: Sequence[Operation]) -> dict[Tensor, Tensor]:
    """For ops that were just added to a graph, equal outputs with the transposes after them."""
    new: dict[Tensor, Tensor] = {}
    if any(op.definition.effect is not Effect.PURE or bodies(op) for op in made):
        return new  # They must not run twice.
    for op in made:
        inputs = [new.get(x, x) for x in op.inputs]
        outputs = _sink(op, inputs)
        if outputs is None and any(x in new for x in op.inputs):
            outputs = like(op, inputs)
        if outputs is not None:
            pairs = zip(op.outputs, as_results(outputs), strict=True)
            new |= {old: refined(x, old) for old, x in pairs}
    return new


def _sink(op: Operation, inputs: list[Tensor]) -> Any:
    order = next(filter(None, map(order_of, inputs)), None)
    row = SINKING.find(op) if order else None
    return None if row is None else row(op, inputs, order)


def order_of(x: Tensor) -> Order | None:
    """The order of the transpose that made `x`, if one did."""
    order = constant(x.op.inputs[1]) if x.op.type == "Transpose" else None
    return None if order is None else tuple(int(axis) % len(order) for axis in order)


def transposed(x: Tensor, order: Order) -> Tensor:
    if inner := order_of(x):
        x, order = x.op.inputs[0], tuple(inner[axis] for axis in order)
    if order == tuple(range(len(order))):
        return x
    return apply("Transpose", x, np.array(order, np.int32))


def undone(x: Tensor, order: Order) -> Any:
    """What gives `x` when it is transposed by `order`, if that costs no new transpose."""
    if order_of(x) == order:
        return x.op.inputs[0]
    shape, inverse = x.spec.shape, np.argsort(order)
    if shape is None or len(shape) > len(order):
        return None
    if all(dim == 1 for dim in shape) and len(shape) < len(order):
        return x
    dims: Any = (1,) * (len(order) - len(shape)) + shape
    if (value := constant(x)) is not None:
        return np.array(value.reshape(dims).transpose(inverse), order="C")
    return _reshaped(x, dims, inverse)


def _restored(outputs: Any, order: Order) -> list[Tensor]:
    return [transposed(x, order) for x in as_results(outputs)]


@SINKING.row("Transpose")
def _transpose(op: Operation, inputs: list[Tensor], order: Order) -> Any:
    outer = constant(inputs[1])
    return None if outer is None else transposed(inputs[0], tuple(outer.tolist()))


@SINKING.row(*ELEMENTWISE)
def sink_elementwise(op: Operation, inputs: list[Tensor], order: Order) -> Any:
    operands = [undone(x, order) for x in inputs]
    return None if any(x is None for x in operands) else _restored(like(op, operands), order)


@SINKING.row("ConcatV2")
def _concat(op: Operation, inputs: list[Tensor], order: Order) -> Any:
    parts, axis = [undone(x, order) for x in inputs[:-1]], constant(inputs[-1])
    if axis is None or any(x is None for x in parts):
        return None
    return _restored(like(op, [*parts, order[int(axis)]]), order)


@SINKING.row("GatherV2")
def _gather(op: Operation, inputs: list[Tensor], order: Order) -> Any:
    x, indices, axis = inputs[0], inputs[1], constant(inputs[2])
    if axis is None or indices.spec.rank != 1 or op.attrs["batch_dims"] or order_of(x) != order:
        return None
    return _restored(like(op, [x.op.inputs[0], indices, order[int(axis)]]), order)


@SINKING.row("Split", "SplitV")
def _split(op: Operation, inputs: list[Any], order: Order) -> Any:
    data, at = (1, 0) if op.type == "Split" else (0, 2)
    if (axis := constant(inputs[at])) is None or order_of(inputs[data]) != order:
        return None
    inputs = list(inputs)
    inputs[data], inputs[at] = inputs[data].op.inputs[0], order[int(axis)]
    return _restored(like(op, inputs), order)


@SINKING.row("Pad", "PadV2", "MirrorPad", "Slice", "Tile")
def _by_axis(op: Operation, inputs: list[Any], order: Order) -> Any:
    """Its other inputs are scalars, or have a row for each axis."""
    values: list[Any] = [constant(x) for x in inputs[1:]]
    if any(x is None for x in values):
        return None
    moved = [x[np.argsort(order)] if x.ndim else x for x in values]
    return _restored(like(op, [inputs[0].op.inputs[0], *moved]), order)


@SINKING.row("Sum", "Mean", "Max", "Min", "Prod")
def _reduction(op: Operation, inputs: list[Tensor], order: Order) -> Any:
    if (given := constant(inputs[1])) is None:
        return None
    axes = sorted({order[axis] for axis in given.ravel().tolist()})
    outputs = like(op, [inputs[0].op.inputs[0], np.array(axes, np.int32)])
    if op.attrs["keep_dims"]:
        return _restored(outputs, order)
    return _restored(outputs, _without(order, axes))


def _without(order: Order, axes: list[int]) -> Order:
    left = [axis for axis in order if axis not in axes]
    return tuple(sorted(left).index(axis) for axis in left)


@SINKING.row("Shape")
def _shape(op: Operation, inputs: list[Tensor], order: Order) -> Any:
    return apply("GatherV2", like(op, [inputs[0].op.inputs[0]])[0], np.array(order, np.int32), 0)


@SINKING.row("Squeeze")
def _squeeze(op: Operation, inputs: list[Tensor], order: Order) -> Any:
    if not (axes := sorted({order[axis] for axis in op.attrs["squeeze_dims"]})):
        return None
    outputs = like(op, [inputs[0].op.inputs[0]], squeeze_dims=tuple(axes))
    return _restored(outputs, _without(order, axes))


@SINKING.row("ExpandDims")
def _expand_dims(op: Operation, inputs: list[Tensor], order: Order) -> Any:
    """The new axis goes beside a neighbour that is not the last, as a 1-D convolution needs."""
    if (given := constant(inputs[1])) is None or order_of(inputs[0]) != order:
        return None
    at = given.item() % (len(order) + 1)
    place = order[at] if at < len(order) - 1 or at == 0 else order[at - 1] + 1
    others = [axis + (axis >= place) for axis in order]
    outputs = like(op, [inputs[0].op.inputs[0], place])
    return _restored(outputs, (*others[:at], place, *others[at:]))
