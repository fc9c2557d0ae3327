"""Builds a case of library_cases.py with either implementation, and notes what it does.

Under TensorFlow 1.15, `python -m tests.tf1.observing FOLDER` writes there a checkpoint
of each case and all that it saw. With no arguments it rewrites library_digests.txt.
"""

import json
import os
import pickle
import re
import sys
import zlib

import numpy as np

from tests.tf1 import library_cases

DIGESTS = os.path.join(os.path.dirname(__file__), "library_digests.txt")
COLLECTIONS = ["trainable_variables", "model_variables", "moving_average_variables", "mine"]
COUNTED = ["update_ops", "regularization_losses", "losses", "summaries"]


def _draw(name, shape, low=-1.0):
    return np.random.RandomState(zlib.crc32(name.encode())).uniform(low, 1, shape)


def _placeholders(tf, source):
    """The inputs that the source names, and two batches for them."""
    inputs, batches = {}, [{}, {}]
    for name in sorted(set(re.findall(r"\w+", source)) & set(library_cases.INPUTS)):
        shape, shaped = library_cases.INPUTS[name]
        values = [np.asarray(shaped(_draw(name + side, shape))) for side in "ab"]
        dtype = np.float32 if values[0].dtype.kind == "f" else values[0].dtype
        known = [None, *shape[1:]] if shape else []
        inputs[name] = tf.placeholder(dtype, None if name.startswith("any_") else known, name)
        for batch, value in zip(batches, values):  # noqa: B905
            batch[inputs[name]] = value
    return inputs, batches


def _label(item):
    return getattr(item, "aliases", None) or item.name


def _structure(tf, outputs):
    facts = {"variables": [f"{v.op.name} {v.shape.as_list()}" for v in tf.global_variables()]}
    facts.update({key: [v.op.name for v in tf.get_collection(key)] for key in COLLECTIONS})
    facts.update({key: len(tf.get_collection(key)) for key in COUNTED})
    facts["outs"] = [_label(item) for item in tf.get_collection("outs")]
    facts["dtypes"] = [x.dtype.base_dtype.name for x in outputs if hasattr(x, "dtype")]
    if not tf.local_variables():
        facts["shapes"] = [str(x.shape.rank and x.shape.as_list()) for x in outputs]
    return {key: value for key, value in facts.items() if value}


def _gradients(tf, outputs, inputs):
    floats = [x for x in outputs if x.dtype.is_floating]
    sources = [x for x in inputs.values() if x.dtype.is_floating] + tf.trainable_variables()
    if not floats or not sources or tf.get_collection("train_op"):
        return []
    found = tf.gradients([tf.reduce_sum(tf.sin(x)) for x in floats], sources)
    return [tf.convert_to_tensor(x) for x in found if x is not None]


def _stream(session, outputs, batches):
    half = len(outputs) // 2
    updates = [session.run(outputs[half:], batch) for batch in batches]
    return [x for x in updates[1] + session.run(outputs[:half], batches[0]) if x is not None]


def observe(tf, source, save_to=None, restore_from=None):
    """Facts, which must be equal, and arrays, which must be close."""
    with tf.Graph().as_default(), tf.Session() as session:
        inputs, batches = _placeholders(tf, source)
        result = eval(source, {**library_cases.names(tf), **inputs})
        if isinstance(result, library_cases.Outline):
            return {**_structure(tf, []), **result}, []
        outputs = tf.nest.flatten(result)
        facts, variables = _structure(tf, outputs), tf.global_variables()
        session.run([tf.global_variables_initializer(), tf.local_variables_initializer()])
        if tf.local_variables():
            return facts, _stream(session, outputs, batches)
        # What is drawn at random differs, so only constant starts are compared.
        starts = [x.flat[0] for x in session.run(variables) if x.size > 1 and np.ptp(x) == 0]
        if restore_from and variables:
            tf.train.Saver().restore(session, restore_from)
        else:
            floats = [v for v in variables if v.dtype.is_floating and v.shape.rank]
            for v in floats:
                low = 0.2 if re.search("variance|stddev|Ada|RMS", v.name) else -1
                v.load(_draw(v.name, v.shape.as_list(), low))
        if save_to and variables:
            tf.train.Saver().save(session, save_to, write_meta_graph=False)
        fetches = outputs + _gradients(tf, outputs, inputs) + tf.losses.get_regularization_losses()
        arrays = session.run(fetches, batches[0])
        session.run(tf.get_collection("update_ops"), batches[1])
        moved = (
            variables
            if tf.get_collection("train_op")
            else [v for v in variables if not v.trainable]
        )
        return facts, [np.array(starts), *arrays, *session.run(moved)]


def digest(arrays):
    """Two numbers that depend on each item and its place: a signed sum, and its scale."""
    flat = np.nan_to_num(np.concatenate([np.ravel(x).astype(float) for x in arrays]))
    weighted = flat * np.cos(np.arange(flat.size))
    return [float(f"{x:.6g}") for x in (weighted.sum(), np.abs(weighted).sum())]


def read_digests():
    with open(DIGESTS, encoding="utf-8") as file:
        return {source: rest for source, *rest in map(json.loads, file)}


def main(folder=None):
    import tensorflow as tf  # noqa: PLC0415

    tf.logging.set_verbosity(tf.logging.ERROR)
    seen = {}
    for number, source in enumerate(
        library_cases.CASES + (library_cases.NETWORKS if folder else [])
    ):
        print(source, file=sys.stderr)
        seen[source] = observe(tf, source, folder and os.path.join(folder, str(number)))
    if folder:
        with open(os.path.join(folder, "seen.pickle"), "wb") as file:
            pickle.dump(seen, file)
        return
    with open(DIGESTS, "w", encoding="utf-8") as file:
        for source, (facts, arrays) in seen.items():
            print(json.dumps([source, facts, digest(arrays)]), file=file)


if __name__ == "__main__":
    main(*sys.argv[1:])
