"""Choosing the ops that work on 8-bit activations, and the levels of those activations."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from headrace._src.compiler.axes import Families
from headrace._src.core import dtypes
from headrace._src.export.model import Signature, constant
from headrace._src.export.quantization import layers, trained_levels, weights
from headrace._src.export.quantization.calibration import Range
from headrace._src.export.quantization.markers import LOWEST, Levels
from headrace._src.graph.operation import Operation
from headrace._src.graph.tensor import Tensor

SELECTING = frozenset(
    "MaxPool Reshape Squeeze ExpandDims Transpose Pad Slice StridedSlice ConcatV2".split()
)
"""Each element of the result is an element of the input, or zero."""
KEEPING_LEVELS = SELECTING | {"AvgPool"}
_FIXED_LEVELS = {
    "Softmax": Levels((1 / 256,), LOWEST),
    "Sigmoid": Levels((1 / 256,), LOWEST),
    "Tanh": Levels((1 / 128,), 0),
}
_BINARY = "AddV2", "Sub", "Mul"
_OTHERS = frozenset(
    """Abs BatchMatMulV2 BiasAdd Conv2DBackpropInput Exp GatherV2 Gelu HardSwish LeakyRelu Log
    LogSoftmax MatMul Maximum Minimum Pack PadV2 Rsqrt SelectV2 Sqrt
    SquaredDifference Sum""".split()
)
"""With `everything`, the results of these are rounded too, though they are no units."""
_MASKING = 1e8
"""A number this large stands for infinity, as in an attention mask, and would swamp the rest."""
_DEEPEST = 2**30 // (255 * 127)
"""A longer sum could overflow, once its bias is added."""


class Unit(NamedTuple):
    """An op, and those after it that run with it on more than 8 bits."""

    op: Operation
    result: Tensor
    bias_op: Operation | None = None
    bias: np.ndarray | None = None

    @property
    def operands(self) -> list[Tensor]:
        """The inputs that are activations."""
        return [x for x in data_inputs(self.op) if constant(x) is None]


def data_inputs(op: Operation) -> list[Tensor]:
    count = -1 if op.type == "ConcatV2" else 2 if op.type in _BINARY else 1
    return list(op.inputs[:count])


class Placement:
    """With `everything`, ops take 8 bits wherever TensorFlow Lite has a kernel for that."""

    def __init__(self, signature: Signature, everything: bool) -> None:
        self._signature, self._everything = signature, everything
        self._ops = signature.ops()
        self._readers = {x: op for op in self._ops for x in op.inputs}
        self._candidates = [unit for op in self._ops if (unit := self._unit(op))]
        self._families: Families[Tensor] = Families()
        self._ranges: dict[Tensor, Range] = {}
        self._fixed: dict[Tensor, Levels] = {}
        self.units: dict[Operation, Unit] = {}
        """By their first ops."""
        self.quantized: set[Tensor] = set()
        """The tensors that all their readers get rounded. Others are rounded only for a unit."""
        self.levels: dict[Tensor, Levels] = {}

    def to_measure(self) -> list[Tensor]:
        ends = (x for unit in self._candidates for x in (*unit.operands, unit.result))
        return list(dict.fromkeys([*ends, *self._outside_units()]))

    def settle(self, ranges: Mapping[Tensor, Range]) -> None:
        self._ranges = {x: ends for x, ends in ranges.items() if max(map(abs, ends)) < _MASKING}
        for op in self._ops:
            if trained := trained_levels.of(op):
                self._fix_backwards(op.outputs[0], trained)
        self.quantized.update(filter(self._is_known, self._outside_units()))
        inside: set[Tensor] = set()
        for unit in self._candidates:
            if unit.result not in inside and self._accepts(unit):
                self.units[unit.op] = unit
                self.quantized.add(unit.result)
                inside.add(unit.result)
        members: dict[Tensor, list[float]] = defaultdict(list)
        for x, ends in self._ranges.items():
            members[self._families.head(x)] += ends
        for x in self._ranges:
            shared = members[self._families.head(x)]
            self.levels[x] = Levels.covering(min(shared), max(shared))
        self.levels |= self._fixed

    def _outside_units(self) -> list[Tensor]:
        if not self._everything:
            return []
        in_units = {op for unit in self._candidates for op in (unit.op, unit.bias_op)}
        others = [op for op in self._ops if op.type in _OTHERS and op not in in_units]
        biased = {op.inputs[0].op for op in others if op.type == "BiasAdd"}
        results = (
            self._activated(op.outputs[0]) if op.type == "BiasAdd" else op.outputs[0]
            for op in others
            if not (op.type == "Conv2DBackpropInput" and op in biased)
        )
        return [
            x for x in (*self._signature.inputs.values(), *results) if x.dtype is dtypes.float32
        ]

    def _is_known(self, x: Tensor) -> bool:
        return x in self._fixed or x in self._ranges

    def _only_reader(self, x: Tensor) -> Operation | None:
        return self._readers.get(x) if self._signature.uses[x] == 1 else None

    # What could be a unit

    def _unit(self, op: Operation) -> Unit | None:
        if len(op.outputs) != 1 or op.outputs[0].dtype is not dtypes.float32:
            return None
        if op.type in layers.PRODUCTS:
            return self._layer(op)
        given = (x for x in data_inputs(op) if constant(x) is not None)
        if any(weights.finite_floats(x) is None for x in given):
            return None
        if op.type in (_BINARY if self._everything else ["AddV2"]):
            return Unit(op, self._activated(op.outputs[0]))
        is_fixed = self._everything and op.type in _FIXED_LEVELS
        is_trained = (trained := trained_levels.of(op)) and trained.uses_all
        is_plain = op.type in KEEPING_LEVELS or op.type in ("Mean", *layers.ACTIVATIONS)
        return Unit(op, op.outputs[0]) if is_plain or is_fixed or is_trained else None

    def _layer(self, op: Operation) -> Unit | None:
        kernel, attrs = weights.finite_floats(op.inputs[1]), op.attrs
        if kernel is None or constant(op.inputs[0]) is not None:
            return None
        if attrs.get("transpose_a") or attrs.get("adj_x") or attrs.get("data_format") == "NCHW":
            return None
        channels = (op.outputs[0].spec.shape or [None])[-1]
        is_matrix = "MatMul" not in op.type or kernel.ndim == 2
        if not is_matrix or not channels or kernel.size // channels > _DEEPEST:
            return None
        adder = self._only_reader(op.outputs[0])
        if (
            adder
            and adder.type in ("BiasAdd", "AddV2")
            and adder.attrs.get("data_format") != "NCHW"
        ):
            bias = weights.finite_floats(adder.inputs[1])
            if bias is not None and bias.shape == (channels,):
                return Unit(op, self._activated(adder.outputs[0]), adder, bias)
        return Unit(op, self._activated(op.outputs[0]), None, np.zeros(channels, np.float32))

    def _activated(self, x: Tensor) -> Tensor:
        reader = self._only_reader(x)
        return reader.outputs[0] if reader and reader.type in layers.ACTIVATIONS else x

    # What is one

    def _fix_backwards(self, x: Tensor, trained: trained_levels.Trained) -> None:
        """What only a fake-quant op reads may as well be rounded and clipped as it is made."""
        self._fixed[x] = trained.levels
        while self._only_reader(source := x.op.inputs[0]) and source not in self._fixed:
            self._fixed[x := source] = trained.levels
            if x.op.type not in SELECTING - {"ConcatV2"}:
                break

    def _accepts(self, unit: Unit) -> bool:
        op, operands = unit.op, unit.operands
        if op.type in layers.PRODUCTS:
            return self._is_known(operands[0]) and self._is_known(unit.result)
        if trained_levels.of(op):
            return True
        if self._everything:
            is_ready = all(map(self._is_known, operands))
        else:
            is_ready = self.quantized.issuperset(data_inputs(op))
        if not is_ready or not operands:
            return False
        if op.type in KEEPING_LEVELS:
            return self._share_levels(data_inputs(op), unit.result)
        if op.type in _FIXED_LEVELS:
            self._fixed[unit.result] = _FIXED_LEVELS[op.type]
        return self._is_known(unit.result)

    def _share_levels(self, sources: list[Tensor], result: Tensor) -> bool:
        fixed = {self._fixed.get(x) for x in sources}
        if (
            result.op.type not in SELECTING
            and result in self._fixed
            and fixed != {self._fixed[result]}
        ):
            return False  # The input of a mean must not be clipped to the range of its result.
        if result in self._fixed or (len(fixed) == 1 and None not in fixed):
            self._fixed.setdefault(result, fixed.pop())  # type: ignore[arg-type]
            return True
        for x in sources:
            if x in self._ranges and x not in self._fixed:
                self._families.join(x, result)
        return result in self._ranges
