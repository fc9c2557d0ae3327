"""Proving that each row of a step's results comes from that row of its inputs alone.

Such a step can be given spare rows, so a few compiled batch sizes serve for all.

A tensor of rows has an unknown first dimension and no other. So an op that sums over the batch, or
moves it to another axis, fails the proof by its result's shape, and needs no rule of its own.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from headrace._src.compiler.instruction import Instruction, Schedule
from headrace._src.core import shapes
from headrace._src.graph.registry import Effect, Spec
from headrace._src.ops import slicing

_SIZES_PER_DOUBLING = 4
EXACT_SIZES = 2 * _SIZES_PER_DOUBLING

_ELEMENTWISE = """Identity StopGradient Snapshot Cast Neg Sign Abs Square Reciprocal Sqrt Rsqrt Exp
    Expm1 Log Log1p Sin Cos Tanh Sigmoid Softplus Softsign Erf Erfc Floor Ceil Rint Round IsNan
    LogicalNot Relu Relu6 LeakyRelu Elu Selu Add AddV2 AddN Sub Mul RealDiv FloorDiv FloorMod Pow
    Maximum Minimum SquaredDifference DivNoNan Less LessEqual Greater GreaterEqual Equal NotEqual
    LogicalAnd LogicalOr SelectV2 ClipByValue"""
_ROWS_FIRST = """BiasAdd MatMul Conv2D Conv3D DepthwiseConv2dNative MaxPool AvgPool MaxPool3D
    AvgPool3D LRN ResizeBilinear ResizeNearestNeighbor DepthToSpace SpaceToDepth Sum Mean Prod Max
    Min Any All ArgMax ArgMin Transpose Squeeze ExpandDims OneHot Unpack"""


def bucket(rows: int) -> int:
    """The batch size to run: at most a quarter more. 1 to 8, 10, 12, 14, 16, 20, 24..."""
    step = max((1 << (rows - 1).bit_length()) // EXACT_SIZES, 1)
    return rows + -rows % step


def are_independent(schedule: Schedule) -> bool:
    if not schedule.feeds or not all(_is_rows(x.spec) for x in schedule.feeds):
        return False
    rows = set(range(len(schedule.feeds)))
    sizes: set[int] = set()  # What is worked out from the number of rows.
    for instruction in schedule.instructions:
        definition, used = instruction.definition, set(instruction.inputs)
        if used.isdisjoint(rows) and used.isdisjoint(sizes):
            continue
        if definition.effect not in (Effect.PURE, Effect.READS):
            return False
        if definition.reads_shape_only or used.isdisjoint(rows):
            sizes.update(instruction.outputs)
        elif _keeps_rows(instruction, rows) and (
            used.isdisjoint(sizes) or definition.name == "Reshape"
        ):
            rows.update(x for x, y in _outputs(instruction) if _is_rows(y))
            sizes.update(x for x, y in _outputs(instruction) if not _is_rows(y))
        else:
            return False
    return rows.issuperset(schedule.fetches)


def _outputs(instruction: Instruction) -> list[tuple[int, Spec]]:
    return list(zip(instruction.outputs, (x.spec for x in instruction.op.outputs), strict=True))


def _is_rows(spec: Spec) -> bool:
    return bool(spec.shape and spec.shape[0] is None and shapes.is_known(spec.shape[1:]))


def _keeps_rows(instruction: Instruction, rows: set[int]) -> bool:
    op, rule = instruction.op, _RULES.get(instruction.definition.name)
    if rule is None or not _is_rows(result := op.outputs[0].spec):
        return False
    inputs = [x.spec.held or x.spec for x in op.inputs]
    marks = [slot in rows for slot in instruction.inputs]
    if not all(mark or shapes.is_known(x.shape) for x, mark in zip(inputs, marks, strict=True)):
        return False
    return bool(rule(inputs, marks, result, op.attrs))


def _aligned(inputs: list[Spec], marks: list[bool], result: Spec, attrs: Any) -> bool:
    return all(x.rank == result.rank for x, mark in zip(inputs, marks, strict=True) if mark)


def _only(position: int, holds: Callable[..., Any] = lambda *arguments: True) -> Any:
    """A rule for an op that takes rows in one input. `holds` gets (inputs, result, attrs)."""

    def rule(inputs: list[Spec], marks: list[bool], result: Spec, attrs: Any) -> Any:
        return marks[position] and sum(marks) == 1 and holds(inputs, result, attrs)

    return rule


def _is_inner_axis(axis: Spec, result: Spec) -> bool:
    return axis.constant is not None and bool(axis.constant.item() % (result.rank or 1))


def _has_same_rows(inputs: list[Any], result: Any, attrs: Any) -> bool:
    return math.prod(inputs[0].shape[1:]) == math.prod(result.shape[1:]) > 0


def _slices_within_rows(inputs: list[Any], result: Spec, attrs: Any) -> bool:
    if any(x.constant is None for x in inputs[1:]):
        return False
    masks = {name: attrs.get(name, 0) for name in slicing.MASKS}
    first = slicing.numpy_index(inputs[0].rank, *(x.items() for x in inputs[1:]), **masks)[0]
    return first in (slice(None), slice(None, None, 1), slice(0, None, 1))


def _multiplies_by_row(inputs: list[Spec], marks: list[bool], result: Spec, attrs: Any) -> bool:
    return (result.rank or 0) > 2 and _aligned(inputs, marks, result, attrs)


_RULES: dict[str, Callable[[list[Spec], list[bool], Spec, Any], Any]] = {
    **dict.fromkeys(_ELEMENTWISE.split(), _aligned),
    **dict.fromkeys(_ROWS_FIRST.split(), _only(0)),
    **dict.fromkeys(["Softmax", "LogSoftmax", "TopKV2"], _only(0, lambda _, y, attrs: y.rank > 1)),
    **dict.fromkeys(
        ["GatherV2", "ResourceGather"], _only(1, lambda x, y, a: not a.get("batch_dims"))
    ),
    **dict.fromkeys(["BatchMatMul", "BatchMatMulV2"], _multiplies_by_row),
    **dict.fromkeys(
        ["FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3"],
        _only(0, lambda x, y, attrs: not attrs["is_training"]),
    ),
    **dict.fromkeys(
        ["Pad", "PadV2", "MirrorPad"],
        _only(0, lambda x, y, attrs: x[1].constant is not None and not x[1].constant[0].any()),
    ),
    "Reshape": _only(0, _has_same_rows),
    "StridedSlice": _only(0, _slices_within_rows),
    "Split": _only(1, lambda x, y, attrs: _is_inner_axis(x[0], y)),
    "ConcatV2": lambda x, marks, y, attrs: all(marks[:-1]) and _is_inner_axis(x[-1], y),
    "Pack": lambda x, marks, y, attrs: all(marks),
}
