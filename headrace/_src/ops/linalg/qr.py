"""The QR decomposition."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from headrace._src.graph.building import apply
from headrace._src.graph.operation import Operation
from headrace._src.graph.registry import Spec
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import joining, shaping
from headrace._src.ops.linalg import matrices, triangular
from headrace._src.ops.matmul import adjoint, matmul


class Qr(NamedTuple):
    q: Any
    r: Any


def _infer(x: Spec, full_matrices: bool) -> list[Spec]:
    batch, rows, columns = matrices.parts(x)
    inner = rows if full_matrices else matrices.shorter(rows, columns)
    return [matrices.batched(x.dtype, batch, *dims) for dims in ((rows, inner), (inner, columns))]


def _tall_gradient(q: Tensor, r: Tensor, for_q: Tensor, for_r: Tensor) -> Tensor:
    half = matrices.lower_half(matmul(r, for_r, adjoint_b=True) - matmul(for_q, q, adjoint_a=True))
    scaled = for_q + q @ (half + adjoint(half))
    return adjoint(triangular.triangular_solve(r, adjoint(scaled), lower=False))


def _gradient(op: Operation, *grads: Tensor | None) -> Tensor:
    x, (q, r) = op.inputs[0], op.outputs
    _, rows, columns = matrices.parts(x.spec)
    if op.attrs["full_matrices"] and (rows is None or matrices.shorter(rows, columns) != rows):
        raise NotImplementedError("With full_matrices, QR has no gradient for a tall matrix.")
    for_q, for_r = map(matrices.or_zeros, grads, op.outputs)
    # The columns beyond a square, if there are any, are q times those of r.
    side = shaping.size_of(q, -1)
    for_q += matmul(x[..., side:], for_r[..., side:], adjoint_b=True)
    square = _tall_gradient(q, r[..., :side], for_q, for_r[..., :side])
    return joining.concat([square, q @ for_r[..., side:]], -1)


QR = matrices.lapack_op(
    "Qr",
    "input: T",
    _infer,
    lambda x, full_matrices: np.linalg.qr(x, "complete" if full_matrices else "reduced"),
    _gradient,
    full_matrices=False,
)


def qr(input: Any, full_matrices: bool = False, name: str | None = None) -> Qr:
    """Orthonormal columns and an upper triangle whose product is `input`."""
    return Qr(*apply(QR, input, name=name, full_matrices=bool(full_matrices)))
