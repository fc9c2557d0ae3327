"""Eigenvalues and eigenvectors."""

from __future__ import annotations

from typing import Any

import numpy as np

from headrace._src.core import dtypes, shapes
from headrace._src.core.dtypes import DType
from headrace._src.graph.building import apply, convert, convert_all, op_scope
from headrace._src.graph.operation import Operation
from headrace._src.graph.registry import Spec
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import casts, diagonals, filling, joining, shaping, slicing
from headrace._src.ops.linalg import matrices, solvers
from headrace._src.ops.matmul import adjoint, matmul


def _infer(x: Spec, compute_v: bool, dtype: DType) -> list[Spec]:
    batch, size = matrices.square_parts(x)
    vectors = matrices.batched(dtype, batch, size, size) if compute_v else Spec(dtype, (0,))
    return [matrices.batched(dtype, batch, size), vectors]


def _eigh(x: np.ndarray, compute_v: bool) -> Any:
    if not np.isfinite(np.tril(x)).all():
        raise ValueError("the matrix must not hold infinities or NaNs")
    return np.linalg.eigh(x) if compute_v else [np.linalg.eigvalsh(x), np.zeros(0)]


def _eigh_gradient(op: Operation, for_values: Tensor | None, for_vectors: Tensor | None) -> Tensor:
    values, vectors = op.outputs if op.attrs["compute_v"] else eigh(op.inputs[0])
    inner = diagonals.diag(matrices.or_zeros(for_values, values))
    if op.attrs["compute_v"] and for_vectors is not None:
        inner += matrices.inverse_gaps(values) * matmul(vectors, for_vectors, adjoint_a=True)
    whole = matmul(vectors @ inner, vectors, adjoint_b=True)
    return matrices.lower_half(whole + adjoint(whole))  # Only the lower triangle was read.


SELF_ADJOINT_EIG = matrices.lapack_op(
    "SelfAdjointEigV2",
    "input: T",
    lambda x, compute_v: _infer(x, compute_v, x.dtype),
    _eigh,
    _eigh_gradient,
    compute_v=True,
)


def eigh(tensor: Any, name: str | None = None) -> tuple[Tensor, Tensor]:
    """The eigenvalues, least first, and eigenvectors as columns. The lower triangle is read."""
    values, vectors = apply(SELF_ADJOINT_EIG, tensor, name=name)
    return values, vectors


def eigvalsh(tensor: Any, name: str | None = None) -> Tensor:
    """The eigenvalues of each self-adjoint matrix, least first."""
    return apply(SELF_ADJOINT_EIG, tensor, name=name, compute_v=False)[0]


def _complex_dtype(dtype: DType) -> DType:
    return dtypes.complex128 if dtype.real_dtype is dtypes.float64 else dtypes.complex64


def _infer_eig(x: Spec, compute_v: bool, Tout: DType) -> list[Spec]:  # noqa: N803
    if Tout is not _complex_dtype(x.dtype):
        raise TypeError(f"the eigenvalues of {x.dtype.name} cannot be {Tout.name}")
    return _infer(x, compute_v, Tout)


def _eig(x: np.ndarray, compute_v: bool, Tout: DType) -> list[np.ndarray]:  # noqa: N803
    values, vectors = np.linalg.eig(x)
    if np.iscomplexobj(x):  # TensorFlow leaves those of a real matrix in the order found.
        order = np.argsort(np.abs(values), kind="stable")
        values = np.take_along_axis(values, order, -1)
        vectors = np.take_along_axis(vectors, order[..., None, :], -1)
    return [values, vectors if compute_v else np.zeros(0)]


def _eig_gradient(op: Operation, for_values: Tensor | None, for_vectors: Tensor | None) -> Tensor:
    values, vectors = op.outputs if op.attrs["compute_v"] else eig(op.inputs[0])
    flipped = adjoint(vectors)
    inner = diagonals.diag(matrices.or_zeros(for_values, values))
    if op.attrs["compute_v"] and for_vectors is not None:
        overlap = flipped @ for_vectors
        # The vectors keep their length, so the gradient along each does not count.
        along = matrices.as_row(matrices.real_part(diagonals.diag_part(overlap)))
        inner += casts.conj(matrices.inverse_gaps(values)) * (overlap - flipped @ vectors * along)
    grad = solvers.solve(flipped, inner @ flipped)
    return grad if op.inputs[0].dtype.is_complex else casts.real(grad)


EIG = matrices.lapack_op("Eig", "input: T", _infer_eig, _eig, _eig_gradient, compute_v=True)


def _apply_eig(tensor: Any, compute_v: bool, name: str | None) -> list[Tensor]:
    with op_scope(name, "Eig", tensor) as scope:
        x = convert(tensor, name="input")
        return apply(EIG, x, name=scope, compute_v=compute_v, Tout=_complex_dtype(x.dtype))


def eig(tensor: Any, name: str | None = None) -> tuple[Tensor, Tensor]:
    """The eigenvalues, smallest first for complex input, and unit eigenvectors as columns."""
    values, vectors = _apply_eig(tensor, True, name)
    return values, vectors


def eigvals(tensor: Any, name: str | None = None) -> Tensor:
    """The eigenvalues of each matrix, in the order that `eig` gives them."""
    return _apply_eig(tensor, False, name)[0]


def _selection(values: Tensor, select: str, select_range: Any) -> Tensor:
    """Which of the eigenvalues are wanted."""
    if select not in ("i", "v"):
        raise ValueError(f"select must be 'a', 'i' or 'v', but is {select!r}.")
    low, high = select_range[0], select_range[1]
    if select == "v":
        return (values > low) & (values <= high)
    positions = filling.range(shaping.size_of(values, 0))
    return (positions >= low) & (positions <= high)


def eigh_tridiagonal(
    alpha: Any,
    beta: Any,
    eigvals_only: bool = True,
    select: str = "a",
    select_range: Any = None,
    tol: Any = None,
    name: str | None = None,
) -> Any:
    """The eigenvalues of the self-adjoint matrix with diagonal `alpha`, and `beta` below it.

    `select` takes all, those with indices in `select_range` ("i"), or those with values in it
    ("v"). They are found to full precision, which meets any `tol`.
    """
    with op_scope(name, "eigh_tridiagonal", alpha, beta):
        alpha, beta = convert_all(alpha, beta, names=("alpha", "beta"))
        shapes.with_rank(alpha.spec.shape, 1, "alpha")
        below = joining.pad(diagonals.diag(beta), [[1, 0], [0, 1]])
        matrix = diagonals.set_diag(below, alpha)
        values, *rest = [eigvalsh(matrix)] if eigvals_only else eigh(matrix)
        results = [casts.real(values), *rest]
        if select != "a":
            wanted = _selection(results[0], select, select_range)
            results = [slicing.boolean_mask(x, wanted, axis) for axis, x in enumerate(results)]
        return results[0] if eigvals_only else tuple(results)
