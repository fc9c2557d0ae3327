"""Seeded random networks over a batch of sequences, with their gradients and a step of training."""

import numpy as np

import headrace.compat.v1 as tf

BATCHES = [8, 9, 16, 23, 24, 37, 48, 67]


class RandomNetwork:
    """It is in float64, so that a wrong index cannot hide among the rounding errors."""

    def __init__(self, seed, layers=4):
        self.rng = np.random.default_rng(seed)
        self.feeds = {}
        x = self.inputs = self.fed(self.normal(self.pick(BATCHES), self.width(), self.width()))
        kinds = [getattr(self, name) for name in dir(self) if name.startswith("layer_")]
        values = []
        for _ in range(layers):
            values.append(x := self.pick(kinds)(x, *x.shape.as_list()))
        loss = tf.reduce_mean(tf.square(self.dense(x, 2) - 1))
        step = tf.train.MomentumOptimizer(0.01, 0.5).minimize(loss)
        self.fetches = [loss, self.pick(values), *tf.gradients(loss, self.inputs)], step

    def pick(self, options):
        return options[self.rng.integers(len(options))]

    def width(self):
        return self.pick([2, 3, 4, 8, 8, 16])

    def normal(self, *shape):
        return self.rng.normal(size=shape)

    def fed(self, array):
        holder = tf.placeholder(array.dtype, array.shape)
        self.feeds[holder] = array
        return holder

    def weights(self, *shape):
        return tf.Variable(self.normal(*shape) / 3, use_resource=True)

    def dense(self, x, width):
        return tf.tensordot(x, self.weights(x.shape.as_list()[-1], width), 1) + self.weights(width)

    def layer_dense(self, x, batch, length, width):
        return tf.tanh(self.dense(x, self.width()))

    def layer_convolution(self, x, batch, length, width):
        x = tf.nn.conv1d(x, self.weights(3, width, self.width()), 1, "SAME")
        return tf.nn.max_pool1d(x, 2, self.pick([1, 2]), "SAME")

    def layer_attention(self, x, batch, length, width):
        return tf.nn.softmax(tf.matmul(self.dense(x, width), x, transpose_b=True)) @ x

    def layer_normalization(self, x, batch, length, width):
        mean, variance = tf.nn.moments(x, self.pick([[0], [0, 1], [2], [0, 1, 2]]), keepdims=True)
        return (x - mean) * tf.rsqrt(variance + 1)

    def layer_embedding(self, x, batch, length, width):
        tokens = self.fed(self.rng.integers(50, size=(batch, length)))
        return tf.concat([x, tf.gather(self.weights(50, 3), tokens)], 2)

    def layer_other_examples(self, x, batch, length, width):
        flat = tf.reshape(x, [batch, -1])
        pairs = tf.nn.softmax(tf.matmul(flat, flat, transpose_b=True))
        return x + self.pick([x[::-1], x[:1], tf.reshape(pairs @ flat, x.shape)])

    def layer_transposed(self, x, batch, length, width):
        turned = self.dense(tf.transpose(x, [2, 0, 1]), self.width())
        return tf.transpose(turned, [1, 0, 2])

    def layer_branch(self, x, batch, length, width):
        first, second = self.weights(width, width), self.weights(width, width)
        test = self.pick([self.fed(self.normal()), x[0, 0, 0]]) > 0
        return tf.cond(test, lambda: tf.tanh(x @ first), lambda: x @ second + x)

    def layer_recurrent(self, x, batch, length, width):
        units = self.width()
        kernel, bias = self.weights(width + units, units), self.weights(units)
        rows = tf.TensorArray(x.dtype, length).unstack(tf.transpose(x, [1, 0, 2]))
        steps = self.pick([length, tf.minimum(self.fed(np.int32(length - 1)), length)])

        def step(t, h, outputs):
            h = tf.tanh(tf.concat([rows.read(t), h], 1) @ kernel + bias)
            return t + 1, h, outputs.write(t, h)

        outputs = tf.TensorArray(x.dtype, length, element_shape=[batch, units])
        start = 0, tf.zeros([batch, units], x.dtype), outputs
        _, h, outputs = tf.while_loop(
            lambda t, *_: t < steps, step, start, maximum_iterations=length
        )
        return tf.transpose(outputs.stack(), [1, 0, 2]) + h[:, None]

    layer_recurrent_again = layer_recurrent
