"""Square matrix products, as shares of this machine's peak rate of multiply-adds.

The peak is that of a loop that does nothing else, on every core. Each figure is the best call in a
third of a second, with both operands in variables, so that packing them is counted.
"""

import ctypes
import itertools
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np

import headrace.compat.v1 as tf
from headrace._src.backends.cpu.cores import usable_cores
from headrace._src.backends.llvm import jit
from headrace._src.backends.llvm.assembly import Function

SIZES = 256, 512, 1000, 1024, 2048
CHAINS, ITERATIONS = 12, 5_000_000


def least_seconds(function):
    times, end = [], time.perf_counter() + 0.33
    while len(times) < 4 or time.perf_counter() < end:
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return min(times)


def peak_flops(dtype):
    fn = Function(target := jit.host_target())
    lanes, cores = target.registers.bytes // dtype.itemsize, usable_cores()
    places = [fn.element("%data", dtype, n * lanes) for n in range(CHAINS + 1)]
    factor, *totals = (fn.load(place, dtype, lanes) for place in places)
    with fn.loop(0, ITERATIONS, carried=totals) as loop:
        loop.carried = [fn.intrinsic("fmuladd", x, factor, factor) for x in loop.carried]
    for total, place in zip(loop.carried, places, strict=False):
        fn.store(total, place)
    fn.do("ret void")
    code = jit.link([fn.text("void @spin(ptr %data)")], target, ["spin"], {})
    spin = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(code["spin"])
    data = np.zeros((cores, len(places) * lanes), dtype)
    with ThreadPoolExecutor(cores) as pool:
        seconds = least_seconds(lambda: list(pool.map(spin, [x.ctypes.data for x in data])))
    return 2 * lanes * CHAINS * ITERATIONS * cores / seconds


def flops(size, dtype, transposes):
    with tf.Graph().as_default(), tf.Session() as session:
        rng = np.random.default_rng(0)
        a, b, c = (tf.Variable(rng.random((size, size), dtype)) for _ in range(3))
        step = partial(session.run, c.assign(tf.matmul(a, b, *transposes)).op)
        session.run(tf.global_variables_initializer())
        least_seconds(step)
        return 2 * size**3 / least_seconds(step)


def main():
    for dtype in map(np.dtype, ("float32", "float64")):
        peak = peak_flops(dtype)
        print(f"{dtype}, of {peak / 1e9:.0f} GFLOP/s:   a b   a b'  a' b a' b'")
        for size in SIZES:
            forms = itertools.product((False, True), repeat=2)
            print(f"{size:>24}", *(f"{flops(size, dtype, x) / peak:5.0%}" for x in forms))


if __name__ == "__main__":
    main()
