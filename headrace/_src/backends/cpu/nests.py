"""Scheduling an ordinary loop nest: which loop is vectorised, and how threads share it.

A kernel's function does the units of work from `begin` to `end`. What a unit is depends on the
kernel alone, so results do not depend on the number of threads or on their timing.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from itertools import pairwise
from typing import NamedTuple

from headrace._src.backends.cpu import prefetching
from headrace._src.backends.llvm import transcendental
from headrace._src.backends.llvm.assembly import BOOL, INT64, Function, Value, literal
from headrace._src.backends.llvm.expressions import Emitter, vector_pieces
from headrace._src.compiler import indexing, loops
from headrace._src.compiler.indexing import Index, Var
from headrace._src.compiler.loops import Expr, Kernel, trip_count
from headrace._src.core import settings
from headrace._src.ir import scalar_functions
from headrace._src.ir.nodes import Node

BEGIN, END = Value("%begin", INT64), Value("%end", INT64)

_ENOUGH_UNITS = 64
_WORTH_PEELING = 8
"""The vectors between a loop's edges that repay a copy of its body with no checks."""
_ACCUMULATORS = 4
"""Vectors summed side by side, to hide the latency of an addition."""


class Work(NamedTuple):
    units: int
    cycles: float
    """A rough cost of all the units together."""


def emit_nest(fn: Function, kernel: Kernel, pointers: Mapping[Node, str]) -> Work:
    lanes = lane_count(fn, kernel)
    costs = {var: _cycles(kernel, var, lanes) for var in (*kernel.parallel, *kernel.reduced)}
    # Of equally good loops, the innermost keeps the order of memory.
    vector = min(reversed(costs), key=costs.__getitem__, default=None)
    for nest in (kernel.parallel, kernel.reduced):
        nest.sort(key=lambda var: var == vector)
    if kernel.reduced and len(kernel.expressions()) < 24:
        lanes *= _ACCUMULATORS
    elif vector and vector.extent >= 2 * lanes:
        lanes *= side_by_side(kernel)
    shared = None if kernel.ordered or kernel.is_alone else _shared_loop(kernel, vector, lanes)
    emitter = Emitter(fn, kernel, pointers)
    if vector in kernel.reduced:
        emitter.reduction_lanes[vector] = lanes
    with ExitStack() as outer_loops:
        for var in (*kernel.ordered, *kernel.parallel):
            if var != vector:
                emitter.hoist()
                loop = outer_loops.enter_context(
                    fn.loop(*((BEGIN, END) if var == shared else (0, var.extent)))
                )
                if [var] == kernel.ordered[-1:]:
                    prefetching.ask_for_scattered_row(emitter, var, loop.index)
                outer_loops.enter_context(emitter.bind(var, loop.index))
        if vector in kernel.parallel:
            emitter.hoist()
            span = (
                [fn.binary("mul", unit, lanes) for unit in (BEGIN, END)]
                if vector == shared
                else None
            )
            vector_loop(emitter, vector, lanes, span, lambda first, width: emitter.store_all())
        else:
            emitter.store_all()
    units = 1 if shared is None else -(-shared.extent // (lanes if shared == vector else 1))
    return Work(units, costs[vector] if vector else 1)


def side_by_side(kernel: Kernel) -> int:
    """The vectors to take at once. A polynomial is one long chain, so it needs company."""
    functions = (e.function for e in kernel.expressions() if isinstance(e, loops.Apply))
    return 2 if any(function in transcendental.FUNCTIONS for function in functions) else 1


def lane_count(fn: Function, kernel: Kernel) -> int:
    dtypes = {e.dtype for e in kernel.expressions()} - {BOOL}
    if dtypes and all(dtype.kind in "iu" and dtype.itemsize < 4 for dtype in dtypes):
        return fn.target.registers.bytes // 2
    floats = [e.dtype.itemsize for e in kernel.expressions() if e.dtype.kind == "f"]
    return fn.target.registers.bytes // max([4, *floats])


def vector_loop(
    emitter: Emitter,
    var: Var,
    lanes: int,
    span: Sequence[Value] | None,
    body: Callable[[Value, int], None],
) -> None:
    """Runs `body` over a loop, or over a span of it whose ends are multiples of `lanes`."""
    fn = emitter.fn
    guards = set() if "peel_edges" in settings.disabled_passes() else emitter.edge_guards(var)
    pieces, middle = vector_pieces(var.extent, lanes), _middle(var, guards, lanes)
    if guards and span is None and len(middle) >= _WORTH_PEELING * lanes:
        ends = 0, middle.start, middle.stop, pieces[0][1]
        pieces[:1] = [(start, stop, lanes) for start, stop in pairwise(ends) if start < stop]
    for start, stop, width in pieces:
        emitter.assumed = guards if start in middle and stop - 1 in middle else set()
        with ExitStack() as scope:
            if span is None:
                first = scope.enter_context(fn.loop(start, stop, width)).index
            elif width == lanes:
                limit = fn.intrinsic("smin", span[1], stop)
                scope.enter_context(fn.when(fn.binary("icmp slt", span[0], limit)))
                first = scope.enter_context(fn.loop(span[0], limit, width)).index
            else:
                scope.enter_context(fn.when(fn.binary("icmp sgt", span[1], start)))
                first = literal(start)
            with emitter.bind(var, first, width):
                body(first, width)
    emitter.assumed = set()


def _middle(var: Var, guards: set[Index], lanes: int) -> range:
    """The whole vectors in which every guard holds."""
    start, stop = 0, var.extent
    for guard in guards:
        if (step := guard.coefficient(var)) > 0:
            start = max(start, -(guard.offset // step))
        else:
            stop = min(stop, guard.offset // -step + 1)
    return range(start + -start % lanes, stop - stop % lanes)


def _shared_loop(kernel: Kernel, vector: Var | None, lanes: int) -> Var | None:
    """The loop that threads divide. Outer loops are merged until there are enough iterations."""
    outer: list[Var] = []
    for var in kernel.parallel:
        if var != vector and trip_count(outer) < _ENOUGH_UNITS:
            outer.append(var)
    if vector in kernel.parallel and trip_count(outer) < min(16, vector.extent // lanes):
        return vector
    if len(outer) > 1:
        merged = Var("unit", trip_count(outer))
        coordinates = indexing.unflatten(Index.of(merged), [var.extent for var in outer])
        kernel.substitute(dict(zip(outer, coordinates, strict=True)))
        kernel.parallel[: len(outer)] = outer = [merged]
    return outer[0] if outer else None


def _cycles(kernel: Kernel, var: Var, lanes: int) -> float:
    """A rough cost of the whole kernel, with `var` vectorised."""
    free = loops.free_variables(kernel)
    width = var.extent / -(-var.extent // lanes)

    def memory_cycles(index: Index) -> float:
        others = (atom for atom, _ in index.terms if atom != var)
        if any(var in loops.variables_of([Index(((atom, 1),))], free) for atom in others):
            return 4 * width
        return 1 if index.coefficient(var) in (0, 1) else 1.5 * width

    def cycles(expr: Expr) -> float:
        if isinstance(expr, loops.Load):
            return memory_cycles(expr.index)
        if isinstance(expr, loops.Apply):
            return 8 if expr.function in scalar_functions.COSTLY else 0.4
        return 0

    in_reduction = {e for e, variables in free.items() if variables.intersection(kernel.reduced)}
    inner = (
        (1 + sum(map(cycles, in_reduction))) * trip_count(kernel.reduced) if kernel.reduced else 0
    )
    outer = sum(cycles(e) for e, variables in free.items() if variables and e not in in_reduction)
    outer += sum(memory_cycles(store.index) for store in kernel.stores)
    each = inner / width + outer + 6 if var in kernel.reduced else (inner + outer) / width
    return each * trip_count(kernel.ordered + kernel.parallel)
