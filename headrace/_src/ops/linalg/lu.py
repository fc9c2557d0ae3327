"""The LU decomposition with partial pivoting, and what is computed from one."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from headrace._src.core import dtypes
from headrace._src.core.dtypes import DType
from headrace._src.graph.building import apply, convert, op_scope
from headrace._src.graph.registry import Spec
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import (
    arguments,
    casts,
    diagonals,
    filling,
    gathering,
    joining,
    reductions,
    shaping,
    sorting,
)
from headrace._src.ops.linalg import matrices, solvers, triangular

_PANEL = 32


class Lu(NamedTuple):
    lu: Any
    p: Any


def _infer(x: Spec, output_idx_type: DType) -> list[Spec]:
    batch, size = matrices.square_parts(x)
    return [matrices.infer_square(x), matrices.batched(output_idx_type, batch, size)]


def _eliminate(work: np.ndarray, order: np.ndarray, column: int, stop: int) -> None:
    """Clears a column below its largest entry. Only the columns before `stop` are updated."""
    every = np.arange(len(work))
    best = column + np.abs(work[:, column:, column]).argmax(1)
    for array in (work, order):
        array[every, best], array[every, column] = array[every, column], array[every, best]
    pivots, after = work[:, column, column, None], column + 1
    if not (np.abs(pivots) > 0).all():
        raise ValueError(solvers.NOT_INVERTIBLE)
    work[:, after:, column] /= pivots
    work[:, after:, after:stop] -= work[:, after:, column, None] * work[:, None, column, after:stop]


def _lu(x: np.ndarray, output_idx_type: DType) -> list[np.ndarray]:
    size = x.shape[-1]
    work = x.reshape(math.prod(x.shape[:-2]), size, size).copy()
    order = np.tile(np.arange(size), (len(work), 1))
    for start in range(0, size, _PANEL):
        stop = min(start + _PANEL, size)
        for column in range(start, stop):
            _eliminate(work, order, column, stop)
        panel = slice(start, stop)
        unit = np.tril(work[:, panel, panel], -1) + np.eye(stop - start, dtype=x.dtype)
        work[:, panel, stop:] = triangular.substitute(unit, work[:, panel, stop:], True, False)
        work[:, stop:, stop:] -= work[:, stop:, panel] @ work[:, panel, stop:]
    return [work.reshape(x.shape), order.reshape(x.shape[:-1])]


LU = matrices.lapack_op("Lu", "input: T", _infer, _lu, None, output_idx_type=dtypes.int32)


def lu(input: Any, output_idx_type: Any = dtypes.int32, name: str | None = None) -> Lu:
    """Both triangles in one matrix, and the order of `input`'s rows that their product has.

    The lower triangle's diagonal is ones, and is not stored.
    """
    return Lu(*apply(LU, input, name=name, output_idx_type=arguments.index_dtype(output_idx_type)))


def _operands(lower_upper: Any, perm: Any) -> tuple[Tensor, Tensor, Tensor]:
    """The lower factor, the matrix that holds the upper one, and the order of rows."""
    both = convert(lower_upper, name="lower_upper", hint=dtypes.float32)
    matrices.square_parts(both.spec, "lower_upper")
    ones = filling.ones_like(diagonals.diag_part(both))
    lower = diagonals.set_diag(diagonals.band_part(both, -1, 0), ones)
    return lower, both, convert(perm, name="perm", hint=dtypes.int32)


def _take_rows(x: Tensor, order: Tensor) -> Tensor:
    """The rows of each matrix in `order`. The batch shapes broadcast."""
    dims = shaping.shape(x)
    leading = shaping.broadcast_dynamic_shape(dims[:-1], shaping.shape(order))
    x = shaping.broadcast_to(x, joining.concat([leading, dims[-1:]], 0))
    starts = shaping.reshape(filling.range(reductions.reduce_prod(leading)), leading)[..., :1]
    rows = shaping.reshape(x, [reductions.reduce_prod(leading), dims[-1]])
    return gathering.gather(rows, starts + casts.cast(order, dtypes.int32))


def lu_solve(
    lower_upper: Any, perm: Any, rhs: Any, validate_args: bool = False, name: str | None = None
) -> Tensor:
    """Solves the system whose matrix has this decomposition. Shapes are always validated."""
    with op_scope(name, "lu_solve", lower_upper, perm, rhs):
        lower, upper, order = _operands(lower_upper, perm)
        rhs = convert(rhs, name="rhs", hint=upper.dtype)
        halfway = triangular.triangular_solve(lower, _take_rows(rhs, order))
        return triangular.triangular_solve(upper, halfway, lower=False)


def lu_matrix_inverse(
    lower_upper: Any, perm: Any, validate_args: bool = False, name: str | None = None
) -> Tensor:
    """The inverse of the matrix that has this decomposition."""
    with op_scope(name, "lu_matrix_inverse", lower_upper, perm):
        both = convert(lower_upper, name="lower_upper", hint=dtypes.float32)
        return lu_solve(both, perm, filling.eye(shaping.size_of(both, -1), dtype=both.dtype))


def lu_reconstruct(
    lower_upper: Any, perm: Any, validate_args: bool = False, name: str | None = None
) -> Tensor:
    """The matrix that has this decomposition."""
    with op_scope(name, "lu_reconstruct", lower_upper, perm):
        lower, both, order = _operands(lower_upper, perm)
        result = _take_rows(lower @ diagonals.band_part(both, 0, -1), sorting.argsort(order))
        result.set_shape(both.shape)
        return result
