"""Seeded random networks over a batch of sequences, with their gradients and a step of training."""

import numpy as np

BATCHES = [8, 9, 16, 23, 24, 37, 48, 67]


class RandomNetwork:
    """It is in float64, so that a wrong index cannot hide among the rounding errors."""

    def __init__(self, tf, seed, layers=4):
        self.tf, self.rng = tf, np.random.default_rng(seed)
        self.feeds = {}
        x = self.inputs = self.fed(self.normal(self.pick(BATCHES), self.width(), self.width()))
        kinds = [getattr(self, name) for name in dir(self) if name.startswith("layer_")]
        values = []
        for _ in range(layers):
            values.append(x := self.pick(kinds)(x, *x.shape.as_list()))
        loss = self.tf.reduce_mean(self.tf.square(self.dense(x, 2) - 1))
        step = self.tf.train.MomentumOptimizer(0.01, 0.5).minimize(loss)
        self.fetches = [loss, self.pick(values), *self.tf.gradients(loss, self.inputs)], step

    def pick(self, options):
        return options[self.rng.integers(len(options))]

    def width(self):
        return self.pick([2, 3, 4, 8, 8, 16])

    def normal(self, *shape):
        return self.rng.normal(size=shape)

    def fed(self, array):
        holder = self.tf.placeholder(array.dtype, array.shape)
        self.feeds[holder] = array
        return holder

    def weights(self, *shape):
        return self.tf.Variable(self.normal(*shape) / 3, use_resource=True)

    def dense(self, x, width):
        return self.tf.tensordot(x, self.weights(x.shape.as_list()[-1], width), 1) + self.weights(
            width
        )

    def layer_dense(self, x, batch, length, width):
        return self.tf.tanh(self.dense(x, self.width()))

    def layer_convolution(self, x, batch, length, width):
        x = self.tf.nn.conv1d(x, self.weights(3, width, self.width()), 1, "SAME")
        return self.tf.nn.max_pool1d(x, 2, self.pick([1, 2]), "SAME")

    def layer_attention(self, x, batch, length, width):
        return self.tf.nn.softmax(self.tf.matmul(self.dense(x, width), x, transpose_b=True)) @ x

    def layer_normalization(self, x, batch, length, width):
        mean, variance = self.tf.nn.moments(
            x, self.pick([[0], [0, 1], [2], [0, 1, 2]]), keepdims=True
        )
        return (x - mean) * self.tf.rsqrt(variance + 1)

    def layer_embedding(self, x, batch, length, width):
        tokens = self.fed(self.rng.integers(50, size=(batch, length)))
        return self.tf.concat([x, self.tf.gather(self.weights(50, 3), tokens)], 2)

    def layer_other_examples(self, x, batch, length, width):
        flat = self.tf.reshape(x, [batch, -1])
        pairs = self.tf.nn.softmax(self.tf.matmul(flat, flat, transpose_b=True))
        return x + self.pick([x[::-1], x[:1], self.tf.reshape(pairs @ flat, x.shape)])

    def layer_transposed(self, x, batch, length, width):
        turned = self.dense(self.tf.transpose(x, [2, 0, 1]), self.width())
        return self.tf.transpose(turned, [1, 0, 2])

    def layer_branch(self, x, batch, length, width):
        first, second = self.weights(width, width), self.weights(width, width)
        test = self.pick([self.fed(self.normal()), x[0, 0, 0]]) > 0
        return self.tf.cond(test, lambda: self.tf.tanh(x @ first), lambda: x @ second + x)

    def layer_recurrent(self, x, batch, length, width):
        units = self.width()
        kernel, bias = self.weights(width + units, units), self.weights(units)
        rows = self.tf.TensorArray(x.dtype, length).unstack(self.tf.transpose(x, [1, 0, 2]))
        steps = self.pick([length, self.tf.minimum(self.fed(np.int32(length - 1)), length)])

        def step(t, h, outputs):
            h = self.tf.tanh(self.tf.concat([rows.read(t), h], 1) @ kernel + bias)
            return t + 1, h, outputs.write(t, h)

        outputs = self.tf.TensorArray(x.dtype, length, element_shape=[batch, units])
        start = 0, self.tf.zeros([batch, units], x.dtype), outputs
        _, h, outputs = self.tf.while_loop(
            lambda t, *_: t < steps, step, start, maximum_iterations=length
        )
        return self.tf.transpose(outputs.stack(), [1, 0, 2]) + h[:, None]

    layer_recurrent_again = layer_recurrent
