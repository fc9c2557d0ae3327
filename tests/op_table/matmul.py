import numpy as np

from tests.op_table.row import COMPLEX, FLOATS, Row, draw

INEXACT = ("float32", "float64", "complex128")


def flipped(kind):
    """Builds a product in all four ways that `kind`, "transpose" or "adjoint", can spell it."""

    def build(tf, a, b):
        flip = tf.linalg.matrix_transpose
        return [
            tf.matmul(flip(a) if i else a, flip(b) if j else b, **{f"{kind}_a": i, f"{kind}_b": j})
            for i in (False, True)
            for j in (False, True)
        ]

    return build


def product(tf, a, b):
    return a @ b


def tensordot(name, axes, *shapes):
    def build(tf, a, b):
        return tf.tensordot(a, b, axes)

    return Row(name, build, tuple(draw(*s) for s in shapes), ("float64",))


def einsum(name, equation, *shapes):
    def build(tf, *inputs):
        return tf.einsum(equation, *inputs)

    return Row(name, build, tuple(draw(*s) for s in shapes), ("float64",))


ROWS = [
    Row("matmul", product, (draw(7, 5), draw(5, 19)), (*FLOATS, "int32", "int64", *COMPLEX)),
    Row("transposes", flipped("transpose"), (draw(3, 4), draw(4, 5)), INEXACT),
    Row("adjoints", flipped("adjoint"), (draw(3, 4), draw(4, 5)), ("complex128",)),
    Row("batched", flipped("transpose"), (draw(2, 3, 4), draw(2, 4, 5)), INEXACT),
    Row("broadcast", flipped("adjoint"), (draw(2, 1, 3, 4), draw(3, 4, 2)), INEXACT[1:]),
    Row("shared_right", flipped("adjoint"), (draw(2, 3, 4), draw(4, 5)), INEXACT[1:]),
    Row("shared_left", product, (draw(3, 4), draw(2, 4, 5)), ("float32",)),
    Row("no_depth", product, (draw(3, 0), draw(0, 5)), ("float32",)),
    Row("no_rows", product, (draw(2, 0, 4), draw(4, 5)), ("float32",)),
    Row("matvec", lambda tf, a, b: tf.linalg.matvec(a, b, True), (draw(2, 4, 3), draw(4))),
    Row("adjoint", lambda tf, a: tf.linalg.adjoint(a), (draw(2, 4, 3),), ("float32", "complex128")),
    Row("trace", lambda tf, a: tf.trace(a), (draw(2, 4, 3),), ("float64", "int32")),
    tensordot("tensordot_count", 2, (2, 3, 4), (3, 4, 5)),
    tensordot("tensordot_lists", [[0, -1], [2, 0]], (2, 3, 4), (4, 5, 2)),
    tensordot("tensordot_outer", 0, (2, 3), (4,)),
    Row(
        "tensordot_fed_axes",
        lambda tf, a, b, axes: tf.tensordot(a, b, axes),
        (draw(2, 3, 4), draw(5, 3), np.int32([[-2], [1]])),
        ("float64",),
        native=False,
    ),
    einsum("einsum_attention", "bqhd,bkhd->bhqk", (2, 3, 2, 4), (2, 5, 2, 4)),
    einsum("einsum_implicit", "kj, ji", (2, 3), (3, 4)),
    einsum("einsum_three", "ab,bcx,cd->da", (2, 3), (3, 4, 2), (4, 5)),
    einsum("einsum_ellipsis", "...ij,j...->i...", (2, 1, 3, 4), (4, 5)),
    einsum("einsum_diagonal", "iji->ji", (3, 2, 3)),
    einsum("einsum_scalar", "i,i->", (5,), (5,)),
    einsum("einsum_broadcast", "...ij,...jk->...ik", (2, 1, 3, 4), (3, 4, 2)),
    einsum("einsum_dense", "...a,abc->...cb", (2, 3, 4), (4, 2, 3)),
    einsum("einsum_summed", "...aab,c...->a...", (2, 3, 3, 2), (4, 1)),
    einsum("einsum_outer", "i,,j->ji", (3,), (), (2,)),
    einsum("einsum_empty", "ij,jk->ik", (2, 0), (0, 3)),
    Row(
        "einsum_complex",
        lambda tf, a, b: tf.einsum("bij,bj->bi", a, b),
        (draw(2, 3, 4), draw(2, 4)),
        ("complex128", "float32", "int32"),
    ),
    Row("cross", lambda tf, a, b: tf.cross(a, b), (draw(2, 3), draw(2, 3))),
]
