"""What is compared of each model in models.py.

Under TensorFlow 1.15, `python -m tests.tf1.rnn.measuring FOLDER` writes there each one's checkpoint
and results. With `--digests` it also rewrites digests.txt.
"""

import json
import os
import pickle
import sys
import zlib

import numpy as np

from tests.tf1 import observing
from tests.tf1.rnn.models import MODELS

DIGESTS = os.path.join(os.path.dirname(__file__), "digests.txt")
SCOPE_DEFAULT = 0.375


def variables(tf):
    return {v.op.name: v for v in tf.global_variables()}


def layout(tf):
    """Each variable's name and shape, in the order of their making."""
    return [f"{name} {v.shape.as_list()}" for name, v in variables(tf).items()]


def noise(name, shape):
    return np.random.RandomState(zlib.crc32(name.encode())).uniform(-1, 1, shape).astype("float32")


def set_variables(tf, session):
    """Gives each variable values that depend on its name alone."""
    found = variables(tf)
    feeds = {v.initializer.inputs[1]: noise(name, v.shape.as_list()) for name, v in found.items()}
    session.run([v.initializer for v in found.values()], feeds)


def gradients(tf, outputs):
    """Those of a sum that weighs each output differently, by variable."""
    floats = [x for x in outputs if x.dtype.is_floating]
    loss = sum(tf.reduce_sum(tf.sin(x + n)) for n, x in enumerate(floats))
    found = {v.op.name: v for v in tf.trainable_variables()}
    pairs = zip(found, tf.gradients(loss, list(found.values()))) if found else ()  # noqa: B905
    return {name: tf.convert_to_tensor(grad) for name, grad in pairs if grad is not None}


def initial_values(tf, build, draws=40):
    """The mean and spread of each variable's initial value, and if a scope's initializer wins."""
    with tf.Graph().as_default(), tf.Session() as session:
        tf.set_random_seed(0)
        build(tf)
        starts = {name: v.initializer.inputs[1] for name, v in variables(tf).items()}
        runs = [session.run(starts) for _ in range(draws)]
    with tf.Graph().as_default(), tf.Session() as session:
        tf.get_variable_scope().set_initializer(tf.constant_initializer(SCOPE_DEFAULT))
        build(tf)
        scoped = session.run({name: v.initializer.inputs[1] for name, v in variables(tf).items()})
    drawn = {name: np.stack([run[name] for run in runs]) for name in starts}
    return {
        name: (float(x.mean()), float(x.std()), bool(np.all(scoped[name] == SCOPE_DEFAULT)))
        for name, x in drawn.items()
    }


def record(tf, build, path):
    with tf.Graph().as_default(), tf.Session() as session:
        outputs = tf.nest.flatten(build(tf))
        set_variables(tf, session)
        values, grads = session.run((outputs, gradients(tf, outputs)))
        if variables(tf):
            tf.train.Saver().save(session, path, write_meta_graph=False)
        shapes = [None if x.shape.ndims is None else x.shape.as_list() for x in outputs]
        found = {"layout": layout(tf), "values": values, "gradients": grads, "shapes": shapes}
    found["initial"] = initial_values(tf, build)
    with open(path + ".pickle", "wb") as file:
        pickle.dump(found, file)


def summary(found):
    """What the quick tests check: the variables, and a digest of the outputs."""
    finite = [np.clip(x, -99, 99) for x in found["values"]]  # A beam's score may be -inf.
    return [found["layout"], observing.digest(finite)]


def load(path):
    with open(path + ".pickle", "rb") as file:
        return pickle.load(file)


def write_digests(folder):
    with open(DIGESTS, "w", encoding="utf-8") as file:
        for name in MODELS:
            print(json.dumps([name, *summary(load(os.path.join(folder, name)))]), file=file)


def main(folder, *options):
    import tensorflow as tf  # noqa: PLC0415

    for name, build in MODELS.items():
        record(tf, build, os.path.join(folder, name))
    if "--digests" in options:
        write_digests(folder)


if __name__ == "__main__":
    main(*sys.argv[1:])
