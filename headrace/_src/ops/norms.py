"""Norms of vectors and matrices."""

from __future__ import annotations

import math
import numbers
from typing import Any

from headrace._src.graph.building import convert, op_scope
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import casts, logic, reductions, unary
from headrace._src.ops.linalg import svd


def norm(
    tensor: Any,
    ord: Any = "euclidean",
    axis: Any = None,
    keepdims: bool | None = None,
    name: str | None = None,
) -> Tensor:
    """The norm of all elements, of vectors along one axis, or of matrices over a pair of axes.

    Where the norm is 0, so is its gradient.
    """
    is_matrix = isinstance(axis, (tuple, list)) and len(axis) == 2
    _check(ord, axis, is_matrix)
    keepdims = bool(keepdims)
    with op_scope(name, "norm", tensor):
        x = convert(tensor, name="tensor")
        if x.dtype.is_integer and ord not in (1, math.inf):
            raise ValueError(f"The norm with ord={ord!r} needs floats, but got {x.dtype.name}.")
        if is_matrix and ord == 2:
            return svd.spectral_norm(x, axis, keepdims)
        if ord in ("euclidean", "fro", 2):
            return reductions.reduce_euclidean_norm(x, axis, keepdims)
        measure = _matrix_norm if is_matrix else _vector_norm
        return measure(unary.abs(x), ord, axis, keepdims)


def normalize(
    tensor: Any, ord: Any = "euclidean", axis: Any = None, name: str | None = None
) -> tuple[Tensor, Tensor]:
    """`tensor` divided by its norm, and that norm, which keeps the rank."""
    with op_scope(name, "normalize", tensor):
        x = convert(tensor, name="tensor")
        size = casts.cast(norm(x, ord, axis, keepdims=True), x.dtype)
        return x / size, size


def _check(ord: Any, axis: Any, is_matrix: bool) -> None:
    axes = axis if is_matrix else [] if axis is None else [axis]
    if not all(isinstance(each, numbers.Integral) for each in axes):
        raise ValueError(f"axis must be None, an integer or a pair of integers, but is {axis!r}.")
    if not is_matrix:
        if ord != "euclidean" and not (isinstance(ord, numbers.Real) and float(ord) > 0):
            raise ValueError(f"A vector's ord must be 'euclidean' or positive, but is {ord!r}.")
    elif ord not in ("euclidean", "fro", 1, 2, math.inf):
        raise ValueError(f"A matrix's ord must be 'euclidean', 'fro', 1, 2 or inf, but is {ord!r}.")


def _vector_norm(magnitudes: Tensor, ord: float, axis: Any, keepdims: bool) -> Tensor:
    if ord == math.inf:
        return reductions.reduce_max(magnitudes, axis, keepdims)
    if ord == 1:
        return reductions.reduce_sum(magnitudes, axis, keepdims)
    return _power(reductions.reduce_sum(_power(magnitudes, ord), axis, keepdims), 1 / ord)


def _power(x: Tensor, exponent: float) -> Tensor:
    """`x ** exponent`, with a gradient of 0 at 0, where a root's is infinite."""
    is_zero = logic.equal(x, 0)
    return logic.where(is_zero, 0, logic.where(is_zero, 1, x) ** exponent)


def _matrix_norm(magnitudes: Tensor, ord: float, axis: Any, keepdims: bool) -> Tensor:
    """The greatest sum of a column if `ord` is 1, and of a row if it is infinite."""
    sums = reductions.reduce_sum(magnitudes, axis[0 if ord == 1 else 1], keepdims=True)
    return reductions.reduce_max(sums, axis, keepdims)
