"""Inverses, square systems and least squares."""

from __future__ import annotations

import contextlib
from typing import Any

import numpy as np

from headrace._src.core import dtypes, shapes
from headrace._src.graph.building import apply, convert, convert_all, op_scope
from headrace._src.graph.operation import Operation
from headrace._src.graph.registry import Spec
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import casts, filling, joining, shaping
from headrace._src.ops.linalg import matrices, triangular
from headrace._src.ops.linalg.matrices import adjoint_of, lapack_op
from headrace._src.ops.matmul import adjoint as adjoint_tensor, matmul

NOT_INVERTIBLE = "Input is not invertible"


def _solve(matrix: np.ndarray, rhs: np.ndarray, adjoint: bool) -> np.ndarray:
    if not np.isnan(matrix).any():
        with contextlib.suppress(np.linalg.LinAlgError):
            return np.linalg.solve(adjoint_of(matrix) if adjoint else matrix, rhs)
    raise ValueError(NOT_INVERTIBLE)


def _inverse_gradient(op: Operation, grad: Tensor) -> Tensor:
    inverse = adjoint_tensor(op.outputs[0])
    product = -(inverse @ grad @ inverse)
    return adjoint_tensor(product) if op.attrs["adjoint"] else product


INVERSE = lapack_op(
    "MatrixInverse",
    "input: T",
    matrices.infer_square,
    lambda x, adjoint: _solve(x, np.eye(x.shape[-1], dtype=x.dtype), adjoint),
    _inverse_gradient,
    adjoint=False,
)


def inv(input: Any, adjoint: bool = False, name: str | None = None) -> Tensor:
    """The inverse of each matrix, or of its adjoint."""
    return apply(INVERSE, input, name=name, adjoint=bool(adjoint))


def _infer_system(matrix: Spec, rhs: Spec) -> Spec:
    batch, rows, columns = matrices.parts(matrix, "the matrix")
    rhs_batch, rhs_rows, count = matrices.parts(rhs, "rhs")
    shapes.merge_dim(rows, rhs_rows, "the numbers of rows of the matrix and rhs")
    batch = shapes.merge(batch, rhs_batch, "the batch shapes of the matrix and rhs")
    return matrices.batched(rhs.dtype, batch, columns, count)


def _infer_solve(matrix: Spec, rhs: Spec, adjoint: bool) -> Spec:
    solution = _infer_system(matrices.infer_square(matrix), rhs)
    return Spec(rhs.dtype, shapes.merge(solution.shape, rhs.shape))


def _solve_gradient(op: Operation, grad: Tensor) -> list[Tensor]:
    for_rhs = solve(op.inputs[0], grad, not op.attrs["adjoint"])
    left, right = (op.outputs[0], for_rhs) if op.attrs["adjoint"] else (for_rhs, op.outputs[0])
    return [-matmul(left, right, adjoint_b=True), for_rhs]


SOLVE = lapack_op(
    "MatrixSolve", "matrix: T, rhs: T", _infer_solve, _solve, _solve_gradient, adjoint=False
)


def solve(matrix: Any, rhs: Any, adjoint: bool = False, name: str | None = None) -> Tensor:
    """The x for which `matrix @ x == rhs`. The batch shapes must be equal."""
    return apply(SOLVE, matrix, rhs, name=name, adjoint=bool(adjoint))


def _infer_least_squares(matrix: Spec, rhs: Spec, regularizer: Spec, fast: bool) -> Spec:
    shapes.with_rank(regularizer.shape, 0, "l2_regularizer")
    return _infer_system(matrix, rhs)


def _least_squares(
    matrix: np.ndarray, rhs: np.ndarray, regularizer: np.ndarray, fast: bool
) -> np.ndarray:
    if regularizer < 0:
        raise ValueError(f"l2_regularizer must not be negative, but is {regularizer}")
    rows, columns = matrix.shape[-2:]
    if not fast:
        return np.linalg.pinv(matrix, np.finfo(matrix.dtype).eps * min(rows, columns)) @ rhs
    flipped = adjoint_of(matrix)
    gram = flipped @ matrix if rows >= columns else matrix @ flipped
    gram = gram + regularizer * np.eye(min(rows, columns))
    try:
        np.linalg.cholesky(gram)
    except np.linalg.LinAlgError:
        raise ValueError("the matrix is rank deficient: use fast=False, or a regularizer") from None
    if rows >= columns:
        return np.linalg.solve(gram, flipped @ rhs)
    return flipped @ np.linalg.solve(gram, rhs)


def _gram_solve(a: Tensor, regularizer: Any, rhs: Tensor) -> Tensor:
    """Solves with the matrix `adjoint(a) @ a + regularizer * I`."""
    identity = filling.eye(shaping.size_of(a, -1), dtype=a.dtype)
    gram = matmul(a, a, adjoint_a=True) + casts.cast(regularizer, a.dtype) * identity
    return triangular.cholesky_solve(triangular.cholesky(gram), rhs)


def _cut_gram_solve(a: Tensor, regularizer: Tensor, rhs: Tensor, count: Tensor) -> Tensor:
    """`_gram_solve` for the first `count` unknowns. The others are zero."""
    first = _gram_solve(a[..., :count], regularizer, rhs[..., :count, :])
    return joining.concat([first, filling.zeros_like(rhs[..., count:, :])], -2)


def _least_squares_gradient(op: Operation, grad: Tensor) -> list[Tensor | None]:
    if not op.attrs["fast"]:
        raise ValueError("lstsq has a gradient only with fast=True.")
    (a, b, regularizer), x = op.inputs, op.outputs[0]
    flipped = adjoint_tensor(a)
    for_b = apply(LEAST_SQUARES, flipped, grad, regularizer)
    # Only the smaller Gram matrix is invertible. The other is cut to nothing, and so is its term.
    rows, columns = shaping.size_of(a, -2), shaping.size_of(a, -1)
    is_wide = casts.cast(rows < columns, dtypes.int32)
    z = _cut_gram_solve(a, regularizer, grad, columns * (1 - is_wide))
    y = _cut_gram_solve(flipped, regularizer, b, rows * is_wide)
    pairs = ((b - a @ x, z), (y, grad - flipped @ for_b), (for_b, x))
    tall, wide, shared = (matmul(left, right, adjoint_b=True) for left, right in pairs)
    return [tall + wide - shared, for_b, None]


LEAST_SQUARES = lapack_op(
    "MatrixSolveLs",
    "matrix: T, rhs: T, l2_regularizer: float64",
    _infer_least_squares,
    _least_squares,
    _least_squares_gradient,
    fast=True,
)


def lstsq(
    matrix: Any, rhs: Any, l2_regularizer: Any = 0.0, fast: bool = True, name: str | None = None
) -> Tensor:
    """The least x that brings `matrix @ x` nearest to `rhs`.

    `fast` solves the normal equations, which needs full rank or a regularizer. The other way copes
    with any rank, and as in TensorFlow has neither a regularizer nor a gradient.
    """
    with op_scope(name, "matrix_solve_ls", matrix, rhs, l2_regularizer) as scope:
        a, b = convert_all(matrix, rhs, names=("matrix", "rhs"))
        regularizer = casts.cast(convert(l2_regularizer, hint=dtypes.float64), dtypes.float64)
        _, rows, columns = matrices.parts(a.spec, "The matrix")
        if not fast or rows is None or columns is None:
            return apply(LEAST_SQUARES, a, b, regularizer, name=scope, fast=bool(fast))
        if rows >= columns:
            return _gram_solve(a, regularizer, matmul(a, b, adjoint_a=True))
        return matmul(a, _gram_solve(adjoint_tensor(a), regularizer, b), adjoint_a=True)
