"""Operators that TensorFlow has no op for, and the rewrites that lead to them."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from headrace._src.core import dtypes
from headrace._src.export import widening
from headrace._src.export.decompositions import special, windows
from headrace._src.export.model import constant
from headrace._src.export.rewriting import like
from headrace._src.export.tables import OpTable
from headrace._src.frontend.logs import get_logger
from headrace._src.graph.building import apply
from headrace._src.graph.operation import Operation
from headrace._src.graph.registry import OPS, OpDef, Spec
from headrace._src.graph.tensor import Tensor
from headrace._src.ir.primitives import Array
from headrace._src.ops import casts, joining, shaping
from headrace._src.ops.matmul import matrix_transpose

PATTERNS = OpTable()
DECOMPOSITIONS = OpTable()
LAST_RESORTS = OpTable()

_ROOT_HALF = math.sqrt(0.5)
_LAYER_ENDS = "Conv2D", "Conv2DBackpropInput", "DepthwiseConv2dNative", "MatMul", "BiasAdd"


def _like_first(x: Spec, *others: Spec) -> Spec:
    return Spec(x.dtype, x.shape)


def _gelu(x: Array) -> Array:
    erfc: Any = OPS["Erfc"].kernel
    return 0.5 * x * erfc(x * -_ROOT_HALF)


def _infer_spectrum(x: Spec, lengths: Spec) -> Spec:
    rows, columns = lengths.items() or ()
    return Spec(dtypes.complex64, (*(x.shape or ())[:-2], rows, columns and columns // 2 + 1))


def _update_slice(x: np.ndarray, update: np.ndarray, start: np.ndarray) -> np.ndarray:
    result = np.array(x)
    result[tuple(map(slice, start, start + update.shape))] = update
    return result


# They have kernels because calibration runs them.
GELU = OpDef("Gelu", "x: T", _like_first, _gelu)
HARD_SWISH = OpDef("HardSwish", "x: T", _like_first, lambda x: x * np.clip(x + 3, 0, 6) / 6)
UPDATE_SLICE = OpDef(
    "DynamicUpdateSlice",
    "x: T, update: T, start: index",
    _like_first,
    _update_slice,
    compiles=False,
)
SPECTRUM = OpDef(
    "Rfft2d",
    "x: float32, lengths: int32",
    _infer_spectrum,
    lambda x, lengths: np.fft.rfft2(x, lengths, (-2, -1)),
    compiles=False,
)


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
    if _is_gate(gate, "Erfc", x, -_ROOT_HALF):
        return GELU, 2
    if shift == 1 and _is_gate(shifted, "Erf", x, _ROOT_HALF):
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


def _has_explicit_padding(op: Operation) -> bool:
    is_known = all(x.shape.is_fully_defined() for x in op.inputs[1:])
    return op.attrs["padding"] == "EXPLICIT" and op.attrs["data_format"] == "NHWC" and is_known


def _has_no_pooling_kernel(op: Operation) -> bool:
    data_format, window = op.attrs["data_format"], (op.attrs["ksize"], op.attrs["strides"])
    if data_format == "NHWC":
        return _has_explicit_padding(op) or any(x[3] > 1 for x in window)
    return bool(data_format == "NDHWC")


# Among the shared decompositions, a needless change of layout would come first.
DECOMPOSITIONS.row("Conv2D", "DepthwiseConv2dNative", when=_has_explicit_padding)(
    windows.padded_first
)
DECOMPOSITIONS.row("MaxPool", "AvgPool", "MaxPool3D", "AvgPool3D", when=_has_no_pooling_kernel)(
    windows.pool_by_slices
)


DECOMPOSITIONS.row("Erf")(special.erf)


@DECOMPOSITIONS.row("Conv2DBackpropInput", when=lambda op: max(op.attrs["dilations"]) > 1)
def _spaced_filter(op: Operation, sizes: Tensor, filters: Tensor, x: Tensor, **attrs: Any) -> Any:
    """The kernel has no dilation, so the filter gets zeros between its taps."""
    if (taps := constant(filters)) is None or attrs["data_format"] != "NHWC":
        return NotImplemented
    (height, width, *channels), (_, down, across, _) = taps.shape, attrs["dilations"]
    spaced = np.zeros([(height - 1) * down + 1, (width - 1) * across + 1, *channels], taps.dtype)
    spaced[::down, ::across] = taps
    return like(op, [sizes, spaced, x], dilations=(1, 1, 1, 1))


@DECOMPOSITIONS.row("MatMul", "BatchMatMulV2", when=lambda op: op.inputs[0].dtype.is_integer)
def _integer_product(op: Operation, x: Tensor, y: Tensor, **flips: bool) -> Tensor:
    flips_x, flips_y = (
        flips.get(f"transpose_{a}") or flips.get(f"adj_{b}") for a, b in ("ax", "by")
    )
    x, y = (matrix_transpose(z) if flip else z for z, flip in ((x, flips_x), (y, flips_y)))
    return apply("Sum", shaping.expand_dims(x, -1) * shaping.expand_dims(y, -3), -2)


@DECOMPOSITIONS.row("Where", when=lambda op: op.inputs[0].dtype is not dtypes.bool_)
def _where_not_zero(op: Operation, x: Tensor) -> Tensor:
    return apply("Where", casts.cast(x, dtypes.bool_))


@LAST_RESORTS.row("TruncateDiv", "Pow", when=lambda op: op.inputs[0].dtype is dtypes.int64)
def _in_int32(op: Operation, *inputs: Tensor) -> Any:
    get_logger().warning("TensorFlow Lite has no int64 kernel for %r, so this uses int32.", op.name)
    return widening.computed_as(op, {dtypes.int64: dtypes.int32})


@DECOMPOSITIONS.row("TensorScatterUpdate", when=lambda op: op.inputs[1].spec.shape == (1, 1))
def _one_row(op: Operation, x: Tensor, index: Tensor, row: Tensor, **_: Any) -> Any:
    """This is how a loop fills a tensor list."""
    if not x.spec.rank:
        return NotImplemented
    first = np.eye(1, x.spec.rank, dtype=np.int32)[0]
    return apply(
        UPDATE_SLICE, x, row, shaping.reshape(casts.cast(index, dtypes.int32), [1]) * first
    )


@DECOMPOSITIONS.row("RFFT", "RFFT2D", when=lambda op: op.inputs[0].dtype is dtypes.float32)
def _spectrum(op: Operation, x: Tensor, lengths: Tensor, **_: Any) -> Any:
    sizes = constant(lengths)
    if sizes is None or x.spec.rank is None or any(n < 2 or n & (n - 1) for n in sizes.tolist()):
        return NotImplemented
    if op.type == "RFFT2D":
        return apply(SPECTRUM, x, sizes)
    rows = apply(SPECTRUM, shaping.expand_dims(x, -2), np.array([1, sizes[0]], np.int32))
    return shaping.squeeze(rows, [-2])


@DECOMPOSITIONS.row("NonMaxSuppressionV2", "NonMaxSuppressionV3", "NonMaxSuppressionV4")
def _suppression(op: Operation, *inputs: Any, **_: Any) -> Any:
    """The kernel always pads its result."""
    least_score = [np.float32(-np.inf)] * (len(inputs) == 4)
    padded, count = apply("NonMaxSuppressionV4", *inputs, *least_score, pad_to_max_output_size=True)
    return [apply("Slice", padded, [0], joining.stack([count])), count][: len(op.outputs)]
