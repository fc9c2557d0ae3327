"""Time Keras's `fit` on headrace, and on each of Keras's own backends.

A time is the median epoch after the first two, for each step. The backends run under the
interpreters that TENSORFLOW_PYTHON, JAX_PYTHON and TORCH_PYTHON name, each of which needs Keras.
"""

import argparse
import importlib
import json
import os
import statistics
import subprocess
import sys
import time

import numpy as np
from engines import interpreter

BACKENDS = ("headrace", "tensorflow", "jax", "torch")
MODELS = {"mlp": ((784,), 128, 200), "cnn": ((28, 28, 1), 128, 25), "lstm": ((50, 64), 32, 40)}
"""An example's shape, the batch, and the steps in an epoch."""


def hidden_layers(layers, name):
    if name == "mlp":
        return [layers.Dense(256, "relu"), layers.Dropout(0.2), layers.Dense(256, "relu")]
    if name == "lstm":
        return [layers.LSTM(128)]
    stages = ((layers.Conv2D(n, 3, activation="relu"), layers.MaxPooling2D()) for n in (32, 64))
    return [*(x for stage in stages for x in stage), layers.Flatten(), layers.Dropout(0.5)]


def milliseconds(name):
    keras = importlib.import_module("keras")
    (shape, batch, steps), rng, ends = MODELS[name], np.random.default_rng(0), []
    x, y = rng.random((batch * steps, *shape), "float32"), rng.integers(10, size=batch * steps)
    last = keras.layers.Dense(10, "softmax")
    model = keras.Sequential([keras.Input(shape), *hidden_layers(keras.layers, name), last])
    model.compile("adam", "sparse_categorical_crossentropy", metrics=["accuracy"])
    clock = keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: ends.append(time.perf_counter()))
    model.fit(x, y, batch, epochs=5, verbose=0, callbacks=[clock])
    return 1000 * statistics.median(np.diff(ends[1:])) / steps


def measure(backend, names):
    start = [interpreter(backend), *["-m", "headrace", "run", "--v2"] * (backend == "headrace")]
    environment = {**os.environ, "KERAS_BACKEND": backend.replace("headrace", "tensorflow")}
    command = [*start, __file__, "--here", *names]
    done = subprocess.run(command, capture_output=True, text=True, env=environment)
    if done.returncode:
        sys.exit(f"{backend} FAILED: {done.stderr.strip().rpartition(os.linesep)[2]}")
    return json.loads(done.stdout.splitlines()[-1])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", help=f"any of: {' '.join(MODELS)}")
    parser.add_argument("--backends", default=",".join(BACKENDS), help="default: %(default)s")
    parser.add_argument("--here", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    names, backends = options.models or list(MODELS), options.backends.split(",")
    if unknown := set(names) - set(MODELS):
        parser.error(f"no model is named {min(unknown)!r}")
    if options.here:
        return print(json.dumps(list(map(milliseconds, names))))
    print(f"{'ms a step':<10}", *(f"{backend:>11}" for backend in backends), " against the best")
    for name, ours, *others in zip(names, *(measure(x, names) for x in backends), strict=True):
        times = (f"{figure:11.2f}" for figure in (ours, *others))
        print(f"{name:<10}", *times, f"{min(others, default=ours) / ours:16.2f}x")


if __name__ == "__main__":
    main()
