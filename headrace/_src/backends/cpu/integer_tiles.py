"""One step of depth in a tile of int32 sums, with each CPU's dot product.

No instruction here saturates, which rules out AVX2's `pmaddubsw`.
"""

from __future__ import annotations

from collections.abc import Sequence

from headrace._src.backends.llvm import arithmetic
from headrace._src.backends.llvm.assembly import INT32, Function, Value
from headrace._src.compiler.loops import Product

_PAIR_SUMS = {4: "sse2.pmadd.wd", 8: "avx2.pmadd.wd", 16: "avx512.pmaddw.d.512"}


def multiply_add(
    fn: Function, product: Product, a_rows: Sequence[str], b_row: str, totals: Sequence[Value]
) -> list[Value]:
    lanes, group, stored = totals[0].lanes, product.group, product.b.dtype
    b = [
        fn.load(fn.element(b_row, stored, start * group), stored, lanes * group)
        for start in range(0, product.width, lanes)
    ]
    if product.a.dtype.itemsize > 1:
        b = [arithmetic.cast(fn, vector, product.a.dtype) for vector in b]
    previous, results = iter(totals), []
    for address in a_rows:
        a = fn.spread(fn.load(address, INT32 if group > 1 else product.a.dtype), lanes)
        results += [_dot(fn, a, vector, next(previous)) for vector in b]
    return results


def _dot(fn: Function, a: Value, b: Value, total: Value) -> Value:
    """Each lane of `a` holds a whole group, and `b` has a lane for each of a group's members."""
    group = b.lanes // total.lanes
    if group == 1:
        wide = (arithmetic.cast(fn, x, INT32) for x in (a, b))
        return fn.binary("add", total, fn.binary("mul", *wide))
    operands = [fn.emit(f"bitcast {a} to {b.type}", b.dtype, b.lanes), b]
    if group == 2:
        sums = fn.call(f"llvm.x86.{_PAIR_SUMS[total.lanes]}", total.type, operands)
        return fn.binary("add", total, Value(sums, INT32, total.lanes))
    name = f"x86.avx512.vpdpbusd.{32 * total.lanes}"
    name = name if fn.target.is_x86 else "aarch64.neon.sdot.v4i32.v16i8"
    return Value(fn.call(f"llvm.{name}", total.type, [total, *operands]), INT32, total.lanes)
