"""TensorFlow's old names for matrix ops and FFTs, and its matrix ops that are compositions here."""

from __future__ import annotations

from typing import Any

from headrace._src.graph.building import apply
from headrace._src.graph.tensor import Tensor
from headrace._src.library import matrix_exponential
from headrace._src.ops import contractions, diagonals, joining
from headrace._src.ops.linalg import eigen, matrices, triangular, tridiagonal
from headrace._src.saving.translation import reads

_ONCE_CALLED_BATCH = """Cholesky MatrixDeterminant MatrixInverse MatrixSolve MatrixSolveLs
    MatrixTriangularSolve SelfAdjointEigV2 Svd FFT FFT2D FFT3D IFFT IFFT2D IFFT3D""".split()


def _read_batch_form(op_type: str) -> None:
    @reads(f"Batch{op_type}")
    def read(*inputs: Tensor, **attrs: Any) -> Any:
        return apply(op_type, *inputs, **attrs)


for _op_type in _ONCE_CALLED_BATCH:
    _read_batch_form(_op_type)


@reads("CholeskyGrad", "BatchCholeskyGrad")
def _cholesky_grad(factor: Tensor, grad: Tensor) -> Tensor:
    return triangular.cholesky_gradient(*(diagonals.band_part(x, -1, 0) for x in (factor, grad)))


@reads("SelfAdjointEig", "BatchSelfAdjointEig")
def _self_adjoint_eig(x: Tensor) -> Tensor:
    values, vectors = eigen.eigh(x)
    return joining.concat([matrices.as_row(values), vectors], -2)


@reads("MatrixExponential")
def _matrix_exponential(x: Tensor) -> Tensor:
    return matrix_exponential.expm(x)


@reads("Cross")
def _cross(a: Tensor, b: Tensor) -> Tensor:
    return contractions.cross(a, b)


@reads("BandedTriangularSolve")
def _banded_triangular_solve(bands: Tensor, rhs: Tensor, *, lower: bool, adjoint: bool) -> Tensor:
    return triangular.banded_triangular_solve(bands, rhs, lower, adjoint)


@reads("TridiagonalMatMul")
def _tridiagonal_matmul(above: Tensor, main: Tensor, below: Tensor, rhs: Tensor) -> Tensor:
    return tridiagonal.tridiagonal_matmul(joining.concat([above, main, below], -2), rhs)
