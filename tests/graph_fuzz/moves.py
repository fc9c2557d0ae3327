"""The ways in which a random graph grows. Nothing here imports headrace or TensorFlow."""

import functools
import math

import ml_dtypes
import numpy as np

from tests.graph_fuzz import catalog
from tests.graph_fuzz.catalog import FLOATS, INDICES, NUMBERS, REALS, WIDE_FLOATS
from tests.random_graphs import EXTENTS, Moves

LONG_EXTENTS = [127, 256, 300, 1025, 4099, 20_011]
SPECIAL_FLOATS = [np.nan, np.inf, -np.inf, 0.0, -0.0, 1.0, -1.0, 0.5, -2.5, 30.0, -30.0, 200.0]


def extremes_of(dtype):
    if dtype in FLOATS:
        limits = ml_dtypes.finfo(dtype)
        return np.array([*SPECIAL_FLOATS, limits.max, limits.min, limits.eps], dtype)
    limits = np.iinfo(dtype)
    edges = [limits.min, limits.min + 1, limits.max, limits.max - 1, limits.max // 2 + 1]
    return np.array([*edges, limits.bits - 1, limits.bits], dtype)


class TooLargeError(Exception):
    """The move is dropped."""


class WideMoves(Moves):
    """Moves on every real dtype, and on values that round."""

    def __init__(self, tf, seed):
        super().__init__(tf, seed)
        self.has_extremes, self.is_large = self.chance(0.4), self.chance(0.08)
        self.largest = 300_000 if self.is_large else 6000
        self.words = []
        """The functions that the present move has chosen."""

    def chance(self, probability):
        return bool(self.rng.random() < probability)

    def between(self, low, high):
        return int(self.rng.integers(low, high + 1))

    def extent(self):
        if self.is_large and self.chance(0.3):
            return self.pick(LONG_EXTENTS)
        return 0 if self.chance(0.025) else self.pick(EXTENTS)

    def array(self, shape):
        if math.prod(shape) > 4 * self.largest:
            raise TooLargeError
        if self.dtype == "bool":
            return np.asarray(self.rng.random(shape) < self.pick([0.02, 0.5, 0.5, 0.98]))
        if self.dtype in FLOATS and self.chance(0.75):
            values = self.rng.normal(size=shape) if self.chance(0.7) else self.rng.random(shape)
        else:
            low = 1 if self.chance(0.4) else 0 if self.dtype[0] == "u" else -4
            values = self.rng.integers(low, self.pick([5, 5, 100]), shape)
        return self.with_extremes(np.array(values).astype(self.dtype))

    def with_extremes(self, array):
        if not self.has_extremes or array.dtype.name not in NUMBERS:
            return array
        extremes = self.rng.choice(extremes_of(array.dtype.name), array.shape)
        share = self.pick([0, 2 / max(array.size, 4), 0.1, 0.6])
        return np.where(self.rng.random(array.shape) < share, extremes, array)

    def varied(self, variation, array):
        if variation == "empty":
            return array[:0] if array.ndim else array
        if array.dtype.name not in FLOATS or variation in ("usual", "extreme"):
            return self.with_extremes(array)
        if variation == "tied":
            return np.rint(array * 2) / 2
        return array * array.dtype.type(self.pick([-3, -1, 1e-4, 0.1, 4, 100]))

    def wrapped(self, x):
        return x

    def function(self, names):
        self.words.append(name := self.pick(names.split() if isinstance(names, str) else names))
        function = functools.reduce(getattr, name.split("."), self.tf)
        is_reference = not self.tf.__name__.startswith("headrace")
        if is_reference and self.dtype == "float16" and name in catalog.WIDENING:
            return functools.partial(self.in_float32, function)
        return function

    def in_float32(self, function, x, *arguments, **options):
        return self.tf.cast(function(self.tf.cast(x, "float32"), *arguments, **options), x.dtype)

    def broadcasting(self, shape):
        """A tensor that broadcasts against `shape`, and may stretch it."""
        if self.chance(0.15):
            return self.tf.constant(
                np.array(self.pick([0, 1, 1, 2, 3, 0.5, -1])).astype(self.dtype)
            )
        other = [self.pick([1, 3]) if n == 1 else 1 if self.chance(0.25) else n for n in shape]
        return self.like(other[self.pick([0, 0, 1, 2]) :])

    def indices(self, count, shape):
        """Below `count`, but for a rare one that is out of range."""
        array = np.array(self.rng.integers(0, max(count, 1), shape), self.pick(INDICES))
        if array.size and self.chance(0.04):
            array.flat[self.between(0, array.size - 1)] = self.pick([count, -1, 2**31 - 1])
        return self.feed(array)

    def signed_axis(self, shape):
        return self.axis(shape) - self.pick([0, len(shape)])

    def of_rank(self, x, shape, rank):
        extents = [1] * (rank - len(shape)) + shape
        return self.tf.reshape(x, [math.prod(extents[: 1 - rank or None]), *extents[1 - rank :]])

    def op_unary(self, x, shape):
        return self.function(catalog.UNARY[self.dtype])(x)

    def op_binary(self, x, shape):
        operands = [x, self.broadcasting(shape)][:: self.pick([1, 1, -1])]
        return self.function(catalog.BINARY[self.dtype])(*operands)

    def op_add_n(self, x, shape):
        if self.dtype in NUMBERS:
            return self.tf.add_n([x, self.like(shape), self.like(shape)])

    def op_clip(self, x, shape):
        if self.dtype in NUMBERS:
            return self.tf.clip_by_value(x, self.like([]), self.like(self.pick([[], shape])))

    def op_select(self, x, shape):
        mask = x if self.dtype == "bool" else x > self.like(shape)
        if shape and self.chance(0.3):
            return self.tf.where(self.feed(self.rng.random(shape[0]) < 0.5), x, self.like(shape))
        return self.tf.where_v2(mask, self.broadcasting(shape), x)

    def op_cast(self, x, shape):
        self.words.append(dtype := self.pick([*REALS, "float32", "float32", "float64"]))
        if self.dtype in FLOATS and "int" in dtype:  # Out of range, the result is undefined.
            x = self.tf.where_v2(
                abs(x) < 120, abs(x) if dtype[0] == "u" else x, self.tf.ones_like(x)
            )
        elif self.dtype in catalog.INTEGERS and "int" in dtype and self.chance(0.4):
            # TensorFlow's saturate_cast to 64 bits is wrong even for small values.
            return self.function("bitcast" if "64" in dtype else "saturate_cast bitcast")(x, dtype)
        return self.tf.cast(x, dtype)

    def op_reduce(self, x, shape):
        axes = [a - self.pick([0, len(shape)]) for a in range(len(shape)) if self.chance(0.5)]
        axes = None if self.chance(0.1) else np.array(axes, "int32")
        return self.function(catalog.REDUCTIONS[self.dtype])(x, axes, keepdims=self.chance(0.5))

    def op_along_axis(self, x, shape):
        if shape:
            function, options = self.function(catalog.ALONG_AN_AXIS[self.dtype]), {}
            if self.words[-1].startswith("cum"):
                options = {"exclusive": self.chance(0.5), "reverse": self.chance(0.5)}
            return function(x, axis=self.signed_axis(shape), **options)

    def op_top_k(self, x, shape):
        if shape and self.dtype in NUMBERS:
            return list(self.tf.nn.top_k(x, self.between(0, min(shape[-1], 9))))

    def op_subscript(self, x, shape):
        def cut(n):
            if n and self.chance(0.2):
                index = self.between(-n, n - 1)
                return index if self.chance(0.5) else self.feed(np.array(index, "int32"))
            ends = [None, None, self.between(-n - 2, n + 2)]
            return slice(self.pick(ends), self.pick(ends), self.pick([1, 1, 2, 5, -1, -3]))

        cuts = [cut(n) for n in shape[: self.between(0, len(shape))]]
        cuts.insert(self.between(0, len(cuts)), None)
        return x[tuple(cuts)]

    def op_rearrange(self, x, shape):
        if not shape:
            return self.tf.broadcast_to(x, self.shape())
        tf, axis = self.tf, self.signed_axis(shape)
        parts = self.pick([n for n in range(1, 5) if shape[axis] % n == 0])
        mirrored = [[self.between(0, min(max(n - 1, 0), 3)) for _ in "ab"] for n in shape]
        return self.pick(
            [
                lambda: tf.reverse(x, [axis]),
                lambda: tf.roll(x, self.between(-9, 9), axis),
                lambda: tf.split(x, parts, axis),
                lambda: tf.repeat(x, self.between(0, 3), axis),
                lambda: tf.pad(x, mirrored, self.pick(["REFLECT", "SYMMETRIC"])),
                lambda: tf.broadcast_to(x, [2, *(3 if n == 1 else n for n in shape)]),
                lambda: tf.linalg.band_part(x, self.between(-1, 1), self.between(-1, 1)),
                lambda: tf.linalg.diag_part(x),
            ]
        )()

    def op_pad(self, x, shape):
        widths = self.rng.choice([0, 0, 1, 2, 9], (len(shape), 2)).astype("int32")
        return self.tf.pad(x, widths, constant_values=self.like([]))

    def op_gather(self, x, shape):
        if not shape:
            return None
        axis = self.axis(shape)
        batch = self.between(0, axis) if self.chance(0.3) else 0
        more = [self.pick([0, 1, 2, 5, 17]) for _ in range(self.between(0, 2))]
        indices = self.indices(shape[axis], shape[:batch] + more)
        return self.tf.gather(x, indices, axis=axis, batch_dims=batch)

    def op_by_coordinates(self, x, shape):
        if not shape:
            return None
        depth, count = self.between(1, len(shape)), self.pick([0, 1, 4, 19])
        indices = self.indices(min(shape[:depth]), [count, depth])
        if self.dtype == "bool" or self.chance(0.4):
            return self.tf.gather_nd(x, indices)
        function = self.function([f"tensor_scatter_nd_{x}" for x in ("add", "sub", "max", "min")])
        return function(x, indices, self.like([count, *shape[depth:]]))

    def op_segment_sum(self, x, shape):
        if shape and self.dtype in NUMBERS:
            kinds = ["sum", "sum", "max", "min", "prod"] + ["mean"] * (self.dtype in FLOATS)
            function = self.function([f"math.unsorted_segment_{kind}" for kind in kinds])
            count = self.pick(EXTENTS)
            return function(x, self.indices(count, shape[: self.pick([1, 1, 2])]), count)

    def op_one_hot(self, x, shape):
        if self.dtype in ("uint8", *INDICES):
            return self.tf.one_hot(x, self.pick([0, 1, 3, 9]), axis=self.between(-1, len(shape)))

    def op_sized_by_data(self, x, shape):
        if shape and self.dtype in (*WIDE_FLOATS, *INDICES):
            kept = self.tf.boolean_mask(x, x > self.like([]))
            ends = self.pick([kept * kept, self.tf.unique(kept).y, self.tf.where(x > 0)[:, 0]])
            return [ends, self.tf.reduce_sum(kept)]

    def op_matmul(self, x, shape):
        if self.dtype in (*FLOATS, *INDICES):
            return super().op_matmul(x, shape)

    def op_einsum(self, x, shape):
        if self.dtype not in (*WIDE_FLOATS, "int32"):
            return None
        sizes = dict(zip("abcdefghij", shape, strict=False))
        first, sizes["z"] = "".join(sizes), self.pick(EXTENTS)
        second = [axis for axis in self.rng.permutation(list(sizes)) if self.chance(0.7)]
        result = [x for x in self.rng.permutation(sorted({*first, *second})) if self.chance(0.6)]
        equation = f"{first},{''.join(second)}->{''.join(result)}"
        return self.tf.einsum(equation, x, self.like([sizes[axis] for axis in second]))

    def op_bytes_product(self, x, shape):
        if len(shape) == 2 and self.dtype in ("int8", "uint8", "int16"):
            self.dtype = self.pick(["int8", "uint8"])
            other = self.like([shape[1], self.extent()])
            return self.tf.cast(x, "int32") @ self.tf.cast(other, "int32")

    def op_dense(self, x, shape):
        if shape and self.dtype in FLOATS:
            x, units = self.of_rank(x, shape, 2), self.pick(EXTENTS)
            y = self.tf.nn.bias_add(x @ self.source([shape[-1], units]), self.source([units]))
            return self.function("nn.relu tanh sigmoid identity")(y)

    def op_convolve(self, x, shape):
        if len(shape) < 3 or self.dtype not in FLOATS or 0 in shape[-3:] or shape[-1] > 130:
            return None
        nn, x, channels = self.tf.nn, self.of_rank(x, shape, 4), shape[-1]
        padding, stride = self.pick(["SAME", "VALID"]), self.pick([1, 1, 1, 2, 3])
        size = [self.between(1, 5 if padding == "SAME" else min(n, 5)) for n in shape[-3:-1]]
        strides, outputs = [1, stride, stride, 1], self.pick([1, 3, 8, 17, 32])
        function = self.function("nn.conv2d nn.conv2d nn.depthwise_conv2d nn.max_pool nn.avg_pool")
        if function in (nn.max_pool, nn.avg_pool):
            return function(x, [1, *size, 1], strides, padding)
        outputs = outputs if function is nn.conv2d else self.between(1, 2)
        return function(x, self.source([*size, channels, outputs]), strides, padding)

    def op_large_convolution(self, x, shape):
        """Large enough for Winograd's method."""
        if self.is_large and self.dtype in WIDE_FLOATS and self.chance(0.4):
            sides = [self.between(26, 29) for _ in "hw"]
            image = self.source([self.between(4, 6), *sides, self.between(40, 50)])
            filters = self.source([3, self.pick([3, 5]), image.shape[-1], self.between(48, 60)])
            return self.tf.nn.conv2d(image, filters, 1, "SAME")

    def op_normalize(self, x, shape):
        if shape and self.dtype in WIDE_FLOATS:
            axis = self.axis(shape)
            mean = self.tf.reduce_mean(x, axis, keepdims=True)
            variance = self.tf.math.reduce_variance(x, axis, keepdims=True)
            scale, offset = self.like(shape[-1:]), self.like(shape[-1:])
            return self.tf.nn.batch_normalization(x, mean, variance, offset, scale, 0.01)

    def op_loss(self, x, shape):
        if shape and shape[-1] and self.dtype in FLOATS:
            if self.chance(0.5):
                labels = self.indices(shape[-1], shape[:-1])
                return self.tf.nn.sparse_softmax_cross_entropy_with_logits(labels=labels, logits=x)
            return self.tf.nn.sigmoid_cross_entropy_with_logits(labels=self.like(shape), logits=x)

    def op_resize(self, x, shape):
        if len(shape) == 4 and self.dtype == "float32" and 0 not in shape:
            resize = self.function("image.resize_bilinear image.resize_nearest_neighbor")
            return resize(x, [self.pick([1, 2, 8, 16]) for _ in "hw"], half_pixel_centers=True)

    def through_complex(self, x, shape):
        """Its parts are kept moderate, since libraries differ on complex infinities."""
        if self.dtype not in WIDE_FLOATS:
            return None
        tf = self.tf
        parts = [x, *(self.like(shape) for _ in range(3))]
        parts = [tf.where_v2(abs(part) < 5, part, tf.ones_like(part)) for part in parts]
        z, other = tf.complex(*parts[:2]), tf.complex(*parts[2:])
        if len(shape) >= 2 and self.chance(0.3):
            z = tf.matmul(z, other, **{self.pick(["adjoint_a", "adjoint_b"]): True})
        elif self.chance(0.6):
            z = self.function(catalog.COMPLEX_BINARY)(z, other)
        else:
            z = self.function(catalog.COMPLEX_UNARY)(z)
        z = self.function(catalog.COMPLEX_UNARY)(z) if self.chance(0.4) else z
        return [tf.real(z), self.function("imag imag abs angle")(z)]

    def formula(self, shape):
        """A function of a tensor that keeps its shape and dtype, for a body."""
        tf, other = self.tf, self.like(shape)
        if self.dtype == "bool":
            return lambda x: tf.logical_xor(x, other)
        combine = self.function("add subtract multiply maximum")
        axes = [self.axis(shape)] if shape else np.zeros(0, "int32")
        mixes = [tf.identity, lambda x: tf.reverse(x, axes)]
        mixes.append(lambda x: x - tf.reduce_sum(x, axes, keepdims=True))
        if len(shape) == 2 and self.dtype in WIDE_FLOATS and shape[1] < 200:
            weights = self.like([shape[1], shape[1]])
            mixes += [lambda x: x @ weights] * 2
        mix = self.pick(mixes)
        last = self.function("tanh sin identity" if self.dtype in FLOATS else "identity")
        return lambda x: last(combine(mix(x), other))

    def count(self, most):
        value = np.array(self.between(0, most), "int32")
        return self.feed(value) if self.chance(0.6) else self.tf.constant(value)

    def op_branch(self, x, shape):
        first, second = (functools.partial(self.formula(shape), x) for _ in "ab")
        if self.chance(0.5):
            return self.tf.cond(self.count(1) > 0, first, second)
        return self.tf.switch_case(self.count(4) - 1, [first, lambda: x, second])

    def op_loop(self, x, shape):
        tf, count, first, second = self.tf, self.count(4), self.formula(shape), self.formula(shape)
        body = self.pick(
            [
                lambda i, a, b: (i + 1, first(a), b),
                lambda i, a, b: (i + 1, first(b), a),
                lambda i, a, b: (i + 1, second(b), first(a)),
                lambda i, a, b: (i + 1, tf.cond(i % 2 > 0, lambda: first(a), lambda: b), a),
            ]
        )
        return list(tf.while_loop(lambda i, a, b: i < count, body, (0, x, self.like(shape)))[1:])

    def op_scan(self, x, shape):
        if shape and 0 < shape[0] < 20 and self.dtype in NUMBERS:
            step, start = self.formula(shape[1:]), self.like(shape[1:])
            if self.chance(0.3):
                return self.tf.map_fn(step, x)
            return self.tf.scan(lambda h, row: step(h + row), x, start, reverse=self.chance(0.3))

    def op_update(self, x, shape):
        """On a variable of its own, in an order that the graph fixes."""
        if self.dtype not in (*FLOATS, *INDICES):
            return None
        tf, variable = self.tf, self.tf.Variable(self.array(shape), use_resource=True)
        before, kind = variable.read_value(), self.pick(["scatter", "optimizer", "assign"])
        if kind == "scatter" and shape and shape[0]:
            scatter = self.function([f"scatter_{x}" for x in ("add", "sub", "mul", "min", "max")])
            update = functools.partial(scatter, variable, self.indices(shape[0], shape[:1]), x)
        elif kind == "optimizer" and self.dtype in WIDE_FLOATS:
            kinds = ("GradientDescent", "Adagrad", "RMSProp", "Adam")
            optimizer = self.function([f"train.{x}Optimizer" for x in kinds])(0.25)
            update = functools.partial(optimizer.apply_gradients, [(x, variable)])
        else:
            value = self.pick([tf.identity, self.formula(shape)])(self.pick([x, before]))
            assign = self.function("assign assign_add assign_sub")
            update = functools.partial(assign, variable, value)
        with tf.control_dependencies([before]), tf.control_dependencies([update()]):
            return [tf.identity(before), variable.read_value()]
