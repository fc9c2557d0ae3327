"""Every scalar function, cast and reduction, compiled, against NumPy on awkward values."""

import math

import ml_dtypes
import numpy as np
import pytest

import headrace.compat.v1 as tf
from headrace._src.backends.llvm import jit, transcendental
from headrace._src.ir import primitives, scalar_functions
from tests.native import ran_natively
from tests.programs import run_compiled

FLOATS = ["float32", "float64"]
HALVES = ["float16", ml_dtypes.bfloat16]
INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]

COMMON = sorted(scalar_functions.COMPARISONS) + (
    "add multiply maximum minimum absolute logical_and logical_or logical_xor logical_not "
    "isnan isinf isfinite floor ceil trunc"
).split(" ")
NUMERIC = "subtract negative positive conjugate square sign fmod remainder".split()
BITWISE = "bitwise_and bitwise_or bitwise_xor invert".split()
EXACT = {
    "b": COMMON + BITWISE,
    "i": [*COMMON, *NUMERIC, *BITWISE, "left_shift", "right_shift", "floor_divide"],
    "f": [*COMMON, *NUMERIC, "divide", "reciprocal", "sqrt", "rint", "copysign", "signbit"],
}
ROUNDED = (
    "power exp expm1 log log1p sin cos tan arcsin arccos arctan arctan2 sinh cosh tanh arcsinh "
    "arccosh arctanh erf erfc lgamma"
).split()


@pytest.fixture(autouse=True)
def quiet_numpy():
    with np.errstate(all="ignore"):
        yield


def function_named(name):
    return getattr(np, name, None) or getattr(primitives, name)


def special_values(dtype):
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return np.array([False, True, True])
    if dtype.kind in "iu":
        low, high, bits = np.iinfo(dtype).min, np.iinfo(dtype).max, 8 * dtype.itemsize
        values = [0, 1, 2, 3, 7, bits - 1, bits, bits + 1, high - 1, high, low, low + 1, -1, -2, -7]
        return np.array([value for value in values if value >= low], dtype)
    info = ml_dtypes.finfo(dtype)
    sizes = [0, 0.5, 1, 1.5, 2, 2.5, 3, 88.5, 89, 127, 709, 710, 1e7, info.tiny, info.max, np.inf]
    return np.array([*sizes, *(-float(size) for size in sizes), np.nan]).astype(dtype)


def every_pair(dtype):
    return [grid.ravel() for grid in np.meshgrid(*[special_values(dtype)] * 2)]


def flushed(x):
    """Compiled code for x86 takes subnormal numbers as zero."""
    if x.dtype not in FLOATS:
        return x.astype("float32") if x.dtype in HALVES else x
    return np.where(np.abs(x) < np.finfo(x.dtype).tiny, x * 0, x)


def assert_same(got, wanted, name, ulps=0):
    assert got.dtype == wanted.dtype, name
    got, wanted = flushed(got), flushed(wanted)
    if ulps:
        info = np.finfo(got.dtype)
        np.testing.assert_allclose(got, wanted, ulps * info.eps, 2 * info.tiny, err_msg=name)
    else:
        np.testing.assert_array_equal(got, wanted, name)
    # Which of two zeros is the greater differs between CPUs, in NumPy too.
    if got.dtype.kind == "f" and name not in ("maximum", "minimum"):
        zeros = wanted == 0
        np.testing.assert_array_equal(np.signbit(got[zeros]), np.signbit(wanted[zeros]), name)


def applying(names):
    functions = [function_named(name) for name in names]
    return lambda *operands: [f(*operands[: getattr(f, "nin", 1)]) for f in functions]


def test_the_tables_cover_every_scalar_function():
    known = scalar_functions.CHEAP | scalar_functions.COSTLY | set(scalar_functions._DERIVED)
    tested = {*ROUNDED, *EXACT["i"], *EXACT["f"], "where", "cast", "bitcast", "copy"}
    assert known == tested


@pytest.mark.parametrize("dtype", ["bool", *INTEGERS, *FLOATS])
def test_exact_functions(dtype):
    names, (x, y) = EXACT[np.dtype(dtype).kind.replace("u", "i")], every_pair(dtype)
    results = run_compiled(applying(names), x, y)
    for name, got, wanted in zip(names, results, applying(names)(x, y), strict=True):
        assert_same(got, wanted, name)


@pytest.mark.parametrize("dtype", FLOATS)
def test_rounded_functions(dtype):
    x, y = every_pair(dtype)
    exact = applying(ROUNDED)(x.astype("float64"), y.astype("float64"))
    for name, got, wanted in zip(
        ROUNDED, run_compiled(applying(ROUNDED), x, y), exact, strict=True
    ):
        # Python has an lgamma of its own, which is the less exact.
        assert_same(got, wanted.astype(dtype), name, ulps=100 if name == "lgamma" else 8)


@pytest.mark.parametrize("constant", [0.0, -1.0, 2.0, 3.0, np.inf, np.nan])
def test_a_constant_operand_on_either_side(constant):
    names, x = ["maximum", "minimum", "multiply", "divide", "power"], special_values("float32")

    def both(x):
        return applying(names)(x, constant) + applying(names)(constant, x)

    for name, got, wanted in zip(names * 2, run_compiled(both, x), both(x), strict=True):
        assert_same(got, wanted, name, ulps=2)


@pytest.mark.parametrize("dtype", ["int8", "uint16", "int32", "int64"])
def test_integer_powers_wrap(dtype):
    x, y = every_pair(dtype)
    x, y = x[y >= 0], y[y >= 0]
    assert_same(*run_compiled(lambda x, y: [x**y], x, y), x**y, "power")


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int32", "uint64"])
def test_comparing_with_a_python_integer_that_does_not_fit(dtype):
    def compare(x):
        return [x < 300, x >= -300, x == -1, np.less(2**40, x), x != 2**64, x > -(2**70)]

    x = special_values(dtype)
    np.testing.assert_array_equal(run_compiled(compare, x), compare(x))


@pytest.mark.parametrize("source", ["bool", *INTEGERS, *FLOATS, *HALVES], ids=str)
def test_casts(source):
    x, targets = special_values(source), ["bool", *INTEGERS, *FLOATS, *HALVES]
    results = run_compiled(lambda x: [x.astype(target) for target in targets], x)
    for target, got in zip(targets, results, strict=True):
        defined = np.ones(x.shape, bool)
        if source in FLOATS + HALVES and target in INTEGERS:
            wide = x.astype("float64")
            defined = (wide >= np.iinfo(target).min) & (wide < np.iinfo(target).max)
        assert_same(got[defined], x.astype(target)[defined], str(target))


@pytest.mark.parametrize("half", HALVES, ids=str)
def test_every_half_widens_and_every_tie_rounds_to_even(half):
    x = np.arange(2**16, dtype="uint16").view(half)
    wide = x.astype("float32")
    ties = (wide[:-1] / 2 + wide[1:] / 2)[np.abs(wide[:-1]) > 1e-30]
    near = np.stack([np.nextafter(ties, -np.inf), ties, np.nextafter(ties, np.inf)])
    widened, rounded = run_compiled(lambda x, y: [x.astype("float32"), y.astype(half)], x, near)
    assert_same(widened, wide, "widening")
    assert_same(rounded, near.astype(half), "rounding")


@pytest.mark.parametrize("dtype", FLOATS + HALVES, ids=str)
def test_selecting_and_bitcasting_keep_the_bits(dtype):
    (x, y), bits = every_pair(dtype), f"u{np.dtype(dtype).itemsize}"

    def choose(x, y):
        return [np.where(x.view(bits) % 3 == 0, x, y).view(bits)]

    np.testing.assert_array_equal(run_compiled(choose, x, y), choose(x, y))


def arguments_to_try(dtype):
    rng, count = np.random.default_rng(0), 20_000
    anything = rng.integers(0, 256, 8 * count, "uint8").view(dtype)[:count]
    spread = [rng.uniform(-1, 1, count) * scale for scale in (1e-3, 1, 4, 28, 100, 750, 2e6)]
    near_zeros_of_sin_and_cos = np.arange(1, count) * (math.pi / 2)
    x = np.concatenate([anything, *spread, 1 + spread[0], near_zeros_of_sin_and_cos]).astype(dtype)
    return x[np.isfinite(x) & (np.abs(x) >= np.finfo(dtype).tiny)]


@pytest.mark.parametrize("cpu", ["", "x86-64-v2"], ids=["this CPU", "no FMA"])
@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", transcendental.FUNCTIONS)
def test_vector_functions_are_within_their_stated_error(name, dtype, cpu, monkeypatch):
    if cpu and not jit.host_target().is_x86:
        pytest.skip("needs an x86 CPU")
    monkeypatch.setenv("HEADRACE_CPU", cpu)
    x, function = arguments_to_try(dtype), function_named(name)
    (got,) = run_compiled(lambda x: [function(x)], x)
    exact = function(x.astype(np.longdouble if dtype == "float64" else "float64"))
    wanted = exact.astype(dtype)
    usual = np.isfinite(wanted) & (np.abs(wanted) > 2 * np.finfo(dtype).tiny)
    error = np.abs(got - exact)[usual] / np.spacing(np.abs(wanted[usual]))
    # The C library's erfc, which is the measure in float64, is itself out by up to two units.
    assert error.max() <= (6 + 2 * (dtype == "float64") if name == "erfc" else 4)
    assert_same(got[~usual], wanted[~usual], name, ulps=4)


@pytest.mark.parametrize("function", [np.sin, np.cos])
def test_a_large_angle_leaves_the_lanes_beside_it_alone(function):
    x = np.random.default_rng(0).uniform(-9, 9, 999).astype("float32")
    mixed = np.where(np.arange(999) % 4, x, np.float32(1e30))
    alone, beside = run_compiled(lambda x, y: [function(x), function(y)], x, mixed)
    np.testing.assert_array_equal(beside[mixed == x], alone[mixed == x])
    np.testing.assert_allclose(beside[::4], function(np.float32(1e30)), 1e-6)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("length", [3, 37, 9001])
def test_nan_survives_extremes_and_relu_wherever_it_is(length, dtype, monkeypatch):
    monkeypatch.setenv("HEADRACE_JIT", "always")
    places = np.unique(np.linspace(0, length - 1, 37).astype(int))
    values = np.random.default_rng(0).normal(size=(len(places) + 1, length)).astype(dtype)
    values[np.arange(len(places)), places] = np.nan
    rows, columns = tf.placeholder(dtype, values.shape), tf.placeholder(dtype, values.T.shape)
    fetches = [[f(rows, 1), f(columns, 0)] for f in (tf.reduce_max, tf.reduce_min)]
    with tf.Session() as session:
        extremes, relu = session.run([fetches, tf.nn.relu(rows)], {rows: values, columns: values.T})
        assert ran_natively(session)
    np.testing.assert_array_equal(extremes, [[values.max(1)] * 2, [values.min(1)] * 2])
    np.testing.assert_array_equal(relu, np.maximum(values, 0))


@pytest.mark.parametrize(
    ("shape", "axes"),
    [
        ((2**24 + 43,), (0,)),
        ((10_000_019,), (0,)),
        ((5_000_011, 2), (0,)),
        ((2, 5_000_011), (1,)),
        ((3_333_331, 3), (0, 1)),
        ((1009, 3, 3343), (0, 2)),
        ((2, 1_000_003, 5), (1,)),
        ((2,) * 23, tuple(range(22))),
    ],
)
def test_long_float32_sums_are_accurate(shape, axes):
    """Equal terms are the worst case, since they all round the same way."""
    x = np.full(shape, 0.1, "float32")
    total, transposed = run_compiled(
        lambda x: [x.sum(axes), x.T.sum(tuple(x.ndim - 1 - axis for axis in axes))], x
    )
    exact = float(x.flat[0]) * math.prod(shape[axis] for axis in axes)
    np.testing.assert_allclose([total, transposed.T], exact, 1e-5)
