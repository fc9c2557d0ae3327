"""The square root and the logarithm of a matrix, by way of its Schur form."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from headrace._src.core import dtypes
from headrace._src.graph.building import apply
from headrace._src.graph.operation import Operation
from headrace._src.graph.registry import OpDef, define
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import (
    binary,
    casts,
    filling,
    joining,
    logic,
    matmul,
    reductions,
    shaping,
    sources,
    unary,
)
from headrace._src.ops.linalg import matrices
from headrace._src.ops.linalg.triangular import back_substitute

_EPSILON = np.finfo(np.float64).eps
_MOST_ROOTS = 1100
"""Each root halves the logarithm, which is less than 2 ** 1024."""


def _schur(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A unitary basis, and the upper triangle that `matrix` is in that basis.

    NumPy offers only eigenvectors. Made orthogonal they are such a basis, up to the first that
    depends on the others. From there on, the remaining block is treated in the same way.
    """
    size, done = len(matrix), 0
    basis, triangle = np.eye(size, dtype=complex), matrix.astype(complex)
    negligible = 4 * size * _EPSILON * np.abs(matrix).max()
    while (unfinished := (np.abs(np.tril(triangle, -1)) > negligible).any(0)[done:]).any():
        done += unfinished.argmax()
        turn = np.linalg.qr(np.linalg.eig(triangle[done:, done:]).eigenvectors).Q
        basis[:, done:] = basis[:, done:] @ turn
        triangle[:, done:] = triangle[:, done:] @ turn
        triangle[done:] = matrices.adjoint_of(turn) @ triangle[done:]
        done += 1
    # Rounding must not choose the side of the branch cut for an eigenvalue that lies on it.
    triangle.imag[np.abs(triangle.imag) <= negligible * np.eye(size)] = 0
    return basis, np.triu(triangle)


def _triangular_root(triangle: np.ndarray) -> np.ndarray:
    root = np.diag(np.sqrt(triangle.diagonal()))
    for n in range(1, len(root)):
        if triangle[:n, n].any():
            shifted = root[:n, :n] + root[n, n] * np.eye(n)
            root[:n, n : n + 1] = back_substitute(shifted, triangle[:n, n : n + 1])
    return root


def _triangular_logarithm(triangle: np.ndarray) -> np.ndarray:
    """Takes roots until near the identity, and then integrates x / (1 + t x) over t in [0, 1]."""
    identity, root, halvings = np.eye(len(triangle)), triangle, 0
    if not triangle.diagonal().all():
        return np.full_like(triangle, np.nan)
    while np.linalg.norm(root - identity, 1) > 0.25 and halvings < _MOST_ROOTS:
        root, halvings = _triangular_root(root), halvings + 1
    nodes, weights = np.polynomial.legendre.leggauss(8)
    x = root - identity
    samples = back_substitute(identity + (nodes[:, None, None] + 1) / 2 * x, x)
    result = np.tensordot(weights, samples, 1) * np.exp2(halvings - 1)
    np.fill_diagonal(result, np.log(triangle.diagonal()))
    return result


def _of_matrix(of_triangle: Callable[[np.ndarray], np.ndarray], matrix: np.ndarray) -> Any:
    if not (matrix.size and np.isfinite(matrix).all()):
        return np.nan
    basis, triangle = _schur(matrix)
    result = basis @ of_triangle(triangle) @ matrices.adjoint_of(basis)
    if np.iscomplexobj(matrix):
        return result
    values = triangle.diagonal()
    return np.nan if ((values.imag == 0) & (values.real < 0)).any() else result.real


def _largest(x: Tensor) -> Tensor:
    return reductions.reduce_max(unary.abs(x), [-2, -1], keepdims=True)


def _gradient(op: Operation, grad: Tensor) -> Tensor:
    """The function of [[A, E], [0, A]] has its derivative at A, along E, in the top right."""
    x = matmul.adjoint(op.inputs[0])
    # E is brought to the size of A, so that rounding loses neither.
    ratio = binary.divide_no_nan(_largest(grad), _largest(x))
    scale = casts.cast(sources.stop_gradient(logic.where(ratio > 0, ratio, 1)), x.dtype)
    top, bottom = [x, grad / scale], [filling.zeros_like(x), x]
    block = joining.concat([joining.concat(row, -1) for row in (top, bottom)], -2)
    size = shaping.size_of(x, -1)
    return apply(op.definition, block)[..., :size, size:] * scale


def _define(op_type: str, of_triangle: Any, accepts: frozenset[dtypes.DType]) -> OpDef:
    kernel = functools.partial(matrices.each_matrix, functools.partial(_of_matrix, of_triangle))
    infer = matrices.infer_square
    return define(OpDef(op_type, "input: T", infer, kernel, _gradient, {}, accepts, compiles=False))


SQUARE_ROOT = _define("MatrixSquareRoot", _triangular_root, dtypes.INEXACT)
LOGARITHM = _define("MatrixLogarithm", _triangular_logarithm, dtypes.COMPLEX)


def sqrtm(input: Any, name: str | None = None) -> Tensor:
    """The principal square root. That of a real matrix with a negative eigenvalue is NaN."""
    return apply(SQUARE_ROOT, input, name=name)


def logm(input: Any, name: str | None = None) -> Tensor:
    """The principal logarithm of each complex matrix."""
    return apply(LOGARITHM, input, name=name)
