from tests.op_table.row import FLOATS, Row, draw

ROWS = [
    Row("relu", lambda tf, x: tf.nn.relu(x), (draw(3, 5),), (*FLOATS, "int32", "uint8")),
    Row("relu6", lambda tf, x: tf.nn.relu6(x), (draw(3, 5, high=8),), (*FLOATS, "int32")),
    Row("leaky_relu", lambda tf, x: tf.nn.leaky_relu(x), (draw(3, 5),), FLOATS),
    Row(
        "leaky_relu_steep", lambda tf, x: tf.nn.leaky_relu(x, 1.5), (draw(7),), ("float64", "int32")
    ),
    Row("elu", lambda tf, x: tf.nn.elu(x), (draw(3, 5),), FLOATS, gradient_order=3),
    Row("selu", lambda tf, x: tf.nn.selu(x), (draw(3, 5),), gradient_order=3),
    Row("softsign", lambda tf, x: tf.nn.softsign(x), (draw(3, 5),)),
    Row("gelu", lambda tf, x: tf.compat.v2.nn.gelu(x), (draw(3, 5),), ("float32",)),
    Row(
        "gelu_approximate", lambda tf, x: tf.compat.v2.nn.gelu(x, True), (draw(3, 5),), ("float32",)
    ),
    Row("silu", lambda tf, x: [tf.nn.silu(x), tf.nn.swish(x, 1.5)], (draw(3, 5),)),
    Row("crelu", lambda tf, x: [tf.nn.crelu(x), tf.compat.v2.nn.crelu(x, 0)], (draw(3, 5),)),
    Row(
        "bias_add",
        lambda tf, x, b: tf.nn.bias_add(x, b),
        (draw(2, 3, 5), draw(5)),
        (*FLOATS, "int32"),
    ),
    Row(
        "bias_add_nchw", lambda tf, x, b: tf.nn.bias_add(x, b, "NCHW"), (draw(2, 3, 4, 5), draw(3))
    ),
    Row("bias_add_empty", lambda tf, x, b: tf.nn.bias_add(x, b), (draw(0, 3), draw(3))),
    Row(
        "dense_layers",
        lambda tf, *xs: [tf.nn.xw_plus_b(*xs), tf.nn.relu_layer(*xs)],
        (draw(3, 4), draw(4, 5), draw(5)),
    ),
]
