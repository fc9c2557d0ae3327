"""A function gives a chunk just what it gives each element."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import headrace as tf
from headrace._src.data import batching_rules, functions
from headrace._src.graph.registry import OPS
from headrace._src.saving import translation

COUNT = 17
rng = np.random.default_rng(0)
IMAGES = rng.uniform(size=(COUNT, 4, 5, 3)).astype(np.float32)
LABELS = rng.integers(3, size=COUNT, dtype=np.int32)
TEXTS = [f"{n},{n * 7 % 10}" for n in range(10, 10 + COUNT)]
TABLE = np.arange(12.0, dtype=np.float32).reshape(3, 4)


def example(number):
    def integers(values):
        return tf.train.Feature(int64_list=tf.train.Int64List(value=values))

    feature = {"pair": integers([number, 1]), "some": integers(range(number, number + number % 3))}
    return tf.train.Example(features=tf.train.Features(feature=feature)).SerializeToString()


def pngs():
    with tf.init_scope():
        return [tf.io.encode_png((x * 255).astype(np.uint8)).numpy() for x in IMAGES[:3]]


RECORDS = [example(n) for n in range(COUNT)]
FIXED = {
    "pair": tf.io.FixedLenFeature([2], tf.int64),
    "none": tf.io.FixedLenFeature([], tf.float32, 7),
}
VARYING = FIXED | {"some": tf.io.VarLenFeature(tf.int64)}

FUNCTIONS = {
    "broadcast": lambda x, n: (x * tf.cast(n, tf.float32) - [1.0, 2, 3], tf.add(n, [[1], [2]]), 5),
    "colors": lambda x, n: (
        tf.image.adjust_contrast(x, x[0, 0, 0]),
        tf.image.adjust_hue(x[None], x[0, 0, 1]),
        tf.image.adjust_saturation(IMAGES[0], x[0, 0, 2]),
    ),
    "halves": lambda x, n: tf.cast(tf.tanh(tf.cast(x, tf.float16)) + 1, tf.float32),
    "where": lambda x, n: (tf.where(n > 0, x, 0.5), tf.compat.v1.where(x[:, 0, 0] > 0.5, x, -x)),
    "shapes": lambda x, n: (
        tf.reshape(x, [-1, tf.shape(x)[-1]]),
        tf.squeeze(x[None, :1]),
        tf.size(x),
    ),
    "slices": lambda x, n: (x[1:, ::-2, 0], x[..., None, -1], tf.slice(x, [1, 0, 0], [2, -1, 1])),
    "moving": lambda x, n: (x[n], tf.slice(x, [0, n, 0], [4, 2, 3]), tf.gather(x, [n, 0], axis=1)),
    "gather": lambda x, n: (tf.gather(TABLE, n, axis=1), tf.gather(x, [[2, 0]], axis=-1)),
    "joins": lambda x, n: (
        tf.concat([x, IMAGES[0]], 1),
        tf.stack([n, 1], -1),
        *tf.unstack(x, axis=2),
    ),
    "splits": lambda x, n: (*tf.split(x, 2), *tf.split(x, [1, 4], -2), tf.tile(x, [1, 2, 1])),
    "layout": lambda x, n: (
        tf.transpose(x, [2, 0, 1]),
        tf.reverse(x, [0, -1]),
        tf.pad(x[0], [[1, 0], [0, 2]], "REFLECT"),
    ),
    "fills": lambda x, n: (
        tf.fill([2], n),
        tf.broadcast_to(n, [2, 1]),
        tf.zeros_like(x),
        tf.one_hot([n, 1], 3, axis=0),
    ),
    "reductions": lambda x, n: (
        tf.reduce_mean(x),
        tf.reduce_max(x, [0, -1], True),
        tf.argmax(x, 1),
        tf.cumsum(x),
    ),
    "products": lambda x, n: tf.nn.softmax(tf.nn.bias_add(x[0] @ TABLE, TABLE[0])),
    "images": lambda x, n: tf.image.per_image_standardization(
        tf.image.adjust_contrast(tf.image.resize(x, [3, 7]), 2)
    ),
    "branches": lambda x, n: tf.cond(n > 0, lambda: tf.function(tf.square)(x), lambda: x + 1),
    "random": lambda x, n: (
        tf.random.normal([5], seed=1),
        tf.random.uniform([], 0, 9, tf.int64, 2),
        tf.random.uniform([3], dtype=tf.float64, seed=3),
    ),
    "augment": lambda x, n: tf.image.random_flip_left_right(
        tf.image.random_crop(x, [2, 3, 3], 1), 2
    ),
}
STRING_FUNCTIONS = {
    "strings": lambda s, r: (
        tf.strings.join([s, "a", tf.strings.substr(s, 0, 2)]),
        tf.strings.length(s),
        tf.strings.to_hash_bucket_fast(s, 9),
    ),
    "png": lambda s, r: tf.image.resize(
        tf.io.decode_png(tf.gather(pngs(), tf.strings.to_hash_bucket_fast(s, 3))), [2, 2]
    ),
    "raw": lambda s, r: tf.io.decode_raw(s, tf.int16),
    "csv": lambda s, r: tf.io.decode_csv(s, [0, 0.0]),
    "example": lambda s, r: tf.io.parse_single_example(r, FIXED),
    "sparse": lambda s, r: tf.io.parse_single_example(r, VARYING),
    "to_dense": lambda s, r: tf.sparse.to_dense(tf.io.parse_single_example(r, VARYING)["some"]) + 1,
    "sequence": lambda s, r: tf.io.parse_single_example(
        r, {"some": tf.io.FixedLenSequenceFeature([], tf.int64, True)}
    ),
    "words": lambda s, r: tf.strings.length(tf.strings.split(s, "2")),
    "examples": lambda s, r: tf.io.parse_example([r, r], FIXED),
}


def arrays(dataset):
    return [[x.numpy() for x in tf.nest.flatten(element, True)] for element in dataset]


def check(function, source, monkeypatch):
    """Returns how many elements were done in chunks."""
    done, on_chunk = [], functions.Caller.on_chunk

    def counted(*arguments):
        done.append(on_chunk(*arguments))
        return done[-1]

    dataset = source.map(function)
    monkeypatch.setattr(functions.Caller, "on_chunk", counted)
    together = arrays(dataset)
    monkeypatch.setattr(functions.Caller, "has_vectorized_form", False)
    for found, expected in zip(together, arrays(dataset), strict=True):
        for a, b in zip(found, expected, strict=True):
            if np.asarray(a).dtype.kind == "f":
                assert_allclose(a, b, 1e-5, 1e-5, strict=True)
            else:
                assert_array_equal(a, b, strict=True)
    return sum(chunk.size for chunk in done)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_numbers(name, eager, jit, monkeypatch):
    source = tf.data.Dataset.from_tensor_slices((IMAGES, LABELS))
    assert check(FUNCTIONS[name], source, monkeypatch) >= COUNT - 2


@pytest.mark.parametrize("name", STRING_FUNCTIONS)
def test_strings(name, eager, monkeypatch):
    source = tf.data.Dataset.from_tensor_slices((TEXTS, RECORDS))
    assert check(STRING_FUNCTIONS[name], source, monkeypatch) >= COUNT - 2


@pytest.mark.parametrize(
    "function",
    [
        lambda x, n: tf.range(n),
        lambda x, n: tf.cond(n > 0, lambda: x[:1], lambda: x),
        lambda x, n: tf.cond(n > 0, lambda: 6 // n, lambda: n),
        lambda x, n: tf.io.decode_raw(tf.strings.as_string(10**n), tf.uint8),
    ],
)
def test_what_cannot_be_done_in_chunks_is_still_right(function, eager, monkeypatch):
    source = tf.data.Dataset.from_tensor_slices((IMAGES, LABELS))
    assert check(function, source, monkeypatch) < COUNT - 2


def test_elements_of_several_shapes_go_in_groups_and_keep_their_errors(eager, monkeypatch):
    source = tf.data.Dataset.range(200).map(lambda n: (n, tf.range(n % 3))).cache()
    assert len(list(source)) == 200

    def function(n, row):
        return row + tf.random.uniform([], 0, 99, tf.int64, 1) + 7 // (n % 50 - 30)

    iterator, failures = iter(source.map(function)), []
    for n in range(200):
        try:
            assert len(next(iterator)) == n % 3
        except tf.errors.InvalidArgumentError:
            failures.append(n)
    assert failures == [30, 80, 130, 180]
    assert check(function, source.take(29), monkeypatch) > 20


def test_elements_that_hold_their_own_shape(eager, monkeypatch):
    source = tf.data.Dataset.range(60).map(lambda n: (tf.fill([12], n), 2 + n % 3))
    assert check(lambda x, rows: tf.reshape(x, [rows, -1])[1], source, monkeypatch) > 50


@pytest.mark.parametrize("batch_size", [None, 2])
def test_sparse_elements(eager, monkeypatch, batch_size):
    def sparse(n):
        return tf.SparseTensor([[n % 2]], [n], [2 + n % 3])

    source = tf.data.Dataset.range(150).map(sparse)
    source = (source.batch(batch_size) if batch_size else source).cache()
    assert len(list(source)) == 150 // (batch_size or 1)
    assert (check(tf.sparse.to_dense, source, monkeypatch) > 100) == (batch_size is None)


def test_each_rule_is_for_an_op():
    translation.load_all()
    assert batching_rules.RULES.keys() <= OPS.keys()
