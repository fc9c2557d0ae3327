"""`train_and_evaluate` in each task of a cluster."""

import json
import os
import subprocess
import sys

from tests.on_ray.tasks import kill, new_cluster

PROGRAM = """
import sys
import numpy as np
import headrace as tf

x = np.linspace(-1, 1, 32, dtype=np.float32)
batches = tf.estimator.inputs.numpy_input_fn({"x": x}, 3 * x + 1, 8, None, shuffle=True)
config = tf.estimator.RunConfig(sys.argv[1], save_checkpoints_steps=100)
columns = [tf.feature_column.numeric_column("x")]
model = tf.compat.v1.estimator.LinearRegressor(columns, config=config)
evaluation = tf.estimator.EvalSpec(batches, 4, start_delay_secs=0, throttle_secs=0)
outcome = tf.estimator.train_and_evaluate(model, tf.estimator.TrainSpec(batches, 400), evaluation)
print(outcome and outcome[0]["average_loss"])
"""


def test_a_chief_a_worker_a_server_and_an_evaluator(tmp_path):
    cluster = new_cluster(chief=1, worker=1, ps=1)

    def start(job):
        config = json.dumps({"cluster": cluster, "task": {"type": job, "index": 0}})
        command, variables = [sys.executable, "-c", PROGRAM, tmp_path], {"TF_CONFIG": config}
        return subprocess.Popen(command, env=os.environ | variables, stdout=subprocess.PIPE)

    tasks = {job: start(job) for job in ("chief", "worker", "evaluator", "ps")}
    try:
        said = [tasks[job].communicate(timeout=300)[0] for job in ("chief", "worker", "evaluator")]
    finally:
        kill(*tasks.values())
    assert said[:2] == [b"None\n"] * 2
    assert float(said[2]) < 0.01
    assert "/job:ps/task:0" in (tmp_path / "graph.pbtxt").read_text()
