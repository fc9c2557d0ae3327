"""Elementwise ops, reductions, random draws and the quantizer's markers."""

from __future__ import annotations

from functools import reduce
from typing import Any

import numpy as np

from headrace._src.core import dtypes
from headrace._src.export import model as frozen
from headrace._src.export.quantization.markers import Levels
from headrace._src.export.tflite import schema
from headrace._src.export.tflite.building import OPS, Builder, direct, result_of, row, type_of
from headrace._src.export.tflite.model import Value, constant, unpacked
from headrace._src.graph.operation import Operation

_UNARY = {
    "Abs": "ABS",
    "Ceil": "CEIL",
    "ComplexAbs": "COMPLEX_ABS",
    "Cos": "COS",
    "Elu": "ELU",
    "Exp": "EXP",
    "Floor": "FLOOR",
    "Gelu": "GELU",
    "HardSwish": "HARD_SWISH",
    "Imag": "IMAG",
    "Log": "LOG",
    "LogicalNot": "LOGICAL_NOT",
    "Neg": "NEG",
    "Real": "REAL",
    "Relu": "RELU",
    "Relu6": "RELU6",
    "Rint Round": "ROUND",
    "Rsqrt": "RSQRT",
    "Sigmoid": "LOGISTIC",
    "Sign": "SIGN",
    "Sin": "SIN",
    "Sqrt": "SQRT",
    "Square": "SQUARE",
    "Tanh": "TANH",
}
_BROADCASTING = {  # With the highest rank at which the kernel broadcasts.
    "AddV2": ("ADD", 6),
    "Atan2": ("ATAN2", 0),
    "BitwiseXor": ("BITWISE_XOR", 4),
    "Equal": ("EQUAL", 4),
    "FloorDiv": ("FLOOR_DIV", 4),
    "FloorMod": ("FLOOR_MOD", 4),
    "Greater": ("GREATER", 4),
    "GreaterEqual": ("GREATER_EQUAL", 4),
    "Less": ("LESS", 4),
    "LessEqual": ("LESS_EQUAL", 4),
    "LogicalAnd": ("LOGICAL_AND", 4),
    "LogicalOr": ("LOGICAL_OR", 4),
    "Maximum": ("MAXIMUM", 5),
    "Minimum": ("MINIMUM", 5),
    "Mul": ("MUL", 6),
    "NotEqual": ("NOT_EQUAL", 4),
    "Pow": ("POW", 4),
    "RealDiv TruncateDiv": ("DIV", 5),
    "SelectV2": ("SELECT_V2", 5),
    "SquaredDifference": ("SQUARED_DIFFERENCE", 4),
    "Sub": ("SUB", 5),
}
_REDUCTIONS = {
    "All": "REDUCE_ALL",
    "Any": "REDUCE_ANY",
    "Max": "REDUCE_MAX",
    "Mean": "MEAN",
    "Min": "REDUCE_MIN",
    "Prod": "REDUCE_PROD",
    "Sum": "SUM",
}
_CASTABLE = schema.TYPE_CODES.keys() - {"uint64"}


def _broadcasting(op_types: str, builtin: str, max_rank: int) -> None:
    def is_plain(op: Operation) -> bool:
        truncates_floats = op.type == "TruncateDiv" and op.inputs[0].dtype.is_floating
        return op.attrs.get("incompatible_shape_error", True) and not truncates_floats

    @row(op_types, builtin, when=is_plain)
    def write(out: Builder, op: Operation, *inputs: Value, **_: Any) -> list[Value]:
        (result,) = op.outputs
        if (result.spec.rank or 0) > max_rank:
            inputs = _broadcast(out, inputs, result.spec.shape)
        return out.add_for(op, builtin, *inputs)


def _broadcast(out: Builder, inputs: tuple[Value, ...], shape: Any) -> tuple[Value, ...]:
    def joint(a: Value, b: Value) -> Value:
        return out.add("BROADCAST_ARGS", a, b, result=Value("int32", (len(shape),)))

    is_known = None not in shape
    dims = constant(shape, np.int32) if is_known else reduce(joint, map(out.shape, inputs))
    return tuple(
        x
        if is_known and x.shape == shape
        else out.add("BROADCAST_TO", x, dims, result=Value(x.dtype, shape))
        for x in inputs
    )


def _attrs(op: Operation) -> dict[str, Any]:
    return dict(op.attrs)


for _op_types, _builtin in _UNARY.items():
    direct(_op_types, _builtin)
for _op_types, (_builtin, _rank) in _BROADCASTING.items():
    _broadcasting(_op_types, _builtin, _rank)
for _op_types, _builtin in _REDUCTIONS.items():
    direct(_op_types, _builtin, _attrs, indices=[1])
direct("LeakyRelu", "LEAKY_RELU", _attrs)
direct("Softmax", "SOFTMAX", lambda op: {"beta": 1.0})
direct("LogSoftmax", "LOG_SOFTMAX")
direct("Cumsum", "CUMSUM", _attrs, indices=[1])
direct(
    "Bucketize",
    "BUCKETIZE",
    lambda op: {"boundaries": np.array(op.attrs["boundaries"], np.float32)},
)
for _op_types, _builtin in ("ArgMax", "ARG_MAX"), ("ArgMin", "ARG_MIN"):
    direct(
        _op_types,
        _builtin,
        lambda op: {"output_type": schema.TYPE_CODES[op.outputs[0].dtype.name]},
        indices=[1],
        when=lambda op: op.outputs[0].dtype in (dtypes.int32, dtypes.int64),
    )


@OPS.row("Cast", when=lambda op: {x.dtype.name for x in (*op.inputs, *op.outputs)} <= _CASTABLE)
def _cast(out: Builder, op: Operation, x: Value, **_: Any) -> Value:
    dtype = op.outputs[0].dtype
    if dtype in dtypes.HALVES:  # It is held as float32, but is rounded all the same.
        x = out.cast(out.cast(x, "float32"), dtype.name)
    return out.cast(x, type_of(dtype))


@OPS.row(
    "Bitcast",
    when=lambda op: all(
        x.dtype.name == type_of(x.dtype) and x.dtype.name in schema.TYPE_CODES
        for x in (*op.inputs, *op.outputs)
    ),
)
def _bitcast(out: Builder, op: Operation, x: Value, **_: Any) -> list[Value]:
    return out.add_for(op, "BITCAST", x)


def _seeds(op: Operation) -> dict[str, int]:
    return {name: op.attrs.get(name) or 0 for name in ("seed", "seed2")}


def _draws_floats(op: Operation) -> bool:
    return op.outputs[0].dtype.is_floating


direct("RandomUniform", "RANDOM_UNIFORM", _seeds, when=_draws_floats)
direct("RandomStandardNormal", "RANDOM_STANDARD_NORMAL", _seeds, when=_draws_floats)
direct("Multinomial", "MULTINOMIAL", _seeds)


@OPS.row("QuantizeLinear")
def _quantize(out: Builder, op: Operation, x: Value, **levels: Any) -> Value:
    result = result_of(op.outputs[0])
    result.levels = Levels(**levels)
    return out.add("QUANTIZE", x, result=result)


@OPS.row("DequantizeLinear")
def _dequantize(out: Builder, op: Operation, q: Value, **levels: Any) -> Any:
    if (stored := frozen.constant(op.inputs[0])) is not None:
        return unpacked(constant(stored, levels=Levels(**levels)))
    return out.add_for(op, "DEQUANTIZE", q)
