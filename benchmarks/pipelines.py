"""Time input pipelines in headrace and in TensorFlow, and print the ratios.

Both engines run the same programs on the same files, each in processes of its own, and they take
turns. A figure is the best pass of the rounds, in microseconds an element. Then two pipelines read
a file and one ten times larger, each in a new process, to show how time and memory grow.
TensorFlow runs under the interpreter that TENSORFLOW_PYTHON names, or else under this one.
"""

import argparse
import importlib
import itertools
import json
import os
import re
import resource
import tempfile
import time

import numpy as np
from engines import ENGINES, best_figures, measure_apart

ROW = "{:<52} {:>10} {:>11} {:>8}"
RECORDS, PHOTOS, ROWS = 50_000, 200, 50_000
TABLE_DEFAULTS = [0.0] * 6 + [0, 0, "", ""]
CASES = {}
"""By name, a function of (tf, folder) that gives a dataset and its number of elements."""


def case(name):
    return lambda function: CASES.setdefault(name, function)


# The files


def write_examples(tf, path, count):
    rng, train = np.random.default_rng(0), tf.train

    def example():
        lists = {
            "features": {"float_list": train.FloatList(value=rng.normal(size=10))},
            "label": {"int64_list": train.Int64List(value=rng.integers(10, size=1))},
            "name": {"bytes_list": train.BytesList(value=[rng.bytes(12)])},
            "tokens": {
                "int64_list": train.Int64List(value=rng.integers(9999, size=rng.integers(20)))
            },
        }
        feature = {key: train.Feature(**values) for key, values in lists.items()}
        return train.Example(features=train.Features(feature=feature)).SerializeToString()

    records = [example() for _ in range(1000)]
    with tf.io.TFRecordWriter(path) as writer:
        for number in range(count):
            writer.write(records[number % len(records)])


def write_photos(tf, folder):
    """Smooth pictures with some noise, each of another size near 500 by 375."""
    rng = np.random.default_rng(0)
    for number in range(PHOTOS):
        size = rng.integers((300, 400), (450, 600)).tolist()
        smooth = tf.image.resize(rng.uniform(20, 235, (12, 16, 3)), size).numpy()
        pixels = (smooth + rng.uniform(-20, 20, (*size, 1))).astype(np.uint8)
        tf.io.write_file(f"{folder}/{number}.jpg", tf.io.encode_jpeg(pixels, quality=85))


def write_table(path, count):
    """Six floats, two integers, one with gaps, a word and a quoted text."""
    rng = np.random.default_rng(0)
    rows = [
        ",".join(f"{x:.5f}" for x in rng.normal(size=6))
        + f',{n % 10},{rng.integers(10**6) if n % 7 else ""},word{n % 50},"Doe, number {n}"\n'
        for n in range(1000)
    ]
    with open(path, "w") as file:
        file.write(",".join(f"column{n}" for n in range(len(TABLE_DEFAULTS))) + "\n")
        for _ in range(count // len(rows)):
            file.writelines(rows)


def write_files(folder):
    tf = importlib.import_module(ENGINES[0])
    for name, factor in (("examples", 1), ("small", 2), ("large", 20)):
        write_examples(tf, f"{folder}/{name}.tfrecord", RECORDS * factor)
        write_table(f"{folder}/{name}.csv", RECORDS * factor)
    write_photos(tf, folder)


# The pipelines


@case("memory: shuffle, map, batch (10 floats)")
def small_rows(tf, folder):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(ROWS, 10)).astype(np.float32), rng.integers(10, size=ROWS)
    dataset = tf.data.Dataset.from_tensor_slices(rows).shuffle(10_000)
    return dataset.map(lambda x, y: ((x - 0.5) * 2, tf.one_hot(y, 10))).batch(32), ROWS


@case("memory: shuffle, map, batch (28x28 bytes)")
def digits(tf, folder):
    rng = np.random.default_rng(0)
    rows = rng.integers(256, size=(ROWS, 28, 28), dtype=np.uint8), rng.integers(10, size=ROWS)

    def scale(image, label):
        return tf.cast(image, tf.float32)[..., None] / 255, label

    dataset = tf.data.Dataset.from_tensor_slices(rows).shuffle(ROWS)
    return dataset.map(scale, tf.data.AUTOTUNE).batch(128).prefetch(tf.data.AUTOTUNE), ROWS


@case("memory: shuffle, random crop and flip, batch")
def augmented(tf, folder):
    images = np.random.default_rng(0).integers(256, size=(ROWS // 5, 32, 32, 3), dtype=np.uint8)

    def augment(image):
        padded = tf.image.resize_with_crop_or_pad(image, 40, 40)
        flipped = tf.image.random_flip_left_right(tf.image.random_crop(padded, [32, 32, 3]))
        return tf.image.per_image_standardization(flipped)

    dataset = tf.data.Dataset.from_tensor_slices(images).shuffle(5000)
    return dataset.map(augment, tf.data.AUTOTUNE).batch(128), len(images)


def fixed_features(tf):
    return {
        "features": tf.io.FixedLenFeature([10], tf.float32),
        "label": tf.io.FixedLenFeature([], tf.int64),
        "name": tf.io.FixedLenFeature([], tf.string),
    }


@case("TFRecord: parse, batch")
def parse_then_batch(tf, folder, name="examples"):
    records, features = tf.data.TFRecordDataset(f"{folder}/{name}.tfrecord"), fixed_features(tf)
    parsed = records.map(lambda x: tf.io.parse_single_example(x, features), tf.data.AUTOTUNE)
    return parsed.batch(256), RECORDS


@case("TFRecord: batch, parse")
def batch_then_parse(tf, folder):
    records, features = tf.data.TFRecordDataset(f"{folder}/examples.tfrecord"), fixed_features(tf)
    parsed = records.batch(256).map(lambda x: tf.io.parse_example(x, features), tf.data.AUTOTUNE)
    return parsed.prefetch(tf.data.AUTOTUNE), RECORDS


@case("TFRecord: parse with VarLenFeature, batch")
def parse_sparse(tf, folder):
    records = tf.data.TFRecordDataset(f"{folder}/examples.tfrecord")
    features = fixed_features(tf) | {"tokens": tf.io.VarLenFeature(tf.int64)}
    parsed = records.map(lambda x: tf.io.parse_single_example(x, features), tf.data.AUTOTUNE)
    return parsed.batch(256), RECORDS


@case("TFRecord: parse to dense, padded_batch")
def parse_padded(tf, folder):
    features = fixed_features(tf) | {"tokens": tf.io.VarLenFeature(tf.int64)}

    def parse(record):
        parsed = tf.io.parse_single_example(record, features)
        return tf.cast(tf.sparse.to_dense(parsed["tokens"]), tf.int32), parsed["label"]

    records = tf.data.TFRecordDataset(f"{folder}/examples.tfrecord")
    return records.map(parse, tf.data.AUTOTUNE).padded_batch(256), RECORDS


@case("TFRecord: batch, parse with VarLenFeature")
def batch_then_parse_sparse(tf, folder):
    records = tf.data.TFRecordDataset(f"{folder}/examples.tfrecord")
    features = fixed_features(tf) | {"tokens": tf.io.VarLenFeature(tf.int64)}
    parsed = records.batch(256).map(lambda x: tf.io.parse_example(x, features), tf.data.AUTOTUNE)
    return parsed, RECORDS


@case("JPEG: read, decode, resize, batch")
def photos(tf, folder):
    def load(path):
        image = tf.io.decode_jpeg(tf.io.read_file(path), channels=3)
        return tf.image.resize(image, [224, 224]) / 255

    paths = tf.data.Dataset.list_files(f"{folder}/*.jpg")
    return paths.map(load, tf.data.AUTOTUNE).batch(32).prefetch(tf.data.AUTOTUNE), PHOTOS


@case("CSV: CsvDataset, batch")
def csv_rows(tf, folder, name="examples"):
    rows = tf.data.experimental.CsvDataset(f"{folder}/{name}.csv", TABLE_DEFAULTS, header=True)
    return rows.batch(256), RECORDS


@case("CSV: make_csv_dataset")
def csv_batches(tf, folder):
    options = {"label_name": "column6", "num_epochs": 1}
    return tf.data.experimental.make_csv_dataset(f"{folder}/examples.csv", 256, **options), RECORDS


@case("CSV: lines, batch, decode_csv")
def batch_then_decode(tf, folder):
    lines = tf.data.TextLineDataset(f"{folder}/examples.csv").skip(1)
    return lines.batch(256).map(lambda x: tf.io.decode_csv(x, TABLE_DEFAULTS)), RECORDS


@case("CSV: lines, decode_csv, batch")
def decode_then_batch(tf, folder):
    lines = tf.data.TextLineDataset(f"{folder}/examples.csv").skip(1)
    return lines.map(lambda x: tf.io.decode_csv(x, TABLE_DEFAULTS)).batch(256), RECORDS


class QueueTraining:
    """Each pass takes some steps of a small classifier, which `shuffle_batch` feeds."""

    STEPS, BATCH = 100, 100

    def __init__(self, tf, read):
        self.v1 = v1 = tf.compat.v1
        with v1.Graph().as_default() as self.graph:
            x, y = v1.train.shuffle_batch(read(v1), self.BATCH, 500, 100, num_threads=2)
            hidden = tf.nn.relu(x @ v1.Variable(tf.random.normal([x.shape[1], 256])))
            logits = hidden @ v1.Variable(tf.zeros([256, 10]))
            loss = tf.nn.sparse_softmax_cross_entropy_with_logits(y, logits)
            self.step = v1.train.GradientDescentOptimizer(0.01).minimize(tf.reduce_mean(loss))
            self.initializer = v1.global_variables_initializer()

    def __iter__(self):
        with self.v1.Session(graph=self.graph) as session:
            session.run(self.initializer)
            coord = self.v1.train.Coordinator()
            self.v1.train.start_queue_runners(session, coord)
            yield from (session.run(self.step) for _ in range(self.STEPS))
            coord.request_stop()
            coord.join()


@case("queues: TFRecordReader, shuffle_batch, train")
def queued_records(tf, folder):
    def read(v1):
        names = v1.train.string_input_producer([f"{folder}/examples.tfrecord"])
        parsed = v1.parse_single_example(v1.TFRecordReader().read(names)[1], fixed_features(tf))
        return [parsed["features"], parsed["label"]]

    return QueueTraining(tf, read), QueueTraining.STEPS * QueueTraining.BATCH


@case("queues: TextLineReader, shuffle_batch, train")
def queued_lines(tf, folder):
    def read(v1):
        names = v1.train.string_input_producer([f"{folder}/examples.csv"])
        fields = v1.decode_csv(v1.TextLineReader(1).read(names)[1], TABLE_DEFAULTS)
        return [tf.stack(fields[:6]), fields[6]]

    return QueueTraining(tf, read), QueueTraining.STEPS * QueueTraining.BATCH


# Measuring


def seconds_for_a_pass(dataset):
    start = time.perf_counter()
    for _ in dataset:
        pass
    return time.perf_counter() - start


def measure_cases(tf, folder, pattern):
    figures = {}
    for name in filter(re.compile(pattern).search, CASES):
        dataset, count = CASES[name](tf, folder)
        figures[name] = min(seconds_for_a_pass(dataset) for _ in range(3)) / count * 1e6
    return figures


GROWING = {"tfrecord": "TFRecord: parse, batch", "csv": "CSV: CsvDataset, batch"}
"""The case that reads the small and the large file of each extension."""


def measure_growth(tf, folder, filename):
    name, extension = filename.split(".")
    seconds = seconds_for_a_pass(CASES[GROWING[extension]](tf, folder, name)[0])
    return [seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024]


def print_row(name, ours, theirs):
    print(ROW.format(name, f"{ours:,.2f}", f"{theirs:,.2f}", f"{theirs / ours:.1f}x"), flush=True)


def report_cases(folder, pattern, count):
    figures = best_figures(__file__, count, "--folder", folder, "--cases", pattern)
    print(ROW.format("microseconds an element", *ENGINES, "ratio"))
    for name, pair in figures.items():
        print_row(name, *pair)


def report_growth(folder):
    for extension, size in itertools.product(GROWING, ("small", "large")):
        name = f"{size}.{extension}"
        megabytes = os.path.getsize(f"{folder}/{name}") / 2**20
        figures = [
            measure_apart(__file__, engine, "--folder", folder, "--file", name)
            for engine in ENGINES
        ]
        for unit, pair in zip(("seconds", "peak MB"), zip(*figures, strict=True), strict=True):
            print_row(f"{GROWING[extension]}, {megabytes:.0f} MB: {unit}", *pair)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3, help="default: %(default)s")
    parser.add_argument("--cases", default="", help="time only the cases that match this pattern")
    parser.add_argument("--only", choices=ENGINES, help="print one engine's figures as JSON")
    parser.add_argument("--folder", help="where the files are kept, or are to be written")
    parser.add_argument("--file", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.rounds < 1:
        parser.error(f"--rounds must be at least 1, but is {options.rounds}")
    with tempfile.TemporaryDirectory() as temporary:
        folder = options.folder or temporary
        if options.only:  # A process that the others start from would lend them its peak memory.
            if not os.path.exists(f"{folder}/examples.tfrecord"):
                os.makedirs(folder, exist_ok=True)
                write_files(folder)
            measure = measure_growth if options.file else measure_cases
            tf = importlib.import_module(options.only)
            print(json.dumps(measure(tf, folder, options.file or options.cases)))
            return
        report_cases(folder, options.cases, options.rounds)
        if not options.cases:
            report_growth(folder)


if __name__ == "__main__":
    main()
