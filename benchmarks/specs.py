"""Seeded starting weights and one batch of data for each workload: (weights, data)."""

import numpy as np

SGD_RATE, ADAM_RATE, HEADS = 0.01, 1e-4, 4
EMBEDDING_RATE = (
    100.0  # The loss is a mean over many rows; a smaller rate would not show in `check`.
)
RESNET_STRIDES = (1, 1, 2, 1, 2, 1, 2, 1)
NAMES = "tiny softmax mlp cnn lstm pinn transformer embedding wave resnet".split()


class _Draw:
    def __init__(self):
        self.rng = np.random.default_rng(0)

    def normal(self, *shape, scale=1.0):
        return (self.rng.standard_normal(shape) * scale).astype("float32")

    def weight(self, *shape):
        return self.normal(*shape, scale=np.prod(shape[:-1]) ** -0.5)

    def layers(self, *shapes):
        return [a for s in shapes for a in (self.weight(*s), np.zeros(s[-1], "float32"))]

    def ints(self, high, *shape):
        return self.rng.integers(0, high, shape).astype("int32")


def causal_mask(length):
    return np.triu(np.full((length, length), -1e9, "float32"), 1)


def tiny():
    return [], [_Draw().normal(16)]


def softmax():
    d = _Draw()
    return d.layers((784, 10)), [d.normal(100, 784), d.ints(10, 100)]


def mlp():
    d = _Draw()
    return d.layers((784, 256), (256, 256), (256, 10)), [d.normal(128, 784), d.ints(10, 128)]


def cnn():
    d = _Draw()
    weights = d.layers((5, 5, 1, 32), (5, 5, 32, 64), (3136, 256), (256, 10))
    return weights, [d.normal(64, 28, 28, 1), d.ints(10, 64)]


def lstm():
    d = _Draw()
    return [*d.layers((64 + 128, 512)), d.weight(128, 10)], [d.normal(50, 32, 64), d.ints(10, 32)]


def pinn():
    d = _Draw()
    return d.layers((2, 20), *[(20, 20)] * 7, (20, 1)), [d.normal(4096, 1), d.normal(4096, 1)]


def transformer():
    d = _Draw()
    blocks = [
        d.weight(*s) for _ in range(2) for s in ((128, 384), (128, 128), (128, 512), (512, 128))
    ]
    weights = [d.normal(256, 128, scale=0.1), d.normal(64, 128, scale=0.1), *blocks]
    return weights, [d.ints(256, 16, 64), d.ints(256, 16, 64)]


def embedding():
    d = _Draw()
    labels = np.zeros((256, 6), "float32")
    labels[:, 0] = 1
    tables = [d.normal(100_000, 128, scale=0.1) for _ in range(2)]
    return tables, [d.ints(100_000, 256), d.ints(100_000, 256, 6), labels]


def wave():
    d = _Draw()
    return [d.normal(500, 500), d.normal(500, 500)], []


def resnet():
    d = _Draw()
    shapes, channels = [(7, 7, 3, 64)], 64
    for stride in RESNET_STRIDES:
        out = channels * stride
        shapes += [(3, 3, channels, out), (3, 3, out, out)] + [(1, 1, channels, out)] * (stride > 1)
        channels = out
    return [*d.layers(*shapes), d.weight(512, 1000)], [d.normal(1, 224, 224, 3)]
