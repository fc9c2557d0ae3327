"""Puts the simulator where the back end looks for CuPy and cuBLAS."""

import re
import sys
import types

from headrace._src.backends.cuda import blas
from headrace._src.backends.llvm import jit
from tests.gpu.simulator import cublas, cupy


def install(monkeypatch):
    object_code = jit.object_code

    def remembering_ir(text, target):
        if target.is_gpu:
            cupy.sources[re.search(r"ptx_kernel void @(\w+)", text)[1]] = text
        return object_code(text, target)

    monkeypatch.setattr(jit, "object_code", remembering_ir)
    monkeypatch.setattr(blas, "library", lambda: cublas)
    monkeypatch.setitem(sys.modules, "cupy", types.ModuleType("cupy"))
    monkeypatch.setitem(sys.modules, "cupy.cuda", cupy)
