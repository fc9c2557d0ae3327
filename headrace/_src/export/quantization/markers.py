"""The two ops that mark where a graph's values are whole numbers of steps.

They exist only between the quantizer and a target, so they are in no registry and in no GraphDef.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from headrace._src.core import dtypes
from headrace._src.graph.building import apply
from headrace._src.graph.operation import Operation
from headrace._src.graph.registry import OpDef, Spec
from headrace._src.graph.tensor import Tensor
from headrace._src.ir.primitives import Array

LOWEST, HIGHEST = -128, 127
SMALLEST_SCALE = 1e-12
"""The product of two scales is still a normal float32."""


class Levels(NamedTuple):
    """The integer `q` stands for `scale * (q - zero_point)`."""

    scale: tuple[float, ...]
    zero_point: int = 0
    axis: int | None = None
    """The axis that has a scale for each index. With none, there is one scale."""

    @staticmethod
    def covering(low: float, high: float) -> Levels:
        """Levels over a range, widened and moved so that zero is one of them."""
        low, high = min(low, 0.0), max(high, 0.0)
        scale = max((high - low or 1.0) / (HIGHEST - LOWEST), SMALLEST_SCALE)
        return Levels((float(np.float32(scale)),), LOWEST - round(low / scale))

    def scales_for(self, rank: int) -> np.ndarray:
        """The scales, shaped to broadcast against a tensor."""
        shape = () if self.axis is None else (-1, *[1] * (rank - self.axis - 1))
        return np.array(self.scale, np.float32).reshape(shape)


def rounded(x: Array, **attrs: Any) -> Array:
    levels = Levels(**attrs)
    steps = np.rint(x / levels.scales_for(x.ndim)) + levels.zero_point
    return np.clip(steps, LOWEST, HIGHEST).astype(np.int8)


def _dequantize(q: Array, **attrs: Any) -> Array:
    levels = Levels(**attrs)
    return (q.astype(np.float32) - levels.zero_point) * levels.scales_for(q.ndim)


QUANTIZE = OpDef("QuantizeLinear", "x: float32", lambda x, **_: Spec(dtypes.int8, x.shape), rounded)
DEQUANTIZE = OpDef(
    "DequantizeLinear",
    "q: T",
    lambda q, **_: Spec(dtypes.float32, q.shape),
    _dequantize,
    accepts=frozenset({dtypes.int8, dtypes.int32}),
    meant_to_be_fed=True,  # Or constant folding would make floats of the weights again.
)


def quantize(x: Any, levels: Levels) -> Tensor:
    return apply(QUANTIZE, x, **levels._asdict())


def dequantize(q: Any, levels: Levels) -> Tensor:
    return apply(DEQUANTIZE, q, **levels._asdict())


def levels_of(marker: Operation) -> Levels:
    return Levels(**marker.attrs)
