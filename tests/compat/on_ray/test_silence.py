"""Tasks that freeze, and tasks that exit as soon as they are told to."""

import contextlib
import os
import signal

import pytest

import headrace as tf2
import headrace.compat.v1 as tf
from tests.on_ray import jobs, tasks

QUITTER = """
    with tf.device("/job:ps"):
        tf.Session(server.target).run(tf.FIFOQueue(1, tf.int32, shared_name="done").dequeue())
"""


def actors():
    return {pid for pid, command in jobs.processes().items() if "ray::TaskActor" in command}


@contextlib.contextmanager
def frozen(pids):
    assert pids
    for pid in pids:
        os.kill(pid, signal.SIGSTOP)
    try:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("HEADRACE_CLUSTER_WAIT", "4")
            yield
    finally:
        for pid in pids:
            os.kill(pid, signal.SIGCONT)


@pytest.fixture(scope="module")
def own():
    """A cluster, and the target of its task in this process."""
    cluster = tasks.new_cluster(chief=1, ps=1, worker=2)
    return cluster, tf.train.Server(cluster, "chief", 0).target


def test_a_frozen_server_is_named_and_a_busy_one_is_waited_for(own, caplog, monkeypatch):
    cluster, target = own
    server = tasks.start(cluster, "ps", 0)
    try:
        with tf.device("/job:ps"):
            count, queue = tf.Variable(0), tf.FIFOQueue(1, tf.int32)
        session = tf.Session(target)
        session.run(count.initializer)
        with frozen(actors()), pytest.raises(tf.errors.UnavailableError, match="4 s for /job:ps"):
            session.run(count)
        assert "Waiting for /job:ps/replica:0/task:0 to answer" in caplog.text
        assert session.run(count) == 0
        monkeypatch.setenv("HEADRACE_CLUSTER_WAIT", "4")
        with pytest.raises(tf.errors.DeadlineExceededError):
            session.run(queue.dequeue(), options=tf.RunOptions(timeout_in_ms=9000))
    finally:
        tasks.kill(server)


def test_the_step_that_tells_a_server_to_exit_succeeds(own):
    cluster, target = own
    with tf.device("/job:ps"):
        tell = tf.FIFOQueue(1, tf.int32, shared_name="done").enqueue(1)
    for _ in range(3):
        with tasks.start(cluster, "ps", 0, QUITTER) as server:
            tf.Session(target).run(tell)
        assert server.returncode == 0


def test_a_frozen_workers_function_is_run_by_another_and_only_once(eager, own, caplog):
    cluster = own[0]
    processes = [tasks.start(cluster, "ps", 0)]
    try:
        spec = tf2.train.ClusterSpec(cluster)
        resolver = tf2.distribute.cluster_resolver.SimpleClusterResolver(spec)
        strategy = tf2.distribute.ParameterServerStrategy(resolver)
        with strategy.scope():
            count = tf2.Variable(0.0)
        others = actors()

        @tf2.function
        def step():
            with tf2.device("/job:worker"):
                one = tf2.random.uniform([], 1, 1)
            return count.assign_add(one)

        processes.append(tasks.start(cluster, "worker", 0))
        coordinator = tf2.distribute.coordinator.ClusterCoordinator(strategy)
        assert coordinator.schedule(step).fetch() == 1
        with frozen(actors() - others):
            late = coordinator.schedule(step)
            tasks.eventually(lambda: "task:0 is lost" in caplog.text)
            os.environ["HEADRACE_CLUSTER_WAIT"] = "120"
            processes.append(tasks.start(cluster, "worker", 1))
            assert late.fetch() == 2
        tasks.kill(processes.pop())
        assert coordinator.schedule(step).fetch() == 3
    finally:
        tasks.kill(*processes)
