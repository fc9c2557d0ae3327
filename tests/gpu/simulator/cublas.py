"""What the back end uses of cuBLAS, as C functions with the signatures of `cublas_api.h`."""

import ctypes
from ctypes import CFUNCTYPE, POINTER, c_double, c_float, c_int, c_longlong, c_size_t, c_void_p
from types import SimpleNamespace

import numpy as np
from numpy.lib.stride_tricks import as_strided

from tests.gpu.simulator import cupy, memory

_INVALID_VALUE, _EXECUTION_FAILED = 7, 13
_handles = {}


@CFUNCTYPE(c_int, POINTER(c_void_p))
def cublasCreate_v2(out):  # noqa: N802
    out[0] = len(_handles) + 1
    _handles[out[0]] = SimpleNamespace(stream=None, workspace=None, mode=0)
    return 0


@CFUNCTYPE(c_int, c_void_p, c_void_p)
def cublasSetStream_v2(handle, stream):  # noqa: N802
    _handles[handle].stream, _handles[handle].workspace = cupy.streams[stream], None
    return 0


@CFUNCTYPE(c_int, c_void_p, c_void_p, c_size_t)
def cublasSetWorkspace_v2(handle, workspace, size):  # noqa: N802
    _handles[handle].workspace = workspace, size
    return 0


@CFUNCTYPE(c_int, c_void_p, c_int)
def cublasSetMathMode(handle, mode):  # noqa: N802
    _handles[handle].mode = mode
    return 0


def _gemm(scalar):
    dtype, matrix = np.dtype(scalar), (c_void_p, c_int, c_longlong)
    sizes = c_int, c_int, c_int, c_int, c_int

    @CFUNCTYPE(
        c_int, c_void_p, *sizes, POINTER(scalar), *matrix, *matrix, POINTER(scalar), *matrix, c_int
    )
    def gemm(handle, turn_a, turn_b, m, n, k, alpha, *rest):
        a, b, beta, c, count = rest[:3], rest[3:6], rest[6], rest[7:10], rest[10]
        state, factors = _handles[handle], (alpha[0], beta[0])
        shapes = (k, m) if turn_a else (m, k), (n, k) if turn_b else (k, n), (m, n)
        if not state.workspace or any(
            x[1] < rows for x, (rows, _) in zip((a, b, c), shapes, strict=True)
        ):
            return _INVALID_VALUE
        if state.stream.is_spoilt:
            return _EXECUTION_FAILED

        def by_columns(place, shape):
            (address, leading, stride), (rows, columns) = place, shape
            size = ((count - 1) * stride + (columns - 1) * leading + rows) * dtype.itemsize
            start = memory.host_address(address, size, state.stream.device)
            flat = np.frombuffer((ctypes.c_char * size).from_address(start), dtype)
            return as_strided(
                flat, (count, rows, columns), np.array([stride, 1, leading]) * dtype.itemsize
            )

        def multiply(rounds=state.mode == 3 and dtype == np.float32):
            memory.host_address(*state.workspace)
            left, right, result = map(by_columns, (a, b, c), shapes)
            if rounds:
                left, right = (
                    (x.copy().view(np.uint32) >> 13 << 13).view(dtype) for x in (left, right)
                )
            with np.errstate(all="ignore"):
                product = factors[0] * (
                    (left.mT if turn_a else left) @ (right.mT if turn_b else right)
                )
                result[...] = product + factors[1] * result if factors[1] else product

        state.stream.add(multiply)
        return 0

    return gemm


cublasSgemmStridedBatched, cublasDgemmStridedBatched = _gemm(c_float), _gemm(c_double)  # noqa: N816
