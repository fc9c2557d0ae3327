"""The ops of quantization-aware training, as arithmetic on floats."""

from __future__ import annotations

from typing import Any

from headrace._src.export import expressions as ex
from headrace._src.export.expressions import has_ranks, known, with_constants
from headrace._src.export.tables import DECOMPOSITIONS
from headrace._src.graph.building import apply, convert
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


@DECOMPOSITIONS.row("QuantizeAndDequantizeV3", when=with_constants(3))
def _with_bits_given(op: Operation, *inputs: Tensor, **attrs: Any) -> Tensor:
    return apply("QuantizeAndDequantizeV2", *inputs[:3], num_bits=known(inputs[3]), **attrs)


@DECOMPOSITIONS.row("QuantizeAndDequantizeV2", "QuantizeAndDequantizeV4", when=has_ranks)
def _round_trip(
    op: Operation, x: Tensor, low: Tensor, high: Tensor, axis: int, **attrs: Any
) -> Any:
    if not attrs["range_given"]:
        others = [other for other in range(ex.rank(x)) if other != axis]
        low, high = ex.reduced("Min", x, others), ex.reduced("Max", x, others)
    if axis >= 0:
        low, high = (ex.reshape(end, [-1] + [1] * (ex.rank(x) - axis - 1)) for end in (low, high))
    last = 2.0 ** (attrs["num_bits"] - attrs["signed_input"]) - 1
    first = -(last + (not attrs["narrow_range"])) if attrs["signed_input"] else 0.0
    by_low = ex.where(first * low > 0, first / low, x.dtype.max)
    by_high = ex.where(last * high > 0, last / high, x.dtype.max)
    keeps_low = by_low < by_high
    step = ex.where(keeps_low, low / first, high / last)
    if attrs["range_given"]:
        x = maximum(x, ex.where(keeps_low, low, first * step))
        x = minimum(x, ex.where(keeps_low, last * step, high))
    steps = x * minimum(by_low, by_high)
    is_up = attrs["round_mode"] == "HALF_UP"
    return (floor(steps + 0.5) if is_up else apply("Rint", steps)) * step
