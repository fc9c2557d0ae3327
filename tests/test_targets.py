"""Code for other CPUs: run here where that can be done, and otherwise read."""

import re

import numpy as np
import pytest

from headrace._src.backends.cpu import codegen, drivers, support
from headrace._src.backends.llvm import jit, transcendental
from headrace._src.backends.llvm.target import Target
from headrace._src.compiler import pipeline
from headrace._src.compiler.tiling import Registers
from headrace._src.ir import primitives
from tests import test_random_graphs
from tests.processes import ROOT, output, python
from tests.programs import traced

LINUX = "-unknown-linux-gnu"
TARGETS = {
    "AVX2": Target("x86_64" + LINUX, "x86-64-v3", jit._X86_LEVELS["x86-64-v3"]),
    "AVX-512": Target("x86_64" + LINUX, "x86-64-v4", jit._X86_LEVELS["x86-64-v4"]),
    "Neoverse": Target("aarch64" + LINUX, "neoverse-n1", "+neon"),
    "Apple": Target("arm64-apple-darwin", "apple-m1", "+neon"),
}
FULL_WIDTH = {64: r"%zmm", 32: r"%ymm", 16: r"\.(4s|2d)\b"}

on_x86 = pytest.mark.skipif(not jit.host_target().has("avx2"), reason="needs x86 with AVX2")


def zeros(*shape, dtype="float32"):
    return np.zeros(shape, dtype)


def patches(images, size):
    windows = primitives.windows(primitives.windows(images, 2, size), 1, size)
    return windows.transpose(0, 1, 3, 2, 4, 5)


def convolve(images, filters):
    return [primitives.contract(patches(images, len(filters)), filters, 3)]


def filter_gradient(images, gradient):
    return [primitives.contract(patches(images, 5).transpose(3, 4, 5, 0, 1, 2), gradient, 3)]


PRODUCTS = {
    "square": (lambda a, b: [a @ b], zeros(512, 512), zeros(512, 512)),
    "float64": (lambda a, b: [a @ b], *[zeros(256, 256, dtype="float64")] * 2),
    "transposed": (lambda a, b: [a.T @ b], zeros(128, 784), zeros(128, 512)),
    "ten columns": (lambda a, b: [a @ b], zeros(100, 784), zeros(784, 10)),
    "one channel": (convolve, zeros(8, 32, 32, 1), zeros(5, 5, 1, 32)),
    "three channels": (convolve, zeros(8, 18, 18, 3), zeros(3, 3, 3, 64)),
    "many channels": (convolve, zeros(8, 18, 18, 32), zeros(5, 5, 32, 64)),
    "filter gradient": (filter_gradient, zeros(8, 18, 18, 32), zeros(8, 14, 14, 64)),
}


def modules_for(target, function, *arrays):
    step = pipeline.lower(traced(function, *arrays), target.registers)
    kernels, launches = codegen.emit_kernels(step, target)
    return [*kernels.values(), drivers.emit_driver(step, launches, target, timed=False)]


def assembly(target, function, *arrays):
    parsed = (jit._parse(text, target) for text in modules_for(target, function, *arrays))
    return "".join(map(jit._machine(target).emit_assembly, parsed))


def multiply_adds(lines):
    return [line for line in lines if re.match(r"\t(vfmadd|fmla)", line)]


@pytest.mark.parametrize("target", TARGETS.values(), ids=TARGETS)
@pytest.mark.parametrize("case", PRODUCTS.values(), ids=PRODUCTS)
def test_a_products_inner_loop_stays_in_full_width_registers(case, target, monkeypatch):
    monkeypatch.setenv("HEADRACE_DISABLE", "use_winograd")
    between_jumps = re.split(r"\n\.?LBB\w+:|\n\t(?:j\w+|b\.\w+|cbn?z)\t", assembly(target, *case))
    blocks = [re.findall(r"^\t\w.*", block, re.MULTILINE) for block in between_jumps]
    (loop,) = (block for block in blocks if multiply_adds(block))
    assert not [line for line in loop if re.search(r"%rsp|\[sp|\[x29", line)]
    assert all(re.search(FULL_WIDTH[target.registers.bytes], x) for x in multiply_adds(loop))
    assert len(multiply_adds(loop)) >= len(loop) / 2


@pytest.mark.parametrize("target", TARGETS.values(), ids=TARGETS)
def test_elementwise_code_is_full_width(target):
    lines = assembly(target, lambda x: [np.exp(x)], zeros(4096)).splitlines()
    widths = {bool(re.search(FULL_WIDTH[target.registers.bytes], x)) for x in multiply_adds(lines)}
    assert widths == {True}


@pytest.mark.parametrize("target", TARGETS.values(), ids=TARGETS)
def test_every_kind_of_kernel_and_the_thread_pool_assemble(target):
    def everything(x, rows):
        functions = [
            getattr(np, f, None) or getattr(primitives, f) for f in transcendental.FUNCTIONS
        ]
        return [
            sum(function(x) for function in functions).astype("float16"),
            np.log(x.astype("float64")).max(0),
            np.pad(x, 3).T.sum(1),
            (x > 0).any(1),
            primitives.scatter("add", x, rows // rows[::-1], primitives.gather(x, rows)),
        ]

    modules = modules_for(target, everything, zeros(21, 37), zeros(9, dtype="int32"))
    magic = b"\xcf\xfa\xed\xfe" if "darwin" in target.triple else b"\x7fELF"
    for text in [*modules, support.module_text(target)]:
        assert jit.object_code(text, target).startswith(magic)


@on_x86
@pytest.mark.parametrize("level", ["x86-64-v2", "x86-64-v3"])
@pytest.mark.parametrize("seed", range(1000, 1008))
def test_random_graphs_on_lesser_cpus(seed, level, monkeypatch):
    monkeypatch.setenv("HEADRACE_CPU", level)
    test_random_graphs.compare(seed, monkeypatch)


@pytest.mark.parametrize("width", [64, 16], ids=["AVX-512", "NEON"])
@pytest.mark.parametrize("seed", range(2000, 2008))
def test_random_graphs_scheduled_for_other_registers(seed, width, monkeypatch):
    monkeypatch.setattr(Target, "registers", Registers(32, width))
    test_random_graphs.compare(seed, monkeypatch)


@on_x86
def test_a_lesser_cpu_gets_no_instruction_that_it_lacks(monkeypatch):
    monkeypatch.setenv("HEADRACE_CPU", "x86-64-v2")
    text = assembly(jit.host_target(), *PRODUCTS["ten columns"])
    assert "\tmulps" in text
    assert "\tv" not in text


def test_an_unknown_cpu_is_refused(monkeypatch):
    monkeypatch.setenv("HEADRACE_CPU", "6502")
    with pytest.raises(ValueError, match="HEADRACE_CPU is '6502'"):
        jit.host_target()


def test_subnormals_come_out_right_where_they_are_not_flushed():
    code = """if True:
        import numpy as np
        from headrace._src.backends.llvm.target import Target
        from tests.programs import run_compiled

        Target.is_x86 = False
        for dtype in "float32", "float64":
            x = np.finfo(dtype).smallest_subnormal * np.array([1, 3, 1000, 2**22], dtype)
            got = run_compiled(lambda x: [np.log(x), np.exp(np.log(x)), np.tanh(x), np.sin(x)], x)
            print(np.allclose(got, [np.log(x), x, x, x], rtol=1e-4, atol=0))
    """
    assert output(python("-c", code, cwd=ROOT)).split() == ["True", "True"]
