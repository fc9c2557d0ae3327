import numpy as np

from tests.op_table.row import FLOATS, Row, draw

ROWS = [
    Row("identity_n", lambda tf, *x: tf.identity_n(x), (draw(3), np.arange(2), draw(2, 2)), FLOATS),
    Row("identity_n_part", lambda tf, *x: tf.identity_n(x)[1], (draw(3), draw(2, 2))),
    Row("tuple", lambda tf, x, y: tf.tuple([x, y * y]), (draw(3), draw(2, 2))),
]
