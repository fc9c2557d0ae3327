"""Seeded random programs of shape-changing ops, reductions, products and variable updates.

Values are small whole numbers, so that every order of summation gives the same bits, and a wrong
index cannot hide inside a tolerance.
"""

import math

import numpy as np

EXTENTS = [1, 1, 2, 3, 3, 4, 5, 7, 8, 9, 13, 16, 17, 24, 33, 64, 100]
LARGEST = 40_000


class Moves:
    """Each `op_` method makes a tensor from `x`, or None if it does not apply."""

    def __init__(self, tf, seed):
        self.tf, self.rng = tf, np.random.default_rng(seed)
        self.feeds, self.variables, self.values = {}, [], []
        self.dtype, self.largest = "float32", LARGEST

    def pick(self, options):
        return options[self.rng.integers(len(options))]

    def extent(self):
        return 0 if self.rng.random() < 0.015 else self.pick(EXTENTS)

    def shape(self, rank=None):
        while True:
            shape = [self.extent() for _ in range(self.rng.integers(5) if rank is None else rank)]
            if math.prod(shape) <= self.largest:
                return shape

    def feed(self, array):
        """Fed through a strided, reversed or transposed view as often as not."""
        if array.ndim and self.rng.random() < 0.25:
            array = np.repeat(array[::-1], 2, axis=0)[::-2]
        elif self.rng.random() < 0.3:
            array = array.copy(order="F")
        return self.holder(array)

    def holder(self, array):
        holder = self.tf.placeholder(array.dtype, array.shape)
        self.feeds[holder] = array
        return holder

    def array(self, shape):
        return np.asarray(self.rng.integers(-3, 4, shape), self.dtype)

    def source(self, shape):
        array, kind = self.array(shape), self.rng.random()
        if kind < 0.2:
            return self.tf.constant(array)
        if kind < 0.5:
            self.variables.append(self.tf.Variable(array, use_resource=bool(kind < 0.35)))
            return self.tf.convert_to_tensor(self.variables[-1])
        return self.feed(array)

    def like(self, shape):
        same = [x for x in self.values if x.shape == shape and x.dtype.name == self.dtype]
        return self.pick(same) if same and self.rng.random() < 0.7 else self.source(shape)

    def wrapped(self, x):
        return x % 7

    def axis(self, shape):
        return int(self.rng.integers(len(shape)))

    def op_transpose(self, x, shape):
        return self.tf.transpose(x, self.rng.permutation(len(shape)).astype("int32"))

    def op_reshape(self, x, shape):
        size, extents = math.prod(shape), []
        for _ in range(self.rng.integers(4) if size else 0):
            extents.append(self.pick([d for d in range(1, 130) if size % d == 0]))
            size //= extents[-1]
        return self.tf.reshape(x, self.rng.permutation([*extents, size]).tolist())

    def op_slice(self, x, shape):
        ends = [None, None, 1, 2, -1]
        steps = [1, 1, 1, 2, 3, -1, -2]
        cuts = [slice(self.pick(ends), None, self.pick(steps)) for _ in shape]
        return x[tuple(cuts)] if shape else None

    def op_pad(self, x, shape):
        widths = self.rng.choice([0, 0, 1, 2, 9], (len(shape), 2)).astype("int32")
        return self.tf.pad(x, widths, constant_values=self.pick([0, 2]))

    def op_tile(self, x, shape):
        return self.tf.tile(x, self.rng.integers(1, 4, len(shape)))

    def op_concat(self, x, shape):
        if shape:
            axis = self.axis(shape)
            other = [self.extent() if a == axis else n for a, n in enumerate(shape)]
            return self.tf.concat([x, self.like(other), self.like(shape)], axis)

    def op_stack(self, x, shape):
        return self.tf.stack([x, self.like(shape)], self.axis([*shape, 1]))

    def op_gather(self, x, shape):
        if shape and 0 not in shape:
            axis = self.axis(shape)
            indices = self.rng.integers(0, shape[axis], self.shape(self.rng.integers(3)))
            return self.tf.gather(x, self.feed(np.asarray(indices)), axis=axis)

    def op_segment_sum(self, x, shape):
        if shape:
            count = self.pick(EXTENTS)
            ids = self.feed(self.rng.integers(-1, count, shape[0]).astype("int32"))
            return self.wrapped(self.tf.unsorted_segment_sum(x, ids, count))

    def op_matmul(self, x, shape):
        if len(shape) >= 2:
            flip_a, flip_b = (bool(flag) for flag in self.rng.integers(0, 2, 2))
            other = [shape[-2 if flip_a else -1], self.extent()][:: -1 if flip_b else 1]
            batch = shape[:-2] if self.rng.random() < 0.5 else []
            return self.wrapped(self.tf.matmul(x, self.like(batch + other), flip_a, flip_b))


class RandomGraph(Moves):
    def __init__(self, tf, seed, steps=14):
        super().__init__(tf, seed)
        self.dtype = self.pick(["float32", "float32", "float32", "float64", "int32", "int64"])
        self.updates = []
        self.values = [self.source(self.shape())]
        moves = [getattr(self, name) for name in dir(self) if name.startswith("op_")]
        while len(self.values) < steps:
            x = self.values[-1] if self.rng.random() < 0.6 else self.pick(self.values)
            y = self.pick(moves)(x, x.shape.as_list())
            if y is not None and y.shape.num_elements() <= LARGEST:
                self.values.append(y)
        self.fetches = [self.values[-1], self.pick(self.values), self.pick(self.values)]

    def small(self, x):
        return self.tf.minimum(self.tf.maximum(x, -4), 4) if self.rng.random() < 0.8 else x % 5

    def op_unary(self, x, shape):
        return self.pick(
            [self.tf.negative, self.tf.abs, self.tf.sign, self.tf.nn.relu, self.tf.identity]
        )(x)

    def op_binary(self, x, shape):
        other = [n if self.rng.random() < 0.7 else 1 for n in shape][self.rng.integers(2) :]
        function = self.pick(
            [self.tf.add, self.tf.subtract, self.tf.multiply, self.tf.maximum, self.tf.minimum]
        )
        return self.small(function(x, self.like(other)))

    def op_select(self, x, shape):
        return self.tf.where_v2(x > self.like(shape), self.like(shape), x)

    def op_cast(self, x, shape):
        return self.tf.cast(
            self.tf.cast(x, self.pick(["int8", "int64", "float64", "bfloat16"])), self.dtype
        )

    def op_reduce(self, x, shape):
        axes = [a for a in range(len(shape)) if self.rng.random() < 0.5]
        function = self.pick(
            [self.tf.reduce_sum, self.tf.reduce_sum, self.tf.reduce_max, self.tf.reduce_min]
        )
        total = function(x, np.array(axes, "int32"), keepdims=bool(self.rng.integers(2)))
        return self.tf.minimum(self.tf.maximum(total, -99), 99) % 7

    def op_argmax(self, x, shape):
        if shape and 0 not in shape:
            return self.tf.cast(self.tf.argmax(x, self.axis(shape)) % 5, self.dtype)

    def op_convolve(self, x, shape):
        if len(shape) == 4 and "float" in self.dtype and 0 not in shape:
            size = [int(self.rng.integers(1, min(n, 3) + 1)) for n in shape[1:3]]
            strides = [1, self.pick([1, 2]), self.pick([1, 3]), 1]
            padding = self.pick(["SAME", "VALID"])
            if self.rng.random() < 0.4:
                return self.tf.nn.max_pool(x, [1, *size, 1], strides, padding)
            kernel = self.source([*size, shape[3], self.pick(EXTENTS)])
            return self.tf.nn.conv2d(x, kernel, strides, padding) % 7

    def op_gradient(self, x, shape):
        """Of what is linear in x, so that the values stay whole."""
        if "float" in self.dtype:
            moves = [self.op_slice, self.op_pad, self.op_tile, self.op_gather, self.op_convolve]
            y = self.pick([*moves, self.op_matmul, self.op_concat])(x, shape)
            if y is not None and y.shape.num_elements() <= self.largest:
                (gradient,) = self.tf.gradients(y, x, self.like(y.shape.as_list()))
                return self.tf.convert_to_tensor(gradient) % 7

    def op_update(self, x, shape):
        same = [variable for variable in self.variables if variable.shape == shape]
        if not same:
            return None
        variable = self.pick(same)
        if shape and shape[0] and self.rng.random() < 0.4:
            rows = self.feed(self.rng.integers(0, shape[0], shape[0]))
            update = self.pick([self.tf.scatter_add, self.tf.scatter_update, self.tf.scatter_max])(
                variable, rows, x
            )
        else:
            update = self.pick([self.tf.assign, self.tf.assign_add])(variable, x)
        self.updates.append(update.op)
        with self.tf.control_dependencies([update.op]):
            return self.small(variable.read_value())
