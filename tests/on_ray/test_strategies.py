"""MultiWorkerMirroredStrategy, with a process for each worker."""

import gc
import json
import os
import subprocess
import sys
import weakref

import numpy as np
import pytest

import headrace as tf
from tests import worker_programs
from tests.on_ray import tasks

WORKER = """
import os, signal
import headrace as tf
from tests import worker_programs

strategy = tf.distribute.MultiWorkerMirroredStrategy()
for _ in ("in windows", "in Ray's object store, as between machines"):
    print(worker_programs.train(strategy, width=30_000).tobytes().hex(), flush=True)
    strategy.extended._replicas.workers._is_near = False
if strategy.cluster_resolver.task_id == 2:
    os.kill(os.getpid(), signal.SIGKILL)
for _ in range(2):
    try:
        strategy.reduce("SUM", 1, None)
    except tf.errors.UnavailableError as error:
        print(repr(error.message), flush=True)
"""


def start(count):
    cluster = tasks.new_cluster(worker=count)
    return [
        subprocess.Popen(
            [sys.executable, "-c", WORKER],
            env=os.environ | {"TF_CONFIG": json.dumps({"cluster": cluster, "task": task})},
            stdout=subprocess.PIPE,
            text=True,
        )
        for task in ({"type": "worker", "index": index} for index in range(count))
    ]


def test_workers_hold_the_same_bits_and_name_the_one_that_dies(eager):
    workers = start(3)
    try:
        results = {worker.stdout.readline() for _ in range(2) for worker in workers}
        complaints = [worker.stdout.readline() for worker in workers[:2] for _ in range(2)]
        assert [worker.wait(60) for worker in workers] == [0, 0, -9]
    finally:
        tasks.kill(*workers)
    assert len(results) == 1
    alone = worker_programs.train(tf.distribute.get_strategy(), width=30_000)
    together = np.frombuffer(bytes.fromhex(results.pop()), alone.dtype)
    np.testing.assert_allclose(together, alone, rtol=1e-3, atol=1e-5)
    assert all("/job:worker/replica:0/task:2 has died" in line for line in complaints), complaints


def test_parameter_servers_and_a_worker_that_dies(eager, tmp_path):
    cluster = tasks.new_cluster(ps=2, worker=2)
    servers = [tasks.start(cluster, job, index) for job in cluster for index in range(2)]
    try:
        resolver = tf.distribute.cluster_resolver.SimpleClusterResolver(
            tf.train.ClusterSpec(cluster)
        )
        halves = tf.distribute.experimental.partitioners.FixedShardsPartitioner(2)
        strategy = tf.distribute.ParameterServerStrategy(resolver, halves)
        coordinator = tf.distribute.coordinator.ClusterCoordinator(strategy)
        with strategy.scope():
            model = Model()
        optimizer = check_training(coordinator, model, lambda: tasks.kill(servers[-1]))
        check_functions_are_freed(coordinator, model)
        check_files(model, tmp_path)
        check_restored_slots(optimizer, model.table.variables[1], tmp_path)
        check_errors(coordinator, model, lambda: tasks.kill(servers[0]))
    finally:
        tasks.kill(*servers)


class Model(tf.Module):
    def __init__(self):
        self.table = tf.Variable(tf.zeros([4, 2]))
        self.steps = tf.Variable(0, trainable=False)

    @tf.function(input_signature=[tf.TensorSpec([None], tf.int64)])
    def __call__(self, ids):
        return tf.nn.embedding_lookup(self.table, ids)


def check_training(coordinator, model, kill_a_worker):
    optimizer = tf.compat.v1.train.AdagradOptimizer(2.0)

    def replica_step(ids):
        with tf.GradientTape() as tape:
            rows = tf.nn.embedding_lookup(model.table, ids)
            loss = tf.reduce_sum((rows - tf.cast(ids[:, None], tf.float32)) ** 2)
        shards = model.trainable_variables
        optimizer.apply_gradients(zip(tape.gradient(loss, shards), shards, strict=True))
        model.steps.assign_add(1)
        return loss

    step = tf.function(lambda it: coordinator.strategy.run(replica_step, [next(it)]))
    data = coordinator.create_per_worker_dataset(lambda: tf.data.Dataset.range(4).repeat().batch(4))
    iterator = iter(data)
    assert coordinator.schedule(step, [iterator]).fetch() == 28
    for _ in range(2):
        losses = [coordinator.schedule(step, [iterator]) for _ in range(20)]
        coordinator.join()
        kill_a_worker()
    assert coordinator.done() and coordinator.fetch({"last": losses[-1]})["last"] < 1e-3
    assert model.steps.numpy() in (41, 42)
    assert [x.device for x in model.table.variables] == [
        f"/job:ps/replica:0/task:{n}/device:CPU:0" for n in range(2)
    ]
    np.testing.assert_allclose(model([3, 1]), [[3, 3], [1, 1]], atol=0.01)
    return optimizer


def check_functions_are_freed(coordinator, model):
    graphs = weakref.WeakSet()
    for _ in range(4):
        step = tf.function(lambda: model.steps + tf.random.uniform([], 1, 2, tf.int32))
        assert coordinator.schedule(step).fetch() == model.steps.numpy() + 1
        graphs.update(trace.graph for trace in step._traces_made())
        gc.collect()
    assert len(graphs) <= 2


def check_restored_slots(optimizer, shard, folder):
    fresh = tf.compat.v1.train.AdagradOptimizer(2.0)
    path = tf.train.Checkpoint(shard=shard, optimizer=optimizer).write(folder / "slots")
    tf.train.Checkpoint(shard=shard, optimizer=fresh).read(path).assert_consumed()
    old, new = (x.get_slot(shard, "accumulator") for x in (optimizer, fresh))
    assert (new.device, new.numpy().tolist()) == (shard.device, old.numpy().tolist())


def check_files(model, folder):
    trained, alone = model.table.numpy(), Model()
    path = tf.train.Checkpoint(model=model).write(folder / "checkpoint")
    tf.saved_model.save(model, folder / "model")
    model.table.assign(tf.zeros([4, 2]))
    model.steps.assign_add(100)
    for target in (model, alone):
        tf.train.Checkpoint(model=target).read(path).assert_consumed()
        assert target.table.numpy().tolist() == trained.tolist() and target.steps < 100
    assert tf.saved_model.load(folder / "model")([2]).numpy().tolist() == trained[2:3].tolist()


def check_errors(coordinator, model, kill_a_server):
    look_up = tf.function(lambda ids: tf.gather(model.table.variables[0], ids))
    failed = coordinator.schedule(look_up, [tf.constant([9])])
    for wait in (failed.fetch, coordinator.join):
        with pytest.raises(tf.errors.InvalidArgumentError):
            wait()
    assert coordinator.schedule(look_up, [tf.constant([0])]).fetch().shape == (1, 2)
    kill_a_server()
    with pytest.raises(tf.errors.UnavailableError, match="/job:ps/replica:0/task:0"):
        for _ in range(1000):  # Its actor outlives it for an instant.
            coordinator.schedule(look_up, [tf.constant([0])]).fetch()
