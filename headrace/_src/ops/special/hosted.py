"""Constructors for elementwise ops whose formula takes vectors of float64."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from headrace._src.core import dtypes
from headrace._src.core.dtypes import DType
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import families

Formula = Callable[..., np.ndarray]

WIDE_FLOATS = dtypes.FLOATS - dtypes.HALVES


def kernel_of(formula: Formula) -> Formula:
    def kernel(*inputs: np.ndarray) -> np.ndarray:
        arrays = np.broadcast_arrays(*inputs)
        return formula(*(x.astype(np.float64).ravel() for x in arrays)).reshape(arrays[0].shape)

    return kernel


def unary(
    op_type: str, formula: Formula, gradient: Any, accepts: frozenset[DType] = WIDE_FLOATS
) -> Callable[..., Tensor]:
    """As `families.unary`."""
    return families.unary(op_type, kernel_of(formula), gradient, accepts, compiles=False)


def binary(op_type: str, formula: Formula, gradient: Any, *names: Any) -> Callable[..., Tensor]:
    """As `families.binary`, with the names of the two inputs."""
    kernel = kernel_of(formula)
    return families.binary(op_type, kernel, gradient, WIDE_FLOATS, None, names, compiles=False)
