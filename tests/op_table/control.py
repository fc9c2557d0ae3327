import numpy as np

from tests.op_table.row import Row, draw

YES, NO = np.array(True), np.array(False)
THREE, NONE = np.int32(3), np.int32(0)


def branch(tf, p, x, y):
    return tf.cond(p, lambda: [tf.sin(x * y), y], lambda: [x * x * y, tf.exp(y)])


def nested_branches(tf, x, y):
    def inner():
        return tf.cond(tf.reduce_sum(y * y) < 0, lambda: tf.exp(x), lambda: tf.sin(x + y))

    return tf.cond(tf.reduce_sum(x * x) > 0, inner, lambda: x + y)


def switch(tf, index, x):
    return tf.switch_case(index, [lambda: x * x, lambda: tf.sin(x)], lambda: tf.exp(x))


def first_that_holds(tf, p, q, x):
    return tf.case([(p, lambda: x * x), (q, lambda: tf.sin(x))], lambda: tf.exp(x))


def recur(tf, n, x, w):
    return tf.while_loop(lambda i, h: i < n, lambda i, h: (i + 1, tf.sin(h * w) + x), [0, x])[1]


def until_small(tf, x):
    return tf.while_loop(lambda h: tf.reduce_sum(h * h) > 0.1, lambda h: tf.sin(h) * 0.7, [x])


def limited(tf, x):
    return tf.while_loop(lambda h: True, lambda h: tf.sin(h) * x, [x], maximum_iterations=4)


def swapping(tf, x, y):
    return tf.while_loop(
        lambda i, a, b: i < 3, lambda i, a, b: (i + 1, tf.sin(b), a * b), [0, x, y]
    )[1:]


def triangle(tf, x):
    def outer(i, h):
        _, h = tf.while_loop(lambda j, g: j < i, lambda j, g: (j + 1, tf.sin(g) + x), [0, h])
        return i + 1, h * x

    return tf.while_loop(lambda i, h: i < 3, outer, [0, x])[1]


def branch_in_loop(tf, x):
    def step(i, h):
        return i + 1, tf.cond(tf.equal(i % 2, 0), lambda: tf.sin(h) * x, lambda: h * h)

    return tf.while_loop(lambda i, h: i < 3, step, [0, x])[1]


def loop_in_branch(tf, p, x):
    return tf.cond(p, lambda: recur(tf, 2, x, x), lambda: x * x)


def growing(tf, x):
    def step(i, h):
        return i + 1, tf.concat([tf.sin(h), h * h], 0)

    return tf.while_loop(lambda i, h: i < 2, step, [0, x], [tf.TensorShape(None)] * 2)[1]


def lookups(tf, table):
    def step(i, total):
        return i + 1, tf.sin(total) * tf.gather(table, i % 2)

    return tf.while_loop(lambda i, total: i < 3, step, [0, table[2]])[1]


def array_of(tf, x, **options):
    return tf.TensorArray(x.dtype, tf.shape(x)[0], **options).unstack(x)


def overwritten(tf, x, y):
    array = array_of(tf, x).write(1, y * y)
    return [array.stack(), array.read(0) * array.read(1)]


def with_gaps(tf, x):
    return tf.TensorArray(x.dtype, 3).write(2, x * x).stack()


def filled(tf, x, size=3, **options):
    def step(i, h, array):
        return i + 1, tf.sin(h) * x, array.write(i, h)

    initial = [0, x, tf.TensorArray(x.dtype, size, **options)]
    return tf.while_loop(lambda i, *_: i < 3, step, initial)[2].stack()


def read_back(tf, x):
    def step(i, array):
        return i + 1, array.write(i, tf.sin(array.read(i - 1)) * array.read(i))

    return tf.while_loop(lambda i, _: i < 3, step, [1, array_of(tf, x)])[1].stack()


def written_in_branch(tf, p, x):
    array = array_of(tf, x)
    return tf.cond(p, lambda: array.write(0, array.read(1) * array.read(2)), lambda: array).stack()


def scattered(tf, indices, x):
    return tf.TensorArray(x.dtype, 4).scatter(indices, x * x).stack()


def pieces(lengths):
    def build(tf, x):
        array = tf.TensorArray(x.dtype, len(lengths), infer_shape=False).split(x * x, lengths)
        return [array.read(1), tf.sin(array.concat())]

    return build


def map_nest(tf, x, y):
    def row(pair):
        return {"sum": tf.reduce_sum(pair[0] * pair[1]), "sines": tf.sin(pair[0])}

    signature = {"sum": x.dtype, "sines": x.dtype}
    return tf.nest.flatten(tf.map_fn(row, (x, y), fn_output_signature=signature))


def mix(tf):
    return lambda total, row: tf.sin(total) * row + row


def scan_nest(tf, x, start):
    return tf.scan(lambda s, row: (s[1] * row, tf.sin(s[0])), x, (start, start * start))


def per_row_gradients(tf, x, w):
    return tf.map_fn(lambda row: tf.gradients(tf.sin(row * tf.exp(w)), w)[0], x)


def jacobian(tf, x):
    y = tf.sin(x * x[::-1])
    return tf.map_fn(lambda n: tf.gradients(y[n], x)[0], tf.range(3), x.dtype)


def checked(tf, x):
    with tf.control_dependencies([tf.Assert(tf.reduce_all(x < 9), ["Too large:", x])]):
        return x * x


VECTOR, MATRIX = draw(3, low=-1.5, high=1.5), draw(3, 2, low=-1.5, high=1.5)
ORDER = np.array([2, 0], np.int32)
ONE = ("float64",)

ROWS = [
    Row("cond_true", branch, (YES, VECTOR, VECTOR), gradient_order=3),
    Row("cond_false", branch, (NO, VECTOR, VECTOR), ONE),
    Row("cond_nested", nested_branches, (VECTOR, VECTOR), ONE),
    Row("switch_case", switch, (np.int32(1), VECTOR), ONE),
    Row("switch_case_default", switch, (np.int32(-4), VECTOR), ONE),
    Row("case", first_that_holds, (NO, YES, VECTOR), ONE),
    Row("while", recur, (THREE, VECTOR, VECTOR), gradient_order=3),
    Row("while_never", recur, (NONE, VECTOR, VECTOR), ONE),
    Row("while_until", until_small, (VECTOR,), ONE),
    Row("while_limited", limited, (VECTOR,), ONE),
    Row("while_swapping", swapping, (VECTOR, VECTOR), ONE),
    Row("while_nested", triangle, (VECTOR,), ONE),
    Row("cond_in_while", branch_in_loop, (VECTOR,), ONE, gradient_order=3),
    Row("while_in_cond", loop_in_branch, (YES, VECTOR), ONE),
    Row("while_in_untaken_cond", loop_in_branch, (NO, VECTOR), ONE),
    Row("while_growing", growing, (VECTOR,), ONE, native=False),
    Row("while_gather", lookups, (MATRIX,), ONE),
    Row("array_overwritten", overwritten, (MATRIX, draw(2)), ("float32", "float64", "int32")),
    Row("array_with_gaps", with_gaps, (VECTOR,), ONE),
    Row("array_filled", filled, (VECTOR,), ONE),
    Row(
        "array_dynamic",
        lambda tf, x: filled(tf, x, 0, dynamic_size=True),
        (VECTOR,),
        ONE,
        native=False,
    ),
    Row("array_read_back", read_back, (MATRIX,), ONE),
    Row("array_in_cond", written_in_branch, (YES, MATRIX), ONE),
    Row("array_gather", lambda tf, i, x: array_of(tf, x * x).gather(i), (ORDER, MATRIX), ONE),
    Row("array_scatter", scattered, (np.array([3, 0, 1], np.int32), MATRIX), ONE),
    Row("array_even_pieces", pieces([2, 2]), (draw(4, 2),), ONE),
    Row("array_uneven_pieces", pieces([1, 3, 0]), (draw(4, 2),), ONE, native=False),
    Row("map_fn", lambda tf, x, w: tf.map_fn(lambda r: tf.sin(r * w), x), (MATRIX, draw(2))),
    Row("map_fn_nest", map_nest, (MATRIX, MATRIX), ONE),
    Row(
        "map_fn_nested", lambda tf, x: tf.map_fn(lambda r: tf.map_fn(tf.sin, r), x), (MATRIX,), ONE
    ),
    Row("scan", lambda tf, x: tf.scan(mix(tf), x), (MATRIX,), ONE),
    Row("scan_reverse", lambda tf, x: tf.scan(mix(tf), x, reverse=True), (MATRIX,), ONE),
    Row("scan_nest", scan_nest, (MATRIX, draw(2)), ONE, needs_static="shape"),
    Row("foldl", lambda tf, x: tf.foldl(mix(tf), x), (MATRIX,), ONE),
    Row("foldr", lambda tf, x, y: tf.foldr(mix(tf), x, y), (MATRIX, draw(2)), ONE),
    Row(
        "vectorized_map",
        lambda tf, x, y: tf.vectorized_map(lambda pair: tf.sin(pair[0] * pair[1]), (x, y)),
        (MATRIX, draw(1, 2)),
        ONE,
    ),
    Row("gradients_in_map_fn", per_row_gradients, (MATRIX, draw(2)), ONE),
    Row("gradients_through_outer_ops", jacobian, (VECTOR,), ONE),
    Row("hessians", lambda tf, x: tf.hessians(tf.sin(x * x[::-1]), x), (MATRIX,), ONE),
    Row("assert", checked, (VECTOR,), ONE),
]
