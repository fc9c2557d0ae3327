"""Fit a mixture of Gaussians by expectation-maximisation.

Everything here runs eagerly, and tensors mix freely with NumPy and with Python's control flow.

    headrace run examples/gaussian_mixture.py
"""

import math
from typing import NamedTuple

import command_line
import numpy as np
import tensorflow as tf

SEED = 1
STEPS = 200
POINTS = 5000
TOLERANCE = 1e-6
MIN_VARIANCE = 1e-6  # Keeps a component from collapsing onto one point.


class Mixture(NamedTuple):
    weights: tf.Tensor  # [components]
    means: tf.Tensor  # [components, dimensions]
    stddevs: tf.Tensor  # [components, dimensions]

    def sample(self, count):
        components = tf.random.categorical(tf.math.log([self.weights]), count)[0]
        means, stddevs = tf.gather(self.means, components), tf.gather(self.stddevs, components)
        return means + stddevs * tf.random.normal(means.shape)

    def log_joint(self, points):
        """The log-density of each point together with each component."""
        z = (points[:, None] - self.means) / self.stddevs
        log_densities = -(z**2 + math.log(2 * math.pi)) / 2 - tf.math.log(self.stddevs)
        return tf.math.log(self.weights) + tf.reduce_sum(log_densities, axis=2)

    def log_likelihood(self, points):
        return tf.reduce_mean(tf.reduce_logsumexp(self.log_joint(points), axis=1))


def first_guess(points, components):
    """Wide components, each centred on the point that is farthest from those before it."""
    means = points[:1]
    while len(means) < components:
        distances = tf.reduce_min(tf.norm(points[:, None] - means, axis=2), axis=1)
        means = tf.concat([means, [points[tf.argmax(distances)]]], axis=0)
    stddevs = tf.broadcast_to(tf.math.reduce_std(points, axis=0), means.shape)
    return Mixture(tf.fill([components], 1 / components), means, stddevs)


def improve(mixture, points):
    """Shares out each point among the components, and then fits each component to its share."""
    shares = tf.nn.softmax(mixture.log_joint(points))
    totals = tf.reduce_sum(shares, axis=0)
    means = tf.matmul(shares / totals, points, transpose_a=True)
    variances = tf.einsum("pc,pcd->cd", shares / totals, (points[:, None] - means) ** 2)
    return Mixture(totals / len(points), means, tf.sqrt(variances + MIN_VARIANCE))


def fit(mixture, points, steps):
    likelihood = mixture.log_likelihood(points)
    for step in range(1, steps + 1):
        mixture = improve(mixture, points)
        previous, likelihood = likelihood, mixture.log_likelihood(points)
        if likelihood - previous < TOLERANCE:
            print(f"Converged after {step} steps")
            break
    return mixture


def describe(title, mixture):
    print(f"{title} (weight, mean, standard deviation):")
    rows = np.column_stack(mixture)
    for row in rows[np.argsort(mixture.weights)]:
        print("  {:.2f}   {:5.2f} {:5.2f}   {:.2f} {:.2f}".format(*row))


def main():
    steps = command_line.parser(__doc__, STEPS).parse_args().steps
    tf.random.set_seed(SEED)
    truth = Mixture(
        weights=tf.constant([0.2, 0.3, 0.5]),
        means=tf.constant([[-3.0, 0.0], [2.0, 3.0], [1.0, -2.0]]),
        stddevs=tf.constant([[0.5, 1.5], [1.0, 0.6], [1.4, 1.0]]),
    )
    train, test = truth.sample(POINTS), truth.sample(POINTS)
    guess = first_guess(train, len(truth.weights))
    fitted = fit(guess, train, steps)

    describe("True mixture", truth)
    describe("Fitted mixture", fitted)
    before, after = guess.log_likelihood(test), fitted.log_likelihood(test)
    print(f"Held-out log-likelihood: {after:.3f} (untrained: {before:.3f})")


if __name__ == "__main__":
    main()
