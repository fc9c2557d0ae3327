"""Models for the tests of the protocols."""

import threading

import numpy as np

import headrace as tf
from headrace import serving

v1 = tf.compat.v1


def signature(function, inputs, outputs=None):
    """`inputs` and `outputs` are dtypes by name."""
    specs = [{k: tf.TensorSpec(None, x) for k, x in y.items()} for y in (inputs, outputs or inputs)]
    return serving.Signature.of(function, *specs)


def model(function, inputs, outputs=None):
    return serving.Model({"serving_default": signature(function, inputs, outputs)})


def echo():
    """It has a signature for each dtype, which gives `x` back, and a few others."""
    names = "bool string float32 float64 float16 int8 int16 int32 int64 uint8 uint16 uint32 uint64"
    signatures = {name: signature(dict, {"x": tf.as_dtype(name)}) for name in names.split()}
    return serving.Model(
        {
            **signatures,
            "serving_default": signatures["float32"],
            "pair": signature(dict, {"n": tf.int32, "s_bytes": tf.string}),
            "sum": signature(lambda x: {"x": x.sum()}, {"x": tf.float32}),
            "uneven": signature(
                lambda x: {"x": x, "y": x[1:]}, {"x": tf.int32}, {"x": tf.int32, "y": tf.int32}
            ),
            "fail": signature(fail, {"x": tf.int32}),
            "count": signature(count, {"x": tf.int32}),
            "nothing": signature(lambda: {"x": 7}, {}, {"x": tf.int32}),
        }
    )


def fail(x):
    raise tf.errors.OpError(None, None, "It failed." * 2000, int(x))


def count(x):
    """Streams 0, 1 and so on, and fails at 3."""
    for number in range(x):
        if number == 3:
            raise tf.errors.OutOfRangeError(None, None, "It counts only to 2.")
        yield {"x": number}


class Gate(serving.Model):
    """Its calls wait until it is opened."""

    def __init__(self):
        super().__init__({"serving_default": signature(self._wait, {"x": tf.int32})})
        self.opened, self.entered = threading.Event(), []

    def _wait(self, x):
        self.entered.append(int(x))
        assert self.opened.wait(60)
        return {"x": x}


def save(path, build):
    """`build` makes a graph, and gives its SignatureDefs by name."""
    with tf.Graph().as_default(), v1.Session() as session:
        signatures = build()
        session.run(v1.global_variables_initializer())
        builder = v1.saved_model.Builder(str(path))
        builder.add_meta_graph_and_variables(session, ["serve"], signatures)
        builder.save()
    return path


def predicting(inputs, outputs):
    return {"serving_default": v1.saved_model.predict_signature_def(inputs, outputs)}


def save_half_plus(path, offset=2.0):
    """Half of x, plus the offset. It also regresses and classifies Examples of x and maybe z."""

    def build():
        b, x = v1.Variable(offset), v1.placeholder(tf.float32, [None, 1], "x")
        examples = v1.placeholder(tf.string, [None])
        features = {
            "x": tf.io.FixedLenFeature([1], tf.float32),
            "z": tf.io.FixedLenFeature([1], tf.int64, 0),
        }
        parsed = tf.io.parse_example(examples, features)
        y = parsed["x"] / 2 + b + tf.cast(parsed["z"], tf.float32)
        classes = tf.tile([["low", "high"]], [tf.shape(y)[0], 1])
        scores = tf.concat([-y, y], 1)
        return predicting({"x": x}, {"y": x / 2 + b}) | {
            "regress": v1.saved_model.regression_signature_def(examples, y),
            "classify": v1.saved_model.classification_signature_def(examples, classes, scores),
        }

    return save(path, build)


def save_ballast(path, megabytes):
    """It sums a row of a table of that size."""

    def build():
        table = v1.Variable(tf.ones([megabytes * 250, 1000]))
        x = v1.placeholder(tf.int32, [None])
        return predicting({"x": x}, {"y": tf.reduce_sum(tf.gather(table, x), 1)})

    return save(path, build)


def save_spinner(path):
    """It counts its calls, and gives the count after x turns of a loop."""

    def build():
        calls, x = v1.Variable(0, use_resource=True), v1.placeholder(tf.int64, [])
        with tf.control_dependencies([count := calls.assign_add(1)]):
            start = tf.zeros([], tf.int64), tf.identity(np.float32(1))
        _, y = tf.while_loop(lambda i, y: i < x, lambda i, y: (i + 1, tf.sin(y) + 1), start)
        return predicting({"x": x}, {"calls": count, "y": y})

    return save(path, build)
