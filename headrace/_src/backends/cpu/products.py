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

from headrace._src.backends.cpu import nests
from headrace._src.backends.cpu.assembly import Function, Value, literal
from headrace._src.backends.cpu.expressions import Emitter
from headrace._src.compiler import loops
from headrace._src.compiler.indexing import Index, Var
from headrace._src.compiler.loops import Kernel, Load, trip_count
from headrace._src.ir.nodes import Node

_BLOCK_BYTES = 64 * 1024
_BLOCK_ROWS = 96
_DEPTH_SLICE = 384
"""A tile's rows of `a` stay in the first cache, and the block's panels of `b` in the second."""
_ENOUGH_BLOCKS = 16
_UNROLLED = 8


class _Blocks(NamedTuple):
    """The size of a block, and how many cover the result."""

    rows: int
    columns: int
    down: int
    across: int


def emit_product(fn: Function, kernel: Kernel, pointers: Mapping[Node, str]) -> nests.Work:
    return _ProductEmitter(fn, kernel, pointers).emit()


def _ceil(a: int, b: int) -> int:
    return -(-a // b)


def _choose_blocks(product: loops.Product) -> _Blocks:
    tiles, panels = _ceil(product.row.extent, product.height), product.panel.extent
    tallest = _BLOCK_ROWS // product.height
    widest = _BLOCK_BYTES // (_BLOCK_ROWS * product.width * product.a.dtype.itemsize)
    down, across = _ceil(tiles, tallest), _ceil(panels, max(1, widest))
    while True:
        high, wide = _ceil(tiles, down), _ceil(panels, across)
        down, across = _ceil(tiles, high), _ceil(panels, wide)
        rows, columns = high * product.height, wide * product.width
        if product.batch.extent * down * across >= _ENOUGH_BLOCKS or high == wide == 1:
            return _Blocks(rows, columns, down, across)
        if wide == 1 or (high > 1 and 2 * rows > columns):
            down *= 2
        else:
            across *= 2


def _origin(load: Load, variables: Sequence[Var]) -> Index:
    """A load's index with `variables` at zero."""
    return load.index.substitute(dict.fromkeys(variables, Index()))


class _ProductEmitter:
    def __init__(self, fn: Function, kernel: Kernel, pointers: Mapping[Node, str]) -> None:
        assert kernel.product is not None
        self._fn = fn
        self._kernel = kernel
        self._product = kernel.product
        self._dtype = kernel.product.a.dtype
        self._lanes = fn.target.registers.bytes // self._dtype.itemsize
        self._blocks = _choose_blocks(kernel.product)
        self._emitter = Emitter(fn, kernel, pointers)
        self._block_bytes = self._blocks.rows * self._blocks.columns * self._dtype.itemsize
        self._buffer = fn.name(f"alloca [{self._block_bytes} x i8], align 64")
        self._slice_depth()

    def _slice_depth(self) -> None:
        """Finds the depth loop that is cut into slices. Those before it run outside the tiles."""
        depth = self._kernel.reduced
        cut = next(n for n in range(len(depth)) if trip_count(depth[n + 1 :]) <= _DEPTH_SLICE)
        self._outer_depth, self._tile_depth = depth[:cut], depth[cut:]
        self._unroll = self._steps_at_once(depth[-1].extent)
        slices = _ceil(depth[cut].extent, _DEPTH_SLICE // trip_count(depth[cut + 1 :]))
        step = self._unroll if cut == len(depth) - 1 else 1
        self._slice = _ceil(depth[cut].extent, slices * step) * step
        self._is_sliced = cut > 0 or self._slice < depth[cut].extent

    def _steps_at_once(self, extent: int) -> int:
        # For AArch64, LLVM moves later steps' loads so far up that the tile spills.
        if not self._fn.target.is_x86:
            return 1
        return extent if extent <= _UNROLLED else next(n for n in (4, 3, 2, 1) if extent % n == 0)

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
        return nests.Work(
            product.batch.extent * blocks.down * blocks.across, multiplies / self._lanes / 2
        )

    def _locate(self, unit: Value) -> tuple[Value, Value, Value]:
        """A unit's batch, first row and first column. Neighbours share the larger operand."""
        fn, blocks = self._fn, self._blocks
        by_column = self._product.b.buffer.size > self._product.a.buffer.size
        minor_count = blocks.down if by_column else blocks.across
        within = fn.binary("urem", unit, blocks.down * blocks.across)
        major, minor = (
            fn.binary("udiv", within, minor_count),
            fn.binary("urem", within, minor_count),
        )
        down, across = (minor, major) if by_column else (major, minor)
        batch = fn.binary("udiv", unit, blocks.down * blocks.across)
        return batch, fn.binary("mul", down, blocks.rows), fn.binary("mul", across, blocks.columns)

    def _sum_block(self, rows: Sequence[Value], columns: Sequence[Value]) -> None:
        fn, product, emitter = self._fn, self._product, self._emitter
        if self._is_sliced:
            size = f"i64 {self._block_bytes}"
            fn.call("llvm.memset.p0.i64", "void", [f"ptr {self._buffer}", "i8 0", size, "i1 false"])
        first_panel, last_panel = (fn.binary("udiv", end, product.width) for end in columns)
        last_panel = fn.intrinsic("smin", last_panel, product.panel.extent)
        with ExitStack() as scope:
            for var in self._outer_depth:
                scope.enter_context(
                    emitter.bind(var, scope.enter_context(fn.loop(0, var.extent)).index)
                )
            span = self._enter_slices(scope)
            top = scope.enter_context(fn.loop(rows[0], rows[1], product.height)).index
            a_rows = [self._row_address(top, offset) for offset in range(product.height)]
            panel = scope.enter_context(fn.loop(first_panel, last_panel)).index
            with emitter.bind(product.panel, panel):
                b_panel = emitter.address(product.b.buffer, _origin(product.b, self._tile_depth))
            zeros = [literal(0, self._dtype, self._lanes)] * (
                product.height * product.width // self._lanes
            )
            totals = self._sum_tile(self._tile_depth, span, a_rows, b_panel, zeros)
            corner = self._place(top, fn.binary("mul", panel, product.width), rows, columns)
            self._put_tile(totals, corner)

    def _enter_slices(self, scope: ExitStack) -> tuple[Value | int, Value | int]:
        fn, extent = self._fn, self._tile_depth[0].extent
        if self._slice >= extent:
            return 0, extent
        start = scope.enter_context(fn.loop(0, extent, self._slice)).index
        return start, fn.intrinsic("smin", fn.binary("add", start, self._slice), extent)

    def _row_address(self, top: Value, offset: int) -> str:
        fn, product = self._fn, self._product
        row = fn.binary("add", top, offset)
        if offset and product.row.extent % product.height:
            row = fn.intrinsic("smin", row, product.row.extent - 1)
        with self._emitter.bind(product.row, row):
            return self._emitter.address(product.a.buffer, _origin(product.a, self._tile_depth))

    def _sum_tile(
        self,
        depth: Sequence[Var],
        span: tuple[Value | int, Value | int],
        a_rows: Sequence[str],
        b_panel: str,
        totals: list[Value],
    ) -> list[Value]:
        fn, (var, *inner) = self._fn, depth
        a_stride, b_stride = (x.index.coefficient(var) for x in self._kernel.operands())
        with fn.loop(*span, 1 if inner else self._unroll, totals) as loop:
            a_offset = fn.binary("mul", loop.index, a_stride)
            a_rows = [fn.element(row, self._dtype, a_offset) for row in a_rows]
            b_panel = fn.element(b_panel, self._dtype, fn.binary("mul", loop.index, b_stride))
            if inner:
                loop.carried = self._sum_tile(
                    inner, (0, inner[0].extent), a_rows, b_panel, loop.carried
                )
            else:
                for k in range(self._unroll):
                    a = [fn.element(row, self._dtype, k * a_stride) for row in a_rows]
                    b = fn.element(b_panel, self._dtype, k * b_stride)
                    loop.carried = self._multiply_add(a, b, loop.carried)
        return loop.carried

    def _multiply_add(self, a_rows: Sequence[str], b_row: str, totals: list[Value]) -> list[Value]:
        fn, dtype, lanes = self._fn, self._dtype, self._lanes
        starts = range(0, self._product.width, lanes)
        b = [fn.load(fn.element(b_row, dtype, start), dtype, lanes) for start in starts]
        previous, results = iter(totals), []
        for address in a_rows:
            a = fn.spread(fn.load(address, dtype), lanes)
            results += [fn.intrinsic("fmuladd", a, vector, next(previous)) for vector in b]
        return results

    def _place(
        self, row: Value, column: Value, rows: Sequence[Value], columns: Sequence[Value]
    ) -> str:
        """The address in the block's buffer of an element of the result."""
        fn = self._fn
        down = fn.binary("mul", fn.binary("sub", row, rows[0]), self._blocks.columns)
        return fn.element(
            self._buffer, self._dtype, fn.binary("add", down, fn.binary("sub", column, columns[0]))
        )

    def _put_tile(self, totals: Sequence[Value], corner: str) -> None:
        fn = self._fn
        for position, total in enumerate(totals):
            row, column = divmod(position * self._lanes, self._product.width)
            address = fn.element(corner, self._dtype, row * self._blocks.columns + column)
            if self._is_sliced:
                total = fn.binary("fadd", fn.load(address, self._dtype, self._lanes), total)
            fn.store(total, address)

    def _finish_block(self, rows: Sequence[Value], columns: Sequence[Value]) -> None:
        fn, emitter = self._fn, self._emitter
        (element,) = (e for e in emitter.free if isinstance(e, loops.ProductElement))
        emitter.hoist()
        with fn.loop(rows[0], rows[1]) as loop, emitter.bind(self._product.row, loop.index):

            def body(column: Value, lanes: int) -> None:
                address = self._place(loop.index, column, rows, columns)
                emitter.provide(element, fn.load(address, self._dtype, lanes))
                emitter.store_all()

            emitter.hoist()
            span = columns if self._blocks.across > 1 else None
            nests.vector_loop(emitter, self._product.column, self._lanes, span, body)
