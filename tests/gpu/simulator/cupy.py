"""What the back end uses of `cupy.cuda`. compat/test_cupy.py checks it against the real one."""

import ctypes
import re
import threading
from functools import cache, partial

import numpy as np

from tests.gpu.simulator import memory
from tests.gpu.simulator.kernels import HostKernel

DEVICES, DEVICE_BYTES = 2, 4 << 30

sources = {}
"""The IR of each kernel that has been compiled to PTX, by its name."""
streams = {}
contexts = set()
"""The devices that CUDA has started on, which costs each some hundreds of megabytes."""
_current = threading.local()


class driver:  # noqa: N801
    @staticmethod
    def ctxGetCurrent():  # noqa: N802
        return getattr(_current, "device", -1) + 1


class runtime:  # noqa: N801
    @staticmethod
    def getDeviceCount():  # noqa: N802
        return DEVICES

    @staticmethod
    def getDeviceProperties(device):  # noqa: N802
        return {"name": b"Simulated", "major": 8, "minor": 0, "totalGlobalMem": DEVICE_BYTES}

    @staticmethod
    def runtimeGetVersion():  # noqa: N802
        return 13000

    @staticmethod
    def getDevice():  # noqa: N802
        return getattr(_current, "device", 0)

    @staticmethod
    def setDevice(device):  # noqa: N802
        assert 0 <= device < DEVICES
        _current.device = device
        contexts.add(device)

    @staticmethod
    def memcpyAsync(dst, src, size, kind, stream):  # noqa: N802
        sides = {1: (True, False), 2: (False, True), 4: (True, True)}[kind]
        assert sides == (memory.is_on_device(dst), memory.is_on_device(src))

        def copy():
            ends = (
                memory.host_address(x, size) if memory.is_on_device(x) else x for x in (dst, src)
            )
            ctypes.memmove(*ends, size)

        assert streams[stream].captured is None, "A graph would keep the host's address."
        streams[stream].add(copy)


class Stream:
    def __init__(self, non_blocking):
        self.ptr, self.device = id(self), runtime.getDevice()
        self.captured, self.is_spoilt, self._queued = None, False, []
        streams[self.ptr] = self

    def add(self, work):
        assert runtime.getDevice() == self.device
        self._refuse_if_spoilt()
        (self._queued if self.captured is None else self.captured).append(work)

    def synchronize(self):
        assert self.captured is None, "A stream that is being captured cannot be waited for."
        queued, self._queued = self._queued, []
        for work in queued:
            work()

    def begin_capture(self):
        assert self.captured is None
        self.captured = []

    def is_capturing(self):
        self._refuse_if_spoilt()
        return self.captured is not None

    def end_capture(self):
        captured, self.captured = self.captured, None
        try:
            self._refuse_if_spoilt()
        finally:
            self.is_spoilt = False
        return Graph(captured)

    def _refuse_if_spoilt(self):
        if self.is_spoilt:
            raise RuntimeError("cudaErrorStreamCaptureInvalidated")


class Graph:
    def __init__(self, work):
        self._work = work

    def launch(self, stream):
        for work in self._work:
            stream.add(work)


class MemoryPool:
    def __init__(self):
        self._pools = [memory.Pool(device, DEVICE_BYTES) for device in range(DEVICES)]

    def malloc(self, size):
        assert all(x.captured is None for x in streams.values() if x.device == runtime.getDevice())
        return self._pools[runtime.getDevice()].malloc(size)

    def free_all_blocks(self):
        """Spare blocks count against no limit here."""

    def used_bytes(self):
        return self._pools[runtime.getDevice()].used

    def set_limit(self, size):
        self._pools[runtime.getDevice()].limit = size


def alloc_pinned_memory(size):
    return bytearray(b"\xff" * size)


@cache
def _compiled(name):
    return HostKernel(sources[name])


class Module:
    def load(self, cubin):
        self._names = re.findall(r"\.entry (\w+)\(", cubin.decode())
        self._device = runtime.getDevice()

    def get_function(self, name):
        assert name in self._names
        return partial(self._launch, _compiled(name))

    def _launch(self, kernel, grid, block, args, stream):
        (blocks,), (threads,), device = grid, block, self._device
        assert 0 < blocks < 2**31 and threads == kernel.threads and device == stream.device
        assert all(type(x) is np.uint64 for x in args)

        def run():
            pairs = zip(kernel.kinds, map(int, args), strict=True)
            words = [memory.host_address(x, 0, device) if k == "ptr" else x for k, x in pairs]
            kernel.run(blocks, words)

        stream.add(run)
