"""The oldest form of QuantizeAndDequantize, whose bounds are attributes."""

from __future__ import annotations

from headrace._src.graph.building import apply
from headrace._src.graph.tensor import Tensor
from headrace._src.ops.quantization import round_trip
from headrace._src.saving.translation import reads


@reads("QuantizeAndDequantize")
def _quantize_and_dequantize(
    input: Tensor,
    *,
    signed_input: bool,
    num_bits: int,
    range_given: bool,
    input_min: float,
    input_max: float,
) -> Tensor:
    attrs = {"signed_input": signed_input, "num_bits": num_bits, "range_given": range_given}
    return apply(round_trip.V2, input, input_min, input_max, **attrs)
