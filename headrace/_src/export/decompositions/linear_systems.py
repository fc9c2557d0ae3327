"""Small linear systems, with a step of elimination written out for each row."""

from __future__ import annotations

from typing import Any

import numpy as np

from headrace._src.core import dtypes
from headrace._src.export import expressions as ex
from headrace._src.export.tables import DECOMPOSITIONS
from headrace._src.graph.building import apply
from headrace._src.graph.operation import Operation
from headrace._src.graph.tensor import Tensor
from headrace._src.ops.unary import abs, sqrt

_MOST_ROWS = 32


def _is_small(op: Operation) -> bool:
    return (
        ex.has_ranks(op) and ex.is_floating(op) and 0 < (op.inputs[0].shape[-1] or 0) <= _MOST_ROWS
    )


def _one_row(count: int, row: int) -> np.ndarray:
    return np.arange(count)[:, None] == row


@DECOMPOSITIONS.row("MatrixSolve", when=_is_small)
def _solve(op: Operation, matrix: Any, rhs: Tensor, adjoint: bool) -> Tensor:
    """Gauss-Jordan elimination, with the largest of the remaining rows as each pivot."""
    count, rows = matrix.shape[-1], np.arange(matrix.shape[-1], dtype=np.int32)[:, None]
    both = ex.concat([ex.flipped(matrix) if adjoint else matrix, rhs], -1)
    for at in range(count):
        sizes = ex.where(rows >= at, abs(both[..., at : at + 1]), -1)
        is_pivot = ex.equal(apply("ArgMax", sizes, -2, output_type=dtypes.int32)[..., None], rows)
        pivot = ex.reduced("Sum", ex.where(is_pivot, both, 0), [-2], keep_dims=True)
        both = ex.where(is_pivot, both[..., at : at + 1, :], both)
        pivot = pivot / pivot[..., at : at + 1]
        both = ex.where(_one_row(count, at), pivot, both - both[..., at : at + 1] * pivot)
    return both[..., count:]


@DECOMPOSITIONS.row("MatrixInverse", when=_is_small)
def _inverse(op: Operation, matrix: Any, adjoint: bool = False) -> Tensor:
    identity = np.eye(matrix.shape[-1], dtype=matrix.dtype.numpy)
    rhs = apply("BroadcastTo", identity, ex.vector(ex.dims(matrix)))
    return apply("MatrixSolve", matrix, rhs, adjoint=adjoint)


@DECOMPOSITIONS.row("MatrixTriangularSolve", when=_is_small)
def _substitute(op: Operation, matrix: Any, rhs: Tensor, lower: bool, adjoint: bool) -> Tensor:
    count = matrix.shape[-1]
    matrix = apply("MatrixBandPart", matrix, -lower, lower - 1)
    matrix = ex.flipped(matrix) if adjoint else matrix
    for at in range(count) if lower != adjoint else reversed(range(count)):
        column = matrix[..., at : at + 1]
        solved = rhs[..., at : at + 1, :] / column[..., at : at + 1, :]
        rhs = ex.where(_one_row(count, at), solved, rhs - column * solved)
    return rhs


@DECOMPOSITIONS.row("Cholesky", when=_is_small)
def _cholesky(op: Operation, matrix: Any) -> Tensor:
    count, columns = matrix.shape[-1], []
    for at in range(count):
        column = matrix[..., at : at + 1]
        is_below = np.arange(count)[:, None] >= at
        columns.append(ex.where(is_below, column, 0) / sqrt(column[..., at : at + 1, :]))
        matrix = matrix - columns[-1] * ex.flipped(columns[-1])
    return ex.concat(columns, -1)
