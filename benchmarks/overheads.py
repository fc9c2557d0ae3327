"""Time what is paid before any real work, in headrace and in TensorFlow, and print the ratios.

Each engine has processes of its own, and they take turns. A figure is the best of the rounds, since
whatever else the machine does can only add to it. TensorFlow runs under the interpreter that
TENSORFLOW_PYTHON names, or else under this one.
"""

import argparse
import importlib
import json
import resource
import sys
import time
import timeit

from engines import ENGINES, best_figures

ROW = "{:<34} {:>10} {:>11} {:>8}"


def microseconds(function, calls=200, repeats=25):
    function()
    return min(timeit.repeat(function, number=calls, repeat=repeats)) / calls * 1e6


def peak_megabytes():
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / (2**20 if sys.platform == "darwin" else 2**10)


def measure(engine):
    """The figures for one engine, in a process that has not imported it yet."""
    start = time.perf_counter()
    tf = importlib.import_module(engine)
    (tf.constant(1.0) + 1.0).numpy()
    figures = {
        "import and a first op (ms)": (time.perf_counter() - start) * 1e3,
        "memory after that (MB)": peak_megabytes(),
    }
    a, b = tf.constant([1.0, 2.0, 3.0]), tf.constant([4.0, 5.0, 6.0])
    traced = tf.function(lambda x, y: x * y + x)
    calls = {
        "eager a + b": lambda: a + b,
        "eager tf.add(a, b)": lambda: tf.add(a, b),
        "eager a * 2.0": lambda: a * 2.0,
        "eager tf.reduce_sum(a)": lambda: tf.reduce_sum(a),
        "eager tf.nn.relu(a)": lambda: tf.nn.relu(a),
        "eager tf.nn.softmax(a)": lambda: tf.nn.softmax(a),
        "eager tf.concat([a, b], 0)": lambda: tf.concat([a, b], 0),
        "eager tf.random.normal([3])": lambda: tf.random.normal([3]),
        "eager tf.constant(1.0)": lambda: tf.constant(1.0),
        "a traced function": lambda: traced(a, b),
    }
    figures |= {f"{name} (us)": microseconds(call) for name, call in calls.items()}
    with tf.Graph().as_default():
        x = tf.compat.v1.placeholder(tf.float32, [3])
        figures["building a graph op (us)"] = microseconds(lambda: x + x, calls=40)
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
    print(ROW.format("overhead", *ENGINES, "ratio"))
    for name, (ours, theirs) in figures.items():
        print(ROW.format(name, f"{ours:,.1f}", f"{theirs:,.1f}", f"{theirs / ours:.1f}x"))


if __name__ == "__main__":
    main()
