"""MultiWorkerMirroredStrategy, with threads for workers. tests/on_ray has real processes."""

import json
import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import headrace as tf
from headrace._src.distribute.meeting import Meeting
from headrace._src.distribute.strategies import exchange, peers
from tests import worker_programs

distribute, Policy = tf.distribute, tf.data.experimental.AutoShardPolicy
pytestmark = pytest.mark.usefixtures("eager")


class ThreadPeers:
    def __init__(self, meeting, count, index):
        self.meeting, self.count, self.index, self.rounds = meeting, count, index, -1
        self.seeds = random.Random(self.swap([index] * count)[0])

    def swap(self, messages):
        self.rounds += 1
        return self.meeting.swap(str(self.index), f"worker {self.index}", self.index, messages)


@pytest.fixture
def on_workers(monkeypatch):
    def run(count, program):
        meeting = Meeting()
        monkeypatch.setattr(peers.Peers, "of", lambda _, __, x: ThreadPeers(meeting, count, x[1]))
        cluster = tf.train.ClusterSpec({"worker": [f"localhost:{n + 1}" for n in range(count)]})

        def work(index):
            resolver = distribute.cluster_resolver.SimpleClusterResolver(
                cluster, task_type="worker", task_id=index
            )
            try:
                return program(distribute.MultiWorkerMirroredStrategy(resolver))
            finally:
                meeting.leave(str(index), "has exited.")

        with ThreadPoolExecutor(count) as pool:
            futures = [pool.submit(work, index) for index in range(count)]
        futures.sort(key=lambda x: isinstance(x.exception(), tf.errors.UnavailableError))
        return [future.result() for future in futures]

    return run


def index_of(strategy):
    return strategy.cluster_resolver.task_id


@pytest.mark.parametrize(("count", "shared_out"), [(2, 1), (3, 1), (3, 1 << 20)])
def test_workers_train_as_one_does(on_workers, monkeypatch, count, shared_out):
    monkeypatch.setattr(exchange, "_SHARED_OUT_BYTES", shared_out)
    first, *others = on_workers(count, worker_programs.train)
    assert all(first.tobytes() == other.tobytes() for other in others)
    alone = worker_programs.train(distribute.get_strategy())
    np.testing.assert_allclose(first, alone, rtol=1e-4, atol=1e-6)


def test_a_step_makes_one_exchange(on_workers):
    def rounds(strategy):
        worker_programs.train(strategy)
        return strategy.extended._replicas.workers.rounds

    variables, slots, steps = 3, 2, 4
    assert on_workers(2, rounds) == [variables + slots + steps] * 2


def test_sums_are_in_the_order_of_workers_and_wait_for_their_inputs(on_workers):
    def program(strategy):
        own = tf.constant([1e8, 1.0, -1e8][index_of(strategy)])

        @tf.function
        def chain(x):
            count = strategy.reduce("SUM", 1.0, None)
            scaled = strategy.reduce("MEAN", count * 2, None)
            return strategy.reduce("SUM", x, None), scaled, strategy.gather(x[None], 0)

        results = [x.numpy().tolist() for x in chain(own)]
        assert chain.get_concrete_function(own).graph.as_graph_def().node
        return results, strategy.extended._replicas.workers.rounds

    assert on_workers(3, program) == [([0, 6, [1e8, 1, -1e8]], 2)] * 3


def test_a_metric_is_saved_whole(on_workers, tmp_path):
    def program(strategy):
        with strategy.scope():
            seen = tf.Variable(0, False, synchronization=3, aggregation=tf.VariableAggregation.SUM)
        strategy.run(lambda: seen.assign_add(index_of(strategy) + 1))
        path = tf.train.Checkpoint(seen=seen).write(tmp_path / str(index_of(strategy)))
        tf.train.Checkpoint(seen=seen).read(path)
        return int(seen.values[0]), int(seen)

    assert on_workers(2, program) == [(2, 3), (1, 3)]


def test_the_chief_can_save_alone(on_workers, tmp_path):
    def program(strategy):
        with strategy.scope():
            checkpoint = tf.train.Checkpoint(w=tf.Variable(index_of(strategy) + 1))
            path = None if index_of(strategy) else checkpoint.save(tmp_path / "model")
        return path and tf.train.load_variable(path, "w/.ATTRIBUTES/VARIABLE_VALUE")

    assert on_workers(2, program) == [1, None]


def elements(make, policy=Policy.AUTO):
    def program(strategy):
        options = tf.data.Options()
        options.experimental_distribute.auto_shard_policy = policy
        data = strategy.experimental_distribute_dataset(make().with_options(options))
        return [x.numpy().tolist() for x in data]

    return program


def test_an_unseeded_shuffle_gives_each_row_to_one_worker(on_workers):
    def program(strategy):
        data = strategy.experimental_distribute_dataset(
            tf.data.Dataset.range(40).shuffle(40).batch(8)
        )
        return [np.concatenate(list(data)) for _ in range(2)]

    first, second = np.concatenate(on_workers(2, program), 1).tolist()
    assert first != second and sorted(first) == sorted(second) == list(range(40))


def test_sharding_by_data_and_not_at_all(on_workers):
    def make():
        return tf.data.Dataset.range(5).batch(4)

    assert on_workers(2, elements(make)) == [[[0, 1], [4]], [[2, 3], []]]
    assert on_workers(2, elements(make, Policy.OFF)) == [[[0, 1], [2, 3], [4]]] * 2
    singles = elements(lambda: tf.data.Dataset.range(1).batch(1), Policy.OFF)
    assert on_workers(2, singles) == [[[0]]] * 2
    odd = elements(lambda: tf.data.Dataset.range(3).batch(3, drop_remainder=True), Policy.OFF)
    assert on_workers(2, odd) == [[[0, 1], [2]], [[0], [1, 2]]]
    with pytest.raises(tf.errors.NotFoundError, match="reads files"):
        on_workers(2, elements(make, Policy.FILE))


def test_sharding_by_file(on_workers, tmp_path):
    paths = [tmp_path / name for name in "abc"]
    for path, text in zip(paths, ("0\n1\n", "2\n", "3\n"), strict=True):
        path.write_text(text)

    def numbers(lines):
        return lines.map(lambda x: tf.strings.to_number(x, tf.int32)).batch(4)

    def listed():
        names = tf.data.Dataset.list_files(str(tmp_path / "*"))
        return numbers(names.interleave(tf.data.TextLineDataset, 2))

    direct = elements(lambda: numbers(tf.data.TextLineDataset(paths)))
    assert on_workers(2, direct) == [[[0, 1], [3]], [[2], []]]
    assert [sorted(np.concatenate(x)) for x in on_workers(2, elements(listed))] == [[0, 1, 3], [2]]
    with pytest.raises(tf.errors.InvalidArgumentError, match="3 files among 4 workers"):
        on_workers(4, direct)


def test_a_traced_loop_goes_on_until_all_workers_have_run_out(on_workers):
    def program(strategy):
        data = strategy.distribute_datasets_from_function(
            lambda context: tf.data.Dataset.range(1 + 4 * context.input_pipeline_id).batch(2)
        )

        @tf.function
        def total():
            result = tf.constant(0, tf.int64)
            for batch in data:
                result += strategy.reduce("SUM", batch + 1, 0)
            return result

        return int(total())

    assert on_workers(2, program) == [16, 16]


def test_workers_that_disagree_or_leave(on_workers):
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"worker 1 for .*float32 \(2,\)"):
        on_workers(2, lambda s: s.reduce("SUM", tf.ones(index_of(s) + 1), None))
    with pytest.raises(tf.errors.UnavailableError, match="worker 1 has exited"):
        on_workers(2, lambda s: [s.reduce("SUM", 1, None) for _ in range(2 - index_of(s))])


def test_tf_config(monkeypatch):
    monkeypatch.delenv("TF_CONFIG", raising=False)
    assert distribute.MultiWorkerMirroredStrategy().num_replicas_in_sync == 1
    cluster = {"chief": ["localhost:1"], "worker": ["localhost:2"]}
    config = {"cluster": cluster, "task": {"type": "worker", "index": 0}, "rpc_layer": "grpc"}
    monkeypatch.setenv("TF_CONFIG", json.dumps(config))
    resolver = distribute.cluster_resolver.TFConfigClusterResolver()
    assert (resolver.task_type, resolver.task_id) == ("worker", 0)
    assert (resolver.cluster_spec().as_dict(), resolver.master()) == (cluster, "grpc://localhost:2")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("{'cluster': {}}", "TF_CONFIG is malformed: Expecting property"),
        ("[]", "must be objects"),
        ('{"cluster": {"worker": "localhost:1"}}', "malformed: The tasks of 'worker'"),
        ('{"task": {"index": -1}}', "whole number"),
        ('{"cluster": {"worker": ["localhost:1"]}}', "its type is None"),
        (
            '{"cluster": {"worker": ["localhost:1"]}, "task": {"type": "worker", "index": 1}}',
            "no task 1",
        ),
    ],
)
def test_a_malformed_tf_config(monkeypatch, text, words):
    monkeypatch.setenv("TF_CONFIG", text)
    with pytest.raises(ValueError, match=words):
        distribute.MultiWorkerMirroredStrategy()
