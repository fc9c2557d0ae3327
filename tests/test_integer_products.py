"""Products of 8-bit integers, which must equal NumPy's to the bit with every CPU's instructions.

An instruction that this CPU may lack is run as an LLVM function that does what its manual says.
"""

import re

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from headrace._src.backends.cpu import codegen
from headrace._src.backends.llvm.target import Target
from headrace._src.compiler import pipeline
from headrace._src.ir import primitives
from headrace._src.ops import convolution_kernels
from headrace._src.ops.windowing import Sliding
from tests.programs import run_compiled, traced
from tests.test_targets import LINUX, TARGETS, assembly

AVX2, AVX512 = TARGETS["AVX2"].features, TARGETS["AVX-512"].features
CPUS = {
    "SSE": (Target("x86_64" + LINUX, "x86-64-v2", "+sse4.2"), r"\tpmaddwd\t.*%xmm"),
    "AVX2": (TARGETS["AVX2"], r"vpmaddwd\t.*%ymm"),
    "AVX-512": (TARGETS["AVX-512"], r"vpmaddwd\t.*%zmm"),
    "AVX-VNNI": (Target("x86_64" + LINUX, "alderlake", AVX2 + ",+avxvnni"), r"vpdpbusd\t.*%ymm"),
    "AVX-512 VNNI": (
        Target("x86_64" + LINUX, "cascadelake", AVX512 + ",+avx512vnni"),
        r"vpdpbusd\t.*%zmm",
    ),
    "NEON": (Target("aarch64" + LINUX, "cortex-a53", "+neon"), r"smlal"),
    "NEON with dot products": (Target("aarch64" + LINUX, "generic", "+neon,+dotprod"), r"sdot"),
}
_DECLARATION = re.compile(r"declare <(\d+) x i32> @llvm\.(\S*(?:pmadd|vpdpbusd|sdot)\S*?)\((.*)\)")


def _as_documented(declaration):
    """Each lane gets the sum of its group's products, added to the first of three operands."""
    lanes, name, types = int(declaration[1]), declaration[2], declaration[3].split(", ")
    count = int(types[-1][1:].split()[0])
    group, wide, result = count // lanes, f"<{count} x i32>", f"<{lanes} x i32>"
    parameters = map(" ".join, zip(types, ["%total", "%a", "%b"][-len(types) :], strict=True))
    start = "%total" if len(types) == 3 else "zeroinitializer"
    lines = [
        f"define private {result} @{name}({', '.join(parameters)}) {{",
        f"%x = {'zext' if 'vpdpbusd' in name else 'sext'} {types[-2]} %a to {wide}",
        f"%y = sext {types[-1]} %b to {wide}",
        f"%products = mul {wide} %x, %y",
        f"%sum0 = add {result} {start}, zeroinitializer",
    ]
    for n in range(group):
        order = ", ".join(f"i32 {lane * group + n}" for lane in range(lanes))
        lines += [
            f"%term{n} = shufflevector {wide} %products, {wide} poison, {result} <{order}>",
            f"%sum{n + 1} = add {result} %sum{n}, %term{n}",
        ]
    return "\n".join([*lines, f"ret {result} %sum{group}", "}"])


def stand_in_for(cpu, monkeypatch):
    """From now on, kernels are written for that CPU and run on this one."""
    if cpu == "this":
        return
    emit, (target, _) = codegen.emit_kernels, CPUS[cpu]

    def emulated(text):
        if found := _DECLARATION.search(text):
            text = text.replace(found[0], _as_documented(found))
            text = text.replace(f"@llvm.{found[2]}(", f"@{found[2]}(")
        return text

    def emit_for_target(step, _):
        modules, launches = emit(step, target)
        return {name: emulated(text) for name, text in modules.items()}, launches

    monkeypatch.setattr(Target, "registers", target.registers)
    monkeypatch.setattr(codegen, "emit_kernels", emit_for_target)


def integers(rng, shape, dtype="int8"):
    """A quarter of the time they are all at the limits, where a saturating sum would show."""
    limits = np.iinfo(dtype)
    if rng.random() < 0.25:
        return rng.choice(np.array([limits.min, limits.max], dtype), shape, p=[0.8, 0.2])
    return rng.integers(limits.min, limits.max, shape, dtype, endpoint=True)


def convolution(strides=(1, 1), padding="SAME", dilations=()):
    def convolve(x, filters):
        sliding = Sliding(strides, padding, (), dilations)
        sweeps = [sliding.sweep(n, x.shape[n + 1], filters.shape[n]) for n in range(2)]
        return convolution_kernels.convolve(x, filters, sweeps)

    return convolve


def random_product(rng):
    """A function of two arrays, and their shapes."""

    def some(*choices):
        return choices[rng.integers(len(choices))]

    columns, kind = some(1, 3, 10, 16, 33, 70), rng.integers(6)
    if kind < 3:
        rows, depth = some(1, 2, 7, 17, 101), some(3, 5, 18, 64, 259, 1570, 2048)
        return [
            (np.matmul, (rows, depth), (depth, columns)),
            (lambda a, b: a.T @ b[::-1], (depth, rows), (depth, columns)),
            (lambda a, b: a[..., 1:] @ b, (2, rows, depth + 1), (2, depth, columns)),
        ][kind]
    taps, channels, groups = rng.integers(1, 6, 2).tolist(), some(1, 2, 3, 6, 17, 32), some(1, 1, 2)
    image = some(1, 3), *rng.integers(9, 16, 2).tolist(), channels * groups
    steps = some({}, {"strides": (2, some(1, 2))}, {"dilations": (some(1, 2), 2)})
    convolve = convolution(padding=some("SAME", "VALID"), **steps)
    return convolve, image, (*taps, channels, columns * groups)


def layer(multiply, zero_point, weights=None):
    """A quantized layer as a graph has it. It gives the sums too, since bytes hide faults."""

    def function(x, fed_weights):
        widened = (fed_weights if weights is None else weights).astype(np.int32)
        sums = multiply(x.astype(np.int32) - np.int32(zero_point), widened)
        steps = np.rint((sums + np.int32(77)).astype(np.float32) * np.float32(1e-3))
        return [sums, np.clip(steps, -128, 127).astype(np.int8)]

    return function


def assert_exact(function, *arrays):
    for got, wanted in zip(run_compiled(function, *arrays), function(*arrays), strict=True):
        assert_array_equal(got, wanted, strict=True)


def check_random_layer(seed):
    rng = np.random.default_rng(seed)
    multiply, left, right = random_product(rng)
    x = integers(rng, left, rng.choice(["int8", "int8", "uint8", "int16"]))
    weights = integers(rng, right, rng.choice(["int8", "int8", "int8", "uint8"]))
    zero_point = rng.choice([0, -128, 127, rng.integers(-128, 128)])
    assert_exact(layer(multiply, zero_point, weights if rng.random() < 0.7 else None), x, weights)


def products_of(function, *arrays, cpu="AVX2"):
    step = pipeline.lower(traced(function, *arrays), CPUS[cpu][0].registers)
    return [kernel.product for kernel, _ in step.kernels() if kernel.product]


@pytest.mark.parametrize("cpu", ["this", *CPUS])
def test_random_layers(cpu, monkeypatch):
    stand_in_for(cpu, monkeypatch)
    first = 10 * ["this", *CPUS].index(cpu)
    for seed in range(first, first + (6 if cpu == "this" else 2)):
        check_random_layer(seed)


@pytest.mark.slow
@pytest.mark.parametrize("cpu", ["this", *CPUS])
@pytest.mark.parametrize("seed", range(100, 140))
def test_many_random_layers(seed, cpu, monkeypatch):
    stand_in_for(cpu, monkeypatch)
    check_random_layer(seed)


@pytest.mark.parametrize("cpu", [cpu for cpu in CPUS if "VNNI" in cpu or "dot" in cpu])
def test_products_of_bytes_do_not_saturate(cpu, monkeypatch):
    x, weights = np.full((7, 38), 127, np.int8), np.full((38, 20), -128, np.int8)
    x[::2], weights[:, ::3] = -128, 127
    function = layer(np.matmul, -3, weights)
    assert [product.group for product in products_of(function, x, weights, cpu=cpu)] == [4]
    stand_in_for(cpu, monkeypatch)
    assert_exact(function, x, weights)


@pytest.mark.parametrize("cpu", CPUS)
def test_each_cpu_gets_its_instruction_in_a_loop_that_does_not_spill(cpu):
    (target, instruction), weights = CPUS[cpu], np.arange(96 * 64).astype(np.int8).reshape(96, 64)
    text = assembly(target, layer(np.matmul, 5, weights), np.zeros((48, 96), np.int8), weights)
    blocks = re.split(r"\n\.?LBB\w+:|\n\t(?:j\w+|b\.\w+|cbn?z)\t", text)
    (loop,) = (block for block in blocks if re.search(instruction, block))
    assert not re.search(r"%rsp|\[sp|\[x29|pmaddubsw|vpdpbusds", loop)


def check_winograd(seed):
    rng = np.random.default_rng(seed)
    (rows, taps), (height, width) = rng.choice([3, 3, 4, 5, 6], 2), rng.integers(12, 24, 2)
    x, weights = integers(rng, (2, height, width, 33)), integers(rng, (rows, taps, 33, 48))
    function = layer(convolution(), rng.integers(-128, 128), weights)
    (product,) = products_of(function, x, weights)
    assert product.batch.extent > taps
    assert_exact(function, x, weights)


@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(n, marks=pytest.mark.slow) for n in range(1, 30))]
)
def test_winograd_is_exact(seed, monkeypatch):
    stand_in_for("AVX2", monkeypatch)
    check_winograd(seed)


def test_winograd_takes_fewer_points_where_a_sum_could_overflow():
    def points(weights):
        x = np.zeros((1, 20, 20, 2048), np.int8)
        (product,) = products_of(layer(convolution(), 0, weights), x, weights)
        return product.batch.extent

    shape = 5, 5, 2048, 16
    assert points(np.full(shape, 127, np.int8)) < points(np.full(shape, 1, np.int8))


def test_requantizing_is_the_products_epilogue():
    weights = np.arange(9 * 16 * 16).astype(np.int8).reshape(3, 3, 16, 16)
    once = layer(convolution(), 3, weights)
    program = traced(lambda x: once(once(x, None)[1], None)[1:], np.zeros((1, 9, 9, 16), np.int8))
    kernels = [kernel for kernel, _ in pipeline.lower(program, CPUS["AVX2"][0].registers).kernels()]
    assert [store.buffer.dtype for k in kernels if k.product for store in k.stores] == ["int8"] * 2


@pytest.mark.parametrize("name", ["use_integer_tiles", "tile_contractions"])
def test_the_tiles_can_be_switched_off(name, monkeypatch):
    rng = np.random.default_rng(0)
    x, weights = integers(rng, (9, 21)), integers(rng, (21, 11))
    assert products_of(layer(np.matmul, 1), x, weights)
    monkeypatch.setenv("HEADRACE_DISABLE", name)
    assert not products_of(layer(np.matmul, 1), x, weights)
    assert_exact(layer(np.matmul, 1), x, weights)


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16", "int32", "uint32", "int64"])
def test_the_interpreters_products_wrap_as_numpys_do(dtype):
    rng = np.random.default_rng(0)
    for source in ("int8", "int16", dtype):
        a, b = (integers(rng, shape, source).astype(dtype) for shape in ((9, 70), (70, 8)))
        assert_array_equal(primitives.matmul(a, b), a @ b, strict=True)
