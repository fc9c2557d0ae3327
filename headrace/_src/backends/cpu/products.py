"""Matrix products and convolutions.

A unit of work is a block of the result. It is summed tile by tile into a buffer on the stack, a
slice of depth at a time, and then the kernel's fused expressions run over it while it is in cache.
A tile past the last row repeats that row, and `b` is padded past the last column, so there is only
one size of tile.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from typing import NamedTuple

from headrace._src.backends.cpu import integer_tiles, nests, prefetching
from headrace._src.backends.cpu.product_plans import ProductPlan
from headrace._src.backends.cpu.turning import Span, Turned
from headrace._src.backends.llvm import arithmetic
from headrace._src.backends.llvm.assembly import Function, Value, literal
from headrace._src.backends.llvm.expressions import Emitter
from headrace._src.compiler import loops
from headrace._src.compiler.indexing import Index
from headrace._src.compiler.loops import Kernel, Load, trip_count
from headrace._src.ir.nodes import Node

Ends = tuple[Value, Value]


class _Depth(NamedTuple):
    """One loop of a tile's sum, and how far a step of it moves in each operand."""

    span: Span
    a_stride: int
    b_stride: int


def emit_product(fn: Function, kernel: Kernel, pointers: Mapping[Node, str]) -> nests.Work:
    return _ProductEmitter(fn, kernel, pointers).emit()


class _ProductEmitter:
    def __init__(self, fn: Function, kernel: Kernel, pointers: Mapping[Node, str]) -> None:
        self._fn, self._kernel = fn, kernel
        self._plan = plan = ProductPlan(kernel, fn.target)
        self._product, self._blocks, self._dtype = plan.product, plan.blocks, plan.dtype
        self._emitter = Emitter(fn, kernel, pointers)
        self._block_bytes = plan.blocks.rows * plan.blocks.columns * plan.dtype.itemsize
        self._buffer = fn.name(f"alloca [{self._block_bytes} x i8], align 64")
        self._turned = Turned(fn, plan) if plan.turns else None

    def emit(self) -> nests.Work:
        fn, product, blocks = self._fn, self._product, self._blocks
        with fn.loop(nests.BEGIN, nests.END) as units:
            batch, top, left = self._locate(units.index)
            rows = top, fn.intrinsic("smin", fn.binary("add", top, blocks.rows), product.row.extent)
            columns = left, fn.binary("add", left, blocks.columns)
            with self._emitter.bind(product.batch, batch):
                self._sum_block(rows, columns)
                self._finish_block(rows, columns)
        multiplies = trip_count(self._kernel.parallel + self._kernel.reduced)
        count = product.batch.extent * blocks.down * blocks.across
        return nests.Work(count, multiplies / self._plan.lanes / 2)

    def _locate(self, unit: Value) -> tuple[Value, Value, Value]:
        """A unit's batch, first row and first column. Neighbours share the larger operand."""
        fn, blocks = self._fn, self._blocks
        by_column = self._product.b.buffer.size > self._product.a.buffer.size
        minor_count = blocks.down if by_column else blocks.across
        within = fn.binary("urem", unit, blocks.down * blocks.across)
        major, minor = (fn.binary(opcode, within, minor_count) for opcode in ("udiv", "urem"))
        down, across = (minor, major) if by_column else (major, minor)
        batch = fn.binary("udiv", unit, blocks.down * blocks.across)
        return batch, fn.binary("mul", down, blocks.rows), fn.binary("mul", across, blocks.columns)

    def _sum_block(self, rows: Ends, columns: Ends) -> None:
        fn, plan, product, emitter = self._fn, self._plan, self._product, self._emitter
        if plan.is_sliced:
            size = f"i64 {self._block_bytes}"
            fn.call("llvm.memset.p0.i64", "void", [f"ptr {self._buffer}", "i8 0", size, "i1 false"])
        first_panel, last_panel = (fn.binary("udiv", end, plan.width) for end in columns)
        last_panel = fn.intrinsic("smin", last_panel, product.panel.extent)
        with ExitStack() as scope:
            depth = self._enter_slices(scope)
            if self._turned:
                self._turned.fill(self._row_address(literal(0)), rows, depth[0].span)
            top = scope.enter_context(fn.loop(*rows, product.height)).index
            a_rows, ahead = self._rows_of_a(top), prefetching.distance_in_b(fn, plan, top)
            panel = scope.enter_context(fn.loop(first_panel, last_panel)).index
            with emitter.bind(product.panel, panel):
                b_panel = self._start_of(product.b)
            left = fn.binary("mul", panel, plan.width)
            prefetching.ask_for_epilogue(emitter, plan, top, left)
            count = product.height * plan.width // plan.lanes
            zeros = [literal(0, self._dtype, plan.lanes)] * count
            totals = self._sum_tile(depth, a_rows, b_panel, ahead, zeros)
            self._put_tile(totals, self._place(top, left, rows, columns))

    def _enter_slices(self, scope: ExitStack) -> list[_Depth]:
        """Enters the loops of depth that are outside the tiles, and gives those inside."""
        fn, plan = self._fn, self._plan
        for var in plan.outer_depth:
            step = scope.enter_context(fn.loop(0, var.extent)).index
            scope.enter_context(self._emitter.bind(var, step))
        spans: list[Span] = [(0, var.extent) for var in plan.tile_depth]
        if plan.slice < (extent := plan.tile_depth[0].extent):
            start = scope.enter_context(fn.loop(0, extent, plan.slice)).index
            spans[0] = start, fn.intrinsic("smin", fn.binary("add", start, plan.slice), extent)
        a, b = (list(map(x.index.coefficient, plan.tile_depth)) for x in self._kernel.operands())
        return list(map(_Depth, spans, self._turned.strides if self._turned else a, b))

    def _rows_of_a(self, top: Value) -> list[str]:
        fn, product = self._fn, self._product
        rows = [fn.binary("add", top, offset) for offset in range(1, product.height)]
        if product.row.extent % product.height:
            rows = [fn.intrinsic("smin", row, product.row.extent - 1) for row in rows]
        if self._turned:
            return self._turned.addresses([top, *rows])
        return list(map(self._row_address, [top, *rows]))

    def _row_address(self, row: Value) -> str:
        with self._emitter.bind(self._product.row, row):
            return self._start_of(self._product.a)

    def _start_of(self, operand: Load) -> str:
        """Its address with the tile's loops of depth at zero."""
        index = operand.index.substitute(dict.fromkeys(self._plan.tile_depth, Index()))
        return self._emitter.address(operand.buffer, index)

    def _sum_tile(
        self,
        depth: Sequence[_Depth],
        a_rows: Sequence[str],
        b_panel: str,
        ahead: Value | None,
        totals: list[Value],
    ) -> list[Value]:
        fn, ((span, a_stride, b_stride), *inner) = self._fn, depth
        left, right = self._product.a.dtype, self._product.b.dtype
        with fn.loop(span[0], span[1], 1 if inner else self._plan.unroll, totals) as loop:
            a_offset = fn.binary("mul", loop.index, a_stride)
            a_rows = [fn.element(row, left, a_offset) for row in a_rows]
            b_panel = fn.element(b_panel, right, fn.binary("mul", loop.index, b_stride))
            if inner:
                loop.carried = self._sum_tile(inner, a_rows, b_panel, ahead, loop.carried)
            elif ahead:
                fn.prefetch(fn.element(b_panel, right, ahead))
            for k in range(0 if inner else self._plan.unroll):
                a = [fn.element(row, left, k * a_stride) for row in a_rows]
                b = fn.element(b_panel, right, k * b_stride)
                loop.carried = self._multiply_add(a, b, loop.carried)
        return loop.carried

    def _multiply_add(self, a_rows: Sequence[str], b_row: str, totals: list[Value]) -> list[Value]:
        fn, dtype, lanes, width = self._fn, self._dtype, self._plan.lanes, self._product.width
        if dtype.kind != "f":
            return integer_tiles.multiply_add(fn, self._product, a_rows, b_row, totals)
        b = [
            fn.load_part(fn.element(b_row, dtype, start), dtype, min(lanes, width - start), lanes)
            for start in range(0, width, lanes)
        ]
        previous, results = iter(totals), []
        for address in a_rows:
            a = fn.spread(fn.load(address, dtype), lanes)
            results += [fn.intrinsic("fmuladd", a, vector, next(previous)) for vector in b]
        return results

    def _place(self, row: Value, column: Value, rows: Ends, columns: Ends) -> str:
        """The address in the block's buffer of an element of the result."""
        fn = self._fn
        down = fn.binary("mul", fn.binary("sub", row, rows[0]), self._blocks.columns)
        across = fn.binary("sub", column, columns[0])
        return fn.element(self._buffer, self._dtype, fn.binary("add", down, across))

    def _put_tile(self, totals: Sequence[Value], corner: str) -> None:
        fn, plan = self._fn, self._plan
        for position, total in enumerate(totals):
            row, column = divmod(position * plan.lanes, plan.width)
            address = fn.element(corner, self._dtype, row * self._blocks.columns + column)
            if plan.is_sliced:
                earlier = fn.load(address, self._dtype, plan.lanes)
                total = arithmetic.apply(fn, "add", [earlier, total], self._dtype)
            fn.store(total, address)

    def _finish_block(self, rows: Ends, columns: Ends) -> None:
        fn, emitter = self._fn, self._emitter
        (element,) = (e for e in emitter.free if isinstance(e, loops.ProductElement))
        span = columns if self._blocks.across > 1 else None
        lanes = self._plan.lanes * nests.side_by_side(self._kernel)
        lanes = lanes if span is None or self._blocks.columns % lanes == 0 else self._plan.lanes
        emitter.hoist()
        with fn.loop(*rows) as loop, emitter.bind(self._product.row, loop.index):

            def body(column: Value, lanes: int) -> None:
                address = self._place(loop.index, column, rows, columns)
                emitter.provide(element, fn.load(address, self._dtype, lanes))
                emitter.store_all()

            emitter.hoist()
            nests.vector_loop(emitter, self._product.column, lanes, span, body)
