import numpy as np

from tests.op_table.row import Row, draw, positive

INDICES = np.int64([[0, 1], [0, 3], [2, 0], [2, 1], [3, 3]])
OTHERS = np.int64([[0, 1], [1, 1], [3, 3]])
IDS = np.int64([1, 3, 0, 1, 2])


def parts(*results):
    return [x for sp in results for x in (sp.indices, sp.values, sp.dense_shape)]


def row(name, build, *inputs, values=None, native=False, dtypes=("float64",), **options):
    """`build` takes a 4 by 5 SparseTensor, and then `inputs`."""

    def with_sparse(tf, indices, values, *rest):
        return build(tf, tf.SparseTensor(indices, values, [4, 5]), *rest)

    inputs = (INDICES, values or draw(5), *inputs)
    return Row(name, with_sparse, inputs, dtypes, native=native, **options)


def of_two(name, build, **options):
    def with_other(tf, a, indices, values):
        return parts(build(tf, a, tf.SparseTensor(indices, values, [4, 5])))

    return row(name, with_other, OTHERS, draw(3), **options)


def product(name, dense_shape, swapped=False, **adjoints):
    def build(tf, sp, dense):
        return tf.sparse.sparse_dense_matmul(*((dense, sp) if swapped else (sp, dense)), **adjoints)

    dtypes = ("float32", "complex128") if adjoints else ("float64", "float16")
    return row(name, build, draw(*dense_shape), native=True, dtypes=dtypes)


def lookup(function, combiner, **options):
    def build(tf, weights, table):
        ids = weights.with_values(IDS)
        look_up = getattr(tf.nn, function)
        return [look_up(table, ids, w, combiner=combiner, **options) for w in (None, weights)]

    return row(f"{function}_{combiner}", build, draw(4, 3), values=positive(5), needs_static="rank")


def segments(kind):
    def build(tf, data, indices, ids):
        return getattr(tf.sparse, f"segment_{kind}")(data, indices, ids, num_segments=4)

    return Row(f"segment_{kind}", build, (draw(4, 3), np.int32(IDS), np.int32([0, 0, 2, 2, 2])))


def serialized(tf, sp):
    rows = tf.io.serialize_many_sparse(sp)
    return [tf.io.serialize_sparse(sp), rows, *parts(tf.io.deserialize_many_sparse(rows, sp.dtype))]


ROWS = [
    row("to_dense", lambda tf, sp, x: tf.sparse.to_dense(sp, x), draw(), native=True),
    Row("from_dense", lambda tf, x: parts(tf.sparse.from_dense(x)), (draw(2, 3),), native=False),
    of_two("add", lambda tf, a, b: tf.sparse.add(a, b), dtypes=("float32", "int32")),
    of_two("add_threshold", lambda tf, a, b: tf.sparse.add(a, b, 1.0)),
    # TensorFlow's gradients of these three fail or are zero, so test_sparse.py checks ours.
    of_two("maximum", lambda tf, a, b: tf.sparse.maximum(a, b), gradient_order=0),
    of_two("minimum", lambda tf, a, b: tf.sparse.minimum(a, b), gradient_order=0),
    of_two("concat", lambda tf, a, b: tf.sparse.concat(1, [a, b]), gradient_order=0),
    row("add_dense", lambda tf, sp, x: tf.sparse.add(sp, x), draw(4, 5), native=True),
    row("multiply", lambda tf, sp, x: parts(sp * x), draw(5), native=True),
    row("divide", lambda tf, sp, x: parts(sp / x), positive(4, 1), native=True),
    row("slice", lambda tf, sp: parts(tf.sparse.slice(sp, [0, 1], [3, 9]))),
    row("split", lambda tf, sp: parts(*tf.sparse.split(sp_input=sp, num_split=2, axis=1))),
    row("reduce_sum", lambda tf, sp: tf.sparse.reduce_sum(sp, 1, True), native=True),
    row("reduce_sum_all", lambda tf, sp: tf.sparse.reduce_sum(sp), native=True),
    row("reduce_sum_sparse", lambda tf, sp: parts(tf.sparse.reduce_sum_sparse(sp, 0))),
    row("reduce_max", lambda tf, sp: tf.sparse.reduce_max(sp, -1)),
    row("reduce_max_all", lambda tf, sp: tf.sparse.reduce_max(sp)),
    row("transpose", lambda tf, sp: parts(tf.sparse.transpose(sp))),
    row("reorder", lambda tf, sp: parts(tf.sparse.reorder(sp))),
    row("reshape", lambda tf, sp: parts(tf.sparse.reshape(sp, [2, -1, 2]))),
    row("expand_dims", lambda tf, sp: parts(tf.sparse.expand_dims(sp, 1)), native=True),
    row("retain", lambda tf, sp: parts(tf.sparse.retain(sp, IDS > 1))),
    row("reset_shape", lambda tf, sp: parts(tf.sparse.reset_shape(sp)), native=True),
    row("fill_empty_rows", lambda tf, sp, x: parts(tf.sparse.fill_empty_rows(sp, x)[0]), draw()),
    row("serialize", serialized, gradient_order=0),
    row("softmax", lambda tf, sp: parts(tf.sparse.softmax(sp))),
    product("matmul", (5, 3)),
    product("matmul_adjoint_a", (4, 3), adjoint_a=True),
    product("matmul_adjoint_b", (3, 5), adjoint_b=True),
    product("matmul_dense_first", (3, 4), swapped=True),
    *(segments(kind) for kind in ("sum", "mean", "sqrt_n")),
    lookup("embedding_lookup_sparse", "sum", max_norm=1.5),
    lookup("embedding_lookup_sparse", "sqrtn"),
    lookup("safe_embedding_lookup_sparse", "mean", default_id=2),
]
