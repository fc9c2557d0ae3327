"""The interpreter's recordings, and which stages with loops are compiled at once."""

import numpy as np
import pytest

import headrace.compat.v1 as tf
from headrace._src.compiler import tracing
from headrace._src.compiler.instruction import Instruction


@pytest.fixture
def interpreted(monkeypatch):
    monkeypatch.setenv("HEADRACE_JIT", "never")


def test_a_replay_follows_values_and_shapes_and_skips_the_rules(interpreted, monkeypatch):
    x, count = tf.placeholder(tf.float32, [None, None]), tf.placeholder(tf.int32, [])
    (gradient,) = tf.gradients(tf.reduce_mean(x * x + x[:1]), x)
    fetches = gradient, tf.shape(x), tf.range(count)
    with tf.Session() as session:
        for step in range(12):
            if step == 8:
                monkeypatch.setattr(Instruction, "check", None)
            value = np.full((2 + step % 2, 2), step, np.float32)
            found, shape, numbers = session.run(fetches, {x: value, count: step // 2 % 2})
            first = np.arange(len(value))[:, None] == 0
            np.testing.assert_allclose(found, (2 * value + first * len(value)) / value.size, 1e-6)
            assert (tuple(shape), len(numbers)) == (value.shape, step // 2 % 2)
            shape[:] = 0


def test_a_replay_notices_a_shape_that_depends_on_data(interpreted):
    limit = tf.placeholder(tf.int32, [])
    (grown,) = tf.while_loop(
        lambda x: tf.size(x) < limit,
        lambda x: [tf.concat([x, x], 0)],
        [tf.ones([1])],
        [tf.TensorShape([None])],
        return_same_structure=True,
    )
    total = tf.reduce_sum(tf.ones_like(grown) + tf.ones([2])) + tf.to_float(tf.size(grown))
    with tf.Session() as session:
        assert [session.run(total, {limit: n}) for n in (2, 2, 2, 1, 2)] == [6, 6, 6, 5, 6]
        with pytest.raises(tf.errors.InvalidArgumentError, match="add"):
            session.run(total, {limit: 4})


def test_a_replay_still_checks_values(interpreted):
    index = tf.placeholder(tf.int32, [])
    item = tf.gather([5, 6], index)
    with tf.Session() as session:
        assert [session.run(item, {index: n}) for n in (0, 1, 0)] == [5, 6, 5]
        with pytest.raises(tf.errors.InvalidArgumentError, match=r"2 is not in \[0, 2\)"):
            session.run(item, {index: 2})


@pytest.mark.parametrize(("length", "is_compiled"), [(2, False), (5000, True)])
def test_a_large_model_is_compiled_at_once_only_for_long_sequences(
    length, is_compiled, monkeypatch
):
    class TracedError(Exception):
        pass

    def trace(stage, *rest, real=tracing.trace):
        if any("bodies" in instruction.attrs for instruction in stage.instructions):
            raise TracedError
        return real(stage, *rest)

    monkeypatch.setattr(tracing, "trace", trace)
    x = tf.placeholder(tf.float32, [None])
    sums = tf.scan(lambda total, item: sum([item] * 100, total), x, 0.0)
    with tf.Session() as session:
        if is_compiled:
            with pytest.raises(TracedError):
                session.run(sums, {x: np.ones(length)})
        else:
            assert session.run(sums, {x: np.ones(length)}).tolist() == [100, 200]
