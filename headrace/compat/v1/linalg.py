"""`tf.compat.v1.linalg`."""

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
    matrix_transpose as transpose,
    matvec as matvec,
)
from headrace._src.ops.reductions_v1 import norm_v1 as norm

__getattr__, __dir__ = _namespaces.hooks(__name__)
