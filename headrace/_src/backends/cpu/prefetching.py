"""Asking for what a kernel will need next, where the processor could not foresee it."""

from __future__ import annotations

from headrace._src.backends.cpu.product_plans import ProductPlan, ceil
from headrace._src.backends.llvm.assembly import Function, Value
from headrace._src.backends.llvm.expressions import Emitter
from headrace._src.compiler.indexing import Index, Var
from headrace._src.compiler.loops import Load, looked_up
from headrace._src.core import settings
from headrace._src.ir.nodes import Node

_LINE = 64
_ROWS_AHEAD = 4
_MOST_LINES = 16


def _is_worth_asking_for(buffer: Node) -> bool:
    is_large = buffer.size * buffer.dtype.itemsize >= 256 * 1024
    return is_large and "prefetch" not in settings.disabled_passes()


def distance_in_b(fn: Function, plan: ProductPlan, top: Value) -> Value | None:
    """How far on a large `b`'s next slice is. A step asks for one line, so tiles take turns."""
    product, itemsize = plan.product, plan.product.b.dtype.itemsize
    stride = product.b.index.coefficient
    if plan.slice < plan.tile_depth[0].extent:
        distance = plan.slice * stride(plan.tile_depth[0])
    else:
        distance = stride(plan.outer_depth[-1] if plan.outer_depth else product.batch)
    lines = ceil(plan.unroll * stride(plan.tile_depth[-1]) * itemsize, _LINE)
    if not (_is_worth_asking_for(product.b.buffer) and distance and 0 < lines <= 16):
        return None
    turn = fn.binary("urem", fn.binary("udiv", top, product.height), lines)
    return fn.binary("add", fn.binary("mul", turn, _LINE // itemsize), distance)


def ask_for_scattered_row(emitter: Emitter, var: Var, current: Value) -> None:
    """The row of a large table that a scatter will change a few turns of `var` from now."""
    fn, kernel = emitter.fn, emitter.kernel
    (store,), across = kernel.stores, kernel.parallel
    if not _is_worth_asking_for(store.buffer) or [store.index.coefficient(x) for x in across] != [
        1
    ]:
        return
    index, each = store.index.substitute({across[0]: Index()}), _LINE // store.buffer.dtype.itemsize
    later = fn.binary("add", current, _ROWS_AHEAD)
    with emitter.bind(var, fn.intrinsic("smin", later, var.extent - 1)):
        emitter.evaluate(looked_up([index]))
        row = emitter.address(store.buffer, index)
    for column in range(0, across[0].extent, each)[:_MOST_LINES]:
        fn.prefetch(fn.element(row, store.buffer.dtype, column), to_write=True)


def ask_for_epilogue(emitter: Emitter, plan: ProductPlan, top: Value, left: Value) -> None:
    """A tile's part of each large array that the fused expressions read or write."""
    fn, product = emitter.fn, plan.product
    places = [(x.buffer, x.index) for x in emitter.free if isinstance(x, Load)]
    places += [(x.buffer, x.index) for x in emitter.kernel.stores]
    for buffer, index in {emitter.pointers[x]: (x, index) for x, index in places}.values():
        down = index.coefficient(product.row)
        if (
            _is_worth_asking_for(buffer)
            and index.is_linear
            and down
            and index.coefficient(product.column) == 1
        ):
            with emitter.bind(product.row, top), emitter.bind(product.column, left):
                corner = emitter.address(buffer, index)
            for row in range(product.height):
                for column in range(0, plan.width, _LINE // buffer.dtype.itemsize):
                    fn.prefetch(fn.element(corner, buffer.dtype, row * down + column))
