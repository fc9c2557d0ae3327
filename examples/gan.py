"""Train a generative adversarial network to draw points from a ring.

One persistent tape gives the gradients of both players, and a tape inside it gives a penalty on
the discriminator's slope, which keeps the game stable.

    headrace run examples/gan.py
"""

import math

import command_line
import layers
import numpy as np
import tensorflow as tf

SEED = 1
STEPS = 4000
BATCH_SIZE = 128
TEST_SIZE = 2000
RADIUS = 2.0
THICKNESS = 0.1
NOISE_SIZE = 4
UNITS = 64
LEARNING_RATE = 1e-3
PENALTY = 0.1


def ring(count):
    angle = tf.random.uniform([count], maxval=2 * math.pi)
    radius = tf.random.normal([count], RADIUS, THICKNESS)
    return tf.stack([radius * tf.cos(angle), radius * tf.sin(angle)], axis=1)


class GAN(tf.Module):
    def __init__(self):
        super().__init__()
        self.generator = layers.Perceptron(NOISE_SIZE, UNITS, UNITS, 2)
        self.discriminator = layers.Perceptron(2, UNITS, UNITS, 1)
        self.generator_optimizer = tf.compat.v1.train.AdamOptimizer(LEARNING_RATE, beta1=0.5)
        self.discriminator_optimizer = tf.compat.v1.train.AdamOptimizer(LEARNING_RATE, beta1=0.5)

    def generate(self, count):
        return self.generator(tf.random.normal([count, NOISE_SIZE]))

    def judge_with_slope(self, points):
        with tf.GradientTape() as tape:
            tape.watch(points)
            logits = self.discriminator(points)
        return logits, tape.gradient(logits, points)

    @tf.function
    def train_step(self):
        with tf.GradientTape(persistent=True) as tape:
            real, slope = self.judge_with_slope(ring(BATCH_SIZE))
            fake = self.discriminator(self.generate(BATCH_SIZE))
            generator_loss = tf.reduce_mean(tf.nn.softplus(-fake))
            mistakes = tf.reduce_mean(tf.nn.softplus(-real) + tf.nn.softplus(fake))
            discriminator_loss = mistakes + PENALTY * tf.reduce_sum(slope**2) / BATCH_SIZE
        layers.descend(self.generator_optimizer, tape, generator_loss, self.generator)
        layers.descend(self.discriminator_optimizer, tape, discriminator_loss, self.discriminator)
        return generator_loss


def share_on_ring(points):
    return np.mean(np.abs(tf.norm(points, axis=1) - RADIUS) < 3 * THICKNESS)


def plot(points):
    """The density of the points, as text."""
    counts, *_ = np.histogram2d(*points.numpy().T, (15, 30), [(-1.3 * RADIUS, 1.3 * RADIUS)] * 2)
    shades = np.array(list(" .:*#"))[np.digitize(counts, [2, 5, 10, 20])]
    return "\n".join("".join(row) for row in shades)


def main():
    steps = command_line.parser(__doc__, STEPS).parse_args().steps
    tf.random.set_seed(SEED)
    model = GAN()
    before = share_on_ring(model.generate(TEST_SIZE))
    for step in range(1, steps + 1):
        command_line.report(step, steps, "generator's loss", model.train_step())

    points = model.generate(TEST_SIZE)
    print(plot(points))
    print(f"Generated points on the ring: {share_on_ring(points):.3f} (untrained: {before:.3f})")


if __name__ == "__main__":
    main()
