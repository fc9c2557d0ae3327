"""Determinants and their logarithms."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from headrace._src.graph.building import apply
from headrace._src.graph.operation import Operation
from headrace._src.graph.registry import Spec
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import casts, filling, gathering, logic, scans, scattering, shaping
from headrace._src.ops.linalg import matrices, solvers, svd
from headrace._src.ops.linalg.matrices import as_column, as_row, lapack_op
from headrace._src.ops.matmul import adjoint, matmul


class LogMatrixDeterminant(NamedTuple):
    sign: Any
    log_abs_determinant: Any


def _infer_determinant(x: Spec) -> Spec:
    return Spec(x.dtype, matrices.square_parts(x)[0])


def _slopes_by_svd(x: Tensor) -> Tensor:
    """The conjugates of the cofactors, found without dividing."""
    s, u, v = svd.svd(x)
    before, after = (scans.cumprod(s, -1, exclusive=True, reverse=back) for back in (False, True))
    phase = as_column(casts.conj(det(u)) * det(v))
    return matmul(u * as_row(phase * casts.cast(before * after, x.dtype)), v, adjoint_b=True)


def _slopes_by_inverse(x: Tensor, determinant: Tensor) -> Tensor:
    """Inverting the adjoint would round the pivots otherwise than the determinant did."""
    return adjoint(_per_matrix(determinant) * solvers.inv(x))


def _det_gradient(op: Operation, grad: Tensor) -> Tensor:
    """The inverse is quicker than the SVD, which is left with just the singular matrices."""
    if (known := op.outputs[0].spec.constant) is not None and (np.abs(known) > 0).all():
        return _per_matrix(grad) * _slopes_by_inverse(op.inputs[0], op.outputs[0])
    x, value = op.inputs[0][None], op.outputs[0][None]  # A lone matrix gets an index too.
    identity = filling.eye(shaping.size_of(x, -1), dtype=x.dtype)
    invertible = logic.where(_per_matrix(abs(value) > 0), x, identity)
    slopes = _slopes_by_inverse(invertible, value)
    singular = logic.where(logic.equal(value, 0))
    theirs = _slopes_by_svd(gathering.gather_nd(x, singular))
    return _per_matrix(grad) * scattering.tensor_scatter_nd_update(slopes, singular, theirs)[0]


def _per_matrix(x: Tensor) -> Tensor:
    return as_column(as_column(x))


def _slogdet_gradient(op: Operation, for_sign: Tensor | None, for_log: Tensor | None) -> Tensor:
    sign, log = op.outputs
    grad = matrices.real_part(matrices.or_zeros(for_log, log))
    if for_sign is not None and sign.dtype.is_complex:
        turn = casts.conj(sign) * for_sign
        grad += turn - matrices.real_part(turn)
    return _per_matrix(grad) * solvers.inv(op.inputs[0], adjoint=True)


DETERMINANT = lapack_op(
    "MatrixDeterminant", "input: T", _infer_determinant, np.linalg.det, _det_gradient
)
LOG_DETERMINANT = lapack_op(
    "LogMatrixDeterminant",
    "input: T",
    lambda x: [_infer_determinant(x)] * 2,
    np.linalg.slogdet,
    _slogdet_gradient,
)


def det(input: Any, name: str | None = None) -> Tensor:
    """The determinant of each matrix."""
    return apply(DETERMINANT, input, name=name)


def slogdet(input: Any, name: str | None = None) -> LogMatrixDeterminant:
    """The sign of each determinant, and the logarithm of its size."""
    return LogMatrixDeterminant(*apply(LOG_DETERMINANT, input, name=name))
