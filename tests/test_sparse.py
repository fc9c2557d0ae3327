"""Sparse tensors: against dense NumPy, at sizes no dense tensor could have, and on bad input."""

import tracemalloc

import numpy as np
import pytest

import headrace as tf
import headrace.compat.v1 as v1
from tests.native import last_step, ran_natively

HUGE = 10**9


def random_sparse(rng, shape):
    """A SparseTensor with its entries shuffled, and the array that it stands for."""
    array = np.where(rng.random(shape) < 0.4, rng.normal(size=shape), 0)
    indices = rng.permutation(np.argwhere(array))
    return tf.SparseTensor(indices, array[tuple(indices.T)], shape), array


def assert_stands_for(sp, array, ordered=True):
    np.testing.assert_allclose(tf.sparse.to_dense(sp, None, ordered), array, 1e-9, strict=True)


def entries(sp):
    return dict(zip(map(tuple, sp.indices.numpy().tolist()), sp.values.numpy(), strict=True))


@pytest.mark.parametrize("seed", range(20))
def test_against_numpy(eager, seed):
    rng, sparse = np.random.default_rng(seed), tf.sparse
    shape = tuple(rng.integers(1, 5, rng.integers(1, 5)).tolist())
    (a, x), (b, y) = random_sparse(rng, shape), random_sparse(rng, shape)
    axis, perm = int(rng.integers(-len(shape), len(shape))), rng.permutation(len(shape))
    axes = tuple(perm[: rng.integers(len(shape) + 1)].tolist())
    start, size = rng.integers(0, 3, (2, len(shape)))
    factor = rng.normal(size=np.where(rng.random(len(shape)) < 0.5, 1, shape)[axis:])
    assert_stands_for(sparse.reorder(a), x)
    assert_stands_for(sparse.from_dense(x), x)
    assert_stands_for(sparse.add(a, b), x + y)
    assert_stands_for(sparse.maximum(a, b), np.maximum(x, y))
    assert_stands_for(sparse.minimum(a, b), np.minimum(x, y))
    assert_stands_for(sparse.transpose(a, perm), x.transpose(perm))
    assert_stands_for(sparse.concat(axis, [a, b, a]), np.concatenate([x, y, x], axis))
    assert_stands_for(a * factor, x * factor, False)
    assert_stands_for(sparse.expand_dims(a, axis), np.expand_dims(x, axis), False)
    assert_stands_for(sparse.reshape(a, [-1, shape[0]]), x.reshape(-1, shape[0]), False)
    assert_stands_for(
        sparse.slice(a, start, size), x[tuple(map(slice, start, start + size))], False
    )
    count = min(2, shape[axis])
    for part in zip(sparse.split(a, count, axis), np.array_split(x, count, axis), strict=True):
        assert_stands_for(*part, False)
    np.testing.assert_allclose(sparse.add(a, y), x + y)
    np.testing.assert_allclose(sparse.reduce_sum(a, axes), x.sum(axes))
    assert_stands_for(sparse.reduce_sum(a, axes, True, True), x.sum(axes, keepdims=True))
    peaks = np.where(x != 0, x, -np.inf).max(axes)
    np.testing.assert_allclose(sparse.reduce_max(a, axes), np.nan_to_num(peaks, neginf=0))
    if len(shape) > 1:
        powers = np.exp(x) * (x != 0)
        expected = powers / np.maximum(powers.sum(-1, keepdims=True), 1e-300)
        assert_stands_for(sparse.softmax(a), expected, False)


@pytest.mark.parametrize(
    ("function", "dense_function"),
    [
        (tf.sparse.maximum, tf.maximum),
        (tf.sparse.minimum, tf.minimum),
        (lambda *both: tf.sparse.concat(1, both), lambda *both: tf.concat(both, 1)),
    ],
)
def test_gradients_are_those_of_the_dense_function(eager, function, dense_function):
    rng = np.random.default_rng(0)
    operands = [tf.sparse.reorder(random_sparse(rng, (5, 6))[0]) for _ in range(2)]
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(operands)
        ours = tf.sin(tf.sparse.to_dense(function(*operands)))
        expected = tf.sin(dense_function(*map(tf.sparse.to_dense, operands)))
    for a, b in zip(*(tape.gradient(y, operands) for y in (ours, expected)), strict=True):
        assert entries(a) == entries(b)


def test_shapes_whose_positions_overflow(eager):
    last, sparse = HUGE - 1, tf.sparse
    a = tf.SparseTensor([[last, last, 0], [0, 5, last], [last, 0, 7]], [1.0, 2.0, 3.0], [HUGE] * 3)
    assert sparse.reorder(a).values.numpy().tolist() == [2, 3, 1]
    assert entries(sparse.add(a, a)) == entries(a * 2)
    assert entries(sparse.transpose(a)) == {k[::-1]: v for k, v in entries(a).items()}
    assert entries(sparse.reduce_sum(a, [1, 2], output_is_sparse=True)) == {(0,): 2, (last,): 4}
    assert entries(sparse.slice(a, [last, 0, 0], [2**63 - 1, 1, 8])) == {(0, 0, 7): 3}
    assert sparse.concat(0, [a, a]).indices[-1].numpy().tolist() == [HUGE + last, last, 0]
    assert [len(part.values) for part in sparse.split(a, 2, 0)] == [1, 2]
    assert sparse.softmax(a).values.numpy().tolist() == [1, 1, 1]
    assert float(sparse.reduce_sum(a)) == 6
    assert float(sparse.reduce_max(a)) == 3
    flat = sparse.reshape(a, [-1, HUGE])
    assert entries(flat) == {(i * HUGE + j, k): v for (i, j, k), v in entries(a).items()}
    assert entries(sparse.reshape(flat, a.dense_shape)) == entries(a)
    with pytest.raises(tf.errors.InvalidArgumentError, match="cannot reshape"):
        sparse.reshape(a, [-1])


def test_gradient_at_a_huge_shape(jit):
    values = v1.placeholder(tf.float32, [2])
    a = tf.SparseTensor([[0, HUGE - 1], [HUGE - 1, 3]], values, [HUGE, HUGE])
    total = tf.sparse.reduce_sum(tf.square(tf.sparse.add(a, tf.sparse.transpose(a))))
    (grad,) = v1.Session().run(tf.gradients(total, values), {values: [1, 2]})
    assert grad.tolist() == [4, 8]


def test_matmul_holds_few_products_at_once(eager):
    rng, count = np.random.default_rng(0), 40_000
    indices, values = rng.integers(0, 50, (count, 2)), tf.constant(rng.normal(size=count))
    dense, matrix = tf.constant(rng.normal(size=(50, 128))), np.zeros((50, 50))
    np.add.at(matrix, tuple(indices.T), values.numpy())
    tracemalloc.start()
    with tf.GradientTape() as tape:
        tape.watch([values, dense])
        product = tf.sparse.sparse_dense_matmul(tf.SparseTensor(indices, values, [50, 50]), dense)
    grads = tape.gradient(product, [values, dense])
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < count * 128 * 8 / 8
    np.testing.assert_allclose(product, matrix @ dense.numpy(), atol=1e-9)
    np.testing.assert_allclose(grads[0], dense.numpy().sum(1)[indices[:, 1]])


def test_compiled_matmul_stores_no_products(monkeypatch):
    monkeypatch.setenv("HEADRACE_JIT", "always")
    rng, count = np.random.default_rng(0), 10_000
    sp, dense = v1.sparse_placeholder(tf.float32), v1.placeholder(tf.float32, [50, 64])
    grads = tf.gradients(tf.sparse.sparse_dense_matmul(sp, dense) ** 2, [sp.values, dense])
    fed = rng.integers(0, 50, (count, 2)), np.ones(count), [50, 50]
    with v1.Session() as session:
        session.run(grads, {sp: fed, dense: np.ones((50, 64))})
        assert last_step(session).arena_bytes < count * 64


def test_training_on_a_fed_matrix_is_one_native_call(monkeypatch):
    monkeypatch.setenv("HEADRACE_JIT", "always")
    features, weights = v1.sparse_placeholder(tf.float32), v1.Variable(tf.zeros([3, 1]))
    loss = tf.reduce_sum((v1.sparse_tensor_dense_matmul(features, weights) - [[1.0], [4.0]]) ** 2)
    step = v1.train.GradientDescentOptimizer(0.1).minimize(loss)
    with v1.Session() as session:
        session.run(weights.initializer)
        for _ in range(60):
            session.run(step, {features: ([[0, 2], [1, 0]], [1, 2], [2, 3])})
        assert ran_natively(session)
        np.testing.assert_allclose(session.run(weights), [[2], [0], [1]], 1e-4)


def test_feeds_and_fetches():
    sp = v1.sparse_placeholder(tf.string, [None, 3], "words")
    assert (sp.shape.as_list(), sp.indices.name) == ([None, 3], "words/indices:0")
    assert tf.sparse.to_dense(tf.sparse.transpose(sp)).shape.as_list() == [3, None]
    with v1.Session() as session:
        fed = v1.SparseTensorValue([[1, 2], [0, 0]], ["b", "a"], [2, 3])
        value = session.run({"sorted": tf.sparse.reorder(sp)}, {sp: fed})["sorted"]
        assert isinstance(value, v1.SparseTensorValue)
        assert [x.tolist() for x in value] == [[[0, 0], [1, 2]], [b"a", b"b"], [2, 3]]
        assert sp.eval({sp: ([], [], [0, 3])}).indices.shape == (0, 2)
        with pytest.raises(ValueError, match=r"are \[\?, 3\] and \[2, 4\]"):
            sp.eval({sp: fed._replace(dense_shape=[2, 4])})
        with pytest.raises(TypeError, match=r"expected \(indices, values, dense_shape\)"):
            sp.eval({sp: np.zeros((3, 3))})


def test_placeholder_of_a_shape_tensor():
    sp = v1.sparse_placeholder(tf.float32, tf.constant([2, 2], tf.int64))
    dense = tf.sparse.to_dense(sp)
    assert dense.shape == (2, 2)
    assert v1.Session().run(dense, {sp: ([[1, 0]], [5], [2, 2])}).tolist() == [[0, 0], [5, 0]]


USES = {
    "to_dense": lambda sp: tf.sparse.to_dense(sp, validate_indices=False),
    "matmul": lambda sp: tf.sparse.sparse_dense_matmul(sp, tf.ones([3, 1])),
    "reduce_sum": lambda sp: tf.sparse.reduce_sum(sp, 1),
    "reshape": lambda sp: tf.sparse.reshape(sp, [6]),
    "add": lambda sp: tf.sparse.add(sp, sp),
    "multiply": lambda sp: sp * tf.ones([2, 1]),
}


@pytest.mark.parametrize("use", USES)
def test_index_out_of_range(use, jit):
    sp = v1.sparse_placeholder(tf.float32)
    message = r"indices\[1\] = \[1, 3\] is out of bounds for shape \[2, 3\].\n.*test_sparse.py"
    with pytest.raises(tf.errors.InvalidArgumentError, match=message):
        v1.Session().run(USES[use](sp), {sp: ([[0, 0], [1, 3]], [1, 2], [2, 3])})


@pytest.mark.parametrize(("second", "problem"), [([1, 1], "repeated"), ([1, 0], "out of order")])
def test_indices_in_disorder(second, problem, jit):
    sp = v1.sparse_placeholder(tf.float32)
    with pytest.raises(tf.errors.InvalidArgumentError, match=rf"indices\[1\] = .* is {problem}"):
        v1.Session().run(tf.sparse.to_dense(sp), {sp: ([[1, 1], second], [1, 2], [2, 3])})


def test_dense_functions_refuse_it(eager):
    sp = tf.sparse.eye(2)
    for use in (tf.exp, tf.convert_to_tensor, tf.reduce_sum, lambda x: tf.ones(2) + x):
        with pytest.raises(TypeError, match=r"Use tf\.sparse"):
            use(sp)


def test_table_gets_a_sparse_gradient(eager):
    table = tf.Variable(tf.ones([1000, 2]))
    ids = tf.SparseTensor([[0, 0], [0, 1], [1, 0]], [7, 900, 7], [2, HUGE])
    with tf.GradientTape() as tape:
        found = tf.nn.embedding_lookup_sparse(table, ids, None, "mean")
    grad = tape.gradient(found, table)
    assert grad.indices.numpy().tolist() == [7, 900, 7]
    assert grad.values.numpy()[:, 0].tolist() == [0.5, 0.5, 1]


def test_traced_by_shape_and_not_by_count(eager):
    shapes = []

    @tf.function
    def doubled(sp):
        shapes.append(sp.shape)
        return tf.sparse.transpose(tf.sparse.add(sp, sp))

    for array in ([[1, 0, 0]], [[1, 0, 2]], [[3], [0]]):
        assert_stands_for(doubled(tf.sparse.from_dense(array)), 2 * np.int32(array).T)
    assert shapes == [(1, 3), (2, 1)]


def test_input_signature(eager):
    spec = tf.SparseTensorSpec([None, 2], tf.float32)
    sums = tf.function(lambda sp: tf.sparse.reduce_sum(sp, 0), input_signature=[spec])
    for rows, expected in ((1, [1, 0]), (3, [1, 1])):
        sp = tf.sparse.eye(rows, 2)
        with tf.GradientTape() as tape:
            tape.watch(sp.values)
            result = sums(sp)
        assert result.numpy().tolist() == expected
        assert tape.gradient(result, sp.values).numpy().tolist() == [1] * sum(expected)
    with pytest.raises(TypeError, match="SparseTensorSpec"):
        sums(tf.sparse.eye(3))


def test_carried_through_a_loop_and_a_branch(jit):
    count, one = v1.placeholder(tf.int32, []), tf.sparse.eye(1, 2)
    _, rows = tf.while_loop(
        lambda n, sp: n < count,
        lambda n, sp: (n + 1, tf.sparse.concat(0, [sp, one])),
        (1, one),
        shape_invariants=(tf.TensorShape([]), tf.SparseTensorSpec([None, 2])),
    )
    result = tf.sparse.to_dense(tf.cond(count > 2, lambda: rows, lambda: tf.sparse.eye(2)))
    with v1.Session() as session:
        assert session.run(result, {count: 3}).tolist() == [[1, 0]] * 3
        assert session.run(result, {count: 1}).tolist() == [[1, 0], [0, 1]]


def test_edit_distance_minds_only_the_order_of_the_last_coordinate(eager):
    bear = tf.SparseTensor([[0, 0], [0, 1], [0, 2], [0, 3]], list("bear"), [1, 1])
    beers = tf.SparseTensor([[0, 0], [0, 1], [0, 1], [0, 3], [0, 4]], list("beers"), [1, 1])
    assert tf.edit_distance(bear, beers, normalize=False).numpy().tolist() == [2]
