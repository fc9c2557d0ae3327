"""Calling an exported library from Python, as a C program would, to check it."""

from __future__ import annotations

import _ctypes
import ctypes
import itertools
import weakref
from collections.abc import Sequence
from ctypes import POINTER, c_char_p, c_int32, c_int64, c_size_t, c_void_p
from pathlib import Path
from typing import Any

import numpy as np

from headrace._src.core import dtypes
from headrace._src.export.c.statuses import Status
from headrace._src.export.c.variants import End
from headrace._src.export.model import ExportError


class LibraryError(ExportError):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = Status(status)


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("name", c_char_p),
        ("shape", POINTER(c_int64)),
        ("bytes", c_size_t),
        ("dtype", c_int32),
        ("rank", c_int32),
    )


class _Buffer(ctypes.Structure):
    _fields_ = ("data", c_void_p), ("bytes", c_size_t)


def buffers(arrays: Sequence[np.ndarray]) -> Any:
    return (_Buffer * len(arrays))(*(_Buffer(x.ctypes.data, x.nbytes) for x in arrays))


class Library:
    def __init__(self, path: Path) -> None:
        self._code, self._prefix = ctypes.CDLL(str(path)), path.stem.removeprefix("lib")
        # While it is loaded, a new library at the same path would be taken for it.
        weakref.finalize(self, _ctypes.dlclose, self._code._handle).atexit = False
        self.inputs, self.outputs = self._ends("input"), self._ends("output")

    def function(self, name: str) -> Any:
        return getattr(self._code, f"{self._prefix}_{name}")

    def _ends(self, role: str) -> list[End]:
        self.function(role).restype = POINTER(_Tensor)
        ends = []
        for found in itertools.takewhile(bool, map(self.function(role), itertools.count())):
            tensor = found.contents
            shape = tuple(None if n < 0 else n for n in tensor.shape[: tensor.rank])
            ends.append(End(tensor.name.decode(), dtypes.as_dtype(tensor.dtype).numpy, shape))
        return ends

    def run(self, arrays: Sequence[np.ndarray]) -> list[np.ndarray]:
        pairs = list(zip(arrays, self.inputs, strict=True))
        inputs = [np.asarray(x, end.dtype, "C") for x, end in pairs]
        batch = next((len(x) for x, end in pairs if end.is_batched), 1)
        outputs = [np.empty(end.shape_for(batch), end.dtype) for end in self.outputs]
        message = c_char_p()
        if status := self.function("run")(buffers(inputs), buffers(outputs), ctypes.byref(message)):
            raise LibraryError(status, (message.value or b"").decode())
        return outputs
