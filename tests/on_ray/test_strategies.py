"""MultiWorkerMirroredStrategy, with a process for each worker."""

import json
import os
import subprocess
import sys

import numpy as np

import headrace as tf
from tests import worker_programs
from tests.on_ray import tasks

WORKER = """
import os, signal
import headrace as tf
from tests import worker_programs

strategy = tf.distribute.MultiWorkerMirroredStrategy()
for _ in range(2):
    print(worker_programs.train(strategy, width=30_000).tobytes().hex(), flush=True)
os.environ["HEADRACE_CLUSTER_WAIT"] = "5"
if strategy.cluster_resolver.task_id == {victim}:
    os.kill(os.getpid(), signal.{signal})
for _ in range(2):
    try:
        strategy.reduce("SUM", 1, None)
    except tf.errors.UnavailableError as error:
        print(repr(error.message), flush=True)
"""


def start(count, **fields):
    cluster = tasks.new_cluster(worker=count)
    return [
        subprocess.Popen(
            [sys.executable, "-c", WORKER.format(**fields)],
            env=os.environ | {"TF_CONFIG": json.dumps({"cluster": cluster, "task": task})},
            stdout=subprocess.PIPE,
            text=True,
        )
        for task in ({"type": "worker", "index": index} for index in range(count))
    ]


def test_workers_hold_the_same_bits_and_name_the_one_that_dies(eager):
    workers = start(3, victim=2, signal="SIGKILL")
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
