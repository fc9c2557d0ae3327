"""Tridiagonal matrices, each stored as three rows: above, on and below the diagonal.

Entry i of each row belongs to the matrix's row i, so the last above and the first below are unused.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from headrace._src.core import shapes
from headrace._src.graph.building import apply, convert, convert_all, op_scope
from headrace._src.graph.operation import Operation
from headrace._src.graph.registry import Spec
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import (
    casts,
    diagonals as diagonal_ops,
    filling,
    joining,
    matmul,
    reductions,
    shaping,
)
from headrace._src.ops.linalg import matrices
from headrace._src.ops.linalg.matrices import as_column


def _infer(diagonals: Spec, rhs: Spec, partial_pivoting: bool, perturb_singular: bool) -> Spec:
    if perturb_singular and not partial_pivoting:
        raise ValueError("perturb_singular needs partial_pivoting")
    batch, count, size = matrices.parts(diagonals, "diagonals")
    rhs_batch, rows, columns = matrices.parts(rhs, "rhs")
    if count not in (None, 3):
        raise ValueError(f"there must be 3 diagonals, but there are {count}")
    batch = shapes.merge(batch, rhs_batch, "the batch shapes of diagonals and rhs")
    size = shapes.merge_dim(size, rows, "the numbers of rows of the matrix and rhs")
    return matrices.batched(rhs.dtype, batch, size, columns)


def _triangulate(rows: np.ndarray, partial_pivoting: bool) -> None:
    """Eliminates in place. Each row, along the first axis, is three entries and its right side.

    Before, row i starts at column i - 1. After, it starts at column i.
    """
    for at, row in enumerate(rows):
        row[..., :2] = row[..., 1:3]  # Its first entry has been eliminated.
        row[..., 2] = 0
        if at + 1 < len(rows):
            following = rows[at + 1]
            if partial_pivoting:
                swaps = np.abs(following[..., :1]) > np.abs(row[..., :1])
                rows[at : at + 2] = np.where(swaps, [following, row], [row, following])
            pivot = row[..., :1]
            following -= np.where(pivot == 0, 0, following[..., :1] / pivot) * row


def _solve(
    diagonals: np.ndarray, rhs: np.ndarray, partial_pivoting: bool, perturb_singular: bool
) -> np.ndarray:
    rows = np.moveaxis(np.concatenate([diagonals.mT[..., ::-1], rhs], -1), -2, 0).copy()
    rows[:1, ..., 0] = rows[-1:, ..., 2] = 0
    largest = np.abs(rows[..., :3]).max((0, -1), keepdims=True, initial=0)
    _triangulate(rows, partial_pivoting)
    pivots = rows[..., :1]
    if perturb_singular:
        least = np.finfo(rhs.dtype).eps * np.where(largest > 0, largest, 1)
        pivots = np.where(np.abs(pivots) < least, least, pivots)
    x = np.zeros((len(rows) + 2, *rows[..., 3:].shape[1:]), rhs.dtype)
    for at in reversed(range(len(rows))):
        row = rows[at]
        x[at] = (row[..., 3:] - row[..., 1:2] * x[at + 1] - row[..., 2:3] * x[at + 2]) / pivots[at]
    return np.moveaxis(np.where(pivots.all(0), x[:-2], np.nan), 0, -2)


def _next_rows(x: Tensor) -> Tensor:
    return joining.concat([x[..., 1:, :], filling.zeros_like(x[..., :1, :])], -2)


def _previous_rows(x: Tensor) -> Tensor:
    return joining.concat([filling.zeros_like(x[..., :1, :]), x[..., :-1, :]], -2)


def _columns(compact: Tensor) -> list[Tensor]:
    return joining.split(matmul.matrix_transpose(compact), 3, -1)


def _solve_gradient(op: Operation, grad: Tensor) -> list[Tensor]:
    above, main, below = _columns(op.inputs[0])
    flipped = matmul.adjoint(joining.concat([_next_rows(below), main, _previous_rows(above)], -1))
    for_rhs, x = apply(SOLVE, flipped, grad, **op.attrs), casts.conj(op.outputs[0])
    partners = (_next_rows(x), x, _previous_rows(x))
    return [-joining.stack([reductions.reduce_sum(for_rhs * y, -1) for y in partners], -2), for_rhs]


SOLVE = matrices.lapack_op(
    "TridiagonalSolve",
    "diagonals: T, rhs: T",
    _infer,
    _solve,
    _solve_gradient,
    partial_pivoting=True,
    perturb_singular=False,
)


def _from_sequence(above: Tensor, main: Tensor, below: Tensor) -> Tensor:
    """The outer diagonals may come without their unused entries."""
    size, zero = shaping.size_of(main, -1), filling.zeros_like(main[..., :1])
    for outer in (above, below):
        length = shaping.size_of(outer, -1)
        if isinstance(size, int) and isinstance(length, int) and length not in (size, size - 1):
            raise ValueError(f"Diagonals of lengths {length} and {size} do not fit together.")
    above = joining.concat([above, zero], -1)[..., :size]
    below = joining.concat([zero, below], -1)[..., -size:]
    return joining.stack([above, main, below], -2)


def _compact(diagonals: Any, form: str) -> Tensor:
    if form == "compact":
        return convert(diagonals, name="diagonals")
    if form == "sequence":
        if not isinstance(diagonals, (list, tuple)) or len(diagonals) != 3:
            raise ValueError("In the 'sequence' format, diagonals must be a list of three.")
        return _from_sequence(*convert_all(*diagonals))
    if form != "matrix":
        raise ValueError(f"diagonals_format must be compact, sequence or matrix, not {form!r}.")
    matrix = convert(diagonals, name="diagonals")
    matrices.square_parts(matrix.spec, "The matrix")
    shifted = (_next_rows(matmul.matrix_transpose(matrix)), matrix)
    before = _previous_rows(matmul.matrix_transpose(matrix))
    return joining.stack([diagonal_ops.diag_part(x) for x in (*shifted, before)], -2)


def tridiagonal_solve(
    diagonals: Any,
    rhs: Any,
    diagonals_format: str = "compact",
    transpose_rhs: bool = False,
    conjugate_rhs: bool = False,
    name: str | None = None,
    partial_pivoting: bool = True,
    perturb_singular: bool = False,
) -> Tensor:
    """Solves tridiagonal systems for matrices or vectors. A singular system gives NaNs."""
    if perturb_singular and not partial_pivoting:
        raise ValueError("perturb_singular needs partial_pivoting.")
    with op_scope(name, "TridiagonalSolve", diagonals, rhs):
        compact = _compact(diagonals, diagonals_format)
        rhs = convert(rhs, name="rhs", hint=compact.dtype)
        rhs = casts.conj(rhs) if conjugate_rhs else rhs
        options: dict[str, Any] = {
            "partial_pivoting": partial_pivoting,
            "perturb_singular": perturb_singular,
        }
        if rhs.spec.rank is not None and compact.spec.rank == rhs.spec.rank + 1:
            return apply(SOLVE, compact, as_column(rhs), **options)[..., 0]
        return apply(
            SOLVE, compact, matmul.matrix_transpose(rhs) if transpose_rhs else rhs, **options
        )


def tridiagonal_matmul(
    diagonals: Any, rhs: Any, diagonals_format: str = "compact", name: str | None = None
) -> Tensor:
    """The product of tridiagonal matrices and `rhs`."""
    with op_scope(name, "TridiagonalMatMul", diagonals, rhs):
        compact = _compact(diagonals, diagonals_format)
        rhs = convert(rhs, name="rhs", hint=compact.dtype)
        _infer(compact.spec, rhs.spec, True, False)
        above, main, below = _columns(compact)
        # Shifting the products drops the unused entries, whatever they hold.
        from_next = _next_rows(_previous_rows(above) * rhs)
        return main * rhs + from_next + _previous_rows(_next_rows(below) * rhs)
