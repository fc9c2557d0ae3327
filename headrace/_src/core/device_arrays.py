"""Arrays in a GPU's memory. Each `gpu` is a Gpu of the CUDA back end, which is a later layer."""

from __future__ import annotations

import math
from typing import Any

import numpy as np


class DeviceArray:
    """It is dense, and keeps the copies that are made of it elsewhere, so that each is made once.

    Only a variable's ever changes, and only while nothing else refers to it.
    """

    def __init__(self, gpu: Any, shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
        """Its elements are not set. Call it inside `gpu.call`."""
        self.gpu, self.shape, self.dtype = gpu, shape, dtype
        self.size, self.ndim = math.prod(shape), len(shape)
        self.nbytes = self.size * dtype.itemsize
        self._memory = gpu.allocate(self.nbytes)
        self.address: int = self._memory.ptr
        self._copies: dict[Any, Any] = {}
        """By their GPU, or None for the host."""

    def download(self) -> np.ndarray:
        """A new copy on the host."""
        return self.gpu.call(self.gpu.read, self.address, self.shape, self.dtype)

    def on_host(self) -> np.ndarray:
        """A copy that is shared, and so cannot be written."""
        copy = self._copies.get(None)
        return self.gpu.call(self._keep_download) if copy is None else copy

    def _keep_download(self) -> np.ndarray:
        copy = self.download()
        copy.flags.writeable = False
        self._copies[None] = copy
        return copy

    def on(self, gpu: Any) -> DeviceArray:
        if gpu is self.gpu:
            return self
        if (copy := self._copies.get(gpu)) is None:
            copy = self._copies[gpu] = self.copy_to(gpu)
        return copy

    def copy_to(self, gpu: Any) -> DeviceArray:
        copy = gpu.call(DeviceArray, gpu, self.shape, self.dtype)
        gpu.call(gpu.copy_between, copy.address, self.address, self.nbytes)
        return copy

    def forget_copies(self) -> None:
        self._copies.clear()

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        return np.asarray(self.on_host(), dtype, copy=copy)
