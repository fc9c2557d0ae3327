"""A coordinator's queue, with stand-ins for workers. tests/on_ray has real ones."""

import threading
import types

import pytest

import headrace as tf
from headrace._src.distribute.strategies.dispatching import Dispatcher, WorkerLostError

partitioners = tf.distribute.experimental.partitioners


class Worker:
    name = "worker"

    def __init__(self, is_up=lambda: True):
        self.connect = is_up

    def run(self, call):
        return call(self)


def test_a_lost_workers_call_is_run_by_another():
    lost = threading.Event()
    first, second = Worker(lambda: not lost.is_set()), Worker(lost.is_set)

    def call(worker):
        if worker is first:
            lost.set()
            raise WorkerLostError("The first")
        return "second"

    dispatcher = Dispatcher([first, second])
    assert dispatcher.add(call).fetch() == "second"
    assert lost.is_set() and dispatcher.done()
    dispatcher.close(5)


def test_an_error_cancels_the_queue_and_is_raised_once():
    dispatcher, release = Dispatcher([Worker()]), threading.Event()
    dispatcher.add(lambda _: release.wait() and {}["missing"])
    waiting = dispatcher.add(lambda _: 1)
    assert not dispatcher.done()
    release.set()
    with pytest.raises(KeyError, match="missing"):
        dispatcher.join()
    with pytest.raises(tf.errors.CancelledError, match="earlier one failed"):
        waiting.fetch()
    assert dispatcher.add(lambda _: 2).fetch() == 2
    dispatcher.close(5)


@pytest.mark.parametrize(
    ("partitioner", "count"),
    [
        (partitioners.FixedShardsPartitioner(20), 6),
        (partitioners.MinSizePartitioner(4, max_shards=2), 2),
        (partitioners.MaxSizePartitioner(8), 3),
    ],
)
def test_partitioners(partitioner, count):
    assert partitioner(tf.TensorShape([6, 1]), tf.float32) == [count, 1]


def test_a_cluster_needs_both_jobs():
    cluster = tf.train.ClusterSpec({"worker": ["localhost:1"]})
    with pytest.raises(ValueError, match="'ps' job"):
        tf.distribute.ParameterServerStrategy(
            tf.distribute.cluster_resolver.SimpleClusterResolver(cluster)
        )


def test_calls_that_no_worker_takes_fail_after_the_wait(monkeypatch):
    monkeypatch.setenv("HEADRACE_CLUSTER_WAIT", "0")
    absent = types.SimpleNamespace(name="/job:worker/task:0", connect=lambda: False)
    dispatcher = Dispatcher([absent])
    value = dispatcher.add(print)
    with pytest.raises(tf.errors.UnavailableError, match="any of the workers, /job:worker/task:0"):
        dispatcher.join()
    with pytest.raises(tf.errors.CancelledError, match="no worker answers"):
        value.fetch()
    dispatcher.close(0)
