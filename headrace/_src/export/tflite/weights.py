"""Constants that are stored in fewer bits than they are computed in."""

from __future__ import annotations

from collections.abc import Callable, Container

import numpy as np

from headrace._src.export.quantization import markers
from headrace._src.export.quantization.markers import Levels
from headrace._src.export.tflite.fusing import BIAS_AT
from headrace._src.export.tflite.model import Operator, Subgraph, Value, constant, unpacked

_FEWEST_HALVED = 1024
CHANNEL_AXES = {"CONV_2D": 0, "DEPTHWISE_CONV_2D": 3, "FULLY_CONNECTED": 0, "TRANSPOSE_CONV": 0}
_HYBRIDS = ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED")


def rearranged(x: Value, move: Callable[[np.ndarray], np.ndarray]) -> Value:
    """A constant with its elements moved. It stays packed if its scales still lie along an axis."""
    stored = x.packed
    if stored is None:
        return constant(move(x.array()))
    assert stored.data is not None
    assert stored.levels is not None
    data, levels = move(stored.data), stored.levels
    if len(levels.scale) == 1:
        return unpacked(constant(data, levels=levels))
    scales = move(np.broadcast_to(levels.scales_for(stored.data.ndim), stored.data.shape))
    for axis in range(data.ndim):
        rows = np.moveaxis(scales, axis, 0).reshape(data.shape[axis], -1)
        if (rows == rows[:, :1]).all():
            moved = levels._replace(scale=tuple(rows[:, 0].tolist()), axis=axis)
            return unpacked(constant(data, levels=moved))
    return constant(move(x.array()))


def quantized(array: np.ndarray, levels: Levels) -> Value:
    return constant(markers.rounded(array, **levels._asdict()), levels=levels)


def of_layer(layer: Operator) -> Value | None:
    """A layer's int8 weights, if they have the symmetric form that its kernels need."""
    stored, axis = layer.inputs[1].packed, CHANNEL_AXES.get(layer.name)
    if axis is None or stored is None or stored.levels is None or stored.levels.zero_point:
        return None
    scale = stored.levels.scale
    if stored.dtype != "int8" or (len(scale) > 1 and stored.levels.axis != axis):
        return None
    return stored


def use_one_scale(subgraph: Subgraph, names: Container[str]) -> None:
    """For runtimes that have no per-channel kernels for some operators."""
    for operator in subgraph.operators:
        if operator.name in names and (stored := of_layer(operator)) and stored.levels:
            levels = Levels((max(stored.levels.scale),))
            operator.inputs[1] = unpacked(quantized(stored.array(), levels))


def use_hybrid_kernels(subgraph: Subgraph) -> None:
    """Such a kernel has int8 weights, and quantizes its float input by that input's own range."""
    for operator in subgraph.operators:
        if operator.name in _HYBRIDS and (stored := of_layer(operator)):
            operator.inputs[1] = _by_channel(stored) if "DEPTHWISE" in operator.name else stored
            if operator.name == "FULLY_CONNECTED":
                operator.options["asymmetric_quantize_inputs"] = True


def _by_channel(filters: Value) -> Value:
    """The hybrid depthwise kernel has no form with one scale."""
    assert filters.data is not None and filters.levels is not None
    scale = np.broadcast_to(filters.levels.scale, filters.data.shape[3])
    return constant(filters.data, levels=Levels(tuple(scale.tolist()), 0, 3))


def look_up_bytes(subgraph: Subgraph) -> None:
    """Only the rows that are read become floats, so a table stays small in memory too."""
    subgraph.operators = [x for old in subgraph.operators for x in _looked_up(old) or [old]]


def _looked_up(gather: Operator) -> list[Operator]:
    if gather.name != "GATHER" or any(gather.options.values()):
        return []
    table, indices, (result,) = gather.inputs[0].packed, gather.inputs[1], gather.outputs
    if (
        not (table and table.levels and result.shape)
        or table.levels.axis
        or table.levels.zero_point
    ):
        return []
    assert table.data is not None
    ones = (1,) * (table.data.ndim - 1)
    scales = np.broadcast_to(np.array(table.levels.scale, np.float32), len(table.data)).reshape(
        -1, *ones
    )
    rows, steps = Value("int8", result.shape), Value("float32", result.shape)
    gains = Value("float32", (*result.shape[: len(result.shape) - len(ones)], *ones))
    return [
        Operator("GATHER", [constant(table.data), indices], [rows]),
        Operator("CAST", [rows], [steps]),
        Operator("GATHER", [constant(scales), indices], [gains]),
        Operator("MUL", [steps, gains], [result]),
    ]


def halve(subgraph: Subgraph) -> None:
    """Stores the layers' weights, and other large constants, as float16 if they fit its range."""
    halves: dict[Value, Value] = {}
    for operator in subgraph.operators:
        for at, x in enumerate(operator.inputs):
            if x.dtype != "float32" or x.data is None:
                continue
            is_worth_it = (operator.name in BIAS_AT and at == 1) or x.data.size >= _FEWEST_HALVED
            if is_worth_it and np.abs(x.data).max(initial=0) <= np.finfo(np.float16).max:
                if x not in halves:
                    halves[x] = unpacked(constant(x.data, np.float16))
                operator.inputs[at] = halves[x]


def unpack(subgraph: Subgraph) -> None:
    """Adds the operators that make floats of packed weights, which the runtime runs only once."""
    floats: dict[Value, Value] = {}
    added = []
    for x in dict.fromkeys(x for operator in subgraph.operators for x in operator.inputs):
        if x.packed is not None and x.packed.dtype == "int32":
            floats[x] = constant(x.array())
        elif x.packed is not None:
            floats[x] = Value("float32", x.shape)
            added.append(Operator("DEQUANTIZE", [x.packed], [floats[x]]))
    for operator in subgraph.operators:
        operator.inputs = [floats.get(x, x) for x in operator.inputs]
    subgraph.operators[:0] = added
