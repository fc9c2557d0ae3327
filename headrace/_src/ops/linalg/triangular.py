"""Triangular systems, and the Cholesky factor."""

from __future__ import annotations

import contextlib
from typing import Any

import numpy as np

from headrace._src.core import shapes
from headrace._src.graph.building import apply, convert_all, op_scope
from headrace._src.graph.operation import Operation
from headrace._src.graph.registry import Spec
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import diagonals, families, matmul, reductions, shaping, unary
from headrace._src.ops.linalg import matrices

_BLOCK = 32


def back_substitute(upper: np.ndarray, rhs: np.ndarray) -> np.ndarray:
    """Solves by halves. A zero on the diagonal gives infinities, as dividing by it does."""
    size = upper.shape[-1]
    if size == 1:
        return rhs / upper
    if size <= _BLOCK:
        # NumPy has no triangular solver, but its general one swaps no rows of such a matrix.
        # It multiplies by the zeros, though, which would spread a NaN to every unknown.
        with contextlib.suppress(np.linalg.LinAlgError):
            if np.isfinite(solution := np.linalg.solve(np.triu(upper), rhs)).all():
                return solution
    half = size // 2
    last = back_substitute(upper[..., half:, half:], rhs[..., half:, :])
    rest = rhs[..., :half, :] - upper[..., :half, half:] @ last
    return np.concatenate([back_substitute(upper[..., :half, :half], rest), last], -2)


def substitute(matrix: np.ndarray, rhs: np.ndarray, lower: bool, adjoint: bool) -> np.ndarray:
    matrix = matrices.adjoint_of(matrix) if adjoint else matrix
    if lower == adjoint:
        return back_substitute(matrix, rhs)
    flipped = np.ascontiguousarray(matrix[..., ::-1, ::-1])
    return back_substitute(flipped, rhs[..., ::-1, :])[..., ::-1, :]


def _infer_solve(matrix: Spec, rhs: Spec, lower: bool, adjoint: bool) -> Spec:
    batch, size = matrices.square_parts(matrix, "the matrix")
    rhs_batch, rows, columns = matrices.parts(rhs, "rhs")
    size = shapes.merge_dim(size, rows, "the numbers of rows of the matrix and rhs")
    return matrices.batched(rhs.dtype, shapes.broadcast(batch, rhs_batch), size, columns)


def _solve_gradient(op: Operation, grad: Tensor) -> list[Tensor]:
    (matrix, rhs), x = op.inputs, op.outputs[0]
    lower, adjoint = op.attrs["lower"], op.attrs["adjoint"]
    for_rhs = triangular_solve(matrix, grad, lower, not adjoint)
    left, right = (x, for_rhs) if adjoint else (for_rhs, x)
    product = -matmul.matmul(left, right, adjoint_b=True)
    for_matrix = diagonals.band_part(product, *((-1, 0) if lower else (0, -1)))
    return [families.unbroadcast(for_matrix, matrix), families.unbroadcast(for_rhs, rhs)]


TRIANGULAR_SOLVE = matrices.lapack_op(
    "MatrixTriangularSolve",
    "matrix: T, rhs: T",
    _infer_solve,
    substitute,
    _solve_gradient,
    lower=True,
    adjoint=False,
)


def triangular_solve(
    matrix: Any, rhs: Any, lower: bool = True, adjoint: bool = False, name: str | None = None
) -> Tensor:
    """The x for which `matrix @ x == rhs`. Only one triangle is read, and batches broadcast."""
    return apply(TRIANGULAR_SOLVE, matrix, rhs, name=name, lower=bool(lower), adjoint=bool(adjoint))


def banded_triangular_solve(
    bands: Any, rhs: Any, lower: bool = True, adjoint: bool = False, name: str | None = None
) -> Tensor:
    """`triangular_solve` for a matrix that is given as its diagonals, highest first."""
    with op_scope(name, "banded_triangular_solve", bands, rhs) as scope:
        bands, rhs = convert_all(bands, rhs, names=("bands", "rhs"))
        count, size = shaping.size_of(bands, -2), shaping.size_of(bands, -1)
        if isinstance(count, int) and count == 1:
            matrix = diagonals.diag(bands[..., 0, :])
        else:
            span = [1 - count, 0] if lower else [0, count - 1]
            matrix = diagonals.diag(bands, k=span, num_rows=size, num_cols=size, align="LEFT_RIGHT")
            batch, _, columns = matrices.parts(bands.spec, "bands")
            matrix.set_shape(matrices.batched(bands.dtype, batch, columns, columns).shape)
        return triangular_solve(matrix, rhs, lower, adjoint, scope)


def _cholesky(x: np.ndarray) -> np.ndarray:
    try:
        return np.linalg.cholesky(x)
    except np.linalg.LinAlgError:
        if x.ndim > 2:
            return matrices.each_matrix(_cholesky, x)
        return np.tril(np.full_like(x, np.nan))


def cholesky_gradient(factor: Tensor, grad: Tensor) -> Tensor:
    """The gradient among self-adjoint matrices, though only the lower triangle was read."""
    middle = matrices.lower_half(matmul.matmul(factor, grad, adjoint_a=True))
    left = triangular_solve(factor, middle, adjoint=True)
    both = triangular_solve(factor, matmul.adjoint(left), adjoint=True)
    return 0.5 * (both + matmul.adjoint(both))


CHOLESKY = matrices.lapack_op(
    "Cholesky",
    "input: T",
    matrices.infer_square,
    _cholesky,
    lambda op, grad: cholesky_gradient(op.outputs[0], grad),
)


def cholesky(input: Any, name: str | None = None) -> Tensor:
    """The lower triangle L for which `L @ adjoint(L)` is `input`, or NaNs if there is none."""
    return apply(CHOLESKY, input, name=name)


def cholesky_solve(chol: Any, rhs: Any, name: str | None = None) -> Tensor:
    """Solves the system whose matrix has the Cholesky factor `chol`."""
    with op_scope(name, "cholesky_solve", chol, rhs):
        return triangular_solve(chol, triangular_solve(chol, rhs), adjoint=True)


def logdet(matrix: Any, name: str | None = None) -> Tensor:
    """The logarithm of the determinant of a self-adjoint, positive definite matrix."""
    with op_scope(name, "logdet", matrix):
        diagonal = diagonals.diag_part(cholesky(matrix))
        return 2 * reductions.reduce_sum(unary.log(diagonal), -1)
