"""Groups of ops that one operator can do."""

from __future__ import annotations

import math
from typing import Any

from headrace._src.core import dtypes
from headrace._src.export.model import constant
from headrace._src.export.rewriting import like
from headrace._src.export.tables import OpTable
from headrace._src.export.tflite.forms import GELU, HARD_SWISH, ROOT_HALF
from headrace._src.graph.building import apply
from headrace._src.graph.operation import Operation
from headrace._src.graph.registry import OpDef
from headrace._src.graph.tensor import Tensor
from headrace._src.ops.windowing import Sliding

PATTERNS = OpTable()

_LAYER_ENDS = "Conv2D", "Conv2DBackpropInput", "DepthwiseConv2dNative", "MatMul", "BiasAdd"


def _with_scalar(x: Tensor, op_type: str) -> tuple[Tensor, float] | None:
    """The other operand and the number, if `x` is such an op of a tensor and a number."""
    for at in (1, 0) if x.op.type == op_type else ():
        if (number := constant(x.op.inputs[at])) is not None and number.ndim == 0:
            return x.op.inputs[1 - at], float(number)
    return None


def _scaled(x: Tensor) -> tuple[Tensor, float]:
    quotient = _with_scalar(x, "RealDiv")
    if quotient and quotient[0] is x.op.inputs[0] and quotient[1]:
        return quotient[0], 1 / quotient[1]
    return _with_scalar(x, "Mul") or (x, 1.0)


def _is_gate(gate: Tensor, op_type: str, x: Tensor, gain: float) -> bool:
    if gate.op.type != op_type:
        return False
    inner, factor = _scaled(gate.op.inputs[0])
    return inner is x and math.isclose(factor, gain, rel_tol=1e-6)


def _activation(x: Tensor, gate: Tensor) -> tuple[OpDef, float] | None:
    """The activation that `x * gate` is a multiple of, and that multiple."""
    shifted, shift = _with_scalar(gate, "AddV2") or (gate, 0)
    if _is_gate(gate, "Erfc", x, -ROOT_HALF):
        return GELU, 2
    if shift == 1 and _is_gate(shifted, "Erf", x, ROOT_HALF):
        return GELU, 2
    if gate.op.type == "Relu6" and (sum_ := _with_scalar(gate.op.inputs[0], "AddV2")):
        return (HARD_SWISH, 6) if sum_[0] is x and sum_[1] == 3 else None
    return None


@PATTERNS.row("Mul", when=lambda op: op.outputs[0].dtype is dtypes.float32)
def _gated(op: Operation, inputs: list[Tensor]) -> Tensor | None:
    for left, right in inputs, inputs[::-1]:
        gate, gate_gain = _scaled(right)
        for x, gain in (left, 1.0), _scaled(left):
            if found := _activation(x, gate):
                result, factor = apply(found[0], x), found[1] * gain * gate_gain
                return result if math.isclose(factor, 1, rel_tol=1e-6) else result * factor
    return None


@PATTERNS.row(
    "AddV2", "BiasAdd", "Relu", "Relu6", when=lambda op: op.attrs.get("data_format") != "NCHW"
)
def _before_reshape(op: Operation, inputs: list[Tensor]) -> Any:
    """A 1-D convolution's or a tensordot's bias and activation fuse only if they come at once."""
    mover = inputs[0].op
    if mover.type not in ("Reshape", "Squeeze") or mover.inputs[0].op.type not in _LAYER_ENDS:
        return None
    x = mover.inputs[0]
    channels = (x.spec.shape or (None,))[-1]
    if channels is None or (inputs[0].spec.shape or ())[-1:] != (channels,):
        return None
    if op.type.startswith("Relu"):
        return like(mover, [apply(op.type, x), *mover.inputs[1:]])
    bias = constant(inputs[1])
    if bias is None or bias.shape[-1:] != (bias.size,) or bias.size != channels:
        return None
    if op.outputs[0].spec.rank != inputs[0].spec.rank:
        return None
    return like(mover, [apply("BiasAdd", x, bias.ravel()), *mover.inputs[1:]])


@PATTERNS.row("Conv2D", "DepthwiseConv2dNative", when=lambda op: op.attrs["padding"] == "VALID")
def _own_padding(op: Operation, inputs: list[Tensor]) -> Any:
    """A Pad that only does what SAME would."""
    pad, window = inputs[0].op, inputs[1].spec.shape
    if pad.type != "Pad" or op.attrs["data_format"] != "NHWC":
        return None
    x, widths = pad.inputs[0], constant(pad.inputs[1])
    if widths is None or x.spec.shape is None or window is None:
        return None
    extents: Any = list(zip(x.spec.shape[1:3], window, strict=False))
    if any(None in pair for pair in extents):
        return None
    same = Sliding(op.attrs["strides"], "SAME", (), op.attrs["dilations"])
    sweeps = [same.sweep(axis, *pair) for axis, pair in enumerate(extents, 1)]
    is_same = widths.tolist() == [[0, 0], *([s.before, s.after] for s in sweeps), [0, 0]]
    return like(op, [x, inputs[1]], padding="SAME") if is_same else None
