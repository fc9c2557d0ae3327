"""tf.contrib.eager, and the parts of contrib whose results are not plain values."""

import numpy as np
import pytest

import headrace.compat.v1 as tf

tfe, summary = tf.contrib.eager, tf.contrib.summary


class Inner(tfe.Network):
    def __init__(self):
        super().__init__()
        self.first, self.second = (self.track_layer(tf.layers.Dense(2)) for _ in range(2))

    def call(self, x):
        return self.first(self.second(x))


def outer():
    return tfe.Sequential([Inner(), tf.nn.relu, Inner(), tf.layers.Dense(1, name="top")])


def test_a_network_names_trains_and_restores_its_variables(eager, tmp_path):
    network, x = outer(), tf.ones([1, 2])
    pairs = tfe.implicit_gradients(network)(x)
    assert [variable.name for variable in network.variables[::2]] == [
        *(f"sequential/inner{a}/dense{b}/kernel:0" for a in ("", "_1") for b in ("", "_1")),
        "sequential/top/kernel:0",
    ]
    assert (len(pairs), pairs[-1][0].numpy(), pairs[-1][1].name) == (10, 1, "sequential/top/bias:0")
    tf.train.GradientDescentOptimizer(0.1).apply_gradients(pairs)
    path = tfe.save_network_checkpoint(network, str(tmp_path / "model"))
    assert tf.train.list_variables(path)[0] == ("inner/dense/bias", [2])
    twin = outer()
    tfe.restore_network_checkpoint(twin, path)
    assert (twin(x).numpy(), twin.name) == (network(x).numpy(), "sequential_1")


def test_gradient_functions(eager):
    cube = tfe.defun(lambda x: x * x * x)
    first = tfe.gradients_function(cube)
    assert tfe.gradients_function(lambda x: first(x)[0])(2.0)[0].numpy() == 12
    two = tf.constant(2.0)
    assert np.array(tfe.gradients_function(lambda x, y: x * y * y)(two, two)).tolist() == [4, 8]
    value, (grad,) = tfe.value_and_gradients_function(lambda x, y: x * y, ["y"])(2.0, 3.0, dy=2.0)
    assert (value.numpy(), grad.numpy()) == (6, 4)


def test_a_store_and_a_saver(eager, tmp_path):
    store = tfe.EagerVariableStore()
    for _ in range(2):
        with store.as_default():
            tf.get_variable("count", initializer=0.0).assign_add(1.0)
    path = tfe.Saver(store.trainable_variables()).save(str(tmp_path / "model"), 7)
    with tfe.restore_variables_on_create(path):
        assert [tfe.Variable(9.0, name=name).numpy() for name in ("count", "other")] == [2, 9]


def test_metrics_write_summaries_only_when_asked(eager, tmp_path):
    accuracy, step = tfe.metrics.SparseAccuracy("hits"), tf.train.get_or_create_global_step()
    with summary.create_file_writer(str(tmp_path)).as_default():
        summary.scalar("unasked", 1.0)
        with summary.record_summaries_every_n_global_steps(2):
            for label in tfe.Iterator(tf.data.Dataset.from_tensor_slices([[1], [0], [0], [1]])):
                accuracy(label, [[0.2, 0.8]])
                accuracy.result()
                step.assign_add(1)
        with summary.always_record_summaries():
            summary.image("i", tf.ones([1, 2, 2, 1]), family="f")
            summary.histogram("h", [1.0])
            summary.audio("a", tf.zeros([1, 4]), 8000, 1)
            summary.generic("g", [1])
    events = list(tf.train.summary_iterator(next(tmp_path.iterdir())))[1:]
    assert [(x.step, x.summary.value[0].tag) for x in events] == [
        *[(0, "hits"), (2, "hits")],
        *[(4, tag) for tag in ("f/f/i/image/0", "h", "a/audio", "g")],
    ]
    assert events[1].summary.value[0].simple_value == pytest.approx(1 / 3)
    accuracy.init_variables()
    accuracy([1, 0], [[0, 1], [0, 1]], weights=[3, 1])
    assert accuracy.result().numpy() == 0.75


def test_a_swapping_saver_stores_the_averages(tmp_path):
    v = tf.Variable(4.0, name="v")
    optimizer = tf.contrib.opt.MovingAverageOptimizer(tf.train.GradientDescentOptimizer(2.0), 0.5)
    step = optimizer.minimize(v * 1)
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        session.run(step)
        path = optimizer.swapping_saver().save(session, str(tmp_path / "model"))
    assert [tf.train.load_variable(path, x) for x in ("v", "v/ExponentialMovingAverage")] == [3, 2]


def test_k_means_plus_plus_finds_far_groups():
    points = tf.constant([[0.0], [0.1], [50.0], [50.1], [100.0], [100.1]])
    graph = tf.contrib.factorization.KMeans(points, 3, "kmeans_plus_plus").training_graph()
    with tf.Session() as session:
        for op in (tf.global_variables_initializer(), *graph[4:]):
            session.run(op)
        assert np.sort(session.run("clusters:0"), 0)[:, 0] == pytest.approx([0.05, 50.05, 100.05])


def test_staging_and_alpha_dropout():
    area = tf.contrib.staging.StagingArea([tf.int32], [[None]])
    put, get = area.put([[1, 2]]), area.get()
    dropped = tf.contrib.nn.alpha_dropout(tf.random_normal([20000], seed=1), 0.7, seed=2)
    with tf.Session() as session:
        put.run(), put.run()
        assert (session.run(get)[0].tolist(), area.size().eval()) == ([1, 2], 1)
        area.clear().run()
        assert area.size().eval() == 0
        assert session.run(tf.nn.moments(dropped, [0])) == pytest.approx((0, 1), abs=0.03)


def test_a_mini_batch_centre_is_the_mean_of_its_start_and_its_points():
    k_means = tf.contrib.factorization.KMeans(
        np.float32([[3], [6]]), 1, [[0.0]], use_mini_batch=True
    )
    *_, start, step = k_means.training_graph()
    with tf.Session() as session:
        for op in (tf.global_variables_initializer(), start, step, step):
            session.run(op)
        assert session.run("clusters:0") == pytest.approx(18 / 5)
