"""The decompositions that suit only TensorFlow Lite's kernels."""

from __future__ import annotations

from typing import Any

import numpy as np

from headrace._src.core import dtypes
from headrace._src.export import notes, widening
from headrace._src.export.decompositions import special, windows
from headrace._src.export.model import constant
from headrace._src.export.rewriting import like
from headrace._src.export.tables import OpTable
from headrace._src.export.tflite.forms import SPECTRUM, UPDATE_SLICE
from headrace._src.graph.building import apply
from headrace._src.graph.operation import Operation
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import casts, joining, shaping
from headrace._src.ops.matmul import matrix_transpose

DECOMPOSITIONS = OpTable()
LAST_RESORTS = OpTable()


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
    notes.add(f"TensorFlow Lite has no int64 kernel for {op.type}, so it is computed in int32.")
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
