"""Matrix products and convolutions, at sizes that reach every path through their tiling.

Values are small whole numbers, so every order of summation gives the same bits.
"""

import numpy as np
import pytest

import headrace.compat.v1 as tf
from headrace._src.backends.cpu import codegen
from headrace._src.backends.cpu.product_plans import ProductPlan
from headrace._src.backends.llvm import jit
from headrace._src.backends.llvm.target import Target
from headrace._src.compiler import pipeline
from headrace._src.compiler.tiling import Registers
from tests.native import kernels_of, ran_natively
from tests.programs import run_compiled, traced

SIZES = {
    "smaller than a tile": (2, 3, 2),
    "ragged": (37, 29, 19),
    "whole panels": (48, 64, 64),
    "depth slices": (131, 1009, 130),
    "unrolled slices": (130, 774, 128),
    "many blocks": (401, 5, 701),
    "split depth": (9, 4096, 21),
    "deep and prime": (5, 4099, 17),
    "few columns": (90, 512, 2),
    "few rows": (2, 40, 515),
    "one row": (1, 300, 70),
    "one column": (70, 300, 1),
    "outer product": (70, 1, 30),
}

CONVOLUTIONS = {
    "first layer": ([3, 12, 11, 1], [5, 5, 1, 32], 1, 1, "SAME"),
    "sliced windows": ([2, 7, 6, 50], [3, 3, 50, 19], 1, 1, "SAME"),
    "sliced channels": ([1, 9, 9, 401], [2, 2, 401, 16], 1, 1, "VALID"),
    "strided": ([2, 13, 14, 3], [3, 4, 3, 70], 2, 1, "SAME"),
    "strides past the filter": ([2, 11, 11, 5], [2, 2, 5, 8], 3, 1, "VALID"),
    "dilated": ([2, 12, 12, 4], [3, 3, 4, 9], 1, 2, "SAME"),
    "pointwise": ([5, 6, 7, 24], [1, 1, 24, 48], 1, 1, "VALID"),
    "deep filter gradient": ([16, 16, 16, 2], [3, 3, 2, 16], 1, 1, "SAME"),
    "one filter": ([2, 9, 9, 6], [3, 3, 6, 1], 1, 1, "SAME"),
}


@pytest.fixture(
    params=[Registers(16, 32), Registers(32, 64), Registers(32, 16)],
    ids=["AVX2", "AVX-512", "NEON"],
)
def registers(request, monkeypatch):
    """Schedules for another CPU's registers. LLVM fits the vectors to this one's."""
    monkeypatch.setattr(Target, "registers", request.param)


def whole(shape, dtype="float32"):
    return np.random.default_rng(shape).integers(-3, 4, shape).astype(dtype)


def fed(feeds, array):
    holder = tf.placeholder(array.dtype, array.shape)
    feeds[holder] = array
    return holder


def assert_compiles_to_the_same(fetches, feeds, monkeypatch):
    """Compares two steps and the variables that they leave. Gives the compiled step's kernels."""
    results = {}
    for mode in ("never", "always"):
        monkeypatch.setenv("HEADRACE_JIT", mode)
        with tf.Session() as session:
            session.run([variable.initializer for variable in tf.global_variables()])
            results[mode] = [*session.run(fetches, feeds), *session.run(fetches, feeds)]
            assert ran_natively(session) == (mode == "always")
            kernels = kernels_of(session)
            results[mode] += session.run(tf.global_variables())
    for got, wanted in zip(results["always"], results["never"], strict=True):
        np.testing.assert_array_equal(got, wanted, strict=True)
    return kernels


@pytest.mark.parametrize("size", SIZES.values(), ids=SIZES)
def test_matmul_and_its_gradients(size, registers, monkeypatch):
    rows, depth, columns = size
    feeds = {}
    a, b = fed(feeds, whole((rows, depth))), fed(feeds, whole((depth, columns)))
    y = tf.matmul(a, b)
    gradients = tf.gradients(y, [a, b], fed(feeds, whole((rows, columns))))
    assert_compiles_to_the_same([y, *gradients], feeds, monkeypatch)


@pytest.mark.parametrize("name", ["prefetch", "turn_operands", "peel_edges"])
def test_a_schedule_that_is_switched_off_changes_the_code_and_no_result(name, monkeypatch):
    def step(a, b):
        return [a.T @ b, np.pad(a[:2], [(0, 0), (3, 3)]) + 1]

    arrays, target, modules = [whole((400, 300)), whole((400, 200))], jit.host_target(), []
    for disabled in ("", name):
        monkeypatch.setenv("HEADRACE_DISABLE", disabled)
        lowered = pipeline.lower(traced(step, *arrays), target.registers)
        for kernel, _ in lowered.kernels():
            kernel.is_alone = True
        modules.append(codegen.emit_kernels(lowered, target)[0])
        for got, wanted in zip(run_compiled(step, *arrays), step(*arrays), strict=True):
            np.testing.assert_array_equal(got, wanted)
    assert modules[0] != modules[1]


def test_the_sizes_reach_every_path():
    seen = set()
    # The second is the gradient for `b`.
    cases = [((m, k), (k, n), np.matmul) for m, k, n in SIZES.values()]
    cases += [((m, k), (m, n), lambda a, g: a.T @ g) for m, k, n in SIZES.values()]
    for left, right, multiply in cases:
        program = traced(lambda a, b, f=multiply: [f(a, b)], whole(left), whole(right))
        rows = program.outputs[0].shape[0]
        tasks = pipeline.lower(program, Registers(16, 32)).tasks
        for kernel in (task for task in tasks if task.product):
            plan = ProductPlan(kernel, Target("x86_64", "", "+avx"))
            product, blocks = kernel.product, plan.blocks
            paths = {
                "sliced": plan.is_sliced,
                "blocks down": blocks.down > 1,
                "blocks across": blocks.across > 1,
                "turned": plan.turns,
                "part of a vector": product.width % 8 > 0,
                "split": product.batch.extent > 1,
                "swapped": product.row.extent != rows,
                "packed": product.b.buffer not in program.inputs,
                "ragged rows": product.row.extent % product.height > 0,
                "ragged columns": product.column.extent % product.width > 0,
            }
            seen.update(paths.items())
    assert seen == {(path, taken) for path in paths for taken in (False, True)}


OPERANDS = {
    "constant": lambda feeds, x: tf.constant(x),
    "transposed constant": lambda feeds, x: tf.transpose(tf.constant(x.T.copy())),
    "transposed": lambda feeds, x: tf.transpose(fed(feeds, x.T)),
    "rows broadcast": lambda feeds, x: tf.broadcast_to(fed(feeds, x[:1]), x.shape),
    "columns broadcast": lambda feeds, x: tf.broadcast_to(fed(feeds, x[:, :1]), x.shape),
    "filled": lambda feeds, x: tf.fill(x.shape, x.dtype.type(2)),
    "reversed": lambda feeds, x: fed(feeds, x)[::-1, ::-1],
    "strided": lambda feeds, x: fed(feeds, np.repeat(x, 2, 1))[:, 1::2],
    "computed": lambda feeds, x: tf.nn.relu(fed(feeds, x) + 1),
}


@pytest.mark.parametrize("size", [(13, 21, 32), (67, 10, 83)])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_every_kind_of_operand_on_either_side(size, dtype, monkeypatch):
    feeds, a, b = {}, whole(size[:2], dtype), whole(size[1:], dtype)
    fetches = [tf.matmul(make(feeds, a), fed(feeds, b)) for make in OPERANDS.values()]
    fetches += [tf.matmul(fed(feeds, a), make(feeds, b)) for make in OPERANDS.values()]
    assert_compiles_to_the_same(fetches, feeds, monkeypatch)


@pytest.mark.parametrize("batches", [((3, 2), (3, 2)), ((4, 1), (1, 3)), ((5,), ()), ((), (5,))])
def test_batches_broadcast(batches, monkeypatch):
    feeds = {}
    a, b = fed(feeds, whole((*batches[0], 11, 7))), fed(feeds, whole((*batches[1], 7, 19)))
    y = tf.matmul(a, b)
    assert_compiles_to_the_same([y, *tf.gradients(y * y, [a, b])], feeds, monkeypatch)


@pytest.mark.parametrize("case", CONVOLUTIONS.values(), ids=CONVOLUTIONS)
def test_convolution_and_its_gradients(case, registers, monkeypatch):
    image_shape, filter_shape, stride, dilation, padding = case
    feeds = {}
    images, filters = fed(feeds, whole(image_shape)), fed(feeds, whole(filter_shape))
    y = tf.nn.conv2d(images, filters, stride, padding, dilations=dilation)
    gradients = tf.gradients(y, [images, filters], fed(feeds, whole(y.shape.as_list())))
    assert_compiles_to_the_same([y, *gradients], feeds, monkeypatch)


def test_float64_convolution(registers, monkeypatch):
    feeds = {}
    images = fed(feeds, whole((2, 7, 6, 50), "float64"))
    filters = fed(feeds, whole((3, 3, 50, 19), "float64"))
    y = tf.nn.conv2d(images, filters, 1, "SAME")
    assert_compiles_to_the_same([y, *tf.gradients(y * y, [images, filters])], feeds, monkeypatch)


@pytest.mark.parametrize("size", [(9, 50, 21), (500, 150, 130)])
def test_an_optimizer_updates_in_the_products_epilogue(size, registers, monkeypatch):
    rows, depth, columns = size
    feeds, weights = {}, tf.Variable(whole((depth, columns)))
    y = tf.matmul(fed(feeds, whole((rows, depth))), weights)
    step = tf.train.MomentumOptimizer(1.0, 2.0).minimize(y * fed(feeds, whole((rows, columns))))
    kernels = assert_compiles_to_the_same([step], feeds, monkeypatch)
    assert [len(kernel.stores) for kernel in kernels if kernel.product] == [2]


@pytest.mark.parametrize("size", [16, 200])
def test_a_product_may_replace_its_own_operand(size, monkeypatch):
    left, right, both = (tf.Variable(whole((size, size))) for _ in range(3))
    other = tf.constant(whole((size, size)))
    updates = [
        left.assign(tf.matmul(left, other) % 5),
        right.assign(tf.matmul(other, right) % 5),
        both.assign((tf.matmul(both, both, transpose_b=True) + tf.transpose(both)) % 5),
    ]
    assert_compiles_to_the_same([update.op for update in updates], {}, monkeypatch)


def test_padding_of_tiles_adds_no_nan_and_hides_none():
    a, b = whole((13, 9)), whole((9, 19))
    a[12, 8], a[0, 0], b[3, 18] = np.inf, np.nan, -np.inf
    with np.errstate(invalid="ignore"):
        wanted = (a[:, :, None] * b).sum(1)
    np.testing.assert_array_equal(*run_compiled(lambda a, b: [a @ b], a, b), wanted)


@pytest.mark.parametrize("depth", [2**20, 1_000_003])
def test_a_deep_float32_product_is_accurate(depth):
    a, b = np.full((3, depth), 0.1, "float32"), np.ones((depth, 2), "float32")
    (got,) = run_compiled(lambda a, b: [a @ b], a, b)
    np.testing.assert_allclose(got, np.full((3, 2), 0.1 * depth), 5e-5)


@pytest.mark.parametrize("size", [SIZES["depth slices"], SIZES["split depth"], (3, 50_000, 1)])
def test_the_number_of_threads_does_not_change_a_bit(size):
    rng = np.random.default_rng(0)
    a, b = rng.standard_normal(size[:2], "float32"), rng.standard_normal(size[1:], "float32")

    def work(a, b):
        return [np.tanh(a @ b), a.sum(), b.sum(0), np.exp(a).sum(1)]

    alone = run_compiled(work, a, b, threads=1)
    for _ in range(3):
        shared = run_compiled(work, a, b, threads=2)
        assert [x.tobytes() for x in shared] == [x.tobytes() for x in alone]
