"""Keras's `fit` on several workers."""

import json

import numpy as np

from tests.processes import headrace

PROGRAM = """
import json, os, sys
import numpy as np
import tensorflow as tf

x = np.random.default_rng(0).random((44, 4), "float32")
y = x.sum(1, keepdims=True)


def train(strategy):
    with strategy.scope():
        start = tf.initializers.GlorotUniform(1)
        stack = [tf.keras.layers.Dense(n, kernel_initializer=start) for n in (3, 1)]
        model = tf.keras.Sequential([tf.keras.Input([4]), *stack])
        model.compile("sgd", "mse")
    losses = model.fit(x, y, 16, 2, verbose=0).history["loss"]
    return [*losses, model.evaluate(x, y, verbose=0), *model.predict(x, verbose=0)[:, 0].tolist()]


together = tf.distribute.MultiWorkerMirroredStrategy()
with open(os.path.join(sys.argv[1], f"{together.cluster_resolver.task_id}.json"), "w") as file:
    json.dump([train(together), train(tf.distribute.get_strategy())], file)
"""


def test_two_workers_fit_as_one_does(tmp_path):
    (script := tmp_path / "train.py").write_text(PROGRAM)
    done = headrace("launch", "--workers", 2, script, tmp_path)
    assert done.returncode == 0, done.stdout + done.stderr
    for index in range(2):
        np.testing.assert_allclose(*json.loads((tmp_path / f"{index}.json").read_text()), 1e-4)
