"""Special functions against closed forms and identities, and draws against their moments."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import headrace as tf

pytestmark = pytest.mark.usefixtures("eager")
special = tf.math.special
POSITIVE = np.array([1e-12, 1e-3, 0.5, 2.0, 9.0, 24.9, 25.1, 300.0])


def test_incomplete_gamma_has_closed_forms():
    assert_allclose(tf.math.igamma(np.float64(1), POSITIVE), -np.expm1(-POSITIVE), 1e-12)
    tails = [math.erfc(math.sqrt(x)) for x in POSITIVE]
    assert_allclose(tf.math.igammac(np.float64(0.5), POSITIVE), tails, 1e-12)


@pytest.mark.parametrize("shape", [99_999.5, 3e7])
def test_incomplete_gamma_of_a_large_shape_keeps_its_recurrence(shape):
    x = shape + np.array([-2.0, 0.0, 1.0]) * math.sqrt(shape)
    step = tf.math.igamma(np.float64(shape), x) - tf.math.igamma(np.float64(shape + 1), x)
    assert_allclose(step, np.exp(shape * np.log(x) - x - math.lgamma(shape + 1)), 1e-5)


def test_values_at_and_beyond_the_ends_of_a_domain():
    inf, nan = math.inf, math.nan
    assert_array_equal(tf.math.igamma([1.0, 1, -1, 1], [0.0, inf, 1, -1]), [0, 1, nan, nan])
    assert_array_equal(tf.math.betainc(2.0, [3.0, 3, 3, -1], [0.0, 1, 2, 0.5]), [0, 1, nan, nan])
    assert_array_equal(tf.math.zeta([1.0, 0.5, 2, 2.5], [1.0, 1, -3, -0.5]), [inf, nan, inf, nan])
    assert_array_equal(tf.math.ndtri([0.0, 1, 2]), [-inf, inf, nan])
    assert_array_equal(tf.math.erfinv([-1.0, 0, 1]), [-inf, 0, inf])
    assert tf.math.igamma(tf.zeros([0, 2]), 1.0).shape == (0, 2)


def test_incomplete_beta_is_a_binomial_tail():
    x = np.array([0.01, 0.3, 0.8])
    tail = sum(math.comb(40, k) * x**k * (1 - x) ** (40 - k) for k in range(12, 41))
    assert_allclose(tf.math.betainc(np.float64(12), np.float64(29), x), tail, 1e-12)


def test_zeta():
    sums = tf.math.zeta(np.array([2.0, 4, 3]), np.array([1, 1, -1.5]))
    assert_allclose(sums, [math.pi**2 / 6, math.pi**4 / 90, 7 * 1.2020569031595942 - 8 - 8 / 27])


def test_erfinv_keeps_the_digits_of_small_numbers():
    x = np.array([1e-300, 1e-17, 1e-5, 0.4, 0.99])
    assert_allclose([math.erf(y) for y in tf.math.erfinv(x).numpy()], x, 1e-14)


def test_bessel_functions_have_their_wronskians():
    x = POSITIVE
    modified = special.bessel_i0e(x) * special.bessel_k1e(x)
    assert_allclose(modified + special.bessel_i1e(x) * special.bessel_k0e(x), 1 / x, 1e-12)
    ordinary = special.bessel_j1(x) * special.bessel_y0(x)
    assert_allclose(ordinary - special.bessel_j0(x) * special.bessel_y1(x), 2 / math.pi / x, 1e-11)


def test_gamma_draws_and_their_gradient_have_the_right_means():
    alpha = tf.constant([0.3, 1.0, 7.0])
    with tf.GradientTape() as tape:
        tape.watch(alpha)
        means = tf.reduce_mean(tf.random.stateless_gamma([20_000, 3], [1, 2], alpha, 2.0), 0)
    assert_allclose(means, alpha / 2, 0.04)
    assert_allclose(tape.gradient(means, alpha), [0.5] * 3, 0.04)


def test_poisson_draws_have_their_rate_for_a_variance():
    rates = [0.0, 3.0, 500.0]
    draws = tf.random.poisson([20_000], rates, seed=1).numpy()
    assert_allclose([draws.mean(0), draws.var(0)], [rates, rates], 0.04)


def test_draws_end_whatever_the_parameters():
    odd = [math.nan, math.inf, -5.0]
    assert_array_equal(tf.random.poisson([], odd), [math.nan, math.inf, 0])
    assert_array_equal(tf.random.gamma([], odd), [math.nan, math.inf, math.nan])


def test_truncated_normal_draws_keep_to_limits_far_in_a_tail():
    draw = tf.random.stateless_parameterized_truncated_normal
    draws = draw([20_000, 2], [1, 2], 0.0, 1.0, [0.0, 10.0], [50.0, 11.0]).numpy()
    assert (draws >= [0, 10]).all()
    assert_allclose(draws.mean(0) - [0, 10], [math.sqrt(2 / math.pi), 0.0981], 0.03)


def test_bessel_functions_do_not_overflow_partway():
    largest = np.finfo(np.float64).max
    assert_allclose(special.bessel_i0e(largest), (2 * math.pi) ** -0.5 / largest**0.5, 1e-12)
    assert_allclose(special.bessel_k1e(largest), (math.pi / 2) ** 0.5 / largest**0.5, 1e-12)
    assert_array_equal(special.bessel_i1(np.array([largest, -np.inf])), [np.inf, -np.inf])
    assert np.isfinite(special.bessel_i0(np.float64(712)))
