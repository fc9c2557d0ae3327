import numpy as np

from tests.op_table.row import Row, draw

SPLITS = np.int64([0, 3, 3, 5, 6])


def row(name, build, *inputs, inner=(), native=False):
    """`build` takes a RaggedTensor of 4 rows, and then `inputs`. It may give a list."""

    def with_ragged(tf, splits, values, *rest):
        results = build(tf, tf.RaggedTensor.from_row_splits(values, splits), *rest)
        return tf.nest.flatten(results, expand_composites=True)

    inputs = (SPLITS, draw(6, *inner), *inputs)
    return Row(name, with_ragged, inputs, ("float64",), native=native, needs_static="rank")


def nested(tf, x):
    return tf.RaggedTensor.from_row_lengths(x, tf.gather(x.row_lengths(), [3, 1, 0]))


def through_variants(tf, x):
    splits = [np.array([0, 2, 2, 3]), np.array([0, 1, 1, 4])]
    rows = tf.raw_ops.RaggedTensorToVariant(
        rt_nested_splits=splits, rt_dense_values=x, batched_input=True
    )
    splits, values = tf.raw_ops.RaggedTensorFromVariant(
        encoded_ragged=rows, input_ragged_rank=1, output_ragged_rank=2, Tvalues=x.dtype
    )
    return [*splits, values]


ROWS = [
    Row("variants", through_variants, (draw(4, 2),), ("float32",), 0, native=False),
    row("elementwise", lambda tf, x: tf.tanh(x) * x + 1, native=True),
    row("column", lambda tf, x, column: x * column, draw(4, 1)),
    row("inner_vector", lambda tf, x, vector: x * vector, draw(2), inner=(2,), native=True),
    row("where", lambda tf, x: tf.compat.v2.where(x > 0, x, x * x), native=True),
    row("to_tensor", lambda tf, x: nested(tf, x).to_tensor(), inner=(2,)),
    row("to_sparse", lambda tf, x: x.to_sparse()),
    row("from_tensor", lambda tf, x, y: x.from_tensor(y, x.row_lengths()), draw(4, 3)),
    row("slices", lambda tf, x: [x[2], x[1:], x[:, 1:], x[::-1, ::-2]]),
    row("gather", lambda tf, x, rows: tf.gather(x, rows), np.int32([2, 0, 2])),
    row("concat", lambda tf, x, y: [tf.concat([x, y], axis) for axis in (0, 1)], draw(4, 2)),
    row("stack", lambda tf, x: tf.ragged.stack([x, x[1:]])),
    row("boolean_mask", lambda tf, x: tf.ragged.boolean_mask(x, x > 0)),
    row("merge_dims", lambda tf, x: nested(tf, x).merge_dims(1, 2)),
    row("reduce_sum", lambda tf, x: [tf.reduce_sum(nested(tf, x), k) for k in (0, 1, 2)]),
    row("reduce_prod", lambda tf, x: tf.reduce_prod(x, 1)),
    *(
        row(f"reduce_{kind}", lambda tf, x, kind=kind: getattr(tf, f"reduce_{kind}")(x, 0))
        for kind in ("mean", "max", "min")
    ),
    row(
        "embedding_lookup",
        lambda tf, x, table: tf.nn.embedding_lookup(table, x.with_values([1, 0, 2, 2, 1, 0])),
        draw(3, 2),
        native=True,
    ),
]
