"""How much faster several one-core workers train the `cnn` workload than one does.

    python benchmarks/scaling.py [--workers 2] [--steps 100] [--rounds 3]

Worker n is pinned to the nth core. It is timed with the workload's batch on each worker, and with
that batch shared out among them. Workers that train apart, and exchange nothing, show the most that
the machine allows, since its cores may share a cache or arithmetic units. Everything listens on
loopback alone.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import time

import specs
from engines import free_address

import headrace as tf

WARM_UP = 10


def make_step(strategy, rows):
    weights, (images, labels) = specs.cnn()
    x, y = tf.constant(images[:rows]), tf.constant(labels[:rows])
    with strategy.scope():
        variables = [tf.Variable(array) for array in weights]
        optimizer = tf.compat.v1.train.AdamOptimizer(specs.ADAM_RATE)

    def replica_step(x, y):
        k1, b1, k2, b2, w3, b3, w4, b4 = variables
        with tf.GradientTape() as tape:
            for k, b in ((k1, b1), (k2, b2)):
                x = tf.nn.relu(tf.nn.bias_add(tf.nn.conv2d(x, k, 1, "SAME"), b))
                x = tf.nn.max_pool2d(x, 2, 2, "VALID")
            x = tf.nn.relu(tf.matmul(tf.reshape(x, [-1, 7 * 7 * 64]), w3) + b3)
            losses = tf.nn.sparse_softmax_cross_entropy_with_logits(y, tf.matmul(x, w4) + b4)
            loss = tf.nn.compute_average_loss(losses)
        optimizer.apply_gradients(zip(tape.gradient(loss, variables), variables, strict=True))
        return loss

    step = tf.function(
        lambda x, y: strategy.reduce("SUM", strategy.run(replica_step, (x, y)), None)
    )
    return lambda: float(step(x, y))


def work(core, steps, batches):
    """Prints the mean seconds of a step, for each size of this worker's batch."""
    allowed = os.sched_getaffinity(0)
    strategy = tf.distribute.MultiWorkerMirroredStrategy()  # Ray's own processes are not pinned.
    for thread in os.listdir("/proc/self/task"):
        os.sched_setaffinity(int(thread), {sorted(allowed)[core]})
    seconds = []
    for rows in batches:
        step = make_step(strategy, rows)
        for _ in range(WARM_UP):
            step()
        start = time.perf_counter()
        for _ in range(steps):
            step()
        seconds.append((time.perf_counter() - start) / steps)
    print(json.dumps(seconds))


def measure(count, steps, batches, apart=False):
    cluster, workers = {"worker": [free_address() for _ in range(count)]}, []
    for index in range(count):
        config = {"cluster": cluster, "task": {"type": "worker", "index": index}}
        command = [sys.executable, __file__, "--work", json.dumps([index, steps, batches])]
        environment = os.environ | {"TF_CONFIG": json.dumps({} if apart else config)}
        workers.append(subprocess.Popen(command, env=environment, stdout=subprocess.PIPE))
    outputs = [worker.communicate()[0] for worker in workers]
    if any(worker.returncode for worker in workers):
        sys.exit("A worker failed.")
    return [max(column) for column in zip(*map(json.loads, outputs), strict=True)]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--steps", type=int, default=100)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--work", type=json.loads, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.work:
        return work(*options.work)
    count, batch = options.workers, len(specs.cnn()[1][1])
    if not 2 <= count <= len(os.sched_getaffinity(0)):
        parser.error("--workers must be from 2 to the number of cores")
    runs = [
        (1, batch, ""),
        (count, batch, ""),
        (count, batch // count, ""),
        (count, batch, " apart"),
    ]
    rounds = [
        measure(1, options.steps, [batch])
        + measure(count, options.steps, [batch, batch // count])
        + measure(count, options.steps, [batch], apart=True)
        for _ in range(options.rounds)
    ]
    medians = list(map(statistics.median, zip(*rounds, strict=True)))
    print(
        "| Workers | Batch on each | Step (ms) | Examples a second | Speed |\n|---|---|---|---|---|"
    )
    for (workers, rows, how), seconds in zip(runs, medians, strict=True):
        rate = workers * rows / seconds
        speed = rate * medians[0] / batch
        print(f"| {workers}{how} | {rows} | {seconds * 1e3:.1f} | {rate:,.0f} | {speed:.2f} |")


if __name__ == "__main__":
    main()
