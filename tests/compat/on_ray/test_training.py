"""A classic script, started once for each task."""

import json
import subprocess

import numpy as np
import pytest

from tests.on_ray import tasks

SCRIPT = """
    import json
    cluster, index, folder = {cluster!r}, {index}, {folder!r}
    worker = f"/job:worker/task:{{index}}"
    with tf.device(tf.train.replica_device_setter(cluster=cluster, worker_device=worker)):
        step = tf.train.get_or_create_global_step()
        halves, ones = tf.fixed_size_partitioner(2), tf.ones_initializer()
        table = tf.get_variable("table", [4], initializer=ones, partitioner=halves)
        scale = tf.get_variable("scale", initializer=1.0)
        rows = tf.nn.embedding_lookup(table, [index, 3], "div")
        loss = tf.reduce_sum(rows) * scale * (index + 1)
        optimizer = tf.train.SyncReplicasOptimizer(tf.train.GradientDescentOptimizer(1 / 64), 2)
        train = optimizer.minimize(loss, step)
        final = tf.train.FinalOpsHook([table.as_tensor(), scale])
    hooks = [optimizer.make_session_run_hook(index == 0), tf.train.StopAtStepHook(None, 5), final]
    steps = []
    options = dict(hooks=hooks, save_checkpoint_steps=1)
    with tf.train.MonitoredTrainingSession(server.target, index == 0, folder, **options) as session:
        while not session.should_stop():
            steps.append(int(session.run(train)))
            if index == 1 and len(steps) == 3:
                input("paused\\n")
    print(json.dumps([steps, [x.tolist() for x in final.final_ops_values]]))
"""


def trained_alone(steps):
    table, scale = np.ones(4), 1.0
    for _ in range(steps):
        pull = (table[0] + table[3] + 2 * (table[1] + table[3])) / 2
        table, scale = table - np.array([1, 2, 0, 1.5]) * scale / 64, scale - pull / 64
    return table, scale


@pytest.mark.parametrize("restarted", [None, 0, 1])
def test_synchronous_workers(restarted, tmp_path):
    cluster = tasks.new_cluster(ps=2, worker=2)
    servers = [tasks.start(cluster, "ps", index) for index in (0, 1)]
    scripts = {n: SCRIPT.format(cluster=cluster, index=n, folder=str(tmp_path)) for n in (1, 0)}
    workers = [
        tasks.start(cluster, "worker", n, script, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        for n, script in scripts.items()
    ]
    try:
        assert workers[0].stdout.readline() == "paused\n"
        if restarted is not None:
            tasks.kill(servers[restarted])
            servers[restarted] = tasks.start(cluster, "ps", restarted)
        outputs = [worker.communicate("\n", timeout=100)[0] for worker in workers]
    finally:
        tasks.kill(*servers, *workers)
    other, chief = (json.loads(output.splitlines()[-1]) for output in outputs)
    assert other[1] == chief[1]
    assert restarted is not None or other[0] == chief[0] == [1, 2, 3, 4, 5]
    for found, expected in zip(chief[1], trained_alone(5), strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-6)
    assert (tmp_path / "model.ckpt-5.index").exists()


ASYNCHRONOUS = """
    worker = "/job:worker/task:{index}"
    with tf.device(tf.train.replica_device_setter(1, worker_device=worker)):
        train = tf.train.get_or_create_global_step().assign_add(1)
    hooks = [tf.train.StopAtStepHook(2)]
    with tf.train.MonitoredTrainingSession(server.target, {index} == 0, hooks=hooks) as session:
        while not session.should_stop():
            print(session.run(train))
"""


def test_a_worker_that_starts_after_the_chief_has_gone():
    cluster = tasks.new_cluster(ps=1, worker=2)
    server = tasks.start(cluster, "ps", 0)
    try:
        for index, expected in enumerate(["1\n2\n", "3\n4\n"]):
            script = ASYNCHRONOUS.format(index=index)
            worker = tasks.start(cluster, "worker", index, script, stdout=subprocess.PIPE)
            assert worker.communicate(timeout=100)[0] == expected
    finally:
        tasks.kill(server)


SAVING = """
    worker, folder = "/job:worker/task:{index}", {folder!r}
    with tf.device(tf.train.replica_device_setter(2, worker_device=worker)):
        step, count = tf.train.get_or_create_global_step(), tf.Variable(0, name="count")
        train = [step.assign_add(1), count.assign_add(1)]
    options = dict(hooks=[tf.train.StopAtStepHook(None, 200)], save_checkpoint_steps=20)
    with tf.train.MonitoredTrainingSession(server.target, {index} == 0, folder, **options) as s:
        for _ in range(30):
            s.run(train)
        input("paused\\n")
        while not s.should_stop():
            last = s.run(train)
    print(last[0])
"""


def test_asynchronous_workers_outlive_a_server(tmp_path):
    cluster = tasks.new_cluster(ps=2, worker=2)
    servers = [tasks.start(cluster, "ps", index) for index in (0, 1)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    workers = [
        tasks.start(cluster, "worker", n, SAVING.format(index=n, folder=str(tmp_path)), **pipes)
        for n in (0, 1)
    ]
    try:
        assert [worker.stdout.readline() for worker in workers] == ["paused\n"] * 2
        tasks.kill(servers[1])
        servers[1] = tasks.start(cluster, "ps", 1)
        for worker in workers:
            print(file=worker.stdin, flush=True)
        steps = [int(worker.stdout.read()) for worker in workers]
    finally:
        tasks.kill(*servers, *workers)
    assert min(steps) >= 198
