from tests.op_table.row import COMPLEX, FLOATS, INTEGERS, Row, draw

ROWS = [
    Row("identity", lambda tf, x: tf.identity(x), (draw(3, 5),), (*FLOATS, *INTEGERS, *COMPLEX)),
    Row("stop_gradient", lambda tf, x: tf.stop_gradient(x), (draw(7),), gradient_order=0),
    Row("default", lambda tf, x: tf.placeholder_with_default(x, [None, 5]), (draw(3, 5),)),
]
