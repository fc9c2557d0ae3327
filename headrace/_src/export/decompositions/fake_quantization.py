"""The ops of quantization-aware training, as arithmetic on floats."""

from __future__ import annotations

from typing import Any

from headrace._src.export import expressions as ex
from headrace._src.export.tables import DECOMPOSITIONS
from headrace._src.graph.building import convert
from headrace._src.graph.operation import Operation
from headrace._src.graph.tensor import Tensor
from headrace._src.ops.binary import maximum, minimum
from headrace._src.ops.unary import floor


@DECOMPOSITIONS.row("FakeQuantWithMinMaxArgs")
def _with_attributes(op: Operation, x: Tensor, min: float, max: float, **bits: Any) -> Tensor:
    return _rounded(op, x, convert(min, x.dtype), convert(max, x.dtype), **bits)


@DECOMPOSITIONS.row("FakeQuantWithMinMaxVars", "FakeQuantWithMinMaxVarsPerChannel")
def _rounded(
    op: Operation, x: Tensor, low: Tensor, high: Tensor, num_bits: int, narrow_range: bool
) -> Tensor:
    first, last = int(narrow_range), 2**num_bits - 1
    step, per_unit = (high - low) / (last - first), (last - first) / (high - low)
    zero = floor(minimum(maximum(first - low / step, first), last) + 0.5)
    bottom, top = (first - zero) * step, (last - zero) * step

    def in_steps(distance: Tensor) -> Tensor:
        return distance / step if op.type == "FakeQuantWithMinMaxVars" else distance * per_unit

    steps = in_steps(minimum(maximum(x, bottom), top) - bottom) - floor(in_steps(-bottom) + 0.5)
    is_empty, result = ex.equal(low, 0) & ex.equal(high, 0), floor(steps + 0.5) * step
    return ex.where(is_empty, 0.0, result)
