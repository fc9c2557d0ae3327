"""`tf.linalg`."""

from headrace._src.core import namespaces as _namespaces
from headrace._src.library.clipping import global_norm as global_norm
from headrace._src.library.normalization import l2_normalize as l2_normalize
from headrace._src.ops.contractions import (
    cross as cross,
    einsum as einsum,
    tensordot as tensordot,
    trace as trace,
)
from headrace._src.ops.diagonals import (
    band_part as band_part,
    diag as diag,
    diag_part as diag_part,
    set_diag as set_diag,
    tensor_diag as tensor_diag,
    tensor_diag_part as tensor_diag_part,
)
from headrace._src.ops.filling import eye as eye
from headrace._src.ops.matmul import (
    adjoint as adjoint,
    matmul as matmul,
    matrix_transpose as matrix_transpose,
    matvec as matvec,
)
from headrace._src.ops.norms import norm as norm, normalize as normalize

__getattr__, __dir__ = _namespaces.hooks(
    __name__,
    LinearOperator="library.linear_operators",
    LinearOperatorAdjoint="library.linear_operators",
    LinearOperatorComposition="library.linear_operators",
    LinearOperatorDiag="library.linear_operators",
    LinearOperatorFullMatrix="library.linear_operators",
    LinearOperatorIdentity="library.linear_operators",
    LinearOperatorInversion="library.linear_operators",
    LinearOperatorLowerTriangular="library.linear_operators",
    LinearOperatorScaledIdentity="library.linear_operators",
    banded_triangular_solve="ops.linalg.triangular",
    cholesky="ops.linalg.triangular",
    cholesky_solve="ops.linalg.triangular",
    det="ops.linalg.determinants",
    eig="ops.linalg.eigen",
    eigh="ops.linalg.eigen",
    eigh_tridiagonal="ops.linalg.eigen",
    eigvals="ops.linalg.eigen",
    eigvalsh="ops.linalg.eigen",
    expm="library.matrix_exponential",
    inv="ops.linalg.solvers",
    logdet="ops.linalg.triangular",
    logm="ops.linalg.schur",
    lstsq="ops.linalg.solvers",
    lu="ops.linalg.lu",
    lu_matrix_inverse="ops.linalg.lu",
    lu_reconstruct="ops.linalg.lu",
    lu_solve="ops.linalg.lu",
    matrix_rank="ops.linalg.svd",
    pinv="ops.linalg.svd",
    qr="ops.linalg.qr",
    slogdet="ops.linalg.determinants",
    solve="ops.linalg.solvers",
    sqrtm="ops.linalg.schur",
    svd="ops.linalg.svd",
    triangular_solve="ops.linalg.triangular",
    tridiagonal_matmul="ops.linalg.tridiagonal",
    tridiagonal_solve="ops.linalg.tridiagonal",
)
