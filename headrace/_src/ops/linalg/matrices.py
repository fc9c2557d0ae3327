"""What the ops on batches of matrices share: shape rules, and small pieces of their gradients."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from headrace._src.core import dtypes, shapes
from headrace._src.core.shapes import Dim, Shape
from headrace._src.graph.registry import OpDef, Spec, define
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import casts, diagonals, filling, shaping


def lapack_op(
    op_type: str,
    inputs: str,
    infer: Callable[..., Any],
    kernel: Callable[..., Any],
    gradient: Callable[..., Any] | None,
    **attrs: Any,
) -> OpDef:
    return define(
        OpDef(op_type, inputs, infer, kernel, gradient, attrs, dtypes.INEXACT, compiles=False)
    )


def parts(x: Spec, what: str = "the input") -> tuple[Shape, Dim, Dim]:
    """The batch shape, and the numbers of rows and columns."""
    dims = shapes.with_rank_at_least(x.shape, 2, what)
    return (None, None, None) if dims is None else (dims[:-2], dims[-2], dims[-1])


def square_parts(x: Spec, what: str = "the input") -> tuple[Shape, Dim]:
    batch, rows, columns = parts(x, what)
    if None not in (rows, columns) and rows != columns:
        raise ValueError(f"{what} must be square, but has shape {shapes.describe(x.shape)}")
    return batch, columns if rows is None else rows


def batched(dtype: dtypes.DType, batch: Shape, *dims: Dim) -> Spec:
    return Spec(dtype, None if batch is None else (*batch, *dims))


def infer_square(x: Spec, **_: Any) -> Spec:
    batch, size = square_parts(x)
    return batched(x.dtype, batch, size, size)


def shorter(rows: Dim, columns: Dim) -> Dim:
    return None if rows is None or columns is None else min(rows, columns)


def adjoint_of(x: np.ndarray) -> np.ndarray:
    return x.mT.conj()


def each_matrix(function: Callable[[np.ndarray], Any], x: np.ndarray) -> np.ndarray:
    """`function` of each matrix, which gives another of the same shape."""
    result = np.empty_like(x)
    for index in np.ndindex(x.shape[:-2]):
        result[index] = function(x[index])
    return result


def or_zeros(grad: Tensor | None, like: Tensor) -> Tensor:
    return filling.zeros_like(like) if grad is None else grad


def as_row(vectors: Tensor) -> Tensor:
    return shaping.expand_dims(vectors, -2)


def as_column(vectors: Tensor) -> Tensor:
    return shaping.expand_dims(vectors, -1)


def real_part(x: Tensor) -> Tensor:
    """The real part, in the dtype of `x`."""
    return casts.cast(casts.real(x), x.dtype)


def lower_half(x: Tensor) -> Tensor:
    """The lower triangle, with the diagonal halved."""
    return diagonals.band_part(x, -1, 0) - 0.5 * diagonals.band_part(x, 0, 0)


def safe_reciprocal(x: Tensor) -> Tensor:
    """1 / x, but 0 at 0, so that equal eigenvalues do not make a gradient NaN."""
    tiny = 1e-7 if x.dtype is dtypes.float16 else 1e-20
    return casts.conj(x) / (x * casts.conj(x) + tiny)


def inverse_gaps(values: Tensor) -> Tensor:
    """1 / (values[j] - values[i]) at [i, j], and 0 on the diagonal."""
    gaps = safe_reciprocal(as_row(values) - as_column(values))
    return diagonals.set_diag(gaps, filling.zeros_like(values))
