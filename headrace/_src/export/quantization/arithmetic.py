"""Markers as TensorFlow's ordinary ops, for a runtime that has no quantized ones.

A layer becomes an int32 product of widened bytes, which our compiler turns back into a product of
bytes (`compiler/integer_products.py`).
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from headrace._src.core import dtypes
from headrace._src.export.model import Signature, constant
from headrace._src.export.quantization import layers, markers
from headrace._src.export.quantization.markers import HIGHEST, LOWEST, Levels
from headrace._src.export.quantization.placement import SELECTING, data_inputs
from headrace._src.export.rewriting import like, rewrite
from headrace._src.graph.building import apply
from headrace._src.graph.operation import Operation
from headrace._src.graph.tensor import Tensor
from headrace._src.ops.casts import cast


def without_markers(signature: Signature) -> Signature:
    """To keep its weights in bytes, copy the result only with the rule `keep_casts`."""
    if not any(op.definition is markers.DEQUANTIZE for op in signature.all_ops()):
        return signature
    return rewrite(rewrite(signature, _InIntegers().rule), _in_floats)


def keep_casts(op: Operation, inputs: list[Tensor]) -> Tensor | None:
    """A copy would otherwise fold the widening of a constant."""
    return apply(op.definition, *inputs, **op.attrs) if op.type == "Cast" else None


def gather_bytes(op: Operation, inputs: list[Tensor]) -> Tensor | None:
    """A rule that widens only the rows of a table that are looked up."""
    if op.type != "GatherV2" or (marker := inputs[0].op).definition is not markers.DEQUANTIZE:
        return None
    (table,), levels = marker.inputs, markers.levels_of(marker)
    if levels.axis != 0 or constant(inputs[2]) != 0:
        return None
    rows, scales = (
        like(op, [x, *inputs[1:]])[0] for x in (table, levels.scales_for(len(table.shape)))
    )
    return cast(rows, dtypes.float32) * scales


def _in_floats(op: Operation, inputs: list[Tensor]) -> Tensor | None:
    if op.definition not in (markers.QUANTIZE, markers.DEQUANTIZE):
        return keep_casts(op, inputs)
    (x,), levels = inputs, markers.levels_of(op)
    scales = levels.scales_for(x.spec.rank or 0)
    if op.definition is markers.QUANTIZE:
        return _to_bytes(x / scales, levels)
    return _from_zero(x, levels, dtypes.float32) * scales


def _from_zero(q: Tensor, levels: Levels, dtype: dtypes.DType) -> Tensor:
    return cast(q, dtype) - levels.zero_point if levels.zero_point else cast(q, dtype)


def _to_bytes(steps: Tensor, levels: Levels, low: int = LOWEST, high: int = HIGHEST) -> Tensor:
    shifted = apply("Round", steps) + float(levels.zero_point)
    return cast(apply("Minimum", apply("Maximum", shifted, float(low)), float(high)), dtypes.int8)


class _InIntegers:
    """Replaces what lies between markers, where it can do without floats."""

    def __init__(self) -> None:
        self._sums: dict[Tensor, tuple[Tensor, Callable[[Tensor], Tensor]]] = {}
        """For a layer's result, its sums and the function that requantizes them."""

    def rule(self, op: Operation, inputs: list[Tensor]) -> Any:
        if op.type == "Shape" and inputs[0].op.definition is markers.DEQUANTIZE:
            return like(op, inputs[0].op.inputs)
        if op.definition is not markers.QUANTIZE:
            return gather_bytes(op, inputs)
        (x,), levels = inputs, markers.levels_of(op)
        if layer := layers.ending_in(x):
            return self._layer(layer, levels)
        sources = [x.op for x in data_inputs(x.op)] if x.op.type in SELECTING else []
        is_kept = (s.definition is markers.DEQUANTIZE and s.attrs == op.attrs for s in sources)
        return self._selection(x.op, levels) if sources and all(is_kept) else None

    def _layer(self, layer: layers.Layer, levels: Levels) -> Tensor:
        # TensorFlow has no depthwise convolution of integers. In float32, 518 taps sum exactly.
        dtype = dtypes.float32 if "Depthwise" in layer.product.type else dtypes.int32
        x, kernel, bias = (
            _from_zero(op.inputs[0], markers.levels_of(op), dtype) for op in layer.operands
        )
        (sums,) = like(layer.product, [x, kernel])
        ratio = markers.levels_of(layer.operands[2]).scales_for(1) / levels.scales_for(1)
        requantize = partial(_requantize, bias=bias, ratio=ratio, layer=layer, levels=levels)
        self._sums[result := requantize(sums)] = sums, requantize
        return result

    def _selection(self, op: Operation, levels: Levels) -> Tensor:
        data = [x.op.inputs[0] for x in data_inputs(op)]
        if op.type == "Pad":
            return apply("PadV2", data[0], op.inputs[1], np.int8(levels.zero_point))
        if op.type == "MaxPool" and data[0] in self._sums and _keeps_channels(op):
            # Requantizing keeps the order within a channel, and is less work after pooling.
            sums, requantize = self._sums[data[0]]
            return requantize(like(op, [sums])[0])
        return like(op, [*data, *op.inputs[len(data) :]])[0]


def _keeps_channels(pool: Operation) -> bool:
    return bool(pool.attrs["ksize"][-1] == pool.attrs["strides"][-1] == 1)


def _requantize(
    sums: Tensor, bias: Tensor, ratio: np.ndarray, layer: layers.Layer, levels: Levels
) -> Tensor:
    low, high = LOWEST, HIGHEST
    if layer.activation:
        top = np.float32(6 if layer.activation.type == "Relu6" else np.inf)
        low, high = levels.zero_point, int(markers.rounded(top, **levels._asdict()))
    return _to_bytes(cast(sums + bias, dtypes.float32) * ratio, levels, low, high)
