"""The pooling layers."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from headrace._src.graph.tensor import Tensor
from headrace._src.library.pooling import avg_pool, max_pool
from headrace._src.tf1.layers.base import Layer
from headrace._src.tf1.layers.convolutional import checked_padding, normalize_tuple, op_format
from headrace._src.tf1.layers.core import as_function, checked_format
from headrace._src.tf1.layers.input_spec import InputSpec


class Pooling(Layer):
    """Reduces each window over `rank` axes to one number for each channel."""

    rank: int
    _pool: Callable[..., Tensor]

    def __init__(
        self,
        pool_size: Any,
        strides: Any,
        padding: str = "valid",
        data_format: str = "channels_last",
        name: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(name=name, **kwargs)
        self.pool_size = normalize_tuple(pool_size, self.rank, "pool_size")
        self.strides = normalize_tuple(strides, self.rank, "strides")
        self.padding = checked_padding(padding)
        self.data_format = checked_format(data_format)
        self.input_spec = InputSpec(ndim=self.rank + 2)

    def call(self, inputs: Any) -> Tensor:  # type: ignore[override]
        layout = op_format(self.data_format, self.rank)
        return type(self)._pool(inputs, self.pool_size, self.strides, self.padding.upper(), layout)


class MaxPooling1D(Pooling):
    """The greatest item of each window of a sequence."""

    rank, _pool = 1, max_pool


class MaxPooling2D(Pooling):
    """The greatest item of each window of an image."""

    rank, _pool = 2, max_pool


class MaxPooling3D(Pooling):
    """The greatest item of each window of a volume."""

    rank, _pool = 3, max_pool


class AveragePooling1D(Pooling):
    """The mean of each window of a sequence."""

    rank, _pool = 1, avg_pool


class AveragePooling2D(Pooling):
    """The mean of each window of an image."""

    rank, _pool = 2, avg_pool


class AveragePooling3D(Pooling):
    """The mean of each window of a volume."""

    rank, _pool = 3, avg_pool


max_pooling1d = as_function(MaxPooling1D)
max_pooling2d = as_function(MaxPooling2D)
max_pooling3d = as_function(MaxPooling3D)
average_pooling1d = as_function(AveragePooling1D)
average_pooling2d = as_function(AveragePooling2D)
average_pooling3d = as_function(AveragePooling3D)
