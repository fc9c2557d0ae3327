"""The same workloads in JAX, each one jitted step with donated state."""

import jax
import jax.numpy as jnp
import numpy as np
import specs
from jax import lax


def _xent(logits, labels):
    return -jnp.take_along_axis(jax.nn.log_softmax(logits), labels[:, None], 1).mean()


def _stepper(update, state, data):
    update, box = jax.jit(update, donate_argnums=0), [jax.tree.map(jnp.array, state)]

    def step():
        box[0], value = update(box[0], *data)
        return float(jax.block_until_ready((box[0], value))[1])

    return step


def _sgd(loss, weights, data):
    def update(p, *batch):
        value, g = jax.value_and_grad(loss)(p, *batch)
        return [w - specs.SGD_RATE * d for w, d in zip(p, g, strict=True)], value

    return _stepper(update, weights, data)


def _adam(loss, weights, data):
    def update(state, *batch):
        p, m, v, t = state
        value, g = jax.value_and_grad(loss)(p, *batch)
        m = [0.9 * a + 0.1 * d for a, d in zip(m, g, strict=True)]
        v = [0.999 * a + 0.001 * d * d for a, d in zip(v, g, strict=True)]
        rate = specs.ADAM_RATE * jnp.sqrt(1 - 0.999**t) / (1 - 0.9**t)
        return (
            [w - rate * a / (jnp.sqrt(b) + 1e-8) for w, a, b in zip(p, m, v, strict=True)],
            m,
            v,
            t + 1,
        ), value

    zeros = [np.zeros_like(w) for w in weights]
    return _stepper(update, (weights, zeros, zeros, np.float32(1)), data)


def _conv(x, k, b, stride=1):
    pad = [(k.shape[0] // 2,) * 2] * 2
    return (
        lax.conv_general_dilated(
            x, k, (stride, stride), pad, dimension_numbers=("NHWC", "HWIO", "NHWC")
        )
        + b
    )


def _pool(x):
    n, h, w, c = x.shape
    return x.reshape(n, h // 2, 2, w // 2, 2, c).max((2, 4))


def _dense(p, x, activation):
    for w, b in zip(p[:-2:2], p[1:-2:2], strict=True):
        x = activation(x @ w + b)
    return x @ p[-2] + p[-1]


def tiny():
    f, (x,) = jax.jit(lambda x: (x * 2 + 1).sum()), specs.tiny()[1]
    return lambda: float(f(x))


def softmax():
    return _sgd(lambda p, x, y: _xent(x @ p[0] + p[1], y), *specs.softmax())


def mlp():
    return _adam(lambda p, x, y: _xent(_dense(p, x, jax.nn.relu), y), *specs.mlp())


def cnn():
    def loss(p, x, y):
        x = _pool(jax.nn.relu(_conv(_pool(jax.nn.relu(_conv(x, *p[:2]))), *p[2:4])))
        return _xent(_dense(p[4:], x.reshape(len(x), -1), jax.nn.relu), y)

    return _adam(loss, *specs.cnn())


def lstm():
    def loss(p, xs, y):
        def cell(state, x):
            h, c = state
            i, f, g, o = jnp.split(jnp.concatenate([x, h], 1) @ p[0] + p[1], 4, 1)
            c = jax.nn.sigmoid(f) * c + jax.nn.sigmoid(i) * jnp.tanh(g)
            return (jax.nn.sigmoid(o) * jnp.tanh(c), c), None

        zero = jnp.zeros((xs.shape[1], len(p[2])))
        return _xent(lax.scan(cell, (zero, zero), xs)[0][0] @ p[2], y)

    return _adam(loss, *specs.lstm())


def pinn():
    def loss(p, x, t):
        def first(x):
            u, pull = jax.vjp(lambda x, t: _dense(p, jnp.concatenate([x, t], 1), jnp.tanh), x, t)
            u_x, u_t = pull(jnp.ones_like(u))
            return u_x.sum(), (u, u_x, u_t)

        u_xx, (u, u_x, u_t) = jax.grad(first, has_aux=True)(x)
        return ((u_t + u * u_x - 0.01 * u_xx) ** 2 + (u + jnp.sin(np.pi * x)) ** 2).mean()

    return _adam(loss, *specs.pinn())


def transformer():
    def norm(x):
        return (x - x.mean(1, keepdims=True)) * lax.rsqrt(x.var(1, keepdims=True) + 1e-5)

    def loss(p, tokens, y):
        (batch, length), width = tokens.shape, p[0].shape[1]
        x = (p[0][tokens] + p[1]).reshape(-1, width)
        for qkv, out, up, down in zip(*[iter(p[2:])] * 4, strict=True):
            q, k, v = (
                a.reshape(batch, length, specs.HEADS, -1).swapaxes(1, 2)
                for a in jnp.split(norm(x) @ qkv, 3, 1)
            )
            attention = jax.nn.softmax(
                q @ k.swapaxes(2, 3) * q.shape[3] ** -0.5 + specs.causal_mask(length)
            )
            x += (attention @ v).swapaxes(1, 2).reshape(-1, width) @ out
            h = norm(x) @ up
            x += (h * jax.nn.sigmoid(1.702 * h)) @ down
        return _xent(norm(x) @ p[0].T, y.reshape(-1))

    return _adam(loss, *specs.transformer())


def embedding():
    def update(tables, centre, context, labels):
        def loss(a, b):
            z = (a[:, None] * b).sum(2)
            return (jax.nn.softplus(z) - z * labels).mean()

        value, grads = jax.value_and_grad(loss, (0, 1))(tables[0][centre], tables[1][context])
        return [
            t.at[i].add(-specs.EMBEDDING_RATE * g)
            for t, i, g in zip(tables, (centre, context), grads, strict=True)
        ], value

    return _stepper(update, *specs.embedding())


def wave():
    def update(state):
        u, v = state
        p = jnp.pad(u, 1)
        new_v = v + 0.03 * (
            p[:-2, 1:-1] + p[2:, 1:-1] + p[1:-1, :-2] + p[1:-1, 2:] - 4 * u - 0.04 * v
        )
        return [u + 0.03 * v, new_v], (new_v * new_v).mean()

    return _stepper(update, *specs.wave())


def resnet():
    weights, (image,) = specs.resnet()
    weights = [jnp.array(w) for w in weights]

    @jax.jit
    def forward(weights, x):
        p = iter(weights)
        x = _pool(jax.nn.relu(_conv(x, next(p), next(p), 2)))
        for stride in specs.RESNET_STRIDES:
            y = _conv(jax.nn.relu(_conv(x, next(p), next(p), stride)), next(p), next(p))
            x = jax.nn.relu(y + (_conv(x, next(p), next(p), stride) if stride > 1 else x))
        return jnp.abs(x.mean((1, 2)) @ next(p)).mean()

    return lambda: float(forward(weights, image))
