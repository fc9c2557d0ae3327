"""The operators that TensorFlow has no op for."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from headrace._src.core import dtypes
from headrace._src.graph.registry import OPS, OpDef, Spec
from headrace._src.ir.primitives import Array

ROOT_HALF = math.sqrt(0.5)


def _like_first(x: Spec, *others: Spec) -> Spec:
    return Spec(x.dtype, x.shape)


def _gelu(x: Array) -> Array:
    erfc: Any = OPS["Erfc"].kernel
    return 0.5 * x * erfc(x * -ROOT_HALF)


def _infer_spectrum(x: Spec, lengths: Spec) -> Spec:
    rows, columns = lengths.items() or ()
    return Spec(dtypes.complex64, (*(x.shape or ())[:-2], rows, columns and columns // 2 + 1))


def _update_slice(x: np.ndarray, update: np.ndarray, start: np.ndarray) -> np.ndarray:
    result = np.array(x)
    result[tuple(map(slice, start, start + update.shape))] = update
    return result


# They have kernels because calibration runs them.
GELU = OpDef("Gelu", "x: T", _like_first, _gelu)
HARD_SWISH = OpDef("HardSwish", "x: T", _like_first, lambda x: x * np.clip(x + 3, 0, 6) / 6)
UPDATE_SLICE = OpDef(
    "DynamicUpdateSlice",
    "x: T, update: T, start: index",
    _like_first,
    _update_slice,
    compiles=False,
)
SPECTRUM = OpDef(
    "Rfft2d",
    "x: float32, lengths: int32",
    _infer_spectrum,
    lambda x, lengths: np.fft.rfft2(x, lengths, (-2, -1)),
    compiles=False,
)
