"""Rough times, in seconds, from static shapes. They only have to rank the choices of a device."""

from __future__ import annotations

import math

from headrace._src.graph.operation import Operation
from headrace._src.graph.tensor import Tensor

_UNKNOWN_LENGTH = 64
_BYTES_A_SECOND = 1e9
_SECONDS_A_VALUE = 1e-5
"""Values share their messages, so this is much less than a round trip."""
_FLOPS = 2e10
_PRODUCTS = ("MatMul", "Conv", "Einsum")


def _elements(tensor: Tensor) -> int:
    shape = tensor.spec.content.shape
    dims = (None, None) if shape is None else shape
    return math.prod(_UNKNOWN_LENGTH if length is None else length for length in dims)


def size(tensor: Tensor) -> int:
    return _elements(tensor) * tensor.spec.content.dtype.numpy.itemsize


def transfer(size: int) -> float:
    return _SECONDS_A_VALUE + size / _BYTES_A_SECOND


def work(op: Operation) -> float:
    counts = [_elements(tensor) for tensor in (*op.inputs, *op.outputs)]
    if any(word in op.type for word in _PRODUCTS):
        # The sizes of a product's arrays are mk, kn and mn, and it takes 2mkn operations.
        return 2 * math.sqrt(math.prod(sorted(counts)[-3:])) / _FLOPS
    return sum(map(_elements, op.outputs)) / _FLOPS
