"""Time reading, writing and parsing records, in headrace and in TensorFlow, and print the ratios.

Each engine has processes of its own, and they take turns. A figure is the best of the rounds, in
microseconds a record. The files are in the page cache, and every CRC is checked. TensorFlow runs
under the interpreter that TENSORFLOW_PYTHON names, or else under this one.
"""

import argparse
import collections
import importlib
import json
import os
import tempfile
import timeit

import numpy as np
from engines import ENGINES, best_figures

ROW = "{:<44} {:>10} {:>11} {:>8}"
FILES = {
    "100 B": (100, 100_000, ""),
    "10 kB": (10_000, 5_000, ""),
    "1 MB": (1_000_000, 100, ""),
    "100 B, gzip": (100, 50_000, "GZIP"),
    "10 kB, gzip": (10_000, 1_000, "GZIP"),
}
"""The mean size, the count and the compression of each file's records."""


def microseconds(function, count, repeats=3):
    return min(timeit.repeat(function, number=1, repeat=repeats)) / count * 1e6


def drain(items):
    collections.deque(items, maxlen=0)


def measure_file(tf, path, size, count, compression):
    rng = np.random.default_rng(0)
    text = rng.integers(0, 32, size * (count + 1), np.uint8).tobytes()
    sizes = rng.integers(size // 2, size * 3 // 2, count).tolist()
    records = [text[n * size : n * size + length] for n, length in enumerate(sizes)]

    def write():
        with tf.io.TFRecordWriter(path, compression) as writer:
            for record in records:
                writer.write(record)

    def read():
        drain(tf.compat.v1.io.tf_record_iterator(path, compression))

    figures = {"write": microseconds(write, count), "read": microseconds(read, count)}
    dataset, few = tf.data.TFRecordDataset(path, compression), min(count, 5000)
    batched = dataset.batch(max(1, min(1024, (1 << 20) // size)))
    figures["read a dataset"] = microseconds(lambda: drain(dataset.take(few)), few)
    figures["read a batched dataset"] = microseconds(lambda: drain(batched), count)
    return figures


def examples(tf, count):
    """Serialized rows of a table, and their features."""
    rng, train = np.random.default_rng(0), tf.train

    def example():
        floats = {f"real_{n}": train.FloatList(value=rng.normal(size=1)) for n in range(6)}
        floats["embedding"] = train.FloatList(value=rng.normal(size=32))
        ints = {f"id_{n}": train.Int64List(value=rng.integers(10**n + 1, size=1)) for n in range(6)}
        ints["tokens"] = train.Int64List(value=rng.integers(30_000, size=rng.integers(20)))
        feature = {key: train.Feature(float_list=values) for key, values in floats.items()}
        feature |= {key: train.Feature(int64_list=values) for key, values in ints.items()}
        feature["name"] = train.Feature(bytes_list=train.BytesList(value=[rng.bytes(12)]))
        return train.Example(features=train.Features(feature=feature)).SerializeToString()

    features = {f"real_{n}": tf.io.FixedLenFeature([], tf.float32) for n in range(6)}
    features |= {f"id_{n}": tf.io.FixedLenFeature([], tf.int64) for n in range(6)}
    features["embedding"] = tf.io.FixedLenFeature([32], tf.float32)
    features["tokens"] = tf.io.VarLenFeature(tf.int64)
    features["name"] = tf.io.FixedLenFeature([], tf.string)
    return [example() for _ in range(count)], features


def measure_parsing(tf, size):
    records, features = examples(tf, size)
    batch, parse = tf.constant(records), tf.function(lambda x: tf.io.parse_example(x, features))
    return microseconds(lambda: parse(batch), size, repeats=100)


def measure(engine):
    tf, figures = importlib.import_module(engine), {}
    with tempfile.TemporaryDirectory() as folder:
        for name, description in FILES.items():
            found = measure_file(tf, os.path.join(folder, "records"), *description)
            figures |= {f"{name}: {action}": figure for action, figure in found.items()}
    for size in (1, 32, 256, 2048):
        figures[f"parse 15 features, batches of {size}"] = measure_parsing(tf, size)
    return figures


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3, help="default: %(default)s")
    parser.add_argument("--only", choices=ENGINES, help="print one engine's figures as JSON")
    options = parser.parse_args()
    if options.only:
        print(json.dumps(measure(options.only)))
        return
    if options.rounds < 1:
        parser.error(f"--rounds must be at least 1, but is {options.rounds}")
    figures = best_figures(__file__, options.rounds)
    print(ROW.format("microseconds a record", *ENGINES, "ratio"))
    for name, (ours, theirs) in figures.items():
        print(ROW.format(name, f"{ours:,.2f}", f"{theirs:,.2f}", f"{theirs / ours:.1f}x"))


if __name__ == "__main__":
    main()
