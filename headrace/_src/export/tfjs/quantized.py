"""Quantized values. Weights are bytes in the shards, and floats once they are loaded."""

from __future__ import annotations

from typing import Any

import numpy as np

from headrace._src.core import dtypes
from headrace._src.export.model import constant
from headrace._src.export.quantization import markers
from headrace._src.export.tfjs.writer import Writer, row
from headrace._src.graph.operation import Operation
from headrace._src.graph.tensor import Tensor


def _is_quantized(op: Operation) -> bool:
    if op.definition is not markers.DEQUANTIZE:
        return False
    return op.inputs[0].dtype is dtypes.int8 and constant(op.inputs[0]) is not None


def _stored(out: Writer, marker: Operation) -> tuple[str, np.ndarray | None]:
    """The manifest has one scale for a tensor. What channels differ by is left as factors."""
    levels, array = markers.levels_of(marker), constant(marker.inputs[0])
    assert array is not None
    scale = float(max(levels.scale))
    name = out.quantized(array, scale, levels.zero_point)
    return name, None if len(set(levels.scale)) == 1 else np.array(levels.scale, np.float32) / scale


@row("DequantizeLinear", _is_quantized)
def _dequantize(out: Writer, op: Operation, levels: Tensor, axis: int, **_: Any) -> str:
    name, factors = _stored(out, op)
    if factors is None:
        return name
    return out.node("Mul", name, factors.reshape(-1, *[1] * (len(levels.shape) - axis - 1)))


def factored(out: Writer, weights: Tensor, axis: int) -> tuple[Any, np.ndarray | None]:
    """The weights, and any factors along `axis` that are cheaper to apply to an op's result."""
    if _is_quantized(weights.op) and weights.op.attrs["axis"] == axis:
        return _stored(out, weights.op)
    return weights, None


@row("DequantizeLinear")
def _dequantize_values(out: Writer, op: Operation, q: Tensor, **_: Any) -> str:
    levels = markers.levels_of(op)
    steps = out.node("Cast", out.node("Sub", q, levels.zero_point), DstT=dtypes.float32)
    return out.node("Mul", steps, levels.scales_for(q.spec.rank or 0))


@row("QuantizeLinear")
def _quantize(out: Writer, op: Operation, x: Tensor, **_: Any) -> str:
    levels = markers.levels_of(op)
    steps = out.node("Round", out.node("RealDiv", x, levels.scales_for(x.spec.rank or 0)))
    shifted = out.node("AddV2", steps, float(levels.zero_point))
    kept = out.node("ClipByValue", shifted, markers.LOWEST, markers.HIGHEST)
    return out.node("Cast", kept, DstT=dtypes.int32)
