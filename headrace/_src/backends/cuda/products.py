"""Convolutions and their gradients, as matrix products that read their operands in place.

A block sums one tile of the result. Its threads copy a slice of each operand into shared memory,
and each multiplies a patch of the tile in registers while the next slice is on its way. The tile
then goes through shared memory too, so that neighbouring threads run the fused expressions on
neighbouring elements.
"""

from __future__ import annotations

from collections.abc import Sequence

from headrace._src.backends.cuda.grid import THREADS, GridEmitter, blocks_for
from headrace._src.backends.llvm.assembly import Value, literal
from headrace._src.compiler import indexing, loops
from headrace._src.compiler.indexing import Index, Var
from headrace._src.compiler.loops import trip_count

_SLICE = 16
_PATCH_WIDTH = 4
_SKEW = 4
"""Spare elements after each line of a slice, so that lines start in different banks."""
_ENOUGH_TILES = 256


class _Operand:
    """One operand's slices. `across` is its loop that is not summed: the rows, or the columns."""

    def __init__(
        self, emitter: GridEmitter, load: loops.Load, across: Var, length: int, memory: str
    ) -> None:
        self._emitter, self._load, self._across = emitter, load, across
        self._length, self._memory = length, memory
        depth = emitter.kernel.reduced
        self._along_depth = indexing.weighted(
            (Index.of(k), load.index.coefficient(k)) for k in depth
        )
        self._at_no_depth = load.index.substitute(dict.fromkeys(depth, Index()))
        self._shares: list[tuple[str, Value, Value]] = []

    @staticmethod
    def elements(length: int) -> int:
        return _SLICE * (length + _SKEW)

    def locate(self, first: Value) -> None:
        """Works out the elements of each slice that this thread copies."""
        emitter, fn = self._emitter, self._emitter.fn
        is_deep_first = self._load.index.coefficient(emitter.kernel.reduced[-1]) == 1
        for start in range(0, _SLICE * self._length, THREADS):
            number, count = fn.binary("add", fn.thread(), start), _SLICE * self._length
            step, line = fn.divide(number, _SLICE if is_deep_first else self._length, count)
            step, line = (line, step) if is_deep_first else (step, line)
            within = fn.intrinsic("smin", fn.binary("add", first, line), self._across.extent - 1)
            with emitter.bind(self._across, within):
                source = emitter.address(self._load.buffer, self._at_no_depth)
            self._shares.append((source, step, fn.multiply_add(step, self._length + _SKEW, line)))

    def fetch(self, start: Value) -> list[Value]:
        """This thread's elements of the slice at `start`. Past the last depth they are zero."""
        emitter, fn, dtype = self._emitter, self._emitter.fn, self._load.dtype
        nest, values = emitter.kernel.reduced, []
        for source, step, _ in self._shares:
            depth = fn.binary("add", start, step)
            with emitter.at(nest, fn.intrinsic("smin", depth, trip_count(nest) - 1)):
                address = fn.element(source, dtype, emitter.index(self._along_depth))
            value = fn.load(address, dtype, is_fixed=True)
            values.append(fn.select(fn.below(depth, trip_count(nest)), value, 0))
        return values

    def share(self, values: Sequence[Value]) -> None:
        for value, (_, _, place) in zip(values, self._shares, strict=True):
            self._emitter.fn.put(value, self._memory, place)

    def read(self, step: int, first: Value, count: int) -> list[Value]:
        """Some adjacent elements of one line of the slice."""
        fn, dtype = self._emitter.fn, self._load.dtype
        line = fn.element(
            self._memory, dtype, fn.binary("add", first, step * (self._length + _SKEW))
        )
        vectors = (fn.load(fn.element(line, dtype, at), dtype, 4) for at in range(0, count, 4))
        return [scalar for vector in vectors for scalar in fn.scalars(vector)]


def emit_product(emitter: GridEmitter) -> int:
    """Gives the number of blocks."""
    fn, product = emitter.fn, emitter.kernel.product
    assert product is not None
    patch_height, height, width = _tile_shape(product)
    down, across = blocks_for(product.row.extent, height), blocks_for(product.column.extent, width)
    count, dtype = product.batch.extent * down * across, product.a.dtype
    rest, left = fn.divide(fn.block(), across, count)
    batch, top = fn.divide(rest, down, count)
    top, left = fn.binary("mul", top, height), fn.binary("mul", left, width)

    slices = _Operand.elements(height) + _Operand.elements(width)
    memory = fn.shared_memory(max(slices, height * width) * dtype.itemsize)
    a = _Operand(emitter, product.a, product.row, height, memory)
    b_memory = fn.element(memory, dtype, _Operand.elements(height))
    b = _Operand(emitter, product.b, product.panel, width, b_memory)
    row, column = fn.divide(fn.thread(), width // _PATCH_WIDTH, THREADS)
    row, column = fn.binary("mul", row, patch_height), fn.binary("mul", column, _PATCH_WIDTH)
    with emitter.bind(product.batch, batch):
        a.locate(top)
        b.locate(left)
        corner = fn.multiply_add(row, width, column)
        for number, total in enumerate(_sum_patch(emitter, a, b, row, column, patch_height)):
            below, beside = divmod(number, _PATCH_WIDTH)
            fn.put(total, memory, fn.binary("add", corner, below * width + beside))
        fn.barrier()
        _finish_tile(emitter, memory, (top, left), (height, width))
    return count


def _tile_shape(product: loops.Product) -> tuple[int, int, int]:
    """The height of a thread's patch, and the height and width of a block's tile."""
    width = next((n for n in (16, 32) if product.column.extent <= n), 64)
    patches = THREADS * _PATCH_WIDTH // width
    tiles = product.batch.extent * blocks_for(product.column.extent, width)
    has_many = tiles * blocks_for(product.row.extent, 8 * patches) >= _ENOUGH_TILES
    patch_height = 8 if has_many and product.a.dtype.itemsize == 4 else 4
    return patch_height, patch_height * patches, width


def _sum_patch(
    emitter: GridEmitter, a: _Operand, b: _Operand, row: Value, column: Value, height: int
) -> list[Value]:
    fn, depth = emitter.fn, trip_count(emitter.kernel.reduced)
    from_a, from_b = a.fetch(literal(0)), b.fetch(literal(0))
    zeros = [literal(0, from_a[0].dtype)] * (height * _PATCH_WIDTH)
    with fn.loop(0, depth, _SLICE, [*zeros, *from_a, *from_b]) as loop:
        totals, fetched = loop.carried[: len(zeros)], loop.carried[len(zeros) :]
        a.share(fetched[: len(from_a)])
        b.share(fetched[len(from_a) :])
        fn.barrier()
        following = fn.binary("add", loop.index, _SLICE)
        fetched = [*a.fetch(following), *b.fetch(following)]
        for step in range(min(_SLICE, depth)):
            left, right = a.read(step, row, height), b.read(step, column, _PATCH_WIDTH)
            pairs = ((x, y) for x in left for y in right)
            totals = [fn.intrinsic("fmuladd", *xy, t) for xy, t in zip(pairs, totals, strict=True)]
        fn.barrier()
        loop.carried = totals + fetched
    return loop.carried[: len(zeros)]


def _finish_tile(
    emitter: GridEmitter, memory: str, corner: tuple[Value, Value], shape: tuple[int, int]
) -> None:
    fn, product, size = emitter.fn, emitter.kernel.product, shape[0] * shape[1]
    assert product is not None
    (element,) = (e for e in emitter.free if isinstance(e, loops.ProductElement))
    with fn.loop(fn.thread(), size, THREADS) as loop:
        within = fn.divide(loop.index, shape[1], size)
        row, column = (fn.binary("add", x, y) for x, y in zip(corner, within, strict=True))
        inside = fn.below(row, product.row.extent), fn.below(column, product.column.extent)
        with (
            fn.when(fn.binary("and", *inside)),
            emitter.bind(product.row, row),
            emitter.bind(product.column, column),
        ):
            emitter.provide(element, fn.get(memory, element.dtype, loop.index))
            emitter.store_all()
