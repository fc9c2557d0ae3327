"""Copying a block of a transposed left operand, so that each tile's part of it is contiguous.

In place it has a cache line for each step of depth, and those lines crowd a few sets of the cache.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack

from headrace._src.backends.cpu.product_plans import ProductPlan
from headrace._src.backends.llvm.assembly import Function, Value
from headrace._src.compiler.indexing import strides_of
from headrace._src.compiler.loops import trip_count

Span = tuple[Value, Value] | tuple[int, int]

_STEPS_AHEAD = 16
_SKEW = 3
"""Spare steps after each tile, so that the tiles do not crowd one set either."""


class Turned:
    def __init__(self, fn: Function, plan: ProductPlan) -> None:
        self._fn, self._plan, self._height = fn, plan, plan.product.height
        self._steps = plan.slice * trip_count(plan.tile_depth[1:]) + _SKEW
        self.strides = [self._height * n for n in strides_of([x.extent for x in plan.tile_depth])]
        size = plan.blocks.rows * self._steps * plan.dtype.itemsize
        self._memory = fn.name(f"alloca [{size} x i8], align 64")

    def fill(self, source: str, rows: tuple[Value, Value], span: Span) -> None:
        """Copies these rows for one slice of depth. `source` is where the first of all starts."""
        fn, plan, dtype = self._fn, self._plan, self._plan.dtype
        self._first_row = rows[0]
        self._origin = target = self._memory
        if isinstance(span[0], Value):
            before = fn.binary("mul", span[0], -self.strides[0])
            self._origin = target = fn.element(self._memory, dtype, before)
        spans = [span, *((0, var.extent) for var in plan.tile_depth[1:])]
        with ExitStack() as scope:
            for ends, var, near in zip(spans, plan.tile_depth, self.strides, strict=True):
                step = scope.enter_context(fn.loop(*ends)).index
                far = plan.product.a.index.coefficient(var)
                source = fn.element(source, dtype, fn.binary("mul", step, far))
                target = fn.element(target, dtype, fn.binary("mul", step, near))
            top = scope.enter_context(fn.loop(*rows, self._height)).index
            source = fn.element(source, dtype, self._moved_back(top))
            fn.prefetch(fn.element(source, dtype, _STEPS_AHEAD * far))
            fn.store(fn.load(source, dtype, self._height), self._tile(target, top))

    def addresses(self, rows: Sequence[Value]) -> list[str]:
        """Where each of a tile's rows would start, if its slice started at no depth."""
        fn, offsets = self._fn, list[Value | int](range(self._height))
        if self._plan.product.row.extent % self._height:
            first = self._moved_back(rows[0])
            offsets = [fn.binary("sub", row, first) for row in rows]
        tile = self._tile(self._origin, rows[0])
        return [fn.element(tile, self._plan.dtype, offset) for offset in offsets]

    def _moved_back(self, top: Value) -> Value:
        """The last tile is copied from far enough back to be whole."""
        return self._fn.intrinsic("smin", top, self._plan.product.row.extent - self._height)

    def _tile(self, first: str, top: Value) -> str:
        down = self._fn.binary("sub", top, self._first_row)
        return self._fn.element(first, self._plan.dtype, self._fn.binary("mul", down, self._steps))
