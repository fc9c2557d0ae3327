"""Strategies of one process. tests/compat compares their values with TensorFlow's."""

import copy
import threading

import numpy as np
import pytest

import headrace as tf
from headrace._src.frontend.function_calls import Callee
from tests import worker_programs

v1, distribute = tf.compat.v1, tf.distribute
ON_READ = {"synchronization": tf.VariableSynchronization.ON_READ}
SUM = {"aggregation": tf.VariableAggregation.SUM}
CPU = tf.config.list_physical_devices("CPU")[0]


@pytest.fixture
def strategy(eager):
    return distribute.MirroredStrategy(["CPU:0", "CPU:1"])


def own_id():
    return tf.cast(distribute.get_replica_context().replica_id_in_sync_group, tf.float32)


def each(value):
    return [np.asarray(x).tolist() for x in value.values]


def test_a_variable_prints_each_replicas_value(strategy):
    with strategy.scope():
        variables = tf.Variable(1, name="v"), tf.Variable(1, name="v", **ON_READ, **SUM)
    for v, kind in zip(variables, ("Mirrored", "SyncOnRead"), strict=True):
        first = "<tf.Variable 'v:0' shape=() dtype=int32, numpy=1>"
        assert str(v).startswith(f"{kind}Variable:{{\n  0: {first},\n  1: <tf.Variable ")
        assert repr(v).endswith("numpy=1>\n}")


def test_central_storage(eager):
    assert distribute.experimental.CentralStorageStrategy().num_replicas_in_sync == 1
    strategy = distribute.experimental.CentralStorageStrategy(["CPU:0", "CPU:1"], "CPU:0")
    with strategy.scope():
        v = tf.Variable(0.0, **SUM)
    strategy.run(lambda: v.assign_add(own_id() + 1))
    assert v.numpy() == 3


def test_looking_for_a_tpu_fails_as_programs_expect():
    resolver = distribute.cluster_resolver.TPUClusterResolver
    for look in (resolver, resolver.connect):
        with pytest.raises(ValueError, match="does not run on TPUs"):
            look()


def test_virtual_cpus(eager):
    assert tf.config.get_logical_device_configuration(CPU) is None
    experimental = tf.config.experimental
    experimental.set_virtual_device_configuration(
        CPU, [experimental.VirtualDeviceConfiguration()] * 3
    )
    assert tf.config.list_logical_devices("CPU")[2].name == "/device:CPU:2"
    assert distribute.MirroredStrategy().num_replicas_in_sync == 3
    with tf.device("GPU:0"):
        assert tf.add(1, 1) == 2
    tf.config.set_soft_device_placement(False)
    with tf.device("CPU:2"):
        assert tf.add(1, 1) == 2
    for use in (tf.device, distribute.OneDeviceStrategy):
        with pytest.raises(tf.errors.InvalidArgumentError, match=r"CPU:3\. The devices .*CPU:2"):
            use("CPU:3")
    with pytest.raises(ValueError, match="memory limit"):
        tf.config.set_logical_device_configuration(CPU, [tf.config.LogicalDeviceConfiguration(1)])


def test_a_session_has_the_virtual_cpus():
    tf.config.set_logical_device_configuration(CPU, [tf.config.LogicalDeviceConfiguration()] * 2)
    with tf.device("CPU:1"):
        total = tf.constant(1) + 1
    with v1.Session() as session:
        assert (session.run(total), len(session.list_devices())) == (2, 2)


def test_replicas_train_as_one_does(strategy, jit):
    alone = worker_programs.train(distribute.get_strategy())
    np.testing.assert_allclose(worker_programs.train(strategy), alone, rtol=1e-4, atol=1e-6)


def test_a_step_of_all_the_replicas_is_one_native_stage(strategy, monkeypatch):
    with strategy.scope():
        w, optimizer = tf.Variable([1.0, 2.0]), v1.train.GradientDescentOptimizer(0.5)
    runners, make = [], Callee.runner
    monkeypatch.setattr(Callee, "runner", lambda *x: runners.append(make(*x)) or runners[-1])
    step = tf.function(lambda x: optimizer.minimize(lambda: w * x, var_list=[w]))
    strategy.run(step, [strategy.run(lambda: own_id() + 1)])
    assert [stage.native for runner in runners for stage in runner._plan.stages] == [True]
    assert w.numpy().tolist() == [-0.5, 0.5]


def test_gradient_of_all_gather_with_unequal_parts(strategy):
    def step(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            loss = distribute.get_replica_context().all_gather(x * x, 0) * (own_id() + 1)
        return tape.gradient(loss, x)

    parts = [tf.constant([1.0]), tf.constant([2.0, 3.0])]
    x = strategy.experimental_distribute_values_from_function(
        lambda context: parts[context.replica_id_in_sync_group]
    )
    assert each(strategy.run(step, [x])) == [[6], [12, 18]]


def test_a_function_in_a_replica_is_traced_for_it(strategy):
    inner = tf.function(own_id)
    assert inner() == 0
    assert each(strategy.run(lambda: inner())) == [0, 1]


def test_a_method_that_makes_its_variable(strategy):
    class Counter:
        count = None

        @tf.function
        def add(self, x):
            if self.count is None:
                self.count = tf.Variable(0.0, **SUM)
            if x > 0:
                x *= 10
            return self.count.assign_add(x)

    counter, x = Counter(), strategy.run(lambda: own_id() * 2 - 1)
    for _ in range(2):
        strategy.run(counter.add, [x])
    assert counter.count.numpy() == 18
    assert strategy.extended.variable_created_in_scope(counter.count)


def test_without_an_aggregation_the_first_replica_updates(strategy):
    with strategy.scope():
        v = tf.Variable(1.0)

    def step():
        before = v * 1
        v.assign_add(own_id() + 1)
        return before, v * 1

    assert list(map(each, strategy.run(step))) == [[1, 1], [2, 2]]


def test_scatters_are_aggregated(strategy):
    with strategy.scope():
        v = tf.Variable([0.0, 0.0, 0.0], aggregation=tf.VariableAggregation.MEAN)

    def rows():
        return tf.IndexedSlices([2.0, 4.0], [tf.cast(own_id(), tf.int32), 2])

    strategy.run(lambda: v.scatter_add(rows()))
    assert v.numpy().tolist() == [1, 1, 4]
    with pytest.raises(NotImplementedError, match="Only scatter_add"):
        strategy.run(lambda: v.scatter_max(rows()))


def test_sync_on_read_integers_and_copies(strategy):
    with strategy.scope():
        v, w = tf.Variable(0, **ON_READ, **SUM), tf.Variable(1.0)
    v.assign(5)
    twin, other = copy.deepcopy([v, w])
    strategy.run(lambda: (twin.assign_add(1), other.assign_add(1.0)))
    assert (each(v), int(v), each(twin), float(other)) == ([3, 2], 5, [4, 3], 2)
    assert strategy.extended.value_container(v.values[1]) is v


def test_a_graph_and_a_session(tmp_path):
    strategy = distribute.MirroredStrategy(["CPU:0", "CPU:1"])
    with strategy.scope():
        seen = v1.Variable(0.0, name="seen", **ON_READ, **SUM)

    def step():
        w = v1.get_variable("w", initializer=1.0)
        with tf.control_dependencies([seen.assign_add(own_id() + 1)]):
            return v1.train.GradientDescentOptimizer(0.25).minimize(w * (own_id() + 1))

    train = tf.group(strategy.experimental_local_results(strategy.run(step)))
    saver = v1.train.Saver()
    with v1.Session() as session:
        session.run(v1.global_variables_initializer())
        session.run(train)
        assert session.run(v1.global_variables()) == [3, 0.25]
        path = saver.save(session, str(tmp_path / "model"))
        assert session.run(seen.assign(1.0)) == 1
        saver.restore(session, path)
        assert session.run(seen.values) == (1.5, 1.5)


def test_an_iterator_resumes_from_a_checkpoint(strategy, tmp_path):
    data = strategy.experimental_distribute_dataset(tf.data.Dataset.range(7).batch(4))
    first, second = iter(data), iter(data)
    next(first)
    path = tf.train.Checkpoint(input=first).save(tmp_path / "input")
    tf.train.Checkpoint(input=second).restore(path).assert_consumed()
    assert list(map(each, second)) == [[[4, 5], [6]]]


def test_a_replica_with_no_rows_leaves_batch_normalization_finite(strategy):
    with strategy.scope():
        scale = tf.Variable(2.0)

    def slope(x):
        with tf.GradientTape() as tape:
            y = tf.nn.batch_normalization(x, *tf.nn.moments(x, [0]), None, scale, 1e-3)
        return tape.gradient(y, scale)

    (batch,) = strategy.experimental_distribute_dataset(
        tf.data.Dataset.from_tensor_slices([3.0]).batch(2)
    )
    assert each(strategy.run(slope, [batch])) == [0, 0]
    assert np.isnan(tf.nn.moments(tf.zeros([0]), [0])).all()


def test_a_replica_that_has_run_out_gets_no_rows(strategy):
    def make(context):
        rows = tf.data.Dataset.range(1, 2).map(lambda x: (tf.range(x), [[x]]))
        return rows.map(lambda a, b: (a, tf.sparse.from_dense(b[0]), "s")).ragged_batch(2)

    ((ragged, sparse, text),) = strategy.distribute_datasets_from_function(make)
    assert [x.to_list() for x in ragged.values] == [[[0]], []]
    assert [int(x.dense_shape[0]) for x in sparse.values] == [1, 0]
    assert each(text) == [[b"s"], []]


def meet():
    return distribute.get_replica_context().all_reduce("SUM", 1.0)


def fail_second():
    if own_id():
        raise KeyError("second")
    meet()


def in_scope(strategy, function, *arguments):
    with strategy.scope():
        return function(*arguments)


def apply_ones():
    return v1.train.GradientDescentOptimizer(1).apply_gradients([(1.0, tf.Variable(1.0))])


MISTAKES = [
    (lambda s: s.run(fail_second), KeyError, "second"),
    (lambda s: s.run(lambda: (meet(), {}[0])), KeyError, "0"),
    (lambda s: s.run(lambda: own_id() and meet()), RuntimeError, "different number"),
    (lambda s: s.run(lambda: own_id() or meet()), RuntimeError, "different number"),
    (lambda s: s.run(lambda: tf.function(meet)()), RuntimeError, "cannot meet inside"),
    (lambda s: s.run(lambda: [1] * int(own_id())), ValueError, "one structure"),
    (lambda s: s.run(lambda: s.run(meet)), RuntimeError, "inside strategy.run"),
    (lambda s: s.run(meet, tf.ones(1)), ValueError, "list or a tuple"),
    (lambda s: s.reduce("MAX", s.run(own_id), None), ValueError, "SUM or MEAN"),
    (lambda s: s.gather(s.run(own_id), 0), ValueError, "rank"),
    (lambda s: tf.square(s.run(own_id)), ValueError, "not one tensor"),
    (lambda s: in_scope(s, distribute.MirroredStrategy().run, meet), RuntimeError, "another"),
    (lambda s: in_scope(s, apply_ones), RuntimeError, "inside strategy.run"),
    (lambda s: in_scope(s, lambda: tf.Variable(1, **ON_READ) + 1), ValueError, "no aggregation"),
    (lambda s: s.experimental_distribute_dataset(tf.data.Dataset.range(2)), ValueError, "Batch"),
    (lambda s: s.experimental_distribute_dataset([1]), TypeError, "Dataset"),
    (lambda s: distribute.MirroredStrategy(["CPU:0", "/cpu:0"]), ValueError, "must differ"),
]


@pytest.mark.parametrize(("mistake", "kind", "words"), MISTAKES)
def test_a_mistake_leaves_nothing_behind(strategy, mistake, kind, words):
    with pytest.raises(kind, match=words):
        mistake(strategy)
    assert not distribute.has_strategy()
    assert "headrace replica" not in [thread.name for thread in threading.enumerate()]
    assert each(strategy.run(meet)) == [2, 2]
