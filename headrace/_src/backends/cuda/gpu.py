"""One GPU, through CuPy: its memory, its stream and its modules. Nothing else calls CuPy's API."""

from __future__ import annotations

import importlib
import os
import threading
import weakref
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

import numpy as np

from headrace._src.backends.cuda import blas, grid
from headrace._src.core import errors
from headrace._src.core.device_arrays import DeviceArray

T = TypeVar("T")

_TO_DEVICE, _TO_HOST, _BETWEEN_DEVICES = 1, 2, 4
"""Values of cudaMemcpyKind. For the last, CUDA tells the devices from the addresses."""
_OUT_OF_MEMORY = 2
"""As both a cudaError_t and a CUresult."""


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


class Handle:
    """Keeps a kernel or a graph, and then leaves it among the `discarded`.

    CuPy destroys one as its last reference goes. That could be on a thread with no context, or in
    the middle of a capture, and CUDA allows neither.
    """

    def __init__(self, resource: Any, discarded: list[Any]) -> None:
        self.resource = resource
        weakref.finalize(self, discarded.append, resource).atexit = False


def _is_out_of_memory(error: Exception) -> bool:
    return isinstance(error, MemoryError) or getattr(error, "status", None) == _OUT_OF_MEMORY


class Gpu:
    """A logical GPU. All that is done with it is inside `call`, one thread at a time.

    The call's end waits for the stream. So the GPU is idle whenever no thread has it, and memory
    can be reused, or read by another GPU, with no events.
    """

    def __init__(self, card: Card) -> None:
        self.card, self.target = card, grid.target_for(card.architecture)
        self.peak_bytes = 0
        self._cuda = cuda()
        self._lock, self._process = threading.RLock(), os.getpid()
        self._is_held = self._may_be_busy = False
        self._stream: Any = None
        self._pool = self._cuda.MemoryPool()
        self._kernels: weakref.WeakValueDictionary[str, Handle] = weakref.WeakValueDictionary()
        self._discarded: list[Any] = []
        self._blas: blas.Blas | None = None
        self._workspace: Any = None
        self._scratch: tuple[Any, int] = None, 0
        self._pinned = np.empty(0, np.uint8)
        self._unfinished: np.ndarray | None = None

    def call(self, function: Callable[..., T], *arguments: Any) -> T:
        """It is no context manager, since Ctrl-C inside one could leave the lock held."""
        if os.getpid() != self._process:
            problem = "CUDA cannot be used after a fork. Start the process with 'spawn' instead."
            raise errors.FailedPreconditionError(None, None, problem)
        with self._lock:
            if self._is_held:
                return function(*arguments)
            try:
                self._is_held = True
                return self._call_as_current(function, arguments)
            except (MemoryError, RuntimeError) as error:  # CuPy's errors are of these classes.
                raise self._failure(error) from error
            finally:
                self._is_held = False

    def _call_as_current(self, function: Callable[..., T], arguments: Sequence[Any]) -> T:
        runtime = self._cuda.runtime
        # A thread with no context is said to be on device 0. Going back there would make one.
        earlier = runtime.getDevice() if self._cuda.driver.ctxGetCurrent() else self.card.ordinal
        try:
            runtime.setDevice(self.card.ordinal)
            self._stream = self._stream or self._cuda.Stream(non_blocking=True)
            self._settle()  # In case the last call was interrupted.
            self._discarded.clear()
            self._may_be_busy = True
            return function(*arguments)
        finally:
            self._settle()
            if earlier != self.card.ordinal:
                runtime.setDevice(earlier)

    def _failure(self, error: Exception) -> errors.OpError:
        name, cause = f"GPU {self.card.ordinal}", str(error).rstrip(".")
        if _is_out_of_memory(error):
            return errors.ResourceExhaustedError(None, None, f"{name} is out of memory: {cause}.")
        return errors.InternalError(None, None, f"CUDA failed on {name}: {cause}.")

    def _settle(self) -> None:
        if self._may_be_busy:
            self._abandon_capture()
            self.wait()
            self._may_be_busy = False

    def wait(self) -> None:
        self._stream.synchronize()

    # Memory

    def allocate(self, size: int) -> Any:
        """Bytes at its `ptr`, for as long as it is kept. It may free the scratch memory."""
        block = self._making_room(self._pool.malloc, max(1, size))
        self.peak_bytes = max(self.peak_bytes, self._pool.used_bytes())
        return block

    def _making_room(self, make: Callable[..., T], *arguments: Any) -> T:
        """The driver cannot take what the pool has spare, nor the pool what is kept as scratch."""
        try:
            return make(*arguments)
        except (MemoryError, RuntimeError) as error:
            if not _is_out_of_memory(error):
                raise
        self._scratch = None, 0
        self._pool.free_all_blocks()
        return make(*arguments)

    def used_bytes(self) -> int:
        return int(self.call(self._pool.used_bytes))

    def limit_memory(self, size: int) -> None:
        self.call(self._pool.set_limit, size)
        self.call(self._pool.free_all_blocks)  # It hands out spare blocks whatever its limit is.

    def scratch(self, size: int) -> int:
        """The address of memory that all steps share. It is good until the next `allocate`."""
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
        """The value on this GPU. It may be used outside `call`."""
        if isinstance(value, DeviceArray):
            return value.on(self)
        return self.call(self._upload, np.asarray(value, order="C"))

    def _upload(self, dense: np.ndarray) -> DeviceArray:
        array = DeviceArray(self, dense.shape, dense.dtype)
        self.copy_in(array.address, dense)
        self.wait()
        return array

    def read(self, address: int, shape: Sequence[int], dtype: np.dtype[Any]) -> np.ndarray:
        array = np.empty(shape, dtype)
        self._unfinished = array  # It must outlast the copy, even if this is interrupted.
        self.copy_out(array, address)
        self.wait()
        self._unfinished = None
        return array

    # Work

    def load(self, name: str, ptx: bytes) -> Handle:
        if (kernel := self._kernels.get(name)) is None:
            function = self._making_room(self._load_function, name, ptx)
            kernel = self._kernels[name] = Handle(function, self._discarded)
        return kernel

    def _load_function(self, name: str, ptx: bytes) -> Any:
        module = self._cuda.Module()
        module.load(ptx)
        return module.get_function(name)

    def launch(self, kernel: Handle, blocks: int, parameters: Sequence[int]) -> None:
        """Every parameter has 64 bits."""
        arguments = tuple(map(np.uint64, parameters))
        kernel.resource((blocks,), (grid.THREADS,), arguments, stream=self._stream)

    def blas(self) -> blas.Blas:
        if self._blas is None:
            self._workspace = self.allocate(blas.WORKSPACE_BYTES)
            self._blas = blas.Blas(self._stream.ptr, self._workspace.ptr)
        return self._blas

    def capture(self, issue: Callable[[], None]) -> Handle | None:
        """The work that `issue` gives the stream, as a graph. None of it is done.

        There is none if memory is short, or if another thread has waited for the whole device.
        """
        try:
            self._stream.begin_capture()
            issue()
            return Handle(self._stream.end_capture(), self._discarded)
        except (MemoryError, RuntimeError):
            self._abandon_capture()
            return None

    def _abandon_capture(self) -> None:
        try:
            is_open = self._stream.is_capturing()
        except RuntimeError:  # CuPy's answer for a capture that is spoilt, which must still end.
            is_open = True
        if is_open:
            with suppress(RuntimeError):
                self._stream.end_capture()

    def replay(self, graph: Handle) -> None:
        graph.resource.launch(self._stream)
