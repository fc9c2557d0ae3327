"""Matrix products."""

from __future__ import annotations

from headrace._src.export.onnx_import.table import map_all, maps
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import contractions, matmul, shaping
from headrace._src.ops.linalg import determinants

map_all(Einsum=lambda *xs, equation: contractions.einsum(equation, *xs), Det=determinants.det)


@maps("MatMul")
def product(a: Tensor, b: Tensor) -> Tensor:
    """As in NumPy, a vector stands for a row on the left, and for a column on the right."""
    if b.spec.rank == 1:
        return shaping.squeeze(product(a, b[:, None]), [-1])
    if a.spec.rank == 1:
        return shaping.squeeze(matmul.matmul(a[None], b), [-2])
    return matmul.matmul(a, b)


@maps("Gemm")
def _gemm(
    a: Tensor,
    b: Tensor,
    c: Tensor | None = None,
    *,
    alpha: float,
    beta: float,
    transA: int,  # noqa: N803
    transB: int,  # noqa: N803
) -> Tensor:
    if a.spec.rank == 1:
        y = matmul.matvec(b, a, transpose_a=not transB)
    else:
        y = matmul.matmul(a, b, bool(transA), bool(transB))
    y = y if alpha == 1 else y * alpha
    return y if c is None or beta == 0 else y + (c if beta == 1 else c * beta)
