"""The oldest form of QuantizeAndDequantize, whose bounds are attributes."""

from __future__ import annotations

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
    options = signed_input, num_bits, range_given
    return round_trip.quantize_and_dequantize(input, input_min, input_max, *options)
