"""Matrix products by cuBLAS.

It is called through ctypes, because CuPy's wrappers refuse a stream that is being captured.
"""

from __future__ import annotations

import ctypes
import importlib
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from headrace._src.compiler.indexing import Index, Var
from headrace._src.compiler.loops import Kernel

WORKSPACE_BYTES = 32 << 20
"""What NVIDIA advises for its largest GPUs. With none given, cuBLAS allocates inside a graph."""

_OUT_OF_MEMORY = 3
_FULL_PRECISION, _TENSOR_FLOAT_32 = 0, 3
_POINTER, _INT, _LONG = ctypes.c_void_p, ctypes.c_int, ctypes.c_longlong
_MATRIX = _POINTER, _INT, _LONG
_GEMM = _POINTER, *[_INT] * 5, _POINTER, *_MATRIX, *_MATRIX, _POINTER, *_MATRIX, _INT

SIGNATURES = {
    "cublasCreate_v2": (_POINTER,),
    "cublasSetStream_v2": (_POINTER, _POINTER),
    "cublasSetWorkspace_v2": (_POINTER, _POINTER, ctypes.c_size_t),
    "cublasSetMathMode": (_POINTER, _INT),
    "cublasSgemmStridedBatched": _GEMM,
    "cublasDgemmStridedBatched": _GEMM,
}


class Matrices(NamedTuple):
    """A batch of them, in a buffer. All is counted in elements."""

    start: int
    is_by_columns: bool
    leading: int
    """From one row to the next, or from one column to the next."""
    stride: int

    @staticmethod
    def at(index: Index, batch: Var, row: Var, column: Var) -> Matrices:
        down, across = index.coefficient(row), index.coefficient(column)
        is_by_rows = across == 1 and down >= column.extent
        leading = down if is_by_rows else across
        return Matrices(index.offset, not is_by_rows, leading, index.coefficient(batch))


class Gemm(NamedTuple):
    dtype: np.dtype[Any]
    batch: int
    rows: int
    depth: int
    columns: int
    a: Matrices
    b: Matrices

    @staticmethod
    def of(kernel: Kernel) -> Gemm:
        product, (depth,) = kernel.product, kernel.reduced
        assert product is not None
        a = Matrices.at(product.a.index, product.batch, product.row, depth)
        b = Matrices.at(product.b.index, product.batch, depth, product.panel)
        batch, rows, columns = product.batch.extent, product.row.extent, product.column.extent
        return Gemm(product.a.dtype, batch, rows, depth.extent, columns, a, b)


@cache
def library() -> Any:
    """CuPy's pathfinder looks in NVIDIA's wheels, and then in a CUDA toolkit."""
    found = importlib.import_module("cuda.pathfinder").load_nvidia_dynamic_lib("cublas")
    return ctypes.CDLL(found.abs_path)


class Blas:
    """A handle for the current device. Like its stream, it lasts as long as the process."""

    def __init__(self, stream: int, workspace: int) -> None:
        self._functions = {name: getattr(library(), name) for name in SIGNATURES}
        for name, function in self._functions.items():
            function.argtypes = SIGNATURES[name]
        self._handle = _POINTER()
        self._call("cublasCreate_v2", ctypes.byref(self._handle))
        self._call("cublasSetStream_v2", self._handle, stream)  # This resets the workspace.
        self._call("cublasSetWorkspace_v2", self._handle, workspace, WORKSPACE_BYTES)

    def multiply(self, gemm: Gemm, a: int, b: int, result: int, may_round: bool) -> None:
        """cuBLAS keeps matrices by columns, so it sees ours transposed, and is asked for B'A'."""
        is_single, size = gemm.dtype == np.float32, gemm.dtype.itemsize
        one, zero = map(ctypes.c_float if is_single else ctypes.c_double, (1, 0))
        mode = _TENSOR_FLOAT_32 if may_round else _FULL_PRECISION
        self._call("cublasSetMathMode", self._handle, mode)
        self._call(
            "cublasSgemmStridedBatched" if is_single else "cublasDgemmStridedBatched",
            *(self._handle, gemm.b.is_by_columns, gemm.a.is_by_columns),
            *(gemm.columns, gemm.rows, gemm.depth, ctypes.byref(one)),
            *(b + gemm.b.start * size, gemm.b.leading, gemm.b.stride),
            *(a + gemm.a.start * size, gemm.a.leading, gemm.a.stride),
            *(ctypes.byref(zero), result, gemm.columns, gemm.rows * gemm.columns, gemm.batch),
        )

    def _call(self, name: str, *arguments: Any) -> None:
        if status := self._functions[name](*arguments):
            kind = MemoryError if status == _OUT_OF_MEMORY else RuntimeError
            raise kind(f"{name} failed with status {status}")
