"""A kernel's IR, compiled for the host. Only the names of the GPU's intrinsics are changed."""

import ctypes
import itertools
import re
import threading
from functools import cache
from pathlib import Path

from headrace._src.backends.llvm import jit

_RENAMED = {
    "llvm.nvvm.read.ptx.sreg.tid.x": "simulated_thread",
    "llvm.nvvm.read.ptx.sreg.ctaid.x": "simulated_block",
    "llvm.nvvm.barrier.cta.sync.aligned.all": "simulated_barrier",
}
_SHARED_LIMIT = 48 * 1024
_POINTER, _INT = ctypes.c_void_p, ctypes.c_int
_RunGrid = ctypes.CFUNCTYPE(_INT, *[_POINTER] * 3, _INT, _INT, _POINTER, ctypes.c_int64)

_one_at_a_time = threading.Lock()
_launches = itertools.count()


@cache
def _grid():
    jit.llvm().initialize_native_asmparser()
    exports = [*_RENAMED.values(), "run_block", "run_plain_block", "run_grid"]
    return jit.link(
        [Path(__file__).with_name("grid.ll").read_text()], jit.host_target(), exports, {}
    )


def _entry(name, kinds):
    """A function that takes the kernel's parameters from an array."""
    lines = [
        f"%at{n} = getelementptr i64, ptr %all, i64 {n}\n%x{n} = load {kind}, ptr %at{n}"
        for n, kind in enumerate(kinds)
    ]
    call = f"call void @{name}({', '.join(f'{kind} %x{n}' for n, kind in enumerate(kinds))})"
    return "\n".join(["define void @entry(ptr %all) {", *lines, call, "ret void", "}"])


class HostKernel:
    def __init__(self, text):
        name, parameters = re.search(r"define ptx_kernel void @(\w+)\((.*?)\)", text).groups()
        self.kinds = [parameter.split()[0] for parameter in parameters.split(", ")]
        self.threads = int(re.search(r'"nvvm.reqntid"="(\d+)"', text)[1])
        shared = re.search(r"addrspace\(3\) global \[(\d+) x i8\]", text)
        self._shared_bytes = int(shared[1]) if shared else 0
        assert self._shared_bytes <= _SHARED_LIMIT
        text = text.replace("ptx_kernel ", "").replace("@shared = internal", "@shared =")
        for intrinsic, ours in _RENAMED.items():
            text = text.replace(intrinsic, ours)
        self._runner = "run_block" if "@simulated_barrier" in text else "run_plain_block"
        exports = ["entry", "shared"] if shared else ["entry"]
        with jit.lock:
            self._code = jit.link(
                [text + _entry(name, self.kinds)], jit.host_target(), exports, _grid()
            )

    def run(self, blocks, parameters):
        words = (ctypes.c_uint64 * len(parameters))(*parameters)
        with _one_at_a_time:
            flip = 255 * (next(_launches) % 2)
            where = _grid()[self._runner], self._code["entry"], words, blocks, flip
            parted = _RunGrid(_grid()["run_grid"])(
                *where, self._code.get("shared"), self._shared_bytes
            )
        assert not parted, "Some of a block's threads did not come to a barrier."
