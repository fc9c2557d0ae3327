"""Checkpoints of asynchronous jobs whose variables, on two parameter servers, must stay equal."""

import subprocess

import numpy as np
import pytest

import headrace as tf2
import headrace.compat.v1 as tf
from tests.on_ray import tasks

SAVES = 15
WORKER = """
    from tests.compat.on_ray.test_held_updates import model
    train = model({index})
    with tf.train.MonitoredTrainingSession(server.target, False) as session:
        session.run(train)
        print("training", flush=True)
        while True:
            session.run(train)
"""


def model(index):
    """Each update adds 1 to the global step, to each weight and to each weight's slot."""
    with tf.device(tf.train.replica_device_setter(2, worker_device=f"/job:worker/task:{index}")):
        step = tf.train.get_or_create_global_step()
        weights = [tf.Variable(tf.zeros([1000]), name=name) for name in "ab"]
        optimizer = tf.train.AdagradOptimizer(0.0, 1.0, use_locking=True)
        with tf.control_dependencies([x.assign_add(tf.ones([1000])) for x in weights]):
            return optimizer.minimize(sum(map(tf.reduce_sum, weights)), step)


def counts(path):
    reader = tf.train.load_checkpoint(path)
    names = reader.get_variable_to_shape_map()
    values = [np.ravel(reader.get_tensor(x)) - x.endswith("Adagrad") for x in names]
    return {*np.concatenate(values).tolist(), int(path.rpartition("-")[2])}


def by_a_saver(target, folder, train):
    saver = tf.train.Saver()
    with tf.Session(target) as session:
        while True:
            yield saver.save(session, f"{folder}/model", tf.train.get_global_step())


def by_a_hook(target, folder, train):
    hooks = [tf.train.CheckpointSaverHook(folder, save_steps=1)]
    with tf.train.MonitoredTrainingSession(target, False, hooks=hooks) as session:
        while True:
            session.run(train)
            yield tf.train.latest_checkpoint(folder)


def by_a_supervisor(target, folder, train):
    saver = tf.train.Saver(max_to_keep=None)
    options = {"init_op": tf.no_op(), "saver": saver, "save_model_secs": 0.01}
    supervisor = tf.train.Supervisor(logdir=folder, **options)
    with supervisor.managed_session(target) as session:
        while True:
            last = tf.train.latest_checkpoint(folder)
            while (path := tf.train.latest_checkpoint(folder)) == last:
                session.run(train)
            yield path


@pytest.fixture(scope="module")
def cluster():
    cluster = tasks.new_cluster(ps=2, worker=3)
    servers = [tasks.start(cluster, "ps", index) for index in range(2)]
    yield cluster
    tasks.kill(*servers)


def test_each_checkpoint_is_of_one_step(cluster, tmp_path):
    target = tf.train.Server(cluster, "worker", 0).target
    model(0)
    tf.Session(target).run(tf.global_variables_initializer())
    workers = [
        tasks.start(cluster, "worker", n, WORKER.format(index=n), stdout=subprocess.PIPE)
        for n in (1, 2)
    ]
    try:
        assert [worker.stdout.readline() for worker in workers] == ["training\n"] * 2
        for saving in (by_a_saver, by_a_hook, by_a_supervisor):
            with tf.Graph().as_default():
                folder = tmp_path / saving.__name__
                paths = saving(target, str(folder), model(0))
                found = [counts(next(paths)) for _ in range(SAVES)]
                paths.close()
            assert all(len(x) == 1 for x in found), (saving.__name__, found)
            assert len(set.union(*found)) > SAVES / 3
    finally:
        tasks.kill(*workers)


def test_a_checkpoint_among_scheduled_functions(eager, cluster, tmp_path):
    cluster = cluster | tasks.new_cluster(worker=2)
    workers = [tasks.start(cluster, "worker", index) for index in range(2)]
    try:
        spec = tf2.train.ClusterSpec(cluster)
        resolver = tf2.distribute.cluster_resolver.SimpleClusterResolver(spec)
        strategy = tf2.distribute.ParameterServerStrategy(resolver)
        coordinator = tf2.distribute.coordinator.ClusterCoordinator(strategy)
        with strategy.scope():
            first, second = tf2.Variable(0), tf2.Variable(0)
        step = tf2.function(lambda: [first.assign_add(1), second.assign_add(1)])
        checkpoint, found = tf2.train.Checkpoint(first=first, second=second), []
        for _ in range(SAVES):
            scheduled = [coordinator.schedule(step) for _ in range(10)]
            scheduled[0].fetch()
            reader = tf2.train.load_checkpoint(checkpoint.write(tmp_path / "model"))
            keys = (f"{name}/.ATTRIBUTES/VARIABLE_VALUE" for name in ("first", "second"))
            found.append({reader.get_tensor(key) for key in keys})
        coordinator.join()
    finally:
        tasks.kill(*workers)
    assert all(len(x) == 1 for x in found), found
