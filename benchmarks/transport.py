"""Time a worker's steps against a parameter server on loopback, in headrace and in TensorFlow.

A dense step pulls a variable, computes an update from it on the worker, and pushes that. A sparse
step trains 256 rows of a table with 64 columns. Each task is a process. The engines take turns, and
a figure is the median step of the best round, in milliseconds. TensorFlow runs under the
interpreter that TENSORFLOW_PYTHON names, or else under this one.
"""

import argparse
import importlib
import json
import statistics
import subprocess
import sys
import time

import numpy as np
from engines import ENGINES, best_figures, free_address

ROW = "{:<32} {:>10} {:>11} {:>8}"
SIZES = {"4 B": 4, "1 MB": 10**6, "100 MB": 10**8}
TABLE_ROWS = (10_000, 1_000_000)
MODEL_MB, COMPUTE_MS, SERVERS = 100, 1000, (1, 10, 100)
WARM_SECONDS, TIMED_SECONDS = 1.5, 2.0


def load(engine):
    tf = importlib.import_module(engine).compat.v1
    tf.disable_v2_behavior()
    return tf


def dense_step(tf, size):
    with tf.device("/job:ps"):
        weights = tf.Variable(tf.ones([size // 4]), name=f"dense_{size}")
    with tf.device("/job:worker"):
        update = weights * tf.placeholder_with_default(1e-6, [])
    return weights.assign_add(update).op, dict


def sparse_step(tf, rows):
    with tf.device("/job:ps"):
        table = tf.Variable(tf.ones([rows, 64]), name=f"table_{rows}")
    with tf.device("/job:worker"):
        ids, rng = tf.placeholder(tf.int32, [256]), np.random.default_rng(0)
        loss = tf.reduce_sum(tf.nn.embedding_lookup(table, ids) ** 2)
        train = tf.train.GradientDescentOptimizer(1e-3).minimize(loss)
    return train, lambda: {ids: rng.integers(rows, size=256)}


def median_milliseconds(tf, target, build, size):
    with tf.Graph().as_default(), tf.Session(target) as session:
        step, feeds = build(tf, size)
        session.run(tf.global_variables_initializer())
        for seconds in (WARM_SECONDS, TIMED_SECONDS):
            times = []
            while sum(times) < seconds or len(times) < 5:
                fed, start = feeds(), time.perf_counter()
                session.run(step, fed)
                times.append(time.perf_counter() - start)
    return 1000 * statistics.median(times)


def measure(engine):
    cluster = {"ps": [free_address()], "worker": [free_address()]}
    command = [sys.executable, __file__, "--only", engine, "--serve", json.dumps(cluster)]
    cases = {f"pull and push {name}": (dense_step, size) for name, size in SIZES.items()}
    cases |= {f"sparse, {rows:,} rows": (sparse_step, rows) for rows in TABLE_ROWS}
    with subprocess.Popen(command) as server:
        try:
            tf = load(engine)
            worker = tf.train.Server(cluster, "worker")
            return {name: median_milliseconds(tf, worker.target, *x) for name, x in cases.items()}
        finally:
            server.kill()


def print_model(milliseconds):
    """A synchronous step, if each server takes a + b * bytes for each worker, one after another."""
    sizes = np.array(list(SIZES.values())) / 1e6
    times = np.array([milliseconds[f"pull and push {name}"] for name in SIZES])
    slope, fixed = np.polyfit(sizes, times, 1, w=1 / times)
    print(f"\nA model, not a measurement: {fixed:.2f} ms + {slope:.2f} ms a MB for each worker.")
    print(f"Milliseconds a step, with {MODEL_MB} MB of weights and {COMPUTE_MS} ms of computing:")
    print("workers", *(f"{count:>4} servers" for count in SERVERS))
    for workers in (1, 10, 100, 1000):
        steps = (COMPUTE_MS + workers * (fixed + slope * MODEL_MB / count) for count in SERVERS)
        print(f"{workers:>7}", *(f"{step:>12,.0f}" for step in steps))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3, help="default: %(default)s")
    parser.add_argument("--only", choices=ENGINES, help="print one engine's figures as JSON")
    parser.add_argument("--serve", type=json.loads, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.serve:
        load(options.only).train.Server(options.serve, "ps").join()
    if options.only:
        print(json.dumps(measure(options.only)))
        return
    if options.rounds < 1:
        parser.error(f"--rounds must be at least 1, but is {options.rounds}")
    figures = best_figures(__file__, options.rounds)
    print(ROW.format("milliseconds a step", *ENGINES, "ratio"))
    for name, (ours, theirs) in figures.items():
        print(ROW.format(name, f"{ours:,.2f}", f"{theirs:,.2f}", f"{theirs / ours:.2f}x"))
    print_model({name: ours for name, (ours, _) in figures.items()})


if __name__ == "__main__":
    main()
