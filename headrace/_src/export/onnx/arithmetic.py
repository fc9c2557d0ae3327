"""Elementwise ops, products and reductions."""

from __future__ import annotations

from typing import Any

import numpy as np

from headrace._src.core import dtypes
from headrace._src.export.expressions import known
from headrace._src.export.onnx.kinds import COMMON, FLOATS, ORDERED, PLAIN, REALS, SINGLE, both, of
from headrace._src.export.onnx.writer import OPS, Writer, int64s, type_of
from headrace._src.graph.operation import Operation
from headrace._src.graph.tensor import Tensor

_BOOL = frozenset({dtypes.bool_})
_WIDE_UNSIGNED = frozenset({dtypes.uint32, dtypes.uint64})

_DIRECT = {
    SINGLE: "Acos Acosh Asin Asinh Atan Atanh Cosh Sinh Tan Elu Selu Erf Softplus Softsign",
    FLOATS: """Ceil Floor Cos Sin Exp Log Reciprocal Sigmoid Sqrt Tanh Relu Softmax LogSoftmax
        RealDiv=Div Round Rint=Round IsNan=IsNaN AddN=Sum""",
    COMMON: "Neg Pow",
    ORDERED | _WIDE_UNSIGNED: "Maximum=Max Minimum=Min",
    REALS: """AddV2=Add Sub Mul Abs Sign Less Greater LessEqual=LessOrEqual
        GreaterEqual=GreaterOrEqual""",
    dtypes.INTEGERS: """TruncateDiv=Div FloorMod=Mod BitwiseAnd BitwiseOr BitwiseXor
        Invert=BitwiseNot""",
    _BOOL: "LogicalAnd=And LogicalOr=Or LogicalNot=Not",
    frozenset({dtypes.float32, dtypes.float64}): "IsInf",
    frozenset({dtypes.float32}): "MatrixDeterminant=Det",
}
"""Ops that are one node with no attributes, by their dtypes: ours, and ONNX's if that differs."""
_NODE_TYPES: dict[str, str] = {}


def _direct(out: Writer, op: Operation, *inputs: Tensor) -> str:
    return out.node(_NODE_TYPES[op.type], *inputs)


for _allowed, _names in _DIRECT.items():
    for _ours, _, _theirs in (name.partition("=") for name in _names.split()):
        _NODE_TYPES[_ours] = _theirs or _ours
        OPS.row(_ours, when=of(_allowed))(_direct)


@OPS.row("Equal", when=of(REALS | _BOOL))
def _equal(out: Writer, op: Operation, x: Tensor, y: Tensor, **attrs: Any) -> str:
    return out.node("Equal", x, y)


@OPS.row("TruncateMod", when=of(FLOATS))
def _remainder(out: Writer, op: Operation, x: Tensor, y: Tensor) -> str:
    return out.node("Mod", x, y, fmod=1)


@OPS.row("LeftShift", "RightShift", when=of(dtypes.INTEGERS))
def _shift(out: Writer, op: Operation, x: Tensor, y: Tensor) -> str:
    """ONNX shifts only unsigned numbers. A negative one is inverted around a shift to the right."""
    most, wide = np.array(8 * x.dtype.size - 1, np.int64), dtypes.uint64
    count = out.cast(out.node("Clip", out.cast(y, dtypes.int64), np.int64(0), most), wide)
    if op.type == "LeftShift" or x.dtype.is_unsigned:
        direction = op.type.removesuffix("Shift").upper()
        shifted = out.node("BitShift", out.cast(x, wide), count, direction=direction)
        return out.cast(shifted, x.dtype)
    signs = out.node(
        "Neg", out.cast(out.node("Less", x, np.zeros((), x.dtype.numpy)), dtypes.int64)
    )
    plain = out.cast(out.node("BitwiseXor", out.cast(x, dtypes.int64), signs), wide)
    shifted = out.cast(out.node("BitShift", plain, count, direction="RIGHT"), dtypes.int64)
    return out.cast(out.node("BitwiseXor", shifted, signs), x.dtype)


@OPS.row("Relu6", when=of(COMMON))
def _relu6(out: Writer, op: Operation, x: Tensor) -> str:
    return out.node("Clip", x, *(np.array(bound, x.dtype.numpy) for bound in (0, 6)))


@OPS.row("LeakyRelu", when=of(SINGLE))
def _leaky_relu(out: Writer, op: Operation, x: Tensor, alpha: float) -> str:
    return out.node("LeakyRelu", x, alpha=float(alpha))


@OPS.row("SelectV2", when=of(COMMON | {dtypes.uint8, dtypes.string}, 1))
def _select(out: Writer, op: Operation, *inputs: Tensor) -> str:
    return out.node("Where", *inputs)


@OPS.row(
    "Cast",
    when=both(of(PLAIN), lambda op: op.attrs["DstT"] in PLAIN and not op.attrs.get("Truncate")),
)
def _cast(out: Writer, op: Operation, x: Tensor, **attrs: Any) -> str:
    return out.cast(x, attrs["DstT"])


# Products


@OPS.row("MatMul", when=of(FLOATS))
def _gemm(out: Writer, op: Operation, a: Tensor, b: Tensor, **attrs: Any) -> str:
    flips = {"transA": int(attrs["transpose_a"]), "transB": int(attrs["transpose_b"])}
    return out.node("Gemm", a, b, **flips)


@OPS.row("BatchMatMulV2", when=both(of(COMMON), lambda op: not any(op.attrs.values())))
def _matmul(out: Writer, op: Operation, a: Tensor, b: Tensor, **attrs: Any) -> str:
    return out.node("MatMul", a, b)


def _takes_diagonals(op: Operation) -> bool:
    """Any other equation becomes matrix products, which every runtime does well."""
    *terms, result = op.attrs["equation"].replace("...", "").replace("->", ",").split(",")
    return len(set(result)) == len(result) and any(len(set(x)) < len(x) for x in terms)


@OPS.row("Einsum", when=both(of(COMMON), _takes_diagonals))
def _einsum(out: Writer, op: Operation, *inputs: Tensor, equation: str) -> str:
    return out.node("Einsum", *inputs, equation=equation)


@OPS.row("BiasAdd", when=both(of(FLOATS), lambda op: op.inputs[0].op.type == "MatMul"))
def _gemm_bias(out: Writer, op: Operation, x: Tensor, bias: Tensor, data_format: str) -> str:
    return out.with_bias(x, bias) or out.node("Add", x, bias)


# Reductions


@OPS.row("Sum", "Prod", when=of(COMMON))
@OPS.row("Mean", when=of(FLOATS))
@OPS.row("Max", "Min", when=of(ORDERED))
def _reduce(out: Writer, op: Operation, x: Tensor, axes: Tensor, keep_dims: bool) -> str:
    listed = out.indices(axes, flat=True)
    if isinstance(listed, np.ndarray) and x.spec.rank:
        listed = np.unique(listed % x.spec.rank)
    return out.node(f"Reduce{op.type}", x, listed, keepdims=int(keep_dims), noop_with_empty_axes=1)


@OPS.row("ArgMax", "ArgMin", when=of(ORDERED, constants=(1,)))
def _position(out: Writer, op: Operation, x: Tensor, axis: Tensor, output_type: Any) -> str:
    found = out.node(op.type, x, axis=int(np.ravel(known(axis))[0]), keepdims=0)
    return found if output_type is dtypes.int64 else out.cast(found, output_type)


@OPS.row("Cumsum", when=of(COMMON))
def _cumsum(out: Writer, op: Operation, x: Tensor, axis: Tensor, **flags: bool) -> str:
    return out.node("CumSum", x, axis, **{name: int(flag) for name, flag in flags.items()})


@OPS.row("TopKV2", when=of(ORDERED))
def _top_k(out: Writer, op: Operation, x: Tensor, k: Tensor, **attrs: Any) -> list[str]:
    values, indices = out.node_of(2, "TopK", x, out.indices(k, flat=True))
    return [values, out.cast(indices, attrs["index_type"])]


@OPS.row("Unique", "UniqueWithCounts", when=of(FLOATS | dtypes.INDICES))
def _unique(out: Writer, op: Operation, x: Tensor, out_idx: Any) -> list[str]:
    wide = out.cast(x, dtypes.int64) if x.dtype.is_integer else x
    values, _, *numbers = out.node_of(len(op.outputs) + 1, "Unique", wide, sorted=0)
    return [out.cast(values, x.dtype), *(out.cast(each, out_idx) for each in numbers)]


# Random numbers. They are the runtime's own, and so differ from ours.


@OPS.row("RandomUniform", "RandomStandardNormal", when=lambda op: op.outputs[0].dtype in FLOATS)
def _random(out: Writer, op: Operation, shape: Tensor, seed: int, seed2: int, dtype: Any) -> str:
    kind = "RandomUniformLike" if op.type == "RandomUniform" else "RandomNormalLike"
    seeds = {"seed": float(hash((seed, seed2)) % 2**24)} if seed or seed2 else {}
    blank = out.node("Expand", np.float32(0), out.indices(shape))
    if dtype is dtypes.float16:
        return out.cast(out.node(kind, blank, **seeds), dtype)
    return out.node(kind, blank, dtype=type_of(dtype), **seeds)


@OPS.row("NonMaxSuppressionV2", "NonMaxSuppressionV3", when=of(frozenset({dtypes.float32})))
def _suppression(out: Writer, op: Operation, boxes: Tensor, scores: Tensor, *limits: Tensor) -> str:
    batch = out.node("Unsqueeze", boxes, int64s(0)), out.node("Unsqueeze", scores, int64s(0, 1))
    bounds = (out.reshaped(out.cast(x, dtypes.float32), [1]) for x in limits[1:])
    chosen = out.node("NonMaxSuppression", *batch, out.indices(limits[0], flat=True), *bounds)
    return out.cast(out.node("Gather", chosen, np.int64(2), axis=1), dtypes.int32)
