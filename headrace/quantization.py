"""`tf.quantization`."""

from headrace._src.core import namespaces as _namespaces
from headrace._src.ops.quantization.fake import (
    fake_quant_with_min_max_args,
    fake_quant_with_min_max_args_gradient,
    fake_quant_with_min_max_vars,
    fake_quant_with_min_max_vars_gradient,
    fake_quant_with_min_max_vars_per_channel,
    fake_quant_with_min_max_vars_per_channel_gradient,
)
from headrace._src.ops.quantization.round_trip import (
    quantize_and_dequantize,
    quantize_and_dequantize_v2,
)

__getattr__, __dir__ = _namespaces.hooks(
    __name__,
    dequantize="saving.quantized_ops",
    quantize="saving.quantized_ops",
    quantized_concat="saving.quantized_ops",
)
