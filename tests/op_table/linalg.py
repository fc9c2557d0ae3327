import numpy as np

from tests.op_table.row import Row, draw

BOTH = ("float64", "complex128")


def row(name, build, *inputs, dtypes=("float64",), order=2, needs_static="", native=False):
    return Row(name, build, inputs, dtypes, order, native, 30.0, needs_static)


def dominant(tf, x):
    """A matrix that is far from singular, and whose eigenvalues lie to the right."""
    return x + 7 * tf.eye(tf.shape(x)[-1], dtype=x.dtype)


def definite(tf, x):
    return dominant(tf, tf.matmul(x, x, adjoint_b=True))


def sizes(tf, tensors):
    """What does not depend on the sign or phase of each vector."""
    return [tf.abs(x) for x in tensors]


def polar(tf, x):
    s, u, v = tf.linalg.svd(x)
    return [s, tf.matmul(u, v, adjoint_b=True), tf.abs(u)]


def from_lu(tf, x, rhs):
    parts = tf.linalg.lu(x)
    functions = (tf.linalg.lu_reconstruct, tf.linalg.lu_matrix_inverse)
    return [*parts, tf.linalg.lu_solve(*parts, rhs), *(f(*parts) for f in functions)]


def triangular_solves(tf, a, b):
    forms = ((True, False), (False, True), (False, False))
    return [tf.linalg.triangular_solve(dominant(tf, a), b, *form) for form in forms]


def eig(tf, x):
    return sizes(tf, tf.compat.v2.linalg.eig(x))


def least_squares(tf, a, b):
    return tf.raw_ops.MatrixSolveLs(matrix=a, rhs=b, l2_regularizer=np.float64(0.25))


ROWS = [
    row("cholesky", lambda tf, x: tf.linalg.cholesky(definite(tf, x)), draw(2, 3, 3), dtypes=BOTH),
    row(
        "cholesky_solve",
        lambda tf, a, b: tf.linalg.cholesky_solve(dominant(tf, a), b),
        *(draw(3, 3), draw(3, 2)),
    ),
    row(
        "cholesky_grad",
        lambda tf, a, grad: tf.raw_ops.CholeskyGrad(l=dominant(tf, a), grad=grad),
        *(draw(2, 3, 3), draw(2, 3, 3)),
    ),
    row("logdet", lambda tf, x: tf.linalg.logdet(definite(tf, x)), draw(2, 3, 3)),
    row("triangular_solve", triangular_solves, draw(2, 1, 3, 3), draw(2, 3, 2), dtypes=BOTH),
    row(
        "banded_solve",
        lambda tf, a, b: [
            tf.compat.v2.linalg.banded_triangular_solve(a, b, k) for k in (True, False)
        ],
        *(draw(2, 4, low=1.0), draw(4, 2)),
        needs_static="shape",
    ),
    row(
        "inv",
        lambda tf, x: [tf.linalg.inv(dominant(tf, x), adjoint) for adjoint in (False, True)],
        draw(2, 3, 3),
        dtypes=(*BOTH, "float32"),
    ),
    row("det", lambda tf, x: tf.linalg.det(x), draw(2, 3, 3), dtypes=BOTH),
    row("det_singular", lambda tf, x: tf.linalg.det(x * [0, 1, 1]), draw(2, 3, 3)),
    row("slogdet", lambda tf, x: tf.linalg.slogdet(-dominant(tf, x)), draw(2, 3, 3)),
    row(
        "solve",
        lambda tf, a, b: [tf.linalg.solve(dominant(tf, a), b, flag) for flag in (False, True)],
        *(draw(2, 3, 3), draw(2, 3, 2)),
        dtypes=BOTH,
    ),
    row("lstsq", lambda tf, a, b: tf.linalg.lstsq(a, b), draw(2, 4, 2), draw(2, 4, 3)),
    row("lstsq_wide", lambda tf, a, b: tf.linalg.lstsq(a, b, 0.5), draw(2, 4), draw(2, 3)),
    row("lstsq_op", least_squares, draw(4, 2), draw(4, 3)),
    row("lstsq_op_wide", least_squares, draw(2, 4), draw(2, 3)),
    row(
        "lstsq_deficient",
        lambda tf, a, b: tf.linalg.lstsq(a, b, fast=False),
        *(np.outer([1.0, 2.0, 4.0], [1.0, -1.0]), draw(3, 2)),
        order=0,
    ),
    row("qr", lambda tf, x: tf.linalg.qr(x), draw(2, 4, 3), dtypes=BOTH),
    row("qr_wide", lambda tf, x: tf.linalg.qr(x, True), draw(2, 4), needs_static="shape"),
    row("qr_full", lambda tf, x: tf.linalg.qr(x, True), draw(4, 2), order=0),
    row("svd", polar, draw(2, 4, 3), dtypes=BOTH),
    row("svd_wide", polar, draw(2, 4)),
    row("svd_values", lambda tf, x: tf.linalg.svd(x, compute_uv=False), draw(3, 4)),
    row(
        "svd_full",
        lambda tf, x: sizes(tf, tf.linalg.svd(x, True)),
        draw(3, 2),
        needs_static="shape",
    ),
    row("pinv", lambda tf, x: tf.linalg.pinv(x), draw(2, 4, 2)),
    row("rank", lambda tf, x: tf.linalg.matrix_rank(tf.matmul(x, x, True)), draw(2, 2, 4), order=0),
    row("spectral_norm", lambda tf, x: tf.norm(x, 2, (-1, 0), True), draw(2, 3, 4)),
    row("normalize", lambda tf, x: tf.linalg.normalize(x, 1, 1), draw(2, 3), native=True),
    row("eigh", lambda tf, x: sizes(tf, tf.linalg.eigh(x)), draw(2, 3, 3), dtypes=BOTH),
    row("eigvalsh", lambda tf, x: tf.linalg.eigvalsh(x), draw(2, 3, 3)),
    row("eig", eig, draw(2, 3, 3), dtypes=("complex128",)),
    row(
        "eigvals",
        lambda tf, x: tf.sort(tf.abs(tf.compat.v2.linalg.eigvals(x))),
        draw(4, 4),
        order=0,
    ),
    row("lu", from_lu, draw(2, 4, 4), draw(2, 4, 2), dtypes=BOTH, order=0),
    row("sqrtm", lambda tf, x: tf.linalg.sqrtm(dominant(tf, x)), draw(2, 3, 3)),
    row("logm", lambda tf, x: tf.linalg.logm(x), draw(2, 3, 3), dtypes=("complex128",), order=0),
    row("expm", lambda tf, x: tf.linalg.expm(x), draw(2, 3, 3, low=-4.0, high=3.0), order=1),
    row(
        "tridiagonal_solve",
        lambda tf, a, b: tf.linalg.tridiagonal_solve(a, b),
        draw(2, 3, 4),
        draw(2, 4, 2),
    ),
    row(
        "tridiagonal_matmul",
        lambda tf, a, b: tf.linalg.tridiagonal_matmul(a, b, "matrix"),
        *(draw(2, 4, 4), draw(2, 4, 2)),
        native=True,
    ),
]
