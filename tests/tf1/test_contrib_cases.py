"""Each case gives the values that were recorded from TensorFlow 1.15."""

import numpy as np
import pytest

import headrace.compat.v1 as tf
from tests.tf1 import contrib_cases

RECORDED = contrib_cases.read_digests()


@pytest.fixture(autouse=True)
def interpreted(monkeypatch):
    monkeypatch.setenv("HEADRACE_JIT", "never")


@pytest.mark.parametrize("source", contrib_cases.CASES)
def test_case(source):
    found = contrib_cases.observe(tf, source)
    for key, (shape, signed, scale) in RECORDED[source].items():
        close = pytest.approx(signed, abs=1e-4 * scale + 1e-6), pytest.approx(scale, 1e-4, 1e-6)
        assert (key, *found[key]) == (key, shape, *close)


def test_checks_and_gradients(eager):
    distributions = tf.distributions
    with pytest.raises(tf.errors.InvalidArgumentError, match="scale must be positive"):
        distributions.Normal(0.0, -1.0, validate_args=True)
    with pytest.raises(tf.errors.InvalidArgumentError, match="mode is not defined"):
        distributions.Gamma(0.5, 1.0, allow_nan_stats=False).mode()
    with pytest.raises(ValueError, match="probs or logits"):
        distributions.Bernoulli()
    with pytest.raises(NotImplementedError, match="for Normal and Laplace"):
        distributions.Normal(0.0, 1.0).kl_divergence(distributions.Laplace(0.0, 1.0))
    scale = tf.constant(2.0)
    with tf.GradientTape() as tape:
        tape.watch(scale)
        draw = distributions.Normal(0.0, 1.0).copy(scale=scale).sample()
    assert tape.gradient(draw, scale) == draw / 2


def test_a_batch_of_unknown_size():
    logits = tf.placeholder(tf.float32, [None, 3])
    choice = tf.distributions.Categorical(logits)
    picked = choice.sample()
    assert picked.shape.as_list() == choice.log_prob(picked).shape.as_list() == [None]
    found = tf.Session().run([picked, choice.prob(picked)], {logits: [[0, 99, 0], [99, 0, 0]]})
    assert np.array(found).tolist() == [[1, 0], [1, 1]]


def test_student_s_t_checks_its_degrees_and_not_its_scale(eager):
    mirrored = tf.distributions.StudentT(3.0, 0.0, -2.0, validate_args=True)
    assert float(mirrored.log_prob(1.0)) == pytest.approx(-1.8541214)
    with pytest.raises(tf.errors.InvalidArgumentError, match="df must be positive"):
        tf.distributions.StudentT(-3.0, 0.0, 2.0, validate_args=True)


def test_what_bijectors_say_of_themselves():
    kinds = tf.contrib.distributions.bijectors
    widening = kinds.Bijector(forward_min_event_ndims=0, inverse_min_event_ndims=1)
    both = widening, kinds.Invert(widening), kinds.Bijector(inverse_min_event_ndims=2)
    axes = [(x.forward_min_event_ndims, x.inverse_min_event_ndims) for x in both]
    assert axes == [(0, 1), (1, 0), (2, 2)]
    chains = [kinds.Chain([kinds.Identity(), x]) for x in (kinds.AffineScalar(), kinds.Exp())]
    assert [chain.is_constant_jacobian for chain in chains] == [True, False]
