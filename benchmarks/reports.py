"""What users of TensorFlow say is slow, measured on headrace alone, against what they ask for."""

import os
import signal
import statistics
import subprocess
import sys
import tempfile
import threading
import time

import numpy as np

import headrace as tf
import headrace.compat.v1 as v1


def seconds(function, *arguments):
    start = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start


def start_up():
    """The median of five new interpreters, from their start to their exit."""
    command = [sys.executable, "-c", "import headrace as tf; tf.constant(1.0) + 1"]
    return statistics.median(seconds(subprocess.check_call, command) for _ in range(5))


def small_step():
    with tf.Graph().as_default(), v1.Session() as session:
        x = v1.placeholder(tf.float32, [3, 3])
        arguments = x @ x, {x: np.eye(3, dtype=np.float32)}
        times = [seconds(session.run, *arguments) for _ in range(12_000)]
    return statistics.median(times[2000:])


def ctrl_c():
    def interrupt():
        sent.append(time.perf_counter())
        os.kill(os.getpid(), signal.SIGINT)

    sent = []
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with tf.Graph().as_default(), v1.Session() as session:
        item = v1.FIFOQueue(1, tf.int32).dequeue()
        threading.Timer(0.5, interrupt).start()
        try:
            session.run(item)
        except KeyboardInterrupt:
            return time.perf_counter() - sent[0]


def small_examples():
    """The first pass, with the making of the pipeline."""
    rows = np.arange(1_000_000, dtype=np.float32).reshape(-1, 10)
    features = {
        "x": tf.io.FixedLenFeature([10], tf.float32),
        "y": tf.io.FixedLenFeature([], tf.int64),
    }

    def read(path):
        parsed = tf.data.TFRecordDataset(path).map(
            lambda x: tf.io.parse_single_example(x, features)
        )
        batches.extend(parsed.batch(128).as_numpy_iterator())

    batches = []
    with tempfile.TemporaryDirectory() as folder:
        with tf.io.TFRecordWriter(f"{folder}/records") as writer:
            for label, row in enumerate(rows.tolist()):
                values = {
                    "x": {"float_list": {"value": row}},
                    "y": {"int64_list": {"value": [label]}},
                }
                writer.write(tf.train.Example(features={"feature": values}).SerializeToString())
        taken = seconds(read, f"{folder}/records")
    np.testing.assert_array_equal(np.concatenate([x["x"] for x in batches]), rows)
    np.testing.assert_array_equal(np.concatenate([x["y"] for x in batches]), range(len(rows)))
    return taken


CASES = [
    ("Start, import, add and exit", start_up, 0.5),
    ("Session.run of a fed 3x3 product", small_step, 50e-6),
    ("Ctrl-C in a blocked dequeue", ctrl_c, 1),
    ("Read, parse and batch 100,000 Examples", small_examples, 3),
]

if __name__ == "__main__":
    for name, measure, wanted in CASES:
        print(f"{name:<40} {1000 * measure():9.3f} ms   (wanted: under {1000 * wanted:g})")
