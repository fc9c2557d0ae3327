"""Ragged tensors: against nested lists, in sessions and traced functions, and on bad input."""

import itertools

import numpy as np
import pytest

import headrace as tf
import headrace.compat.v1 as v1

ROWS = [[3, 1, 4], [], [5, 9], [2]]


def random_lists(rng, depth, least=0):
    if depth == 0:
        return int(rng.integers(-9, 10))
    return [random_lists(rng, depth - 1) for _ in range(rng.integers(least, 5))]


def random_slice(rng):
    ends = [None if rng.random() < 0.3 else int(rng.integers(-5, 6)) for _ in range(2)]
    return slice(*ends, [None, 1, 2, -1, -3][rng.integers(5)])


def at_depth(depth, function, *lists):
    if depth == 0:
        return function(*lists)
    return [at_depth(depth - 1, function, *items) for items in zip(*lists, strict=True)]


def summed(items, depth):
    """The sum of lists `depth` deep that are lined up at their starts."""
    if depth == 0:
        return sum(items)
    columns = itertools.zip_longest(*items)
    return [summed([x for x in column if x is not None], depth - 1) for column in columns]


def listed(x):
    return x.to_list() if isinstance(x, tf.RaggedTensor) else x.numpy().tolist()


@pytest.mark.parametrize("seed", range(20))
def test_against_lists(eager, seed):
    rng = np.random.default_rng(seed)
    rank = int(rng.integers(2, 5))
    lists, axis, part = random_lists(rng, rank, 1), int(rng.integers(rank)), random_slice(rng)
    x = tf.ragged.constant(lists, tf.int32, rank - 1, row_splits_dtype=("int32", "int64")[seed % 2])
    rows, column = rng.integers(len(lists), size=3), rng.integers(9, size=len(lists), dtype="int32")
    assert listed(x) == lists
    assert listed(x[-1]) == lists[-1]
    assert listed(x[(*[slice(None)] * axis, part)]) == at_depth(axis, lambda v: v[part], lists)
    assert listed(tf.gather(x, rows)) == [lists[row] for row in rows]
    assert listed(tf.concat([x, x], axis)) == at_depth(axis, lambda v: v + v, lists)
    assert listed(tf.ragged.stack([x, x], axis)) == at_depth(axis, lambda v: [v, v], lists)
    assert listed(x.row_lengths(axis)) == at_depth(axis, len, lists)
    assert listed(tf.reduce_sum(x, axis)) == at_depth(
        axis, lambda v: summed(v, rank - axis - 1), lists
    )
    assert listed(tf.where(x > 0, x * x, -1)) == at_depth(
        rank, lambda v: v * v if v > 0 else -1, lists
    )
    assert listed(column.reshape(-1, *[1] * (rank - 1)) - x) == [
        at_depth(rank - 1, number.__sub__, row)
        for number, row in zip(column.tolist(), lists, strict=True)
    ]
    assert listed(tf.ragged.boolean_mask(x, x > 0)) == at_depth(
        rank - 1, lambda row: [v for v in row if v > 0], lists
    )
    padded = x.to_tensor()
    assert listed(padded) == listed(tf.sparse.to_dense(x.to_sparse()))
    assert listed(tf.RaggedTensor.from_tensor(padded, x.nested_row_lengths())) == lists


def test_text(eager):
    assert repr(tf.ragged.constant(ROWS)) == "<tf.RaggedTensor [[3, 1, 4], [], [5, 9], [2]]>"
    assert str(tf.ragged.constant([["a"], []])) == "<tf.RaggedTensor [[b'a'], []]>"
    assert [row.tolist() for row in tf.ragged.constant(ROWS).numpy()] == ROWS


def test_feeds_and_fetches(jit):
    x = v1.ragged.placeholder(tf.int32, 1, [])
    with v1.Session() as session:
        value, sums = session.run(
            (x[:, :2] + 1, tf.reduce_sum(x, 1)), {x: v1.ragged.constant_value(ROWS)}
        )
        assert (value.to_list(), sums.tolist()) == ([[4, 2], [], [6, 10], [3]], [8, 0, 14, 2])
        with pytest.raises(TypeError, match="expected a RaggedTensorValue"):
            session.run(x, {x: ROWS})
        with pytest.raises(ValueError, match="ragged rank"):
            session.run(x, {x: v1.ragged.constant_value([ROWS])})


@pytest.mark.parametrize("splits", [[1, 3], [0, 2], [0, 2, 1, 3], []])
def test_bad_splits_name_the_line(splits, jit):
    fed = v1.placeholder(tf.int64, [None])
    x = tf.RaggedTensor.from_row_splits([1, 2, 3], fed)
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"\n.*test_ragged.py"):
        v1.Session().run(x, {fed: splits})


def test_bad_operands(eager):
    x = tf.ragged.constant(ROWS)
    for other in (x[::-1], x[1:], tf.ones([4, 2], tf.int32), tf.ones([3, 1], tf.int32)):
        with pytest.raises(tf.errors.InvalidArgumentError, match=r"row splits|cannot broadcast"):
            x + other
    with pytest.raises(TypeError, match="to_tensor"):
        tf.matmul(x, x)
    with pytest.raises(tf.errors.InvalidArgumentError, match="inside their rows"):
        tf.gather(x, tf.ragged.constant([[3], [], [], []]), batch_dims=1)
    with pytest.raises(ValueError, match="inner ragged dimension"):
        x[:, 0]


def test_input_signature_and_gradient(eager):
    @tf.function(input_signature=[tf.RaggedTensorSpec([None, None], tf.float32)])
    def centred(x):
        return x - tf.reduce_mean(x, 1, keepdims=True)

    assert centred(tf.ragged.constant([[], [1.0]])).to_list() == [[], [0]]
    x = tf.ragged.constant([[1.0, 3.0], [], [5.0]])
    with tf.GradientTape() as tape:
        tape.watch(x)
        loss = tf.reduce_sum(centred(x) ** 2)
    assert tape.gradient(loss, x).to_list() == [[-2, 2], [], [0]]
    with pytest.raises(TypeError, match="RaggedTensorSpec"):
        centred(tf.ragged.constant([[[1.0]]]))


def test_branches_may_differ_in_whether_rows_are_uniform(jit):
    choice, uniform = v1.placeholder(tf.bool, []), tf.RaggedTensor.from_tensor([[1, 2]])
    x = tf.cond(choice, lambda: uniform, lambda: tf.ragged.constant(ROWS))
    assert x.shape.as_list() == [None, None]
    assert v1.Session().run(x, {choice: False}).to_list() == ROWS
    with pytest.raises(ValueError, match="before the loop"):
        tf.while_loop(lambda x: choice, lambda x: [tf.ragged.constant(ROWS)], [uniform])


def test_tile_reverse_and_one_hot(eager):
    x = tf.ragged.constant(ROWS)
    assert tf.tile(x, [2, 3]).to_list() == [row * 3 for row in ROWS] * 2
    assert tf.tile(x, [1, 0]).to_list() == [[]] * 4
    assert tf.reverse(x, [-1]).to_list() == [row[::-1] for row in ROWS]
    assert tf.reverse(x, [0]).to_list() == ROWS[::-1]
    assert tf.one_hot(x, 10, axis=2).to_list() == [np.eye(10)[row].tolist() for row in ROWS]
    with pytest.raises(ValueError, match="for each axis"):
        tf.tile(x, [2])


def test_softmax_deviation_and_dropout_work_row_by_row(eager):
    rows = [[3.0, 1.0, 4.0], [5.0, 9.0]]
    x = tf.ragged.constant(rows)
    for found, row in zip(tf.nn.softmax(x), rows, strict=True):
        np.testing.assert_allclose(found, np.exp(row) / np.exp(row).sum(), 1e-6)
    np.testing.assert_allclose(tf.math.reduce_std(x, 1), [np.std(row) for row in rows], 1e-6)
    np.testing.assert_allclose(tf.math.reduce_variance(x, 0), [1, 16, 0])
    np.testing.assert_allclose(tf.math.reduce_variance(x), np.var(x.flat_values), 1e-6)
    dropped = tf.nn.dropout(tf.ones_like(tf.tile(x, [1, 20])), 0.5, seed=1)
    assert set(dropped[1].numpy()) == {0, 2}


def test_gathered_rows_have_a_ragged_shape_even_if_they_were_uniform(eager):
    whole = np.arange(24).reshape(4, 3, 2)
    for ragged_rank, shape in (1, [2, None, 2]), (2, [2, None, None]):
        found = tf.gather(tf.RaggedTensor.from_tensor(whole, ragged_rank=ragged_rank), [3, 1])
        assert found.shape.as_list() == shape
        assert found.to_list() == whole[[3, 1]].tolist()
