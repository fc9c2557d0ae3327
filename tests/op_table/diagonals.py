from tests.op_table.row import Row, draw

DTYPES = ("float32", "float64", "int32", "bool")
ALIGNMENTS = ("RIGHT_LEFT", "LEFT_RIGHT")


def shifted_diagonals(tf, x):
    x = tf.ensure_shape(x, [3])  # From an unknown length, TensorFlow infers an empty matrix.
    return [tf.linalg.diag(x, k=1, padding_value=9), tf.linalg.diag(x, k=-1, num_cols=5)]


ROWS = [
    Row(
        "band_part",
        lambda tf, x: [tf.linalg.band_part(x, *band) for band in ((-1, 0), (1, -1), (0, 2))],
        (draw(2, 3, 4),),
        DTYPES,
    ),
    Row("diag", lambda tf, x: tf.linalg.diag(x), (draw(2, 3),), DTYPES),
    Row("diag_shifted", shifted_diagonals, (draw(3),)),
    Row(
        "diag_band",
        lambda tf, x: [tf.linalg.diag(x, k=(-1, 2), align=align) for align in ALIGNMENTS],
        (draw(2, 4, 3),),
    ),
    Row("diag_part", lambda tf, x: tf.linalg.diag_part(x), (draw(2, 3, 4),), DTYPES),
    Row("diag_part_below", lambda tf, x: tf.linalg.diag_part(x, k=-1), (draw(3, 4),)),
    Row(
        "diag_part_band",
        lambda tf, x: [tf.linalg.diag_part(x, "band", (-2, 2), 9, align) for align in ALIGNMENTS],
        (draw(3, 4),),
    ),
    Row("set_diag", lambda tf, x, y: tf.linalg.set_diag(x, y), (draw(2, 3, 4), draw(2, 3)), DTYPES),
    Row(
        "set_diag_band",
        lambda tf, x, y: tf.linalg.set_diag(x, y, k=(1, 2)),
        (draw(3, 4), draw(2, 3)),
    ),
    Row("tensor_diag", lambda tf, x: tf.diag(x), (draw(2, 3),)),
    Row("tensor_diag_part", lambda tf, x: tf.diag_part(x), (draw(2, 3, 2, 3),)),
]
