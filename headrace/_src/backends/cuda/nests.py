"""Loop nests as grids: a thread for each element of a map, and a team for each of a reduction."""

from __future__ import annotations

from headrace._src.backends.cuda.grid import THREADS, GridEmitter, blocks_for
from headrace._src.backends.llvm import arithmetic
from headrace._src.backends.llvm.assembly import Value, literal
from headrace._src.backends.llvm.expressions import accumulator_dtype
from headrace._src.compiler import loops
from headrace._src.compiler.indexing import Var
from headrace._src.compiler.loops import Apply, Kernel, trip_count
from headrace._src.core import settings
from headrace._src.ir import build

_ENOUGH_THREADS = 1 << 16
_FEWEST_TERMS = 4
"""Each member of a team takes at least this many."""
_WARP = 32
_SECTOR = 8
"""Memory is read 32 bytes at a time, so at least this many neighbours should read together."""


def emit_nest(emitter: GridEmitter) -> int:
    """Gives the number of blocks."""
    kernel = emitter.kernel
    if kernel.reduced:
        return _emit_reduction(emitter)
    if not kernel.ordered:
        return _emit_map(emitter)
    return _emit_atomic_scatter(emitter) if _may_add_at_once(kernel) else _emit_scatter(emitter)


def _global_thread(emitter: GridEmitter) -> Value:
    fn = emitter.fn
    return fn.multiply_add(fn.block(), THREADS, fn.thread())


def _emit_map(emitter: GridEmitter) -> int:
    fn, nest, position = emitter.fn, emitter.kernel.parallel, _global_thread(emitter)
    with fn.when(fn.below(position, trip_count(nest))), emitter.at(nest, position):
        emitter.store_all()
    return blocks_for(trip_count(nest))


# A scatter's one store is where(row == clamped row, new, old): see compiler/kernels.py.


def _may_add_at_once(kernel: Kernel) -> bool:
    """Atomic additions come in any order, so a sum of floats may round differently each time."""
    _, new, old = kernel.stores[0].value.operands
    is_sum = isinstance(new, Apply) and new.function in ("add", "subtract")
    must_repeat = new.dtype.kind == "f" and settings.behavior.op_determinism
    return is_sum and new.operands[0] is old and new.dtype.itemsize >= 4 and not must_repeat


def _emit_atomic_scatter(emitter: GridEmitter) -> int:
    fn, kernel, position = emitter.fn, emitter.kernel, _global_thread(emitter)
    (store,), nest = kernel.stores, kernel.ordered + kernel.parallel
    in_range, new, _ = store.value.operands
    assert isinstance(new, Apply)
    with fn.when(fn.below(position, trip_count(nest))), emitter.at(nest, position):
        update = emitter.value_of(new.operands[1])
        if new.function == "subtract":
            update = arithmetic.apply(fn, "negative", [update], update.dtype)
        with fn.when(emitter.value_of(in_range)):
            fn.add_atomically(emitter.address(store.buffer, store.index), update)
    return blocks_for(trip_count(nest))


def _emit_scatter(emitter: GridEmitter) -> int:
    """Each row has one owner, who goes through all the updates in order, and makes its own."""
    fn, kernel, position = emitter.fn, emitter.kernel, _global_thread(emitter)
    (store,) = kernel.stores
    width, updates = trip_count(kernel.parallel), trip_count(kernel.ordered)
    rows = store.buffer.shape[0]
    owners = min(rows, updates, max(1, _ENOUGH_THREADS // width))
    with fn.when(fn.below(position, owners * width)):
        owner, column = fn.divide(position, width, owners * width)
        with (
            emitter.at(kernel.parallel, column),
            fn.loop(0, updates) as loop,
            emitter.at(kernel.ordered, loop.index),
        ):
            row = emitter.value_of(store.value.operands[0].operands[1])
            with fn.when(fn.binary("icmp eq", fn.divide(row, owners, rows)[1], owner)):
                emitter.store_all()
    return blocks_for(owners * width)


def _emit_reduction(emitter: GridEmitter) -> int:
    """A team's members each take every so many terms, and their totals are joined in a tree."""
    fn, kernel = emitter.fn, emitter.kernel
    (reduction,) = (e for e in emitter.free if isinstance(e, loops.Reduction))
    results, is_along_rows = trip_count(kernel.parallel), _reads_along_rows(kernel)
    size = _team_size(results, trip_count(kernel.reduced), is_along_rows)
    teams, thread = THREADS // size, fn.thread()
    # Neighbouring threads read neighbouring elements.
    team, member = fn.divide(thread, size if is_along_rows else teams, THREADS)
    team, member = (team, member) if is_along_rows else (member, team)
    position = fn.multiply_add(fn.block(), teams, team)
    # Spare teams repeat the last result, since they too must come to each barrier.
    with emitter.at(kernel.parallel, fn.intrinsic("smin", position, results - 1)):
        total = _member_total(emitter, reduction, member, size)
        if size > 1:
            apart = 1 if is_along_rows else teams
            total = _team_total(emitter, reduction, total, member, size, apart)
        emitter.provide(reduction, arithmetic.cast(fn, total, reduction.dtype))
        with fn.when(fn.binary("and", fn.below(position, results), fn.below(member, 1))):
            emitter.store_all()
    return blocks_for(results, teams)


def _reads_along_rows(kernel: Kernel) -> bool:
    def adjacent(nest: list[Var]) -> int:
        terms = (x for x in kernel.loads() if any(map(x.index.coefficient, kernel.reduced)))
        return sum(x.buffer.size for x in terms if nest and abs(x.index.coefficient(nest[-1])) == 1)

    return adjacent(kernel.reduced) >= adjacent(kernel.parallel)


def _team_size(results: int, terms: int, is_along_rows: bool) -> int:
    wanted = max(_ENOUGH_THREADS // results, _WARP * is_along_rows)
    most = THREADS if is_along_rows else THREADS // min(_SECTOR, results)
    size = max(1, min(wanted, most, terms // _FEWEST_TERMS))
    return 1 << (size.bit_length() - 1)  # The tree needs a power of two.


def _member_total(
    emitter: GridEmitter, reduction: loops.Reduction, member: Value, size: int
) -> Value:
    fn, nest, function = emitter.fn, emitter.kernel.reduced, reduction.function
    dtype = accumulator_dtype(reduction, trip_count(nest) // size)
    identity = literal(build.identity_of(function, dtype), dtype)
    with fn.loop(member, trip_count(nest), size, [identity]) as loop, emitter.at(nest, loop.index):
        term = arithmetic.cast(fn, emitter.value_of(reduction.operands[0]), dtype)
        loop.carried = [arithmetic.apply(fn, function, [loop.carried[0], term], dtype)]
    return loop.carried[0]


def _team_total(
    emitter: GridEmitter,
    reduction: loops.Reduction,
    own: Value,
    member: Value,
    size: int,
    apart: int,
) -> Value:
    """The first member gets it. The members are `apart` threads from each other."""
    fn, dtype, thread = emitter.fn, own.dtype, emitter.fn.thread()
    memory = fn.shared_memory(THREADS * dtype.itemsize)
    fn.put(own, memory, thread)
    while size := size // 2:
        fn.barrier()
        with fn.when(fn.below(member, size)):
            partner = fn.binary("add", thread, size * apart)
            pair = [fn.get(memory, dtype, at) for at in (thread, partner)]
            fn.put(arithmetic.apply(fn, reduction.function, pair, dtype), memory, thread)
    return fn.get(memory, dtype, thread)
