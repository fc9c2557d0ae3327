"""Float operators between a DEQUANTIZE and a QUANTIZE become int8 kernels."""

from __future__ import annotations

from collections.abc import Container

import numpy as np

from headrace._src.export.model import ExportError
from headrace._src.export.quantization.markers import Levels
from headrace._src.export.quantization.weights import with_bias
from headrace._src.export.tflite import weights
from headrace._src.export.tflite.fusing import BIAS_AT
from headrace._src.export.tflite.model import ABSENT, Operator, Subgraph, Value, constant

_FIXED_LEVELS = {
    "LOGISTIC": Levels((1 / 256,), -128),
    "SOFTMAX": Levels((1 / 256,), -128),
    "TANH": Levels((1 / 128,), 0),
    "LOG_SOFTMAX": Levels((16 / 256,), 127),
}
"""Their kernels write no others."""
_MIXING = ("AVERAGE_POOL_2D", "RESIZE_BILINEAR", "MAXIMUM", "MINIMUM")


def use_integer_kernels(subgraph: Subgraph, per_tensor: Container[str]) -> None:
    _Conversion(subgraph, per_tensor).run()


class _Conversion:
    """Each float that has an int8 twin stays available, until it is pruned for want of users."""

    def __init__(self, subgraph: Subgraph, per_tensor: Container[str]) -> None:
        self.subgraph, self.users, self.per_tensor = subgraph, subgraph.users(), per_tensor
        self.twins: dict[Value, Value] = {}
        self.same: dict[Value, Value] = {}
        self.operators: list[Operator] = []

    def run(self) -> None:
        for operator in self.subgraph.operators:
            operator.inputs = [self.same.get(x, x) for x in operator.inputs]
            if operator.name == "DEQUANTIZE":
                self.twins[operator.outputs[0]] = operator.inputs[0]
                self.operators.append(operator)
            elif operator.name == "QUANTIZE" and operator.inputs[0] in self.twins:
                (result,) = operator.outputs
                self.same[result] = self.at_levels(operator.inputs[0], result.levels)
            elif not self.converts(operator):
                self.operators.append(operator)
        self.subgraph.operators = self.operators
        self.subgraph.prune()

    def converts(self, operator: Operator) -> bool:
        floats = [x for x in operator.inputs if x.dtype == "float32" and x is not ABSENT]
        computed = [x for x in floats if not x.is_constant]
        is_ready = all(x in self.twins for x in computed) if computed else operator.name == "GATHER"
        if not (operator.builtin.quantizes and floats and is_ready):
            return False
        if not all(np.isfinite(x.array()).all() for x in floats if x.is_constant):
            return False
        if operator.builtin.keeps_scale:
            levels = self.shared_levels(operator, floats)
        else:
            levels = self.wanted_levels(operator.outputs[0])
        if levels is None and operator.outputs[0].dtype == "float32":
            return False
        inputs = self.inputs_of(operator, levels)
        if inputs is None:
            return False
        levels = _FIXED_LEVELS.get(operator.name, levels)
        results = [x for x in operator.outputs if x.dtype == "float32"]
        self.twins.update({x: Value("int8", x.shape, x.name, levels=levels) for x in results})
        outputs = [self.twins.get(x, x) for x in operator.outputs]
        self.operators.append(Operator(operator.name, inputs, outputs, operator.options))
        self.operators += [Operator("DEQUANTIZE", [self.twins[x]], [x]) for x in results]
        return True

    def wanted_levels(self, result: Value) -> Levels | None:
        """Those that `result` is quantized to, at once or after it is only moved about."""
        while len(users := self.users[result]) == 1 and (user := users[0]) is not None:
            if user.name == "QUANTIZE":
                return user.outputs[0].levels
            if not user.builtin.keeps_scale or user.name in _MIXING or len(user.outputs) > 1:
                break
            if sum(x.dtype == "float32" for x in user.inputs) > 1:
                break
            result = user.outputs[0]
        return None

    def shared_levels(self, operator: Operator, floats: list[Value]) -> Levels | None:
        """The levels of all the floats that an operator that keeps them reads and writes."""
        first, *others = {self.twins[x].levels for x in floats if not x.is_constant} or [None]
        arrays = [x.array() for x in floats if x.is_constant]
        if first and not others and all(_covers(first, array) for array in arrays):
            return first
        wanted = self.wanted_levels(operator.outputs[0])
        return _covering(arrays[0]) if wanted and first is None else wanted

    def inputs_of(self, operator: Operator, levels: Levels | None) -> list[Value] | None:
        if operator.name in BIAS_AT:
            return self.layer_inputs(operator)
        shared = levels if operator.builtin.keeps_scale else None
        return [self.at_levels(x, shared) if x.dtype == "float32" else x for x in operator.inputs]

    def layer_inputs(self, layer: Operator) -> list[Value] | None:
        inputs, at = list(layer.inputs), BIAS_AT[layer.name]
        kernel, bias = inputs[1], inputs[at] if at < len(inputs) else ABSENT
        if not kernel.is_constant:
            return None
        x = inputs[layer.builtin.operand] = self.twins[layer.operand]
        assert x.levels is not None
        axis = None if layer.name in self.per_tensor else weights.CHANNEL_AXES[layer.name]
        shifts = np.zeros(1) if bias is ABSENT else bias.array()
        # Weights that the quantizer has rounded are on a grid, which this keeps.
        rounded, steps = with_bias(kernel.array(), axis, shifts, x.levels.scale[0])
        inputs[1] = constant(rounded.values, levels=rounded.levels)
        if bias is not ABSENT:
            inputs[at] = constant(steps.values, levels=steps.levels)
        return inputs

    def at_levels(self, x: Value, levels: Levels | None) -> Value:
        """The int8 form of a float. Without `levels`, any will do."""
        if x.is_constant:
            own = x.packed.levels if x.packed and x.packed.dtype == "int8" else None
            own = own if own and len(own.scale) == 1 else _covering(x.array())
            return weights.quantized(x.array(), levels or own)
        twin = self.twins[x]
        if levels in (None, twin.levels):
            return twin
        result = Value("int8", x.shape, levels=levels)
        self.operators.append(Operator("QUANTIZE", [twin], [result]))
        return result


def _covers(levels: Levels, array: np.ndarray) -> bool:
    steps = np.rint(array.astype(np.float64) / levels.scale[0]) + levels.zero_point
    return bool(((steps >= -128) & (steps <= 127)).all())


def _covering(array: np.ndarray) -> Levels:
    return Levels.covering(float(array.min(initial=0)), float(array.max(initial=0)))


def float_operators(subgraph: Subgraph) -> list[Operator]:
    """Those that compute in floats. Conversions at the ends of the model do not count."""

    def at_an_end(operator: Operator) -> bool:
        if operator.name == "QUANTIZE":
            return operator.inputs[0] in subgraph.inputs
        return operator.name == "DEQUANTIZE" and operator.outputs[0] in subgraph.outputs

    return [
        operator
        for operator in subgraph.operators
        if any(
            x.dtype == "float32" and x is not ABSENT for x in (*operator.inputs, *operator.outputs)
        )
        and not at_an_end(operator)
    ]


def retype_inputs(subgraph: Subgraph, dtype: str, names: list[str]) -> None:
    """Each float input becomes one of `dtype`, with the levels that it was first quantized to."""
    users = subgraph.users()
    for at, x in enumerate(subgraph.inputs):
        if x.dtype != "float32":
            continue
        first = next((user for user in users[x] if user and user.name == "QUANTIZE"), None)
        if first is None and users[x]:
            raise ExportError(f"The input {names[at]!r} cannot be {dtype}: it has no known range.")
        inside = first.outputs[0] if first else Value("int8", x.shape, levels=Levels((1.0,)))
        outside = subgraph.inputs[at] = _as_type(inside, dtype)
        if first and outside is inside:
            subgraph.operators.remove(first)
        elif first:
            first.inputs = [outside]
        subgraph.operators.insert(0, Operator("DEQUANTIZE", [outside], [x]))
    subgraph.prune()


def retype_outputs(subgraph: Subgraph, dtype: str, names: list[str]) -> None:
    makers = {x: operator for operator in subgraph.operators for x in operator.outputs}
    for at, y in enumerate(subgraph.outputs):
        if y.dtype != "float32":
            continue
        last = makers[y]
        if last.name != "DEQUANTIZE" or last.inputs[0].dtype != "int8":
            raise ExportError(f"The output {names[at]!r} cannot be {dtype}: it has no known range.")
        (inside,) = last.inputs
        outside = _as_type(inside, dtype)
        if outside in (*subgraph.inputs, *subgraph.outputs) or outside.is_constant:
            outside = Value(dtype, inside.shape, levels=inside.levels)
        if outside is not inside:
            subgraph.operators.append(Operator("QUANTIZE", [inside], [outside]))
        subgraph.outputs[at] = outside
    subgraph.prune()


def _as_type(x: Value, dtype: str) -> Value:
    assert x.levels is not None
    if dtype == "int8":
        return x
    return Value(dtype, x.shape, levels=x.levels._replace(zero_point=x.levels.zero_point + 128))
