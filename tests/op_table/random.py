"""Seeded draws. Inputs are only bounds and scales, so each row is a fixed function of them."""

import numpy as np

from tests.op_table.row import FLOATS, Row, draw, positive

SHAPE = [3, 7]
SEED, WIDE_SEED = np.int32([-4, 9]), np.int64([2**40, -1])


def drawn(function):
    return lambda tf, a, b: getattr(tf.random, function)(SHAPE, a, b, a.dtype, seed=5)


def stateless(function):
    def build(tf, a, b, seed):
        return getattr(tf.random, f"stateless_{function}")([3, 70], seed, a, b, a.dtype)

    return build


def initialized(name, shape, **arguments):
    def build(tf, x):
        return x * getattr(tf.initializers, name)(**arguments)(shape, x.dtype)

    label = "_".join(map(str, [name, *shape, *arguments.values()]))
    return Row(label, build, (draw(),), gradient_order=0, native=False)


def hosted(name, build, *inputs, dtypes=("float32", "float64")):
    """A rejected draw makes the result jump, so there is no numerical gradient to compare."""
    return Row(name, build, inputs, dtypes, gradient_order=0, native=False)


def gammas(tf, alpha, beta):
    alpha = tf.concat([alpha, [1]], 0)
    draws = [
        tf.random.gamma([9], alpha, beta, alpha.dtype, seed=3),
        tf.random.stateless_gamma([9, 7], SEED, alpha, beta, alpha.dtype),
    ]
    return draws + tf.gradients(draws, [alpha, beta])


def poissons(tf, rate):
    return [
        tf.random.poisson(rate, [20], rate.dtype, seed=3),
        tf.random.stateless_poisson([20, 6], WIDE_SEED, rate),
    ]


ROWS = [
    Row("uniform", drawn("uniform"), (draw(high=0), positive(7)), FLOATS),
    Row("uniform_scalar", lambda tf, x: tf.random.uniform([], 0, x, x.dtype, 0), (positive(),)),
    Row("uniform_empty", lambda tf, x: tf.random.uniform([0, 2], 0, x, x.dtype, 1), (positive(),)),
    Row("uniform_int", drawn("uniform"), (draw(high=0), positive()), ("int32", "int64")),
    Row(
        "uniform_wide_int",
        drawn("uniform"),
        (np.int32(-(2**31)), np.int32(2**31 - 1)),
        ("int32",),
    ),
    Row("normal", drawn("normal"), (draw(), positive(7)), FLOATS),
    Row("truncated_normal", drawn("truncated_normal"), (draw(), positive()), FLOATS, native=False),
    Row(
        "shuffle",
        lambda tf, x: tf.random.shuffle(x, seed=3),
        (draw(11, 2),),
        ("float32", "int64"),
        gradient_order=0,
        native=False,
    ),
    Row(
        "categorical",
        lambda tf, x: tf.random.categorical(x, 9, seed=4),
        (draw(3, 5),),
        gradient_order=0,
    ),
    *(
        initialized(name, shape, seed=2)
        for name in ("glorot_uniform", "glorot_normal", "uniform_unit_scaling", "variance_scaling")
        for shape in ([5], [2, 3, 4, 5])
    ),
    *(
        initialized(f"{name}_{distribution}", [4, 6], seed=2)
        for name in ("he", "lecun", "random")
        for distribution in ("normal", "uniform")
    ),
    initialized("variance_scaling", [], mode="fan_out", distribution="untruncated_normal", seed=1),
    initialized("truncated_normal", [40, 9], seed=2),
    initialized("orthogonal", [2, 3, 4], gain=2.0, seed=2),
    initialized("orthogonal", [3, 5], seed=2),
    initialized("identity", [3, 5], gain=0.5),
    initialized("constant", [2, 3], value=[1, 2]),
    initialized("ones", [2, 3]),
    initialized("zeros", [2]),
    Row("stateless_uniform", stateless("uniform"), (draw(high=0), positive(), SEED), FLOATS),
    Row(
        "stateless_normal",
        stateless("normal"),
        (draw(), positive(), WIDE_SEED),
        FLOATS,
        tolerance=3,
    ),
    Row(
        "stateless_truncated_normal",
        stateless("truncated_normal"),
        (draw(), positive(), SEED),
        native=False,
    ),
    Row(
        "stateless_int", stateless("uniform"), (draw(high=0), positive(), SEED), ("int32", "int64")
    ),
    Row("split", lambda tf, seed: tf.random.split(seed, 3), (WIDE_SEED,), ("int64",)),
    Row("fold_in", lambda tf, seed, x: tf.random.fold_in(seed, x), (SEED, draw()), ("int32",)),
    hosted("gamma", gammas, positive(6), positive()),
    hosted(
        "poisson",
        poissons,
        draw(6, low=0, high=30),
        dtypes=("float32", "float64", "int32", "int64"),
    ),
    Row(
        "stateless_categorical",
        lambda tf, x, seed: tf.random.stateless_categorical(x, 9, seed),
        (draw(3, 5), SEED),
        ("float32",),
        gradient_order=0,
    ),
    Row("crop", lambda tf, x: tf.random_crop(x, [2, 3, 2], seed=3), (draw(6, 7, 2),)),
]
