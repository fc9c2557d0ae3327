"""TF2's initializers, which take their dtype when they are called.

One that has a seed gives the same values at every call.
"""

from __future__ import annotations

from typing import Any

from headrace._src.core import dtypes
from headrace._src.core.dtypes import DType
from headrace._src.graph.tensor import Tensor
from headrace._src.library.initializers import Configurable, check_constant, floating
from headrace._src.ops import filling, random, sources, stateless_random


class Initializer(Configurable):
    """With `partition_shape`, a call makes only a part of that shape."""

    def __call__(self, shape: Any, dtype: Any = dtypes.float32, **kwargs: Any) -> Tensor:
        if unknown := kwargs.keys() - {"partition_shape", "partition_offset"}:
            raise TypeError(f"Unknown keyword argument {unknown.pop()!r}.")
        return self._make(kwargs.get("partition_shape", shape), dtypes.as_dtype(dtype))

    def _make(self, shape: Any, dtype: DType) -> Tensor:
        raise NotImplementedError


class Zeros(Initializer):
    """All zeros."""

    def _make(self, shape: Any, dtype: DType) -> Tensor:
        return filling.zeros(shape, dtype)


class Ones(Initializer):
    """All ones."""

    def _make(self, shape: Any, dtype: DType) -> Tensor:
        return filling.ones(shape, dtype)


class Constant(Initializer):
    """One element repeated, or exactly as many as the shape holds."""

    def __init__(self, value: Any = 0, support_partition: bool = False) -> None:
        check_constant(value)
        self.value, self.support_partition = value, support_partition

    def __call__(self, shape: Any, dtype: Any = None, **kwargs: Any) -> Tensor:
        if kwargs and not self.support_partition:
            raise ValueError(f"Pass support_partition=True to use {', '.join(kwargs)}.")
        return sources.constant(self.value, dtype, shape)

    def get_config(self) -> dict[str, Any]:
        return {"value": self.value}


class RandomUniform(Initializer):
    """Draws from [minval, maxval)."""

    def __init__(self, minval: Any = -0.05, maxval: Any = 0.05, seed: int | None = None) -> None:
        self.minval, self.maxval, self.seed = minval, maxval, seed

    def _make(self, shape: Any, dtype: DType) -> Tensor:
        if self.seed is None:
            return random.uniform(shape, self.minval, self.maxval, dtype)
        return stateless_random.stateless_uniform(
            shape, [self.seed, 0], self.minval, self.maxval, dtype
        )


class RandomNormal(Initializer):
    """Draws from a normal distribution."""

    def __init__(self, mean: Any = 0.0, stddev: Any = 0.05, seed: int | None = None) -> None:
        self.mean, self.stddev, self.seed = mean, stddev, seed

    def _make(self, shape: Any, dtype: DType) -> Tensor:
        if self.seed is None:
            return random.normal(shape, self.mean, self.stddev, floating(dtype))
        return stateless_random.stateless_normal(
            shape, [self.seed, 0], self.mean, self.stddev, floating(dtype)
        )
