import numpy as np

from tests.op_table.row import Row, draw


def there_and_back(tf, x):
    dealt = tf.compat.v2.nn.space_to_batch(x, [2, 3], [[1, 0], [0, 2]])
    return [dealt, tf.batch_to_space_nd(dealt, [3, 2], [[0, 2], [1, 0]])]


def square_blocks(tf, x):
    dealt = tf.nn.space_to_batch(x, [[1, 2], [0, 0]], 2)
    return [dealt, tf.batch_to_space(dealt, [[0, 1], [1, 1]], 2)]


def computed_paddings(tf, x):
    paddings, crops = tf.required_space_to_batch_paddings(tf.shape(x)[1:2], [4], [[2, 0]])
    return [paddings, crops, tf.space_to_batch_nd(x, [4], paddings)]


def dilated(padding, **kwargs):
    def build(tf, x):
        def pool(x, num_spatial_dims, padding):
            return tf.nn.avg_pool(x, [1, 2, 3, 1], [1, 1, 1, 1], padding)

        return tf.nn.with_space_to_batch(x, padding=padding, op=pool, **kwargs)

    return build


def dilated_row(name, padding, **kwargs):
    return Row(
        name, dilated(padding, **kwargs), (draw(1, 7, 8, 2),), ("float32",), needs_static="rank"
    )


ROWS = [
    Row("there_and_back", there_and_back, (draw(2, 3, 4, 2),), ("float32", "int64")),
    Row("square_blocks", square_blocks, (draw(1, 3, 4, 2),), ("float32",)),
    Row("computed_paddings", computed_paddings, (draw(2, 5),), ("float32",)),
    Row("empty", there_and_back, (draw(0, 3, 4),), ("float32",)),
    Row(
        "fed_blocks",
        lambda tf, x, blocks, paddings: tf.space_to_batch_nd(x, blocks, paddings),
        (draw(2, 5, 3), np.int64([3]), np.int64([[1, 0]])),
        ("float32",),
    ),
    dilated_row("dilated_same", "SAME", dilation_rate=[3, 2], filter_shape=[2, 3]),
    dilated_row("dilated_one_axis", "VALID", dilation_rate=[3], spatial_dims=[2]),
]
