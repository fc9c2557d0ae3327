"""What the op table cannot show of `tf.nn` and `tf.losses`. Expected values are TensorFlow's."""

import numpy as np
import pytest

import headrace.compat.v1 as tf

INF = np.inf


def counting(*shape):
    return np.arange(np.prod(shape), dtype=np.float32).reshape(shape)


def run(fetches, feeds=None):
    with tf.Session() as session:
        return session.run(fetches, feeds)


def value_and_slope(function, values):
    x = tf.placeholder(tf.float32)
    y = function(x)
    return run([y, *tf.gradients(y, x)], {x: values})


def sparse_cross_entropy(labels, logits):
    return tf.nn.sparse_softmax_cross_entropy_with_logits(labels=labels, logits=logits)


@pytest.mark.parametrize(
    ("name", "at", "slope"),
    [("relu", 0, 0), ("relu6", 6, 0), ("leaky_relu", 0, 0.2), ("elu", 0, 1), ("selu", 0, 1.050701)],
)
def test_activation_at_its_kink_and_at_nan(name, at, slope, jit):
    values, slopes = value_and_slope(getattr(tf.nn, name), [at, np.nan])
    assert slopes[0] == pytest.approx(slope)
    assert np.isnan(values[1])


def test_logistic_loss_at_zero_and_far_from_it(jit):
    losses, slopes = value_and_slope(
        lambda x: tf.nn.sigmoid_cross_entropy_with_logits(labels=[0.25] * 3, logits=x),
        [0, 200, -200],
    )
    np.testing.assert_allclose(losses, [np.log(2), 150, 50], 1e-6)
    np.testing.assert_allclose(slopes, [0.25, 0.75, -0.25], 1e-6)


def test_a_masked_logit_is_harmless(jit):
    loss, slopes = value_and_slope(lambda x: sparse_cross_entropy([1], x), [[-INF, 0]])
    assert (loss.tolist(), slopes.tolist()) == ([0], [[0, 0]])


@pytest.mark.parametrize("label", [-1, 3, 2**32])
def test_a_label_out_of_range(label, jit):
    labels = tf.placeholder(tf.int64, [2])
    loss = sparse_cross_entropy(labels, counting(2, 3))
    with pytest.raises(tf.errors.InvalidArgumentError, match=rf"labels\[1\] = {label} is not in"):
        run(loss, {labels: [0, label]})


@pytest.mark.parametrize("rows", [2, None])
def test_the_first_gradient_of_cross_entropy_reuses_its_softmax(rows):
    logits = tf.placeholder(tf.float32, [rows, 3])
    tf.gradients(sparse_cross_entropy([0, 1], logits), logits)
    assert "Softmax" not in {op.type for op in tf.get_default_graph().get_operations()}


def test_only_v2_cross_entropy_trains_its_labels():
    labels, logits = tf.constant([[0.5, 0.5]]), tf.constant([[1.0, 2.0]])
    old = tf.nn.softmax_cross_entropy_with_logits(labels=labels, logits=logits)
    new = tf.nn.softmax_cross_entropy_with_logits_v2(labels, logits)
    assert tf.gradients(old, labels) == [None]
    np.testing.assert_allclose(run(tf.gradients(new, labels)), [[[1.313262, 0.313262]]], 1e-5)


def test_softmax_checks_its_axis():
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"axis 2 is not in \[-2, 2\)"):
        tf.nn.softmax(counting(2, 2), 2)


@pytest.mark.parametrize(("keep", "kept"), [(0.25, 4), (1, 1), (0, 0)])
def test_dropout_with_a_fed_rate(keep, kept, jit):
    keep_prob = tf.placeholder(tf.float32)
    x = tf.ones([4000])
    y = tf.nn.dropout(x, keep_prob, seed=1)
    values, slopes = run([y, *tf.gradients(y, x)], {keep_prob: keep})
    assert set(values) <= {0, kept}
    assert np.mean(values != 0) == pytest.approx(keep, abs=0.03)
    np.testing.assert_array_equal(slopes, values)


def test_dropout_shares_noise_along_an_axis():
    y = run(tf.compat.v2.nn.dropout(tf.ones([50, 3]), 0.5, [None, 1], seed=1))
    assert {tuple(row) for row in y} == {(0, 0, 0), (2, 2, 2)}


@pytest.mark.parametrize(
    ("strategy", "rows"), [("mod", [[0, 2, 4], [1, 3]]), ("div", [[0, 1, 2], [3, 4]])]
)
def test_sharded_embeddings(strategy, rows, jit):
    shards = [tf.Variable(np.array(shard, np.float32)[:, None]) for shard in rows]
    ids = tf.placeholder(tf.int32, [None])
    found = tf.nn.embedding_lookup(shards, ids, strategy)
    grads = tf.gradients(found, shards)
    assert found.shape.as_list() == [None, 1]
    with tf.Session() as session:
        session.run([shard.initializer for shard in shards])
        values, (first, second) = session.run([found, grads], {ids: [4, 0, 3, 0]})
        assert values.ravel().tolist() == [4, 0, 3, 0]
        touched = [*np.take(rows[0], first.indices), *np.take(rows[1], second.indices)]
        assert sorted(touched) == [0, 0, 3, 4]
        for outside in (-1, 5):
            with pytest.raises(tf.errors.InvalidArgumentError):
                session.run(found, {ids: [outside]})


def test_an_embedding_has_a_sparse_gradient():
    table = tf.Variable(counting(5, 2))
    (grad,) = tf.gradients(tf.nn.embedding_lookup(table, [1, 3], max_norm=1.0), table)
    assert isinstance(grad, tf.IndexedSlices)


def test_losses_are_collected():
    error = tf.losses.mean_squared_error([0, 0], [1, 3], scope="head")
    tf.losses.absolute_difference([0], [9], loss_collection=None)
    assert tf.losses.get_losses() == tf.losses.get_losses("head") == [error]
    assert run(tf.losses.get_regularization_loss()) == 0
    tf.add_to_collection(tf.GraphKeys.REGULARIZATION_LOSSES, tf.constant(0.5))
    totals = [tf.losses.get_total_loss(), tf.losses.get_total_loss(False)]
    assert run([*totals, tf.losses.get_regularization_loss()]) == [5.5, 5, 0.5]


def test_a_loss_with_no_weight_is_zero():
    assert run(tf.losses.mean_squared_error([0.0], [3.0], weights=0)) == 0


X = counting(2, 3)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: tf.nn.bias_add(X, [1.0]), "are 3 and 1"),
        (lambda: tf.nn.bias_add(X, X[0], "CN"), "data_format must be"),
        (lambda: tf.nn.softmax(1.0), "rank 1 or more"),
        (lambda: tf.nn.softmax(X, axis=0, dim=0), "not both"),
        (lambda: sparse_cross_entropy([[1], [0]], X), r"shapes \[2, 1\] and \[2, 3\]"),
        (lambda: tf.nn.sigmoid_cross_entropy_with_logits(labels=X[0], logits=X), "must be equal"),
        (lambda: tf.nn.softmax_cross_entropy_with_logits(logits=X), "must be given"),
        (lambda: tf.nn.dropout(X, 0), r"in \[0, 1\)"),
        (lambda: tf.nn.dropout(X), "needs a rate"),
        (lambda: tf.nn.dropout([1, 2], 0.5), "floating-point"),
        (lambda: tf.nn.fused_batch_norm(X[None, None], X[0], X[0], is_training=False), "needed"),
        (lambda: tf.nn.fused_batch_norm(X[None, None], X[:, 0], X[0]), "channels"),
        (lambda: tf.losses.mean_squared_error(X, X, X[0]), "cannot be broadcast"),
        (lambda: tf.losses.hinge_loss(X, X, reduction="mean"), "reduction must be one of"),
    ],
)
def test_bad_arguments(build, message):
    with pytest.raises(ValueError, match=message):
        build()


def test_averages_of_moments_have_the_names_that_checkpoints_use():
    average = tf.train.ExponentialMovingAverage(0.9)
    average.apply(tf.nn.moments(tf.ones([2, 3]), [0]))
    assert [v.op.name for v in tf.global_variables()] == [
        "moments/Squeeze/ExponentialMovingAverage",
        "moments/Squeeze_1/ExponentialMovingAverage",
    ]


def test_verify_tensor_all_finite(jit):
    x = tf.placeholder(tf.float32)
    checked = tf.verify_tensor_all_finite(x, "the loss")
    with tf.Session() as session:
        assert session.run(checked, {x: 2}) == 2
        with pytest.raises(tf.errors.InvalidArgumentError, match="the loss"):
            session.run(checked, {x: np.inf})
