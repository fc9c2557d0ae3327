"""Train a CNN on Fashion-MNIST, export it in float32 and in int8, and measure each export.

The engines take turns, and a time is the median of the rounds' medians. "speed" is that of
headrace's int8 as a multiple of that row's. ONNX Runtime runs both our int8 file and the one that
its own quantizer makes from our float32 file. The servers need wrk, and ONNX Runtime's runs under
the interpreter that TENSORFLOW_PYTHON names, as in serving.py.
"""

import argparse
import contextlib
import gzip
import json
import logging
import shutil
import statistics
import sys
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnxruntime
import specs
from measure import times_for
from onnxruntime import quantization
from serving import quickest_prefix
from serving_load import running

import headrace.compat.v1 as tf
from headrace._src.backends.cpu.cores import usable_cores
from headrace.export import export

DATA = "/usr/share/datasets/fashion-mnist"
OURS = "headrace int8"
CALIBRATION_EXAMPLES = 512
BATCHES = 1, 64
CLIENTS = 4


def read(folder, part):
    def contents(kind, header):
        with gzip.open(folder / f"{part}-{kind}-ubyte.gz") as file:
            return np.frombuffer(file.read(), np.uint8, offset=header)

    images = contents("images-idx3", 16).reshape(-1, 28, 28, 1) / np.float32(255)
    return images, contents("labels-idx1", 8).astype(np.int32)


def train(images, labels):
    """The network of workloads_tf.cnn, after one pass. Gives its session, input and output."""
    k1, b1, k2, b2, w3, b3, w4, b4 = map(tf.Variable, specs.cnn()[0])
    h = x = tf.placeholder(tf.float32, [None, 28, 28, 1], "x")
    for k, b in ((k1, b1), (k2, b2)):
        h = tf.nn.relu(tf.nn.bias_add(tf.nn.conv2d(h, k, 1, "SAME"), b))
        h = tf.nn.max_pool(h, 2, 2, "VALID")
    logits = tf.nn.relu(tf.reshape(h, [-1, w3.shape[0]]) @ w3 + b3) @ w4 + b4
    y, rate = tf.placeholder(tf.int32, [None]), tf.placeholder(tf.float32, [])
    loss = tf.nn.sparse_softmax_cross_entropy_with_logits(labels=y, logits=logits)
    step, session = tf.train.AdamOptimizer(rate).minimize(tf.reduce_mean(loss)), tf.Session()
    session.run(tf.global_variables_initializer())
    for start in range(0, len(images) - 63, 64):
        part, left = slice(start, start + 64), 1 - start / len(images)
        session.run(step, {x: images[part], y: labels[part], rate: 3e-3 * left})
    return session, x, tf.nn.softmax(logits)


def write_models(root, images, labels):
    """The path of each export, by its row's name. Each is in a folder that a server can take."""
    with tf.Graph().as_default():
        session, x, y = train(images, labels)
    typical, paths = images[:CALIBRATION_EXAMPLES], {}

    def place(name, file):
        paths[name] = root / f"model{len(paths)}" / file
        paths[name].parent.mkdir()
        return paths[name]

    in_int8 = {"quantize": "int8", "calibration": typical}
    for name, to, options in (
        (OURS, "savedmodel", in_int8),
        ("headrace float32", "savedmodel", {}),
        ("onnxruntime int8, our file", "onnx", in_int8),
        ("onnxruntime float32", "onnx", {}),
    ):
        path = place(name, "model.onnx" if to == "onnx" else "1")
        export(session, path, to=to, inputs={"x": x}, outputs={"y": y}, compare=False, **options)
    batches = ({"x": part} for part in np.split(typical, 16))
    logging.disable(logging.WARNING)
    quantization.quantize_static(
        paths["onnxruntime float32"],
        place("onnxruntime int8, its own", "model.onnx"),
        SimpleNamespace(get_next=lambda: next(batches, None)),
        per_channel=True,
        activation_type=quantization.QuantType.QUInt8,
    )
    return dict(sorted(paths.items(), key=lambda item: (item[0] != OURS, item[0])))


def load(path, threads):
    if path.suffix == ".onnx":
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        session = onnxruntime.InferenceSession(path, options)
        return lambda x: session.run(None, {"x": x})[0]
    config = tf.ConfigProto(intra_op_parallelism_threads=threads)
    session = tf.Session(graph=tf.Graph(), config=config)
    with session.graph.as_default():
        ends = tf.saved_model.load(session, ["serve"], str(path)).signature_def["serving_default"]
    return session.make_callable(ends.outputs["y"].name, [ends.inputs["x"].name])


def print_quality(paths, images, labels):
    print(f"{'':<28} {'accuracy':>9} {'kB':>7}")
    for name, path in paths.items():
        run = load(path, usable_cores())
        guesses = np.concatenate([run(part).argmax(1) for part in np.split(images, 100)])
        size = sum(x.stat().st_size for x in path.parent.rglob("*") if x.is_file())
        print(f"{name:<28} {np.mean(guesses == labels):>9.2%} {size / 1000:>7,.0f}")


def print_table(heading, columns, is_rate=False):
    """`columns` has, for each batch size, each row's figure in every round."""
    print(f"\n{heading:<28}", *(f"{f'batch {batch}':>10} {'speed':>6}" for batch in BATCHES))
    for name in columns[0]:
        cells = []
        for column in columns:
            own, ours = (statistics.median(column[x]) for x in (name, OURS))
            cells.append(f"{own:>10,.0f} {ours / own if is_rate else own / ours:>5.2f}x")
        print(f"{name:<28}", *cells, flush=True)


def print_times(paths, images, threads, rounds):
    runs, columns = {name: load(path, threads) for name, path in paths.items()}, []
    for x in (images[:batch] for batch in BATCHES):
        columns.append({name: [] for name in runs})
        for _ in range(rounds):
            for name, run in runs.items():
                time.sleep(0.05)  # The last engine's threads stop spinning.
                times = times_for(lambda: run(x), 0.15)  # noqa: B023
                columns[-1][name].append(statistics.median(times) * 1e6)
    print_table(f"microseconds, {threads} thread{'s' * (threads > 1)}", columns)


def settle(server, route, body):
    """Waits out the requests that wrk left behind, which would take time from the next server."""
    server.ask(route, body)
    time.sleep(0.1)


def print_rates(paths, images, rounds):
    names = OURS, "headrace float32", "onnxruntime int8, our file"
    with contextlib.ExitStack() as stack:
        engines = {name: name.split()[0] for name in names}
        servers = {x: stack.enter_context(running(engines[x], [paths[x].parent])) for x in names}
        columns = []
        for batch in BATCHES:
            body, routes = (
                json.dumps({"instances": images[:batch].astype(float).round(3).tolist()}),
                {},
            )
            for name, server in servers.items():
                route = f"/v1/models/{paths[name].parent.name}:predict"
                for _ in range(5):  # A new batch size is compiled within its first few requests.
                    server.wait_for(route, body)
                routes[name] = quickest_prefix(engines[name], server, route, body, CLIENTS) + route
                settle(server, route, body)
            columns.append({name: [] for name in names})
            for _ in range(rounds):
                for name, server in servers.items():
                    figures = server.load(routes[name], body, 1, CLIENTS)
                    settle(server, routes[name], body)
                    if figures["failed"] or not figures["requests"]:
                        sys.exit(f"Requests to {name} FAILED, or none was answered in a second.")
                    columns[-1][name].append(figures["rate"])
    print_table("requests a second", columns, is_rate=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=DATA, help="default: %(default)s")
    parser.add_argument("--examples", type=int, default=60000, help="how many to train on")
    parser.add_argument("--no-servers", action="store_true")
    options = parser.parse_args()
    if not options.data.is_dir():
        sys.exit(f"There is no {options.data}. Debian's dataset-fashion-mnist has it.")
    if not (options.no_servers or shutil.which("wrk")):
        sys.exit("This needs wrk, which Debian and Homebrew have, or --no-servers.")
    training = (
        x[: max(options.examples, CALIBRATION_EXAMPLES)] for x in read(options.data, "train")
    )
    images, labels = read(options.data, "t10k")
    with tempfile.TemporaryDirectory() as folder:
        paths = write_models(Path(folder), *training)
        print_quality(paths, images, labels)
        for threads in sorted({1, usable_cores()}):
            print_times(paths, images, threads, rounds=5)
        if not options.no_servers:
            print_rates(paths, images, rounds=3)


if __name__ == "__main__":
    main()
