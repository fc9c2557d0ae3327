import numpy as np

from tests.op_table.row import Row, draw

MOVED = ("float32", "float64", "bfloat16", "int8", "bool", "complex64")
WORDS = np.array([[b"a", b"bc", b""], [b"d\0", b"e", b"fgh"]], object)


def query(name, build, *inputs, **options):
    return Row(name, build, inputs, ("float32",), gradient_order=0, **options)


ROWS = [
    query("shape", lambda tf, x: [tf.shape(x), tf.shape(x, out_type=tf.int64)], draw(2, 0, 3)),
    query("shape_n", lambda tf, x, y: tf.shape_n([x, y]), draw(2, 3), draw()),
    query("size_and_rank", lambda tf, x: [tf.size(x), tf.rank(x)], draw(2, 3, 4)),
    query(
        "broadcast_dynamic_shape",
        lambda tf, x, y: tf.broadcast_dynamic_shape(tf.shape(x), tf.shape(y)),
        draw(2, 1, 3),
        draw(4, 1),
    ),
    Row("reshape", lambda tf, x: tf.reshape(x, [4, -1]), (draw(2, 3, 2),), MOVED),
    Row("reshape_to_scalar", lambda tf, x: tf.reshape(x, []), (draw(1, 1),)),
    Row("flatten", lambda tf, x: tf.reshape(x, [tf.shape(x)[0], -1]), (draw(2, 3, 2),)),
    Row("flatten_empty", lambda tf, x: tf.reshape(x, [tf.shape(x)[0], -1]), (draw(0, 3, 2),)),
    Row("reshape_fed", lambda tf, x, to: tf.reshape(x, to), (draw(6), np.int64([3, -1]))),
    Row("expand_dims", lambda tf, x: [tf.expand_dims(x, a) for a in (0, -1, [1])], (draw(2, 3),)),
    Row("squeeze", lambda tf, x: [tf.squeeze(x), tf.squeeze(x, [-2])], (draw(1, 2, 1, 3),)),
    Row("transpose", lambda tf, x: tf.transpose(x), (draw(2, 3, 4),), MOVED),
    Row("transpose_perm", lambda tf, x: tf.transpose(x, [1, 2, 0]), (draw(2, 3, 4),)),
    Row(
        "transpose_fed",
        lambda tf, x, p: tf.transpose(x, p),
        (draw(2, 3, 4), np.int32([2, 0, 1])),
        native=False,
    ),
    Row("adjoint", lambda tf, x: tf.transpose(x, conjugate=True), (draw(2, 3),), ("complex128",)),
    Row("broadcast_to", lambda tf, x: tf.broadcast_to(x, [2, 3, 4]), (draw(3, 1),), MOVED),
    Row("broadcast_to_empty", lambda tf, x: tf.broadcast_to(x, [0, 3]), (draw(3),)),
    Row("ensure_shape", lambda tf, x: tf.ensure_shape(x, [None, 3]), (draw(2, 3),)),
    query(
        "strings",
        lambda tf, x: [tf.reshape(x, [-1]), tf.transpose(x), tf.broadcast_to(x, [2, 2, 3])],
        WORDS,
    ),
]
