"""Each kind of kernel at the sizes that reach its paths, against NumPy."""

import os

import numpy as np
import pytest

import headrace
import headrace.compat.v1 as tf
from headrace._src.backends.cuda.executable import GpuExecutable
from headrace._src.ir import primitives
from tests import (
    random_control_flow,
    test_products,
    test_random_graphs,
    test_scalar_functions as scalars,
    test_sweeps,
)
from tests.gpu.ptxas import PTXAS, assemble_all
from tests.gpu.stages import gpu_stages
from tests.programs import traced
from tests.test_products import whole

SEEDS = int(os.environ.get("RANDOM_GRAPHS", "0"))


def sampled(values, every):
    """`make test` runs one in so many."""
    marks = [[pytest.mark.slow] * bool(n % every) for n in range(len(values))]
    return [pytest.param(x, marks=own, id=str(x)) for x, own in zip(values, marks, strict=True)]


@pytest.fixture
def run(gpu, request):
    def on_gpu(function, *arrays):
        executable = GpuExecutable(traced(function, *arrays), gpu)
        if PTXAS and request.node.get_closest_marker("slow"):
            assemble_all(executable.code.modules.values())
        return [np.asarray(x) for x in executable.run(arrays, None)]

    with np.errstate(all="ignore"):
        yield on_gpu


def assert_exact(run, function, *arrays):
    for got, wanted in zip(run(function, *arrays), function(*arrays), strict=True):
        np.testing.assert_array_equal(got, wanted, strict=True)


@pytest.mark.parametrize("dtype", sampled(["float32", "bool", *scalars.INTEGERS, "float64"], 8))
def test_exact_functions(dtype, run, monkeypatch):
    monkeypatch.setattr(scalars, "run_compiled", run)
    scalars.test_exact_functions(dtype)


@pytest.mark.parametrize("dtype", sampled(["float64", "float32"], 2))
def test_rounded_functions(dtype, run):
    """Awkward values in every pair, and then random ones of every size."""
    random, info = np.random.default_rng(0), np.finfo(dtype)
    sizes = np.concatenate([random.uniform(0, x, (2, 400)) for x in (1, 3, 40)], 1)
    sizes = np.append(sizes, 2.0 ** random.uniform(info.minexp, info.maxexp - 1, (2, 400)), 1)
    signed = (sizes * random.choice([-1, 1], sizes.shape)).astype(dtype)
    x, y = np.append(scalars.every_pair(dtype), signed, 1)
    names = [*scalars.ROUNDED, "fmod"]
    exact = scalars.applying(names)(x.astype("float64"), y.astype("float64"))
    for name, got, wanted in zip(names, run(scalars.applying(names), x, y), exact, strict=True):
        if name == "lgamma":  # Near its zeros, its error is absolute.
            np.testing.assert_allclose(got, wanted.astype(dtype), 100 * info.eps, 2e-14)
        else:
            scalars.assert_same(got, wanted.astype(dtype), name, ulps=8 * (name != "fmod"))


REDUCTIONS = [
    ((70, 33), 1),
    ((3, 5000), 1),
    ((300, 70), 0),
    ((5, 7), 0),
    ((9, 600, 3), 1),
    ((20011,), 0),
    ((6, 40, 50), (0, 2)),
    ((70000, 3), 1),
    ((2, 3), (0, 1)),
]


@pytest.mark.parametrize("case", sampled(REDUCTIONS, 2))
def test_reductions(case, run):
    shape, axes = case

    def reduce(x, n):
        return [x.sum(axes) * 2 + 1, x.max(axes), (x > -3).all(axes), n.min(axes)]

    assert_exact(run, reduce, whole(shape), whole(shape, "int64"))


@pytest.mark.parametrize("function", ["add", "subtract", "replace", "maximum", "multiply"])
@pytest.mark.parametrize("dtype", sampled(["float32", "int64", "int8", "float64"], 4))
def test_scatters_keep_their_order_and_skip_bad_rows(function, dtype, run):
    indices = np.random.default_rng(0).integers(-2, 40, (7, 9))

    def scatter(base, at, updates):
        return [primitives.scatter(function, base, at, updates)]

    assert_exact(run, scatter, whole((37, 11), dtype), indices, whole((7, 9, 11), dtype))


def test_a_sum_that_is_asked_to_repeat_is_not_atomic(run):
    random = np.random.default_rng(0)
    arrays = np.zeros((3, 2), "float32"), random.integers(0, 3, 900), random.random((900, 2), "f")
    headrace.config.experimental.enable_op_determinism()
    for _ in range(2):  # The simulator's threads run in both orders.
        assert_exact(run, lambda *given: [primitives.scatter("add", *given)], *arrays)


def compare(fetches, feeds, monkeypatch):
    test_products.assert_compiles_to_the_same(fetches, feeds, monkeypatch)


@pytest.mark.parametrize("name", sampled(list(test_products.SIZES)[1:], 5))
def test_matmul_and_its_gradients(name, calls, monkeypatch):
    test_products.test_matmul_and_its_gradients(test_products.SIZES[name], None, monkeypatch)
    assert calls["multiply"] or 1 in test_products.SIZES[name]


@pytest.mark.parametrize("name", sampled(list(test_products.OPERANDS), 3))
def test_operands_of_any_layout_reach_cublas(name, calls, monkeypatch):
    feeds, make = {}, test_products.OPERANDS[name]
    a, b = test_products.fed(feeds, whole((5, 7))), make(feeds, whole((7, 6)))
    c = make(feeds, whole((4, 5), "float64"))
    compare([a @ b, c @ tf.cast(a, tf.float64)], feeds, monkeypatch)
    assert calls["multiply"] or name in ("filled", "rows broadcast", "columns broadcast")


CONVOLUTIONS = {
    **test_products.CONVOLUTIONS,
    "tall tiles": ([9, 64, 64, 2], [2, 2, 2, 40], 1, 1, "SAME"),
    "narrow and tall": ([34, 64, 64, 1], [2, 2, 1, 3], 1, 1, "SAME"),
}


@pytest.mark.parametrize("dtype", sampled(["float32", "float64"], 2))
@pytest.mark.parametrize("name", sampled(list(CONVOLUTIONS), 7))
def test_a_convolution_and_its_gradients(name, dtype, monkeypatch):
    image, kernel, stride, dilation, padding = CONVOLUTIONS[name]
    feeds = {}
    x, k = (test_products.fed(feeds, whole(tuple(shape), dtype)) for shape in (image, kernel))
    y = tf.nn.conv2d(x, k, stride, padding, dilations=dilation)
    given = test_products.fed(feeds, whole(tuple(y.shape.as_list()), dtype))
    compare([tf.nn.relu(y + 1), *tf.gradients(y, [x, k], given)], feeds, monkeypatch)


@pytest.mark.parametrize("seed", sampled(range(SEEDS or 60), 10))
def test_a_random_graph(seed, calls, monkeypatch):
    test_random_graphs.compare(seed, monkeypatch)
    assert calls["launch"]


@pytest.mark.parametrize("seed", sampled(range(SEEDS or 12), 12))
def test_a_random_network(seed, calls, monkeypatch):
    monkeypatch.setenv("HEADRACE_JIT", "always")
    test_sweeps.test_a_random_network_trains_as_it_does_interpreted(seed, monkeypatch)
    assert calls["launch"]


@pytest.mark.parametrize("seed", sampled(range(SEEDS or 12), 6))
def test_a_random_program_of_loops_and_branches(seed, monkeypatch):
    monkeypatch.setenv("HEADRACE_JIT", "always")
    random_control_flow.build(tf, seed)
    session = tf.Session()
    random_control_flow.check(session, seed)
    assert gpu_stages(session)
