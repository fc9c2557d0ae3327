"""Marking a frozen model's weights, and its activations where their ranges are known."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from headrace._src.export.model import Model, Signature
from headrace._src.export.quantization import calibration, layers, markers, trained_levels, weights
from headrace._src.export.quantization.markers import Levels
from headrace._src.export.quantization.placement import KEEPING_LEVELS, Placement, Unit, data_inputs
from headrace._src.export.quantization.weights import Integers
from headrace._src.export.rewriting import like, rewrite
from headrace._src.graph.building import apply
from headrace._src.graph.operation import Operation
from headrace._src.graph.tensor import Tensor

_FEWEST_WEIGHTS = 1024
"""Outside a layer, fewer would save too little to be worth rounding."""


def quantize(
    model: Model, samples: Mapping[str, Iterable[Any]] | None = None, everything: bool = False
) -> Model:
    """A model with the same float inputs and outputs.

    `samples` has batches for signatures, by name. A batch is a dict of arrays, a list of them in
    the order of the inputs, or one array. Without samples, only fake-quant ops give ranges.
    """
    shared: dict[Any, Integers] = {}
    marked = {}
    for name, signature in model.items():
        placement, ranges = Placement(signature, everything), {}
        if samples and name in samples:
            ranges = calibration.measure(signature, placement.to_measure(), samples[name])
        placement.settle(ranges)
        marked[name] = _Marker(signature, placement, shared).run()
    return marked


class _Marker:
    def __init__(
        self, signature: Signature, placement: Placement, shared: dict[Any, Integers]
    ) -> None:
        self._signature, self._placement, self._shared = signature, placement, shared
        self._folded_biases = {unit.bias_op for unit in placement.units.values()}
        self._rounded: dict[tuple[Tensor, Levels], Tensor] = {}

    def run(self) -> Signature:
        marked = rewrite(self._signature, self._rule)
        with marked.graph.as_default():  # An output may be an input, which no rule has seen.
            pairs = self._signature.outputs.items()
            outputs = {name: self._as_read(old, marked.outputs[name]) for name, old in pairs}
        return rewrite(Signature(marked.graph, marked.inputs, outputs))

    def _rule(self, op: Operation, inputs: list[Tensor]) -> list[Tensor]:
        placement = self._placement
        inputs = [self._as_read(old, new) for old, new in zip(op.inputs, inputs, strict=True)]
        if op in self._folded_biases:
            outputs = inputs[:1]
        elif op not in placement.units:
            outputs = like(op, self._with_small_weights(op, inputs))
        elif op.type in layers.PRODUCTS:
            outputs = [self._layer(placement.units[op], inputs[0])]
        else:
            outputs = inputs[:1] if trained_levels.of(op) else self._on_rounded_inputs(op, inputs)
        return [self._as_read(old, new) for old, new in zip(op.outputs, outputs, strict=True)]

    def _as_read(self, old: Tensor, new: Tensor) -> Tensor:
        is_quantized = old in self._placement.quantized
        return self._round(new, self._placement.levels[old]) if is_quantized else new

    def _round(self, x: Tensor, levels: Levels) -> Tensor:
        if x.op.definition is markers.DEQUANTIZE and markers.levels_of(x.op) == levels:
            return x
        if (x, levels) not in self._rounded:
            self._rounded[x, levels] = markers.dequantize(markers.quantize(x, levels), levels)
        return self._rounded[x, levels]

    def _with_small_weights(self, op: Operation, inputs: list[Tensor]) -> list[Tensor]:
        for position, axis in weights.channel_axes(op).items():
            value = weights.finite_floats(op.inputs[position])
            if value is not None and value.ndim > 1 and value.size >= _FEWEST_WEIGHTS:
                key = value.ctypes.data, value.shape, axis
                if key not in self._shared:
                    self._shared[key] = weights.symmetric(value, axis)
                inputs[position] = self._shared[key].dequantized()
        return inputs

    def _layer(self, unit: Unit, x: Tensor) -> Tensor:
        op, levels = unit.op, self._placement.levels[unit.op.inputs[0]]
        kernel, axis = weights.finite_floats(op.inputs[1]), weights.channel_axes(op)[1]
        assert kernel is not None and unit.bias is not None
        rounded, bias = weights.with_bias(kernel, axis, unit.bias, levels.scale[0])
        (product,) = like(op, [self._round(x, levels), rounded.dequantized()])
        return apply("BiasAdd", product, bias.dequantized())

    def _on_rounded_inputs(self, op: Operation, inputs: list[Tensor]) -> list[Tensor]:
        levels = self._placement.levels
        for position, old in enumerate(data_inputs(op)):
            value = weights.finite_floats(old)
            if op.type in KEEPING_LEVELS:
                inputs[position] = self._round(inputs[position], levels[op.outputs[0]])
            elif value is None:
                inputs[position] = self._round(inputs[position], levels[old])
            else:
                inputs[position] = weights.like_an_activation(value).dequantized()
        return like(op, inputs)
