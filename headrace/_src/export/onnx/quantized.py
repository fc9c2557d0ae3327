"""The quantizer's markers as QuantizeLinear and DequantizeLinear, around ops that stay float."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from headrace._src.export import notes, transposes
from headrace._src.export.model import Model, constant
from headrace._src.export.onnx.writer import OPS, OWN_DECOMPOSITIONS, Value, Writer
from headrace._src.export.quantization import arithmetic, markers, quantizer
from headrace._src.export.quantization.markers import Levels
from headrace._src.export.rewriting import rewrite
from headrace._src.graph.building import apply
from headrace._src.graph.operation import Operation
from headrace._src.graph.tensor import Tensor

# Here a transpose must pass through the markers, or one would stand between a convolution and each
# of them. For other targets it must not, so these are copies with other names.
_OWN = {
    marker.name: dataclasses.replace(marker, name=f"Onnx{marker.name}")
    for marker in (markers.QUANTIZE, markers.DEQUANTIZE)
}
_QUANTIZE, _DEQUANTIZE = (definition.name for definition in _OWN.values())
transposes.SINKING.row(_QUANTIZE, _DEQUANTIZE)(transposes.sink_elementwise)


def quantize(model: Model, samples: Any, target: Any) -> Model:
    marked = quantizer.quantize(model, samples)
    if any(op.definition is markers.QUANTIZE for x in marked.values() for op in x.ops()):
        notes.add(
            "On x86 without VNNI, ONNX Runtime's int8 sums may saturate, unless its session has "
            "the option session.x64quantprecision=1."
        )
    return {name: rewrite(x, arithmetic.gather_bytes) for name, x in marked.items()}


@OWN_DECOMPOSITIONS.row(*_OWN)
def _as_own(op: Operation, x: Tensor, **attrs: Any) -> Tensor:
    return apply(_OWN[op.type], x, **attrs)


def _node(out: Writer, op_type: str, x: Value, levels: Levels, dtype: Any) -> str:
    scales = levels.scales_for(0 if levels.axis is None else levels.axis + 1)
    # ONNX Runtime may rewrite a zero point in place, and fails if another node has it too.
    out.weights[zero_point := out.fresh_name()] = np.full(scales.shape, levels.zero_point, dtype)
    along = {} if levels.axis is None else {"axis": levels.axis}
    return out.node(op_type, x, scales, zero_point, **along)


def _from_file(out: Writer, q: Value, levels: Levels, dtype: Any) -> str:
    with out.outermost():  # ONNX Runtime fails on such a node within a loop.
        return _node(out, "DequantizeLinear", q, levels, dtype)


def _for_activation(out: Writer, op_type: str, x: Tensor, levels: Levels) -> str:
    """The same levels as uint8, which is all that ONNX Runtime has x86 kernels for."""
    return _node(out, op_type, x, levels._replace(zero_point=levels.zero_point + 128), np.uint8)


@OPS.row(_QUANTIZE)
def _quantize(out: Writer, op: Operation, x: Tensor, **attrs: Any) -> str:
    return _for_activation(out, "QuantizeLinear", x, Levels(**attrs))


@OPS.row(_DEQUANTIZE)
def _dequantize(out: Writer, op: Operation, q: Tensor, **attrs: Any) -> Value:
    """Weights wait for their reader, which may want them in another layout."""
    if constant(q) is None:
        return _for_activation(out, "DequantizeLinear", q, Levels(**attrs))
    return partial(_from_file, out, q, Levels(**attrs), q.dtype.numpy)


def rearranged(out: Writer, x: Tensor, arrange: Callable[[Value], Value], axis: int) -> Value:
    """`arrange(x)`, done to the integers if it is stored as such. Its scales end up on `axis`."""
    if x.op.type != _DEQUANTIZE or constant(x.op.inputs[0]) is None:
        return arrange(x)
    (q,), levels = x.op.inputs, markers.levels_of(x.op)
    levels = levels if levels.axis is None else levels._replace(axis=axis)
    return _from_file(out, arrange(q), levels, q.dtype.numpy)
