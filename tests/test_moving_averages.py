"""Exponential moving averages. The expected names are TensorFlow's."""

import pytest

import headrace.compat.v1 as tf
from tests.variable_kinds import both_kinds, names, started_session


def averages(ema, value, fed, samples):
    update, session = ema.apply([value]), started_session()
    for sample in samples:
        session.run(update, {fed: sample})
        yield session.run(ema.average(value))


@both_kinds
def test_the_average_of_a_variable_starts_at_its_initial_value(resource, jit):
    v = tf.Variable(8.0, name="v", use_resource=resource)
    ema = tf.train.ExponentialMovingAverage(0.75, zero_debias=True)
    with tf.control_dependencies([v.assign(0.0)]):
        update = ema.apply()
    session = started_session()
    for expected in (6, 4.5):
        session.run(update)
        assert session.run(ema.average(v)) == expected
    assert names() == ["v", "v/ExponentialMovingAverage"]
    assert names(tf.moving_average_variables()) == ["v"]
    assert update.name == "ExponentialMovingAverage"


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, [2, 2.5, 2.875]),
        ({"zero_debias": True}, [8, 2.5 / (1 - 0.75**2), 2.875 / (1 - 0.75**3)]),
        ({"num_updates": 8}, [4, 4, 4]),
        ({"num_updates": 1000}, [2, 2.5, 2.875]),
    ],
)
def test_the_average_of_a_tensor_starts_at_zero(options, expected, jit):
    x = tf.placeholder(tf.float64, [])
    ema = tf.train.ExponentialMovingAverage(0.75, **options)
    assert list(averages(ema, x, x, [8, 4, 4])) == pytest.approx(expected)


def test_names_when_debiasing():
    with tf.variable_scope("bn"):
        ema = tf.train.ExponentialMovingAverage(0.5, zero_debias=True, name="ema")
        ema.apply([tf.zeros([2], name="mean")])
    assert names() == ["bn/bn/mean/ema", "bn/bn/bn/mean/ema/biased", "bn/bn/bn/mean/ema/local_step"]


def test_variables_to_restore():
    tf.Variable(1.0, name="weight")
    kept, other = (tf.Variable(1.0, False, name=name) for name in ("kept", "other"))
    ema = tf.train.ExponentialMovingAverage(0.5, name="ema")
    ema.apply([kept])
    assert (ema.average(other), ema.average_name(other)) == (None, "other/ema")
    restored = {name: v.op.name for name, v in ema.variables_to_restore().items()}
    assert restored == {"weight/ema": "weight", "kept/ema": "kept", "other": "other"}


def test_integers_cannot_be_averaged():
    with pytest.raises(TypeError):
        tf.train.ExponentialMovingAverage(0.5).apply([tf.Variable(1)])
