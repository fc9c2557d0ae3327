"""Initializers that keep the size of activations the same from layer to layer."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from headrace._src.core import dtypes
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import random

_FANS = {"FAN_IN": (1, 0), "FAN_OUT": (0, 1), "FAN_AVG": (0.5, 0.5)}
"""How much the inputs and the outputs count."""

# Makes up for the variance that a normal distribution loses when it is cut at two deviations.
_TRUNCATION = 1.3


def variance_scaling_initializer(
    factor: float = 2.0,
    mode: str = "FAN_IN",
    uniform: bool = False,
    seed: int | None = None,
    dtype: Any = dtypes.float32,
) -> Callable[..., Tensor]:
    """Draws with a variance of `factor` over the number of inputs, of outputs, or their mean."""
    if not dtypes.as_dtype(dtype).is_floating:
        raise TypeError(f"Only floats can be initialized by variance, but dtype is {dtype}.")
    if mode not in _FANS:
        raise TypeError(f"mode must be one of {list(_FANS)}, but is {mode!r}.")

    def initializer(shape: Any, dtype: Any = dtype, partition_info: Any = None) -> Tensor:
        dims = [int(size) for size in shape]
        fans = (dims[-2:] * 2 or [1, 1])[:2]
        variance = factor / (math.prod(dims[:-2]) * float(np.dot(fans, _FANS[mode])))
        if uniform:
            limit = math.sqrt(3 * variance)
            return random.uniform(dims, -limit, limit, dtype, seed)
        return random.truncated_normal(dims, 0.0, math.sqrt(_TRUNCATION * variance), dtype, seed)

    return initializer


def xavier_initializer(
    uniform: bool = True, seed: int | None = None, dtype: Any = dtypes.float32
) -> Callable[..., Tensor]:
    """Draws with a variance of 2 over the sum of the numbers of inputs and outputs."""
    return variance_scaling_initializer(1.0, "FAN_AVG", uniform, seed, dtype)


XAVIER = xavier_initializer()
