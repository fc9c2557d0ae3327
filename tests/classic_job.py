"""A synchronous job as a TF1 programmer would write it, with nothing in it for recovery.

It has two shards, dropout, a shuffled dataset, a local variable and Adam. The update on the server
with the table is interpreted, and the other stages are compiled.
"""

import argparse
import time

import numpy as np

import headrace.compat.v1 as tf


def model(index, required, workers):
    """The global step, the training op and the optimizer."""
    rows = np.random.default_rng(index).normal(size=(40, 6)).astype(np.float32)
    numbered = tf.data.Dataset.from_tensor_slices((rows, np.arange(40) % 10))
    noisy = numbered.map(lambda x, n: (tf.tanh(x + tf.random.normal([6])), n))
    batches = noisy.shuffle(16).repeat().batch(4).prefetch(2)
    x, ids = tf.data.make_one_shot_iterator(batches).get_next()
    step = tf.train.get_or_create_global_step()
    halves = tf.fixed_size_partitioner(2)
    first = tf.get_variable("first", [6, 8], partitioner=halves)
    table, second = tf.get_variable("table", [10, 1]), tf.get_variable("second", [8, 1])
    with tf.device(f"/job:worker/task:{index}"):
        seen = tf.Variable(0.0, False, [tf.GraphKeys.LOCAL_VARIABLES], name="seen")
    hidden = tf.nn.dropout(tf.tanh(tf.matmul(x, first)), rate=0.3)
    target = tf.reduce_sum(x, 1, True) + tf.sin(seen.assign_add(1.0))
    loss = tf.reduce_mean((hidden @ second + tf.nn.embedding_lookup(table, ids) - target) ** 2)
    tf.summary.scalar("loss", loss)
    optimizer = tf.train.SyncReplicasOptimizer(tf.train.AdamOptimizer(0.05), required, workers)
    return step, optimizer.minimize(loss, step), optimizer


def main():
    parser = argparse.ArgumentParser()
    for flag in ("job_name", "ps_hosts", "worker_hosts", "folder"):
        parser.add_argument(f"--{flag}")
    for flag in ("task_index", "steps"):
        parser.add_argument(f"--{flag}", type=int)
    flags = parser.parse_args()
    hosts = {"ps": flags.ps_hosts.split(","), "worker": flags.worker_hosts.split(",")}
    cluster, index = tf.train.ClusterSpec(hosts), flags.task_index
    server = tf.train.Server(cluster, flags.job_name, index)
    if flags.job_name == "ps":
        server.join()
    tf.disable_v2_behavior()
    tf.set_random_seed(7 + index)
    worker, count = f"/job:worker/task:{index}", len(hosts["worker"])
    with tf.device(tf.train.replica_device_setter(cluster=cluster, worker_device=worker)):
        step, train, optimizer = model(index, count, count)
    hooks = [
        optimizer.make_session_run_hook(index == 0),
        tf.train.StopAtStepHook(None, flags.steps),
    ]
    options = {"hooks": hooks, "save_checkpoint_steps": 7, "save_summaries_steps": 5}
    with tf.train.MonitoredTrainingSession(server.target, index == 0, flags.folder, **options) as s:
        while not s.should_stop():
            print("step", s.run([train, step])[1], flush=True)
            time.sleep(0.01)


if __name__ == "__main__":
    main()
