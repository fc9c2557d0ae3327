import numpy as np

from tests.op_table.row import Row, draw
from tests.record_cases import EXAMPLES, SEQUENCES


def host(name, build, *inputs, dtypes=("float32",), **options):
    return Row(name, build, inputs, dtypes, gradient_order=0, native=False, **options)


def strings(*items):
    return np.array(items, object)


def flat(tf, parsed):
    return tf.nest.flatten(parsed, expand_composites=True)


def parse(tf, serialized):
    features = {
        "pair": tf.io.FixedLenFeature([2], tf.float32, [7.0, 8.0]),
        "ids": tf.io.FixedLenSequenceFeature([], tf.int64, True),
        "at": tf.io.VarLenFeature(tf.int64),
        "v": tf.io.RaggedFeature(tf.float32),
    }
    return flat(tf, tf.io.parse_example(serialized, features))


def parse_sequences(tf, serialized):
    context = {"n": tf.io.FixedLenFeature([], tf.int64, 9)}
    lists = {
        "xy": tf.io.FixedLenSequenceFeature([2], tf.float32),
        "lengths": tf.io.VarLenFeature(tf.int64),
        "v": tf.io.RaggedFeature(tf.float32),
    }
    return flat(tf, tf.io.parse_sequence_example(serialized, context, lists))


def decode_raw(tf, x):
    padded = tf.raw_ops.DecodePaddedRaw(input_bytes=x, fixed_length=6, out_type=tf.int16)
    return [tf.io.decode_raw(x, tf.int16, False), padded]


ROWS = [
    host("parse_example", parse, strings(*EXAMPLES), needs_static="rank"),
    host("parse_sequences", parse_sequences, strings(*SEQUENCES), needs_static="rank"),
    host("decode_raw", decode_raw, strings(b"abcd", b"efgh")),
    host(
        "serialize",
        lambda tf, x: tf.io.parse_tensor(tf.io.serialize_tensor(x), x.dtype),
        draw(2, 3),
    ),
]
