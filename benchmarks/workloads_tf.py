"""The benchmark's workloads, written against TensorFlow's graph API.

Each takes the `compat.v1` module and returns (fetch, feeds). The fetch ends in a scalar that is
the same, to rounding, on every correct implementation: weights and data come from `specs`.
"""

import numpy as np
import specs


def _variables(tf, arrays):
    return [tf.Variable(a) for a in arrays]


def _placeholders(tf, arrays):
    holders = [tf.placeholder(tf.as_dtype(a.dtype), a.shape) for a in arrays]
    return holders, dict(zip(holders, arrays, strict=True))


def _xent(tf, logits, labels):
    return tf.reduce_mean(
        tf.nn.sparse_softmax_cross_entropy_with_logits(labels=labels, logits=logits)
    )


def _train(tf, loss, optimizer):
    return [optimizer.minimize(loss), loss]


def tiny(tf):
    _, data = specs.tiny()
    (x,), feeds = _placeholders(tf, data)
    return [tf.reduce_sum(x * 2.0 + 1.0)], feeds


def softmax(tf):
    weights, data = specs.softmax()
    w, b = _variables(tf, weights)
    (x, y), feeds = _placeholders(tf, data)
    return _train(
        tf, _xent(tf, tf.matmul(x, w) + b, y), tf.train.GradientDescentOptimizer(specs.SGD_RATE)
    ), feeds


def mlp(tf):
    weights, data = specs.mlp()
    p = _variables(tf, weights)
    (x, y), feeds = _placeholders(tf, data)
    for w, b in zip(p[:-2:2], p[1:-2:2], strict=True):
        x = tf.nn.relu(tf.matmul(x, w) + b)
    return _train(
        tf, _xent(tf, tf.matmul(x, p[-2]) + p[-1], y), tf.train.AdamOptimizer(specs.ADAM_RATE)
    ), feeds


def cnn(tf):
    weights, data = specs.cnn()
    k1, b1, k2, b2, w3, b3, w4, b4 = _variables(tf, weights)
    (x, y), feeds = _placeholders(tf, data)
    for k, b in ((k1, b1), (k2, b2)):
        x = tf.nn.relu(tf.nn.bias_add(tf.nn.conv2d(x, k, [1, 1, 1, 1], "SAME"), b))
        x = tf.nn.max_pool(x, [1, 2, 2, 1], [1, 2, 2, 1], "VALID")
    x = tf.nn.relu(tf.matmul(tf.reshape(x, [-1, len(weights[4])]), w3) + b3)
    return _train(
        tf, _xent(tf, tf.matmul(x, w4) + b4, y), tf.train.AdamOptimizer(specs.ADAM_RATE)
    ), feeds


def lstm(tf):
    weights, data = specs.lstm()
    w, b, w_out = _variables(tf, weights)
    (xs, y), feeds = _placeholders(tf, data)
    steps, batch, _ = data[0].shape
    inputs = tf.TensorArray(tf.float32, steps).unstack(xs)

    def cell(t, h, c):
        i, f, g, o = tf.split(tf.matmul(tf.concat([inputs.read(t), h], 1), w) + b, 4, 1)
        c = tf.sigmoid(f) * c + tf.sigmoid(i) * tf.tanh(g)
        return t + 1, tf.sigmoid(o) * tf.tanh(c), c

    zero = tf.zeros([batch, weights[2].shape[0]])
    _, h, _ = tf.while_loop(
        lambda t, h, c: t < steps, cell, [0, zero, zero], maximum_iterations=steps
    )
    return _train(
        tf, _xent(tf, tf.matmul(h, w_out), y), tf.train.AdamOptimizer(specs.ADAM_RATE)
    ), feeds


def pinn(tf):
    """Burgers' equation: the loss holds second derivatives of the network."""
    weights, data = specs.pinn()
    p = _variables(tf, weights)
    (x, t), feeds = _placeholders(tf, data)
    h = tf.concat([x, t], 1)
    for w, b in zip(p[:-2:2], p[1:-2:2], strict=True):
        h = tf.tanh(tf.matmul(h, w) + b)
    u = tf.matmul(h, p[-2]) + p[-1]
    u_x, u_t = tf.gradients(u, [x, t])
    (u_xx,) = tf.gradients(u_x, x)
    loss = tf.reduce_mean(tf.square(u_t + u * u_x - 0.01 * u_xx) + tf.square(u + tf.sin(np.pi * x)))
    return _train(tf, loss, tf.train.AdamOptimizer(specs.ADAM_RATE)), feeds


def transformer(tf):
    weights, data = specs.transformer()
    embed, position, *blocks = _variables(tf, weights)
    (tokens, y), feeds = _placeholders(tf, data)
    batch, length = data[0].shape
    width, heads = weights[0].shape[1], specs.HEADS
    mask = tf.constant(specs.causal_mask(length))

    def norm(x):
        mean, variance = tf.nn.moments(x, [1], keepdims=True)
        return (x - mean) * tf.rsqrt(variance + 1e-5)

    def by_head(x):
        return tf.transpose(tf.reshape(x, [batch, length, heads, -1]), [0, 2, 1, 3])

    x = tf.reshape(tf.gather(embed, tokens) + position, [-1, width])
    for qkv, out, up, down in zip(*[iter(blocks)] * 4, strict=True):
        q, k, v = map(by_head, tf.split(tf.matmul(norm(x), qkv), 3, 1))
        attention = tf.nn.softmax(
            tf.matmul(q, k, transpose_b=True) * (width // heads) ** -0.5 + mask
        )
        x += tf.matmul(
            tf.reshape(tf.transpose(tf.matmul(attention, v), [0, 2, 1, 3]), [-1, width]), out
        )
        h = tf.matmul(norm(x), up)
        x += tf.matmul(h * tf.sigmoid(1.702 * h), down)
    loss = _xent(tf, tf.matmul(norm(x), embed, transpose_b=True), tf.reshape(y, [-1]))
    return _train(tf, loss, tf.train.AdamOptimizer(specs.ADAM_RATE)), feeds


def embedding(tf):
    """Skip-gram with negative samples: a step must touch only the rows that it reads."""
    weights, data = specs.embedding()
    table_in, table_out = _variables(tf, weights)
    (centre, context, labels), feeds = _placeholders(tf, data)
    logits = tf.reduce_sum(tf.gather(table_in, centre)[:, None] * tf.gather(table_out, context), 2)
    loss = tf.reduce_mean(tf.nn.sigmoid_cross_entropy_with_logits(labels=labels, logits=logits))
    return _train(tf, loss, tf.train.GradientDescentOptimizer(specs.EMBEDDING_RATE)), feeds


def wave(tf):
    """One step of a damped wave equation on a grid held in variables."""
    weights, _ = specs.wave()
    u, v = _variables(tf, weights)
    p = tf.pad(u, [[1, 1], [1, 1]])
    laplace = p[:-2, 1:-1] + p[2:, 1:-1] + p[1:-1, :-2] + p[1:-1, 2:] - 4.0 * u
    new_u, new_v = u + 0.03 * v, v + 0.03 * (laplace - 0.04 * v)
    energy = tf.reduce_mean(new_v * new_v)
    with tf.control_dependencies([new_u, new_v]):
        return [tf.group(u.assign(new_u), v.assign(new_v)), energy], {}


def resnet(tf):
    """Inference at batch 1 with ResNet-18's layers, batch norm already folded."""
    weights, data = specs.resnet()
    p = iter(tf.constant(w) for w in weights)
    (x,), feeds = _placeholders(tf, data)

    def conv(x, stride):
        k, b = next(p), next(p)
        pad = k.shape[0] // 2
        return tf.nn.bias_add(
            tf.nn.conv2d(x, k, [1, stride, stride, 1], [[0, 0], [pad, pad], [pad, pad], [0, 0]]), b
        )

    x = tf.nn.max_pool(tf.nn.relu(conv(x, 2)), [1, 2, 2, 1], [1, 2, 2, 1], "VALID")
    for stride in specs.RESNET_STRIDES:
        y = conv(tf.nn.relu(conv(x, stride)), 1)
        x = tf.nn.relu(y + (conv(x, stride) if stride > 1 else x))
    return [tf.reduce_mean(tf.abs(tf.matmul(tf.reduce_mean(x, [1, 2]), next(p))))], feeds
