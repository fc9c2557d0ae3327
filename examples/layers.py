"""Small layers for the examples that are written with tf.Module."""

import itertools
import math

import tensorflow as tf


class Dense(tf.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        self.weights = tf.Variable(
            tf.random.normal([inputs, outputs], stddev=1 / math.sqrt(inputs))
        )
        self.bias = tf.Variable(tf.zeros([outputs]))

    def __call__(self, x):
        return x @ self.weights + self.bias


class Perceptron(tf.Module):
    def __init__(self, *sizes):
        super().__init__()
        self.layers = [Dense(*pair) for pair in itertools.pairwise(sizes)]

    def __call__(self, x):
        for layer in self.layers[:-1]:
            x = tf.nn.leaky_relu(layer(x))
        return self.layers[-1](x)


class GRU(tf.Module):
    def __init__(self, inputs, units):
        super().__init__()
        self.gates = Dense(inputs + units, 2 * units)
        self.candidate = Dense(inputs + units, units)

    def __call__(self, state, x):
        reset, keep = tf.split(tf.sigmoid(self.gates(tf.concat([x, state], 1))), 2, axis=1)
        new = tf.tanh(self.candidate(tf.concat([x, reset * state], 1)))
        return keep * state + (1 - keep) * new


def descend(optimizer, tape, loss, module):
    """Moves the variables of `module` one step down the gradient of `loss`."""
    variables = module.trainable_variables
    optimizer.apply_gradients(zip(tape.gradient(loss, variables), variables, strict=True))
