"""A product with its bias and activation, as it is before it is quantized and after."""

from __future__ import annotations

from typing import NamedTuple

from headrace._src.export.quantization import markers
from headrace._src.graph.operation import Operation
from headrace._src.graph.tensor import Tensor

PRODUCTS = "Conv2D", "DepthwiseConv2dNative", "MatMul", "BatchMatMulV2"
ACTIVATIONS = "Relu", "Relu6"


class Layer(NamedTuple):
    """The product's two inputs, and the second of `bias`, come from dequantizing markers."""

    product: Operation
    bias: Operation
    activation: Operation | None

    @property
    def operands(self) -> list[Operation]:
        """The markers of the input, the weights and the bias."""
        return [x.op for x in (*self.product.inputs, self.bias.inputs[1])]


def match(marker: Operation) -> Layer | None:
    """The layer whose result a quantizing marker takes."""
    return ending_in(marker.inputs[0])


def ending_in(x: Tensor) -> Layer | None:
    activation = x.op if x.op.type in ACTIVATIONS else None
    bias = activation.inputs[0].op if activation else x.op
    if bias.type != "BiasAdd" or (product := bias.inputs[0].op).type not in PRODUCTS:
        return None
    layer = Layer(product, bias, activation)
    return layer if all(op.definition is markers.DEQUANTIZE for op in layer.operands) else None
