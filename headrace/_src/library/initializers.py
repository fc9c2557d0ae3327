"""Initializers: callables that make a variable's first value from its shape and dtype."""

from __future__ import annotations

import inspect
import math
from typing import Any, Self

import numpy as np

from headrace._src.core import dtypes
from headrace._src.core.dtypes import DType
from headrace._src.core.tensor_shape import as_shape
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import filling, random, shaping, sources, unary
from headrace._src.ops.linalg.qr import qr

_TRUNCATED_STDDEV = 0.87962566103423978
"""The standard deviation of a unit normal that is cut off at -2 and 2."""


class Configurable:
    """An object that keeps each argument of its constructor as an attribute."""

    def get_config(self) -> dict[str, Any]:
        """The arguments that would make this object again."""
        config = {name: getattr(self, name) for name in inspect.signature(type(self)).parameters}
        return {key: x.name if isinstance(x, DType) else x for key, x in config.items()}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        return cls(**config)


class Initializer(Configurable):
    """TF1's protocol. `partition_info.full_shape` is the shape that a variable is a part of."""

    dtype: DType

    def __call__(self, shape: Any, dtype: Any = None, partition_info: Any = None) -> Tensor:
        full_shape = shape if partition_info is None else partition_info.full_shape
        return self._make(shape, self._dtype(dtype), full_shape)

    def _dtype(self, dtype: Any) -> DType:
        return self.dtype if dtype is None else dtypes.as_dtype(dtype)

    def _make(self, shape: Any, dtype: DType, full_shape: Any) -> Tensor:
        raise NotImplementedError


def floating(dtype: Any) -> DType:
    dtype = dtypes.as_dtype(dtype)
    if not dtype.is_floating:
        raise ValueError(f"This initializer needs a floating-point dtype, but got {dtype.name}.")
    return dtype


def _dims(shape: Any) -> list[int]:
    dims = as_shape(shape)
    if dims is None or None in dims:
        raise ValueError(f"This initializer needs a fully known shape, but got {shape}.")
    return [dim for dim in dims if dim is not None]


class Zeros(Initializer):
    """All zeros."""

    def __init__(self, dtype: Any = dtypes.float32) -> None:
        self.dtype = dtypes.as_dtype(dtype)

    def _make(self, shape: Any, dtype: DType, full_shape: Any) -> Tensor:
        return filling.zeros(shape, dtype)


class Ones(Initializer):
    """All ones."""

    def __init__(self, dtype: Any = dtypes.float32) -> None:
        self.dtype = dtypes.as_dtype(dtype)

    def _make(self, shape: Any, dtype: DType, full_shape: Any) -> Tensor:
        return filling.ones(shape, dtype)


def check_constant(value: Any) -> None:
    if not (np.isscalar(value) or isinstance(value, (list, tuple, np.ndarray))):
        raise TypeError(f"value must be a scalar, a list or an array, but is {value!r}.")


class Constant(Initializer):
    """The given elements. If they are too few, the last fills the rest."""

    def __init__(
        self, value: Any = 0, dtype: Any = dtypes.float32, verify_shape: bool = False
    ) -> None:
        check_constant(value)
        self.value = value
        self.dtype = dtypes.as_dtype(dtype)
        self.verify_shape = verify_shape

    def __call__(
        self,
        shape: Any,
        dtype: Any = None,
        partition_info: Any = None,
        verify_shape: bool | None = None,
    ) -> Tensor:
        verify = self.verify_shape if verify_shape is None else verify_shape
        return sources.constant_v1(self.value, self._dtype(dtype), shape, verify_shape=verify)

    def get_config(self) -> dict[str, Any]:
        return {"value": self.value, "dtype": self.dtype.name}


class RandomUniform(Initializer):
    """Draws from [minval, maxval)."""

    def __init__(
        self,
        minval: Any = 0.0,
        maxval: Any = None,
        seed: int | None = None,
        dtype: Any = dtypes.float32,
    ) -> None:
        self.minval, self.maxval, self.seed = minval, maxval, seed
        self.dtype = dtypes.as_dtype(dtype)

    def _make(self, shape: Any, dtype: DType, full_shape: Any) -> Tensor:
        return random.uniform(shape, self.minval, self.maxval, dtype, self.seed)


class _Gaussian(Initializer):
    def __init__(
        self,
        mean: Any = 0.0,
        stddev: Any = 1.0,
        seed: int | None = None,
        dtype: Any = dtypes.float32,
    ) -> None:
        self.mean, self.stddev, self.seed = mean, stddev, seed
        self.dtype = floating(dtype)


class RandomNormal(_Gaussian):
    """Draws from a normal distribution."""

    def _make(self, shape: Any, dtype: DType, full_shape: Any) -> Tensor:
        return random.normal(shape, self.mean, self.stddev, dtype, self.seed)


class TruncatedNormal(_Gaussian):
    """Draws from a normal distribution, within two standard deviations of its mean."""

    def _make(self, shape: Any, dtype: DType, full_shape: Any) -> Tensor:
        return random.truncated_normal(shape, self.mean, self.stddev, dtype, self.seed)


class UniformUnitScaling(Initializer):
    """Uniform draws, scaled so that multiplying by them keeps an input's variance."""

    def __init__(
        self, factor: float = 1.0, seed: int | None = None, dtype: Any = dtypes.float32
    ) -> None:
        self.factor, self.seed = factor, seed
        self.dtype = floating(dtype)

    def _make(self, shape: Any, dtype: DType, full_shape: Any) -> Tensor:
        limit = math.sqrt(3 / max(1, math.prod(_dims(full_shape)[:-1]))) * self.factor
        return random.uniform(shape, -limit, limit, dtype, self.seed)


def _fans(dims: list[int]) -> dict[str, float]:
    """A kernel's last two axes are its input and output channels."""
    if len(dims) < 2:
        fan_in = fan_out = math.prod(dims)
    else:
        fan_in, fan_out = (math.prod(dims[:-2]) * channels for channels in dims[-2:])
    return {"fan_in": fan_in, "fan_out": fan_out, "fan_avg": (fan_in + fan_out) / 2}


class VarianceScaling(Initializer):
    """Draws whose variance is `scale` over the number of inputs, of outputs, or their mean."""

    def __init__(
        self,
        scale: float = 1.0,
        mode: str = "fan_in",
        distribution: str = "truncated_normal",
        seed: int | None = None,
        dtype: Any = dtypes.float32,
    ) -> None:
        distribution = distribution.lower()
        if scale <= 0:
            raise ValueError(f"scale must be positive, but is {scale}.")
        if mode not in ("fan_in", "fan_out", "fan_avg"):
            raise ValueError(f"mode must be fan_in, fan_out or fan_avg, but is {mode!r}.")
        if distribution not in ("normal", "truncated_normal", "untruncated_normal", "uniform"):
            raise ValueError(
                "distribution must be truncated_normal, untruncated_normal or uniform, "
                f"but is {distribution!r}."
            )
        self.scale, self.mode, self.distribution, self.seed = scale, mode, distribution, seed
        self.dtype = floating(dtype)

    def _make(self, shape: Any, dtype: DType, full_shape: Any) -> Tensor:
        variance = self.scale / max(1.0, _fans(_dims(full_shape))[self.mode])
        if self.distribution == "uniform":
            limit = math.sqrt(3 * variance)
            return random.uniform(shape, -limit, limit, dtype, self.seed)
        if self.distribution == "untruncated_normal":
            return random.normal(shape, 0.0, math.sqrt(variance), dtype, self.seed)
        stddev = math.sqrt(variance) / _TRUNCATED_STDDEV
        return random.truncated_normal(shape, 0.0, stddev, dtype, self.seed)


class GlorotUniform(VarianceScaling):
    """Uniform draws with variance 2 / (inputs + outputs)."""

    def __init__(self, seed: int | None = None, dtype: Any = dtypes.float32) -> None:
        super().__init__(1.0, "fan_avg", "uniform", seed, dtype)


class GlorotNormal(VarianceScaling):
    """Truncated normal draws with variance 2 / (inputs + outputs)."""

    def __init__(self, seed: int | None = None, dtype: Any = dtypes.float32) -> None:
        super().__init__(1.0, "fan_avg", "truncated_normal", seed, dtype)


def he_normal(seed: int | None = None) -> VarianceScaling:
    """Truncated normal draws with variance 2 / inputs."""
    return VarianceScaling(2.0, "fan_in", "truncated_normal", seed)


def he_uniform(seed: int | None = None) -> VarianceScaling:
    """Uniform draws with variance 2 / inputs."""
    return VarianceScaling(2.0, "fan_in", "uniform", seed)


def lecun_normal(seed: int | None = None) -> VarianceScaling:
    """Truncated normal draws with variance 1 / inputs."""
    return VarianceScaling(1.0, "fan_in", "truncated_normal", seed)


def lecun_uniform(seed: int | None = None) -> VarianceScaling:
    """Uniform draws with variance 1 / inputs."""
    return VarianceScaling(1.0, "fan_in", "uniform", seed)


class Orthogonal(Initializer):
    """A random orthogonal matrix times `gain`. Every axis but the last counts as its rows."""

    def __init__(
        self, gain: Any = 1.0, seed: int | None = None, dtype: Any = dtypes.float32
    ) -> None:
        self.gain, self.seed = gain, seed
        self.dtype = floating(dtype)

    def _make(self, shape: Any, dtype: DType, full_shape: Any) -> Tensor:
        dims = _dims(shape)
        if len(dims) < 2:
            raise ValueError(f"An orthogonal tensor needs two or more axes, but has shape {dims}.")
        rows, columns = math.prod(dims[:-1]), dims[-1]
        tall = max(rows, columns), min(rows, columns)
        q, r = qr(random.normal(tall, dtype=dtype, seed=self.seed))
        # With a positive diagonal the factors are unique, and so q is uniformly distributed.
        q *= unary.sign(shaping.reshape(r, [-1])[:: tall[1] + 1])
        return self.gain * shaping.reshape(shaping.transpose(q) if rows < columns else q, dims)


class Identity(Initializer):
    """`gain` on the diagonal of a matrix, and zeros elsewhere."""

    def __init__(self, gain: Any = 1.0, dtype: Any = dtypes.float32) -> None:
        self.gain = gain
        self.dtype = floating(dtype)

    def __call__(self, shape: Any, dtype: Any = None, partition_info: Any = None) -> Tensor:
        dims = _dims(shape)
        if len(dims) != 2:
            raise ValueError(f"An identity matrix needs two axes, but has shape {dims}.")
        row, column = (0, 0) if partition_info is None else partition_info.var_offset
        eye = np.eye(dims[0], dims[1], row - column, self._dtype(dtype).numpy)
        return self.gain * sources.constant(eye)
