"""Random streams. The expected numbers are those that TensorFlow draws."""

import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import headrace.compat.v1 as tf
from headrace._src.ops import philox
from tests.native import ran_natively

SECOND_DRAWS = [
    ("uniform", ([5],), "float32", [0.0452392, 0.9159781, 0.6775512, 0.7326612, 0.5228021]),
    ("uniform", ([3],), "float64", [0.017247, 0.2248001, 0.4772579]),
    ("uniform", ([3],), "float16", [0.6601562, 0.3935547, 0.1943359]),
    ("uniform", ([5], -5, 1000), "int32", [347, 143, 682, 866, 95]),
    ("uniform", ([3], 0, 2**40), "int64", [631824729764, 734505703623, 217164784345]),
    ("normal", ([5],), "float32", [-1.2534562, 2.1495187, -0.8771185, -0.0959353, 1.0515172]),
    ("normal", ([3],), "float64", [2.8139575, 0.4493113, 0.5462546]),
    ("truncated_normal", ([200],), "float32", [0.0737762, 1.8076385, -1.4091815]),
    ("truncated_normal", ([200],), "float64", [-0.801871, 1.4056712, 0.2922116]),
    ("categorical", ([[0, 1, -np.inf, 2]], 6), "int64", [0, 3, 3, 3, 3, 3]),
]


def second_draw(tensor):
    with tf.Session() as session:
        session.run(tensor)
        return session.run(tensor)


@pytest.mark.parametrize(("function", "arguments", "dtype", "last"), SECOND_DRAWS)
def test_seeded_streams(function, arguments, dtype, last, jit):
    tf.set_random_seed(7)
    drawn = second_draw(getattr(tf.random, function)(*arguments, dtype=tf.as_dtype(dtype), seed=1))
    assert drawn.dtype == dtype
    assert_allclose(drawn.ravel()[-len(last) :].astype(np.float64), last, rtol=0, atol=2e-6)


def test_a_graph_seed_alone(jit):
    tf.set_random_seed(3)
    drawn = tf.Session().run([tf.random.normal([2]), tf.random.uniform([2], -1, 1)])
    assert_allclose(drawn, [[-1.864718, 0.802645], [0.5561383, 0.01057696]], atol=2e-6)
    tf.set_random_seed(4)
    assert tf.get_seed(None) == (4, 2)


def test_shuffle():
    tf.set_random_seed(7)
    assert second_draw(tf.random.shuffle(np.arange(7), seed=1)).tolist() == [1, 0, 3, 4, 5, 2, 6]
    assert second_draw(tf.random.shuffle("scalar")) == b"scalar"
    assert sorted(second_draw(tf.random.shuffle(["a", "b"]))) == [b"a", b"b"]


@pytest.mark.parametrize("stream", [[2**32 - 2, 5, 9], [2**64 - 2, 2**64 - 1, 2**64 - 1]])
def test_the_counter_carries_alike_for_few_words_and_many(stream):
    stream = np.array(stream, np.uint64)
    expected = np.array(philox.words_at(stream, np.arange(1000, dtype=np.uint64)))
    for count in (0, 4, 1000):
        for dtype in (np.uint32, np.uint64):
            words = philox.words_at(stream, np.arange(count, dtype=dtype))
            assert_array_equal(words, expected[:, :count])


def test_get_seed():
    assert tf.get_seed(None) == (None, None)
    assert [tf.get_seed(3), tf.get_seed(-1)] == [(87654321, 3), (87654321, 2147483646)]
    tf.set_random_seed(0)
    assert tf.get_seed(0) == (0, 2147483647)


def test_unseeded_ops_differ_between_sessions_and_seeded_ones_do_not(jit):
    unseeded = tf.random.uniform([8])
    tf.set_random_seed(1)
    seeded = [tf.random.uniform([8]), tf.random.uniform([8])]
    first, second = (tf.Session().run([unseeded, *seeded]) for _ in range(2))
    assert not np.array_equal(first[0], second[0])
    assert_array_equal(first[1:], second[1:])
    assert not np.array_equal(first[1], first[2])


def test_a_graph_seed_repeats_across_processes(pytestconfig):
    program = """
import headrace.compat.v1 as tf
tf.disable_eager_execution()
tf.set_random_seed(3)
x = tf.placeholder_with_default(tf.ones([3]), [None])
y = tf.gradients(x * tf.random.normal([3]) + x * x, x)[0] + tf.random.uniform([3])
print(tf.Session().run(y).tobytes().hex())
"""
    command = [sys.executable, "-c", program]
    outputs = {subprocess.check_output(command, cwd=pytestconfig.rootpath) for _ in range(2)}
    assert len(outputs) == 1


def test_one_stream_serves_every_plan_and_shape(jit):
    x, session = tf.placeholder(tf.float32, [None]), tf.Session()
    noise = tf.random.uniform(tf.shape(x), seed=1)
    first, empty = (session.run(noise, {x: np.zeros(n)}) for n in (5, 0))
    second, doubled = session.run([noise, 2 * noise], {x: np.zeros(5)})
    assert empty.shape == (0,)
    assert_array_equal(doubled, 2 * second)
    assert_array_equal(second, second_draw(tf.random.uniform([5], seed=1)))
    assert not np.array_equal(first, second)
    assert jit == "never" or ran_natively(session)


def test_distributions(jit):
    count = 50_001
    uniform, normal, truncated, classes = tf.Session().run(
        [
            tf.random.uniform([count], -1, 3, seed=1),
            tf.random.normal([count], 5, 2, seed=2),
            tf.random.truncated_normal([count], seed=3),
            tf.multinomial(np.log([[1, 3], [3, 1]]), count, seed=4, output_dtype=tf.int32),
        ]
    )
    assert_allclose([uniform.min(), uniform.mean(), uniform.max()], [-1, 1, 3], atol=0.03)
    assert_allclose([normal.mean(), normal.std()], [5, 2], atol=0.03)
    assert 1.99 < np.abs(truncated).max() < 2
    assert_allclose([truncated.std(), *classes.mean(1)], [0.8796, 0.75, 0.25], atol=0.01)


def test_bad_arguments(jit):
    for mistake in (
        lambda: tf.random.uniform([2], dtype=tf.int32),
        lambda: tf.random.uniform([2], 0, 2, tf.uint8),
        lambda: tf.random.uniform([2], [0, 0], 2, tf.int32),
        lambda: tf.random.normal([-1]),
        lambda: tf.random.normal(3),
        lambda: tf.random.categorical([1.0], 2),
        lambda: tf.random.categorical([[1.0]], 2, tf.float32),
    ):
        with pytest.raises(ValueError):
            mistake()
    limit = tf.placeholder(tf.int32, [])
    with pytest.raises(tf.errors.InvalidArgumentError, match="are 3 and 3"):
        tf.Session().run(tf.random.uniform([2], 3, limit, tf.int32), {limit: 3})


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_a_draw_made_in_blocks_has_the_same_numbers(monkeypatch, eager, dtype):
    draws = tf.random.stateless_uniform, tf.random.stateless_normal
    whole = [draw([3, 7], [1, 2], dtype=dtype) for draw in draws]
    monkeypatch.setattr("headrace._src.ops.random._BLOCK", 8)
    assert_array_equal([draw([3, 7], [1, 2], dtype=dtype) for draw in draws], whole)
