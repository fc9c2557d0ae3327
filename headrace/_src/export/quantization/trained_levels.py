"""The levels that a model was trained with, by its fake-quant ops."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from headrace._src.core import dtypes
from headrace._src.export.model import constant
from headrace._src.export.quantization.markers import LOWEST, SMALLEST_SCALE, Levels
from headrace._src.graph.operation import Operation

_FAKE = "FakeQuantWithMinMaxArgs", "FakeQuantWithMinMaxVars"
_ROUND_TRIPS = "QuantizeAndDequantizeV2", "QuantizeAndDequantizeV4"


class Trained(NamedTuple):
    levels: Levels
    uses_all: bool
    """Whether it has all 256 levels, so that quantizing does just what the op did."""


def of(op: Operation) -> Trained | None:
    """For an op that rounds to one fixed grid of at most 8 bits."""
    attrs = op.attrs
    is_fixed = op.type in _ROUND_TRIPS and attrs["range_given"] and attrs["axis"] == -1
    if not (is_fixed or op.type in _FAKE) or op.outputs[0].dtype is not dtypes.float32:
        return None
    bounds = [constant(x) for x in op.inputs[1:]]
    if attrs["num_bits"] > 8 or any(x is None for x in bounds):
        return None
    kernel: Any = op.definition.kernel
    with np.errstate(all="ignore"):
        low, high = kernel(np.array([-1e30, 1e30], np.float32), *bounds, **attrs).tolist()
    steps = 2 ** attrs["num_bits"] - 1 - (attrs["narrow_range"] and attrs.get("signed_input", True))
    if not steps or not (scale := float(np.float32((high - low) / steps))) >= SMALLEST_SCALE:
        return None
    zero_point = LOWEST - round(low / scale)
    return Trained(Levels((scale,), zero_point), steps == 255) if low <= 0 <= high else None
