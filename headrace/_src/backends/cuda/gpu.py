"""One GPU, through CuPy: its memory, its stream and its modules. Nothing else calls CuPy's API."""

from __future__ import annotations

import importlib
import os
import threading
import weakref
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from headrace._src.backends.cuda import blas, grid
from headrace._src.backends.cuda.arrays import DeviceArray
from headrace._src.core import errors

_TO_DEVICE, _TO_HOST, _BETWEEN_DEVICES = 1, 2, 4
"""Values of cudaMemcpyKind. For the last, CUDA tells the devices from the addresses."""


def cuda() -> Any:
    return importlib.import_module("cupy.cuda")


class Card(NamedTuple):
    """A physical GPU."""

    ordinal: int
    name: str
    capability: tuple[int, int]
    memory: int

    @staticmethod
    def every() -> list[Card]:
        runtime = cuda().runtime
        found = enumerate(map(runtime.getDeviceProperties, range(runtime.getDeviceCount())))
        return [
            Card(n, x["name"].decode(), (x["major"], x["minor"]), x["totalGlobalMem"])
            for n, x in found
        ]

    @property
    def architecture(self) -> int:
        return 10 * self.capability[0] + self.capability[1]


class _Loaded:
    """A kernel. CuPy unloads its module when this goes."""

    def __init__(self, function: Any) -> None:
        self.function = function


class Gpu:
    """A logical GPU. All that is done with it is inside `with gpu:`, one thread at a time.

    The block's end waits for the stream. So the GPU is idle whenever no thread has it, and memory
    can be reused, or read by another GPU, with no events.
    """

    def __init__(self, card: Card) -> None:
        self.card, self.target = card, grid.target_for(card.architecture)
        self.peak_bytes = 0
        self._cuda = cuda()
        self._lock, self._process = threading.RLock(), os.getpid()
        self._earlier_devices: list[int] = []
        self._stream: Any = None
        self._pool = self._cuda.MemoryPool()
        self._kernels: weakref.WeakValueDictionary[str, _Loaded] = weakref.WeakValueDictionary()
        self._blas: blas.Blas | None = None
        self._scratch: tuple[Any, int] = None, 0
        self._pinned = np.empty(0, np.uint8)

    def __enter__(self) -> Self:
        if os.getpid() != self._process:
            problem = "CUDA cannot be used after a fork. Start the process with 'spawn' instead."
            raise errors.FailedPreconditionError(None, None, problem)
        self._lock.acquire()
        try:
            earlier = self._cuda.runtime.getDevice()
            self._cuda.runtime.setDevice(self.card.ordinal)
            self._stream = self._stream or self._cuda.Stream(non_blocking=True)
            self._earlier_devices.append(earlier)
        except BaseException:
            self._lock.release()
            raise
        return self

    def __exit__(self, kind: Any, error: BaseException | None, traceback: Any) -> None:
        try:
            earlier = self._earlier_devices.pop()
            if not self._earlier_devices:
                self.wait()
                self._cuda.runtime.setDevice(earlier)
        except RuntimeError as failure:
            error = error or failure
        finally:
            self._lock.release()
        if isinstance(error, RuntimeError):
            problem = f"CUDA failed on GPU {self.card.ordinal}: {error}"
            raise errors.InternalError(None, None, problem) from error

    def wait(self) -> None:
        self._stream.synchronize()

    # Memory

    def allocate(self, size: int) -> Any:
        """Bytes at its `ptr`, for as long as it is kept. Raises MemoryError if there are none."""
        block = self._pool.malloc(max(1, size))
        self.peak_bytes = max(self.peak_bytes, self._pool.used_bytes())
        return block

    def used_bytes(self) -> int:
        with self:
            return int(self._pool.used_bytes())

    def limit_memory(self, size: int) -> None:
        with self:
            self._pool.set_limit(size=size)

    def scratch(self, size: int) -> int:
        """The address of memory that all steps share. It grows to the largest."""
        if self._scratch[1] < size:
            self._scratch = None, 0
            self._scratch = self.allocate(size), size
        return int(self._scratch[0].ptr)

    def pinned(self, size: int) -> np.ndarray:
        """Host memory that all steps share, which the GPU can copy from while the host goes on."""
        if len(self._pinned) < size:
            self._pinned = np.frombuffer(self._cuda.alloc_pinned_memory(size), np.uint8, size)
        return self._pinned

    def copy_in(self, address: int, array: np.ndarray) -> None:
        """Copies are only begun, so the array must last until `wait`."""
        self._copy(address, array.ctypes.data, array.nbytes, _TO_DEVICE)

    def copy_out(self, array: np.ndarray, address: int) -> None:
        self._copy(array.ctypes.data, address, array.nbytes, _TO_HOST)

    def copy_between(self, target: int, source: int, size: int) -> None:
        self._copy(target, source, size, _BETWEEN_DEVICES)

    def _copy(self, target: int, source: int, size: int, kind: int) -> None:
        if size:
            self._cuda.runtime.memcpyAsync(target, source, size, kind, self._stream.ptr)

    def put(self, value: np.ndarray | DeviceArray) -> DeviceArray:
        """The value on this GPU. It needs no `with`."""
        if isinstance(value, DeviceArray):
            return value.on(self)
        dense = np.asarray(value, order="C")
        with self:
            array = DeviceArray(self, dense.shape, dense.dtype)
            self.copy_in(array.address, dense)
            self.wait()
        return array

    def read(self, address: int, shape: Sequence[int], dtype: np.dtype[Any]) -> np.ndarray:
        array = np.empty(shape, dtype)
        self.copy_out(array, address)
        self.wait()
        return array

    # Work

    def load(self, name: str, ptx: bytes) -> _Loaded:
        if (kernel := self._kernels.get(name)) is None:
            module = self._cuda.Module()
            module.load(ptx)
            kernel = self._kernels[name] = _Loaded(module.get_function(name))
        return kernel

    def launch(self, kernel: _Loaded, blocks: int, parameters: Sequence[int]) -> None:
        """Every parameter has 64 bits."""
        arguments = tuple(map(np.uint64, parameters))
        kernel.function((blocks,), (grid.THREADS,), arguments, stream=self._stream)

    def blas(self) -> blas.Blas:
        if self._blas is None:
            self._workspace = self.allocate(blas.WORKSPACE_BYTES)
            self._blas = blas.Blas(self._stream.ptr, self._workspace.ptr)
        return self._blas

    def capture(self, issue: Callable[[], None]) -> Any:
        """The work that `issue` gives the stream, as a graph. None of it is done."""
        self._stream.begin_capture()
        try:
            issue()
        finally:
            graph = self._stream.end_capture()
        return graph

    def replay(self, graph: Any) -> None:
        graph.launch(self._stream)
