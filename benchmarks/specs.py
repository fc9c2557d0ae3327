"""Seeded starting weights and one batch of data for each workload: (weights, data)."""

import itertools
import os

import numpy as np

SGD_RATE, ADAM_RATE, HEADS = 0.01, 1e-4, 4
EMBEDDING_RATE = (
    100.0  # The loss is a mean over many rows; a smaller rate would not show in `check`.
)
RESNET_STRIDES = (1, 1, 2, 1, 2, 1, 2, 1)
NAMES = "tiny softmax mlp cnn lstm pinn transformer embedding wave resnet".split()


SIZES = ("standard", "odd", "large")
"""BENCH_SIZES names one. Each workload lists its sizes in this order."""


def _sizes(*choices):
    return choices[SIZES.index(os.environ.get("BENCH_SIZES") or SIZES[0])]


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
    return [], [_Draw().normal(_sizes(16, 37, 1000))]


def softmax():
    batch, inputs, classes = _sizes((100, 784, 10), (77, 601, 13), (256, 2048, 100))
    d = _Draw()
    return d.layers((inputs, classes)), [d.normal(batch, inputs), d.ints(classes, batch)]


def mlp():
    batch, *widths = _sizes((128, 784, 256, 256), (53, 501, 333, 171), (512, 1024, 1024, 512))
    d = _Draw()
    weights = d.layers(*itertools.pairwise([*widths, 10]))
    return weights, [d.normal(batch, widths[0]), d.ints(10, batch)]


def cnn():
    batch, side, taps, first, second, units = _sizes(
        (64, 28, 5, 32, 64, 256), (37, 36, 3, 21, 45, 101), (128, 32, 3, 64, 128, 512)
    )
    d, flat = _Draw(), (side // 4) ** 2 * second
    filters = (taps, taps, 1, first), (taps, taps, first, second)
    weights = d.layers(*filters, (flat, units), (units, 10))
    return weights, [d.normal(batch, side, side, 1), d.ints(10, batch)]


def lstm():
    steps, batch, inputs, units = _sizes((50, 32, 64, 128), (71, 19, 37, 83), (100, 64, 128, 256))
    d = _Draw()
    weights = [*d.layers((inputs + units, 4 * units)), d.weight(units, 10)]
    return weights, [d.normal(steps, batch, inputs), d.ints(10, batch)]


def pinn():
    points, width, depth = _sizes((4096, 20, 7), (3001, 27, 4), (10_000, 64, 5))
    d = _Draw()
    weights = d.layers((2, width), *[(width, width)] * depth, (width, 1))
    return weights, [d.normal(points, 1), d.normal(points, 1)]


def transformer():
    batch, length, n, tokens = _sizes((16, 64, 128, 256), (7, 45, 92, 301), (8, 256, 256, 1000))
    d, shapes = _Draw(), ((n, 3 * n), (n, n), (n, 4 * n), (4 * n, n))
    blocks = [d.weight(*s) for _ in range(2) for s in shapes]
    weights = [d.normal(tokens, n, scale=0.1), d.normal(length, n, scale=0.1), *blocks]
    return weights, [d.ints(tokens, batch, length), d.ints(tokens, batch, length)]


def embedding():
    rows, width, batch, samples = _sizes(
        (100_000, 128, 256, 6), (50_021, 75, 189, 11), (200_000, 256, 1024, 16)
    )
    d = _Draw()
    labels = np.zeros((batch, samples), "float32")
    labels[:, 0] = 1
    tables = [d.normal(rows, width, scale=0.1) for _ in range(2)]
    return tables, [d.ints(rows, batch), d.ints(rows, batch, samples), labels]


def wave():
    d, shape = _Draw(), _sizes((500, 500), (333, 417), (2000, 2000))
    return [d.normal(*shape), d.normal(*shape)], []


def resnet():
    batch, side, channels = _sizes((1, 224, 64), (3, 156, 44), (8, 224, 64))
    d = _Draw()
    shapes = [(7, 7, 3, channels)]
    for stride in RESNET_STRIDES:
        out = channels * stride
        shapes += [(3, 3, channels, out), (3, 3, out, out)] + [(1, 1, channels, out)] * (stride > 1)
        channels = out
    return [*d.layers(*shapes), d.weight(channels, 1000)], [d.normal(batch, side, side, 3)]
