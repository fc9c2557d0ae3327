"""Learning-rate schedules and the global step. The numbers were recorded from TensorFlow 2.22."""

import numpy as np
import pytest

import headrace.compat.v1 as tf
from tests.variable_kinds import names, started_session

STEPS = [0, 3, 10, 11, 30, 47, 70]
SCHEDULES = {
    "exponential": lambda step: tf.train.exponential_decay(2.0, step, 10, 0.8),
    "staircase": lambda step: tf.train.exponential_decay(2.0, step, 10, 0.8, True),
    "natural_exp": lambda step: tf.train.natural_exp_decay(2.0, step, 10, 0.3),
    "inverse_time": lambda step: tf.train.inverse_time_decay(2.0, step, 10, 0.5, True),
    "polynomial": lambda step: tf.train.polynomial_decay(2.0, step, 40, 0.5, 2.0),
    "cycle": lambda step: tf.train.polynomial_decay(2.0, step, 10, 0.5, 0.5, True),
    "cosine": lambda step: tf.train.cosine_decay(2.0, step, 40, 0.1),
    "restarts": lambda step: tf.train.cosine_decay_restarts(2.0, step, 10, m_mul=0.9, alpha=0.1),
    "even_restarts": lambda step: tf.train.cosine_decay_restarts(2.0, step, 10, 1.0, 0.9),
    "linear_cosine": lambda step: tf.train.linear_cosine_decay(2.0, step, 40, 1.5, 0.1),
    "no_noise": lambda step: tf.train.noisy_linear_cosine_decay(2.0, step, 40, 0.0, alpha=0.1),
    "piecewise": lambda step: tf.train.piecewise_constant(step, [10, 30], [1.0, 0.5, 0.1]),
}
RATES = {
    "exponential": [2.0, 1.870497, 1.6, 1.564692, 1.024, 0.700734, 0.41943],
    "staircase": [2.0, 2.0, 1.6, 1.6, 1.024, 0.8192, 0.41943],
    "natural_exp": [2.0, 1.827862, 1.481636, 1.437847, 0.813139, 0.488286, 0.244913],
    "inverse_time": [2.0, 2.0, 1.333333, 1.333333, 0.8, 0.666667, 0.444444],
    "polynomial": [2.0, 1.783437, 1.34375, 1.288438, 0.59375, 0.5, 0.5],
    "cycle": [2.0, 1.75499, 0.5, 1.506231, 0.5, 0.867423, 0.5],
    "cosine": [2.0, 1.975133, 1.736396, 1.684503, 0.463604, 0.2, 0.2],
    "restarts": [2.0, 1.629007, 1.82, 1.810027, 1.658, 1.099181, 1.5122],
    "even_restarts": [2.0, 1.587785, 1.8, 1.755951, 1.458, 0.270454, 0.956594],
    "linear_cosine": [2.202, 1.806416, 0.250959, 0.123572, 0.599487, 0.002, 0.002],
    "no_noise": [2.202, 2.023679, 1.453041, 1.362795, 0.104513, 0.002, 0.002],
    "piecewise": [1.0, 1.0, 1.0, 0.5, 0.5, 0.1, 0.1],
}


@pytest.mark.parametrize("name", SCHEDULES)
def test_rates(name, jit):
    step = tf.placeholder(tf.int64, [])
    rate, session = SCHEDULES[name](step), tf.Session()
    assert (rate.dtype, rate.shape) == (tf.float32, [])
    assert [session.run(rate, {step: n}) for n in STEPS] == pytest.approx(RATES[name], abs=2e-6)


def test_the_noise_has_the_stated_variance():
    tf.set_random_seed(1)
    rate = tf.train.noisy_linear_cosine_decay(1.0, 3, 40, 2.0, 0.5, num_periods=0.0, beta=0.0)
    session = tf.Session()
    draws = [session.run(rate) for _ in range(300)]
    assert (np.mean(draws), np.std(draws)) == pytest.approx((37 / 40, 1.0), abs=0.2)


def test_a_schedule_takes_the_dtype_of_its_learning_rate():
    assert tf.train.cosine_decay(np.float64(1), 1, 10).dtype == tf.float64


def test_bad_schedules():
    for arguments in ((1, [1, 2], [1.0, 2.0]), (1, [1.5], [1.0, 2.0]), (1, [1], [1.0, 2])):
        with pytest.raises(ValueError):
            tf.train.piecewise_constant(*arguments)
    with pytest.raises(ValueError):
        tf.train.exponential_decay(1.0, None, 10, 0.5)


def test_the_global_step():
    assert tf.train.get_global_step() is None
    with tf.name_scope("ignored"):
        step = tf.train.get_or_create_global_step()
    assert (step.name, step.dtype, step.shape) == ("global_step:0", tf.int64, [])
    assert tf.train.get_or_create_global_step() is step
    assert tf.train.get_global_step(tf.Graph()) is None
    assert (names(), names(tf.trainable_variables())) == (["global_step"], [])
    with pytest.raises(ValueError, match="already"):
        tf.train.create_global_step()
    session = started_session()
    session.run(step.assign_add(4))
    assert tf.train.global_step(session, step) == 4


def test_a_global_step_is_found_by_name():
    step = tf.Variable(0, name="global_step", use_resource=False)
    assert tf.train.get_or_create_global_step().name == step.name
    with tf.Graph().as_default(), pytest.raises(TypeError, match="integer"):
        tf.Variable(0.0, name="global_step")
        tf.train.get_global_step()
