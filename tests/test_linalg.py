"""Decompositions and solvers: identities on large and awkward matrices, edges and errors."""

import numpy as np
import pytest

import headrace as tf
from tests import test_ops
from tests.op_table.linalg import dominant, least_squares, row
from tests.op_table.row import draw

linalg = tf.linalg
Invalid = tf.errors.InvalidArgumentError
SINGULAR = np.array([[1.0, 2.0], [2.0, 4.0]])
JORDAN = 2 * np.eye(4) + np.eye(4, k=1)

UNLIKE_TENSORFLOW = [
    row("slogdet", lambda tf, x: tf.linalg.slogdet(x), draw(3, 3)),
    row("sqrtm", lambda tf, x: tf.linalg.sqrtm(dominant(tf, x)), draw(2, 2)),
    row("logm", lambda tf, x: tf.linalg.logm(dominant(tf, x)), draw(2, 2)),
    row("tridiagonal", lambda tf, a, b: tf.linalg.tridiagonal_solve(a, b), draw(3, 4), draw(4, 2)),
    row("lstsq", least_squares, draw(2, 3), draw(2, 2), order=1),
]
"""Complex gradients that TensorFlow lacks, or that finite differences disagree with there."""


def normal(*shape):
    return np.random.default_rng(sum(shape)).normal(size=shape)


def close(actual, expected, tolerance=1e-9):
    assert np.shape(actual) == np.shape(expected)
    np.testing.assert_allclose(actual, expected, tolerance, tolerance)


@pytest.mark.parametrize("case", UNLIKE_TENSORFLOW, ids=lambda case: case.name)
def test_complex_gradients(case, monkeypatch):
    monkeypatch.setenv("HEADRACE_JIT", "never")
    test_ops.test_gradients(case, "complex128")


def test_large_lu_has_bounded_multipliers(eager):
    x = normal(2, 75, 75)
    both, order = linalg.lu(x, tf.int64)
    assert order.dtype == tf.int64
    assert np.abs(np.tril(both, -1)).max() <= 1
    product = (np.tril(both, -1) + np.eye(75)) @ np.triu(both)
    close(product, np.take_along_axis(x, order.numpy()[..., None], 1))


@pytest.mark.parametrize("lower", [True, False])
def test_large_triangular_solve_reads_one_triangle(eager, lower):
    triangle = (np.tril if lower else np.triu)(normal(75, 75) + 20 * np.eye(75))
    rhs = normal(2, 75, 3)
    x = linalg.triangular_solve(np.where(triangle == 0, np.nan, triangle), rhs, lower)
    close(triangle @ x.numpy(), rhs)


def test_a_nan_spoils_only_the_unknowns_that_depend_on_it(eager):
    matrix = np.array([[2, 0, 0], [1, 1, 0], [1, 1, 1.0]])
    x = linalg.triangular_solve(matrix, [[4.0], [np.nan], [1]])
    np.testing.assert_array_equal(x, [[2], [np.nan], [np.nan]])
    matrix[2, 1] = np.inf
    x = linalg.triangular_solve(matrix, [[4.0], [3], [1]])
    np.testing.assert_array_equal(x, [[2], [1], [-np.inf]])


@pytest.mark.parametrize("basis", [np.eye(4), normal(4, 4)])
def test_functions_of_a_matrix_that_lacks_eigenvectors(eager, basis):
    x = basis @ JORDAN @ np.linalg.inv(basis)
    root = linalg.sqrtm(x)
    close(root @ root, x)
    close(linalg.expm(linalg.logm(x + 0j)), x)


def test_roots_and_logarithms_of_negative_eigenvalues(eager):
    assert np.isnan(linalg.sqrtm(-np.eye(2))).all()
    close(linalg.sqrtm(-4 * np.eye(2) + 0j), 2j * np.eye(2))
    close(linalg.logm(-np.eye(2) + 0j), np.pi * 1j * np.eye(2))


def test_expm_scales_each_matrix_by_itself(eager):
    angles = np.array([0.01, 100.0, np.inf])
    result = linalg.expm(np.stack([[[0, -t], [t, 0]] for t in angles])).numpy()
    close(result[:2, :, 0], np.stack([np.cos(angles[:2]), np.sin(angles[:2])], 1))
    assert np.isnan(result[2]).all()


def test_one_bad_matrix_leaves_the_others(eager):
    factors = linalg.cholesky(np.stack([-np.eye(2), 4 * np.eye(2)]))
    np.testing.assert_array_equal(factors, [[[np.nan, 0], [np.nan, np.nan]], 2 * np.eye(2)])
    values = linalg.svd(np.stack([np.full((2, 2), np.inf), np.eye(2)]), compute_uv=False)
    np.testing.assert_array_equal(values, [[np.nan, np.nan], [1, 1]])


@pytest.mark.parametrize("scale", [1, 1 + 2j])
def test_the_gradient_of_a_determinant_is_the_cofactors_even_if_it_is_zero(eager, scale):
    matrices = [SINGULAR, [[0, 3], [0, 5]], np.zeros((2, 2)), [[1, 2], [3, 4]], [[np.nan] * 2] * 2]
    x = tf.constant(scale * np.array(matrices))
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = linalg.det(x)
    cofactors = x.numpy()[:, ::-1, ::-1] * [[1, -1], [-1, 1]]
    np.testing.assert_allclose(tape.gradient(y, x), cofactors.conj(), atol=1e-12)


def test_singular_matrices(eager):
    assert linalg.det(SINGULAR) == 0
    assert [x.numpy() for x in linalg.slogdet(SINGULAR)] == [0, -np.inf]
    assert linalg.matrix_rank(SINGULAR) == 1
    close(linalg.pinv(SINGULAR), SINGULAR / 25)
    assert np.isinf(linalg.triangular_solve(np.diag([1.0, 0.0]), SINGULAR)[1]).all()


def test_tridiagonal_formats_and_pivoting(eager):
    above, main, below = np.array([1.0, 2.0]), np.array([0.0, 0.0, 1.0]), np.array([3.0, 4.0])
    matrix, rhs = np.diag(above, 1) + np.diag(main) + np.diag(below, -1), normal(3, 2)
    expected = np.linalg.solve(matrix, rhs)
    close(linalg.tridiagonal_solve([above, main, below], rhs, "sequence"), expected)
    close(linalg.tridiagonal_solve(matrix, rhs.T, "matrix", transpose_rhs=True), expected)
    compact = np.array([[*above, np.nan], main, [np.nan, *below]])
    close(linalg.tridiagonal_solve(compact, rhs[:, 0]), expected[:, 0])
    close(linalg.tridiagonal_matmul(compact, expected), rhs)
    assert np.isnan(linalg.tridiagonal_solve(compact, rhs, partial_pivoting=False)).all()
    assert np.isnan(linalg.tridiagonal_solve(np.ones((3, 2)), rhs[:2])).all()
    assert np.isfinite(
        linalg.tridiagonal_solve(np.ones((3, 2)), rhs[:2], perturb_singular=True)
    ).all()


def test_eigh_tridiagonal_selects(eager):
    values = 2 - 2 * np.cos(np.arange(1, 6) * np.pi / 6)
    diagonals = np.full(5, 2.0), np.full(4, -1.0)
    close(linalg.eigh_tridiagonal(*diagonals), values)
    close(linalg.eigh_tridiagonal(*diagonals, select="v", select_range=(0.5, 2.5)), values[1:3])
    some, vectors = linalg.eigh_tridiagonal(*diagonals, False, "i", (3, 4))
    close(some, values[3:])
    assert vectors.shape == (5, 2)


def test_a_real_matrix_has_complex_eigenvalues_and_a_real_gradient(eager):
    x = tf.constant([[0.0, -2.0], [2.0, 0.0]])
    with tf.GradientTape() as tape:
        tape.watch(x)
        values = linalg.eigvals(x)
        trace = tf.math.real(tf.reduce_sum(values))
    close(values, [2j, -2j], 1e-6)
    close(tape.gradient(trace, x), np.eye(2), 1e-6)


def test_old_op_types(eager):
    x = np.array([[2.0, 1.0], [1.0, 2.0]])
    close(tf.raw_ops.BatchMatrixInverse(input=x, adjoint=True), np.linalg.inv(x))
    both = tf.raw_ops.SelfAdjointEig(input=x).numpy()
    close(both[0], [1, 3])
    close(x @ both[1:], both[1:] * both[0])


@pytest.mark.parametrize("shape", [(0, 0), (0, 3, 3), (2, 0, 0)])
def test_empty_matrices(eager, shape):
    x = np.zeros(shape)
    for name in ("cholesky", "inv", "sqrtm", "expm", "pinv"):
        assert getattr(linalg, name)(x).shape == shape
    for function in (linalg.solve, linalg.triangular_solve, linalg.lstsq):
        assert function(x, x).shape == shape
    for part in (linalg.lu(x).p, linalg.eigvalsh(x), linalg.eigvals(x), linalg.svd(x)[0]):
        assert part.shape == shape[:-1]
    close(linalg.det(x), np.ones(shape[:-2]))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: linalg.inv(SINGULAR), Invalid, "not invertible"),
        (lambda: linalg.inv(SINGULAR * np.nan), Invalid, "not invertible"),
        (lambda: linalg.solve(SINGULAR, SINGULAR), Invalid, "not invertible"),
        (lambda: linalg.lu(SINGULAR), Invalid, "not invertible"),
        (lambda: linalg.eigh(SINGULAR * np.nan), Invalid, "NaNs"),
        (lambda: linalg.cholesky(normal(2, 3)), Invalid, "must be square"),
        (lambda: linalg.det(normal(3)), Invalid, "rank 2 or more"),
        (lambda: linalg.solve(np.eye(2), normal(3, 2, 2)), Invalid, "batch shapes"),
        (lambda: linalg.triangular_solve(np.eye(2), normal(3, 2)), Invalid, "numbers of rows"),
        (lambda: linalg.lstsq(SINGULAR, SINGULAR, -1.0, fast=False), Invalid, "negative"),
        (lambda: linalg.logm(SINGULAR), Invalid, "complex"),
        (lambda: linalg.tridiagonal_solve(normal(2, 3), normal(3, 1)), Invalid, "3 diagonals"),
        (lambda: linalg.tridiagonal_solve(SINGULAR, SINGULAR, "band"), ValueError, "format"),
    ],
)
def test_errors(eager, call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.parametrize("function", [linalg.qr, linalg.svd])
def test_a_basis_that_is_not_unique_has_no_gradient(function):
    x = tf.compat.v1.placeholder(tf.float32, [5, 2])
    with pytest.raises(NotImplementedError, match="full_matrices"):
        tf.gradients(list(function(x, full_matrices=True)), x)
