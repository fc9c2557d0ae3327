"""Emitting a kernel's expressions, each in the outermost loop that can hold it.

One loop variable at a time may be vectorised. Whatever varies with it is then a vector, and all
else stays scalar.
"""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from headrace._src.backends.llvm import arithmetic
from headrace._src.backends.llvm.assembly import (
    BOOL,
    FLOAT32,
    FLOAT64,
    INT32,
    INT64,
    Function,
    Value,
    literal,
    vector_literal,
)
from headrace._src.compiler import loops
from headrace._src.compiler.indexing import Atom, Index, Lookup, Quotient, Var
from headrace._src.compiler.loops import Expr, Kernel
from headrace._src.ir import build
from headrace._src.ir.nodes import Node

_BYTE = np.dtype(np.uint8)
_LONGEST_FLOAT32_SUM = 512
_ZEROS = "@zeros = private constant [1024 x i8] zeroinitializer"


def accumulator_dtype(reduction: loops.Reduction, terms: int) -> np.dtype[Any]:
    """A long sum would drift in float32."""
    is_sum = reduction.function == "add" and reduction.dtype == FLOAT32
    return FLOAT64 if is_sum and terms > _LONGEST_FLOAT32_SUM else reduction.dtype


class Emitter:
    def __init__(self, fn: Function, kernel: Kernel, pointers: Mapping[Node, str]) -> None:
        self.fn = fn
        self.kernel = kernel
        self.pointers = pointers
        self.free = loops.free_variables(kernel)
        self.reduction_lanes: dict[Var, int] = {}
        """The width of the reduced loop that is vectorised, if one is."""
        self.assumed: set[Index] = set()
        """Guards that are known to hold in the loop being emitted."""
        atoms = (atom for index in kernel.indices() for atom in index.atoms())
        self._computed_atoms = {
            atom: loops.variables_of([Index(((atom, 1),))], self.free)
            for atom in atoms
            if not isinstance(atom, Var)
        }
        self._written = {pointers[store.buffer] for store in kernel.stores}
        self._is_in_place = any(pointers[load.buffer] in self._written for load in kernel.loads())
        self._known: ChainMap[Any, Value] = ChainMap()
        self._bound: frozenset[Var] = frozenset()
        self._vector: tuple[Var | None, int] = None, 1

    @contextmanager
    def bind(self, var: Var, value: Value, lanes: int = 1) -> Iterator[None]:
        """The scope of a loop's body. With several lanes, `value` is the first lane's."""
        outer = self._known, self._bound, self._vector
        self._known, self._bound = self._known.new_child({var: value}), self._bound | {var}
        if lanes > 1:
            self._vector = var, lanes
        yield
        self._known, self._bound, self._vector = outer

    def edge_guards(self, var: Var) -> set[Index]:
        """The conditions, such as a padding's, that depend on `var` alone."""
        loads = (e.guards for e in self.free if isinstance(e, loops.Load))
        tests = (e.indices for e in self.free if isinstance(e, loops.Inside))
        every = {id(guard): guard for guards in (*loads, *tests) for guard in guards}.values()
        return {guard for guard in every if [atom for atom, _ in guard.terms] == [var]}

    def provide(self, expr: Expr, value: Value) -> None:
        self._known[expr] = value

    def hoist(self) -> None:
        """Emits all that the loops entered so far determine."""
        for expr, variables in self.free.items():
            if expr not in self._known and variables <= self._bound:
                self._known[expr] = self._evaluate(expr)
        for atom, variables in self._computed_atoms.items():
            if variables <= self._bound and self._vector[0] not in variables:
                self._atom(atom)

    def store_all(self) -> None:
        """Unless it overwrites what it reads, each value leaves its register as soon as it can."""
        if self._is_in_place or self.kernel.reduced or len(self.kernel.stores) == 1:
            self.hoist()
        for store in self.kernel.stores:
            self.evaluate([store.value, *loops.looked_up([store.index])])
            self._store(store)

    def evaluate(self, roots: Sequence[Expr]) -> None:
        for expr in loops.in_order(roots, self._known):
            self._known[expr] = self._evaluate(expr)

    def _evaluate(self, expr: Expr) -> Value:
        match expr:
            case loops.Literal():
                return literal(expr.value, expr.dtype)
            case loops.Apply():
                operands = [self._known[operand] for operand in expr.operands]
                return arithmetic.apply(self.fn, expr.function, operands, expr.dtype)
            case loops.Position():
                return arithmetic.cast(self.fn, self.index(expr.indices[0]), expr.dtype)
            case loops.Inside():
                return self._holds(self._in_doubt(expr.indices))
            case loops.Load():
                value = self._load(expr, _BYTE if expr.dtype == BOOL else expr.dtype)
                return arithmetic.cast(self.fn, value, expr.dtype)
            case loops.Reduction():
                return self._reduce(expr)
        raise AssertionError(f"Nothing provided {expr}.")

    # Indices

    def _variables(self, atom: Atom) -> frozenset[Var]:
        if isinstance(atom, Var):
            return frozenset([atom])
        known = self._computed_atoms.get(atom)
        return known or loops.variables_of([Index(((atom, 1),))], self.free)

    def _varies(self, atom: Atom) -> bool:
        """Whether it differs from lane to lane."""
        return self._vector[0] is not None and self._vector[0] in self._variables(atom)

    def _stride(self, index: Index) -> int | None:
        """How far apart the lanes' values are, if evenly."""
        varying = [(atom, c) for atom, c in index.terms if self._varies(atom)]
        if any(not isinstance(atom, Var) for atom, _ in varying):
            return None
        return varying[0][1] if varying else 0

    def _atom(self, atom: Atom) -> Value:
        if atom not in self._known:
            if isinstance(atom, Quotient):
                value = self._quotient(atom)
            else:
                assert isinstance(atom, Lookup)
                wide = arithmetic.cast(self.fn, self._known[atom.load], INT64)
                value = self.fn.intrinsic("umin", wide, atom.limit - 1)
                value = self.fn.select(self.fn.binary("icmp slt", wide, 0), 0, value)
            self._known[atom] = value
        return self._known[atom]

    def _quotient(self, atom: Quotient) -> Value:
        return self.fn.binary("udiv", self.index(atom.dividend), atom.divisor)

    def _sum(self, terms: tuple[tuple[Atom, int], ...], dtype: np.dtype[Any]) -> Value:
        if not terms:
            return literal(0, dtype)
        if (terms, dtype) not in self._known:
            atom, coefficient = terms[-1]
            term = arithmetic.cast(self.fn, self._atom(atom), dtype)
            if coefficient != 1:
                term = self.fn.binary("mul", term, coefficient)
            if len(terms) > 1:
                term = self.fn.binary("add", self._sum(terms[:-1], dtype), term)
            self._known[terms, dtype] = term
        return self._known[terms, dtype]

    def first_lane(self, index: Index) -> Value:
        """An index whose lanes are evenly spaced, in its first lane."""
        total = self._sum(index.terms, INT64)
        return self.fn.binary("add", total, index.offset) if index.offset else total

    def index(self, index: Index) -> Value:
        if self._stride(index) == 0:
            return self.first_lane(index)
        var, lanes = self._vector
        assert var is not None
        # Sums may wrap on the way to a result that fits.
        dtype = INT32 if max(map(abs, index.bounds)) < 2**31 else INT64
        steps = np.array(range(lanes)) * index.coefficient(var) + index.offset
        varies_last = tuple(sorted(index.terms, key=lambda term: self._varies(term[0])))
        offsets = vector_literal(steps.astype(dtype).tolist(), dtype)
        return self.fn.binary("add", self._sum(varies_last, dtype), offsets)

    def _holds(self, guards: Sequence[Index]) -> Value:
        key = tuple(guards)
        if not key:
            return literal(True, BOOL)
        if key not in self._known:
            holds = self.fn.binary("icmp sge", self.index(key[-1]), 0)
            self._known[key] = (
                self.fn.binary("and", self._holds(key[:-1]), holds) if key[:-1] else holds
            )
        return self._known[key]

    def _in_doubt(self, guards: loops.Guards) -> loops.Guards:
        return tuple(x for x in guards if x not in self.assumed) if self.assumed else guards

    # Memory

    def address(self, buffer: Node, index: Index) -> str:
        """The first lane's address. The constant part comes last, to fold into the instruction."""
        base = self.fn.element(self.pointers[buffer], buffer.dtype, self._sum(index.terms, INT64))
        return self.fn.element(base, buffer.dtype, index.offset)

    def _load(self, load: loops.Load, dtype: np.dtype[Any]) -> Value:
        fn, lanes, stride = self.fn, self._vector[1], self._stride(load.index)
        inside = self._holds(guards) if (guards := self._in_doubt(load.guards)) else None
        if stride is None or (inside and stride != 1 and (stride or inside.lanes > 1)):
            return self._gather(load, inside, dtype)
        address = self.address(load.buffer, load.index)
        if inside and inside.lanes > 1:
            blank = Value("zeroinitializer", dtype, lanes)
            name = f"llvm.masked.load.{blank.suffix}.p0"
            return blank._replace(text=fn.call(name, blank.type, [f"ptr {address}", inside, blank]))
        if inside:
            fn.declarations[_ZEROS] = None
            address = fn.name(f"select {inside}, ptr {address}, ptr @zeros")
        if stride in (0, 1):
            is_fixed = self.pointers[load.buffer] not in self._written
            return fn.load(address, dtype, lanes if stride else 1, is_fixed)
        return fn.vector(
            [fn.load(fn.element(address, dtype, n * stride), dtype) for n in range(lanes)]
        )

    def _gather(self, load: loops.Load, inside: Value | None, dtype: np.dtype[Any]) -> Value:
        positions = self.index(load.index)
        if inside:
            positions = self.fn.select(inside, positions, 0)
        base = self.pointers[load.buffer]
        addresses = (self.fn.element(base, dtype, at) for at in self.fn.scalars(positions))
        return self.fn.vector([self.fn.load(address, dtype) for address in addresses])

    def _store(self, store: loops.Store) -> None:
        fn, lanes, stride = self.fn, self._vector[1], self._stride(store.index)
        value = self._known[store.value]
        if value.dtype == BOOL:
            value = arithmetic.cast(fn, value, _BYTE)
        value = fn.spread(value, lanes)
        if lanes == 1 or stride == 1:
            fn.store(value, self.address(store.buffer, store.index))
            return
        if stride is None:
            base, positions = self.pointers[store.buffer], fn.scalars(self.index(store.index))
        else:
            base = self.address(store.buffer, store.index)
            positions = [literal(lane * stride) for lane in range(lanes)]
        for scalar, position in zip(fn.scalars(value), positions, strict=True):
            fn.store(scalar, fn.element(base, value.dtype, position))

    # Reductions

    def _reduce(self, expr: loops.Reduction) -> Value:
        """Lanes are summed apart, and joined in a fixed order at the end."""
        nest = self.kernel.reduced
        if nest[-1] in self.reduction_lanes:
            pieces = vector_pieces(nest[-1].extent, self.reduction_lanes[nest[-1]])
            widths = [lanes for _, _, lanes in pieces]
        else:
            pieces = [(0, nest[-1].extent, 1)]
            widths = [self._vector[1] if self._vector[0] in self.free[expr] else 1]
        terms = loops.trip_count(nest) // pieces[0][2]
        dtype = accumulator_dtype(expr, terms)
        identity = build.identity_of(expr.function, dtype)
        totals = self._accumulate(expr, nest, pieces, [literal(identity, dtype, n) for n in widths])
        total = self._across_lanes(expr, totals) if nest[-1] in self.reduction_lanes else totals[0]
        return arithmetic.cast(self.fn, total, expr.dtype)

    def _accumulate(
        self,
        expr: loops.Reduction,
        nest: Sequence[Var],
        pieces: Sequence[tuple[int, int, int]],
        totals: list[Value],
    ) -> list[Value]:
        var, *inner = nest
        if inner:
            with self.fn.loop(0, var.extent, carried=totals) as loop, self.bind(var, loop.index):
                self._hoist_operands(expr)
                loop.carried = self._accumulate(expr, inner, pieces, loop.carried)
            return loop.carried
        results = []
        for (start, stop, lanes), total in zip(pieces, totals, strict=True):
            with (
                self.fn.loop(start, stop, lanes, [total]) as loop,
                self.bind(var, loop.index, lanes),
            ):
                self._hoist_operands(expr)
                loop.carried = [self._combine(expr, loop.carried[0], self._known[expr.operands[0]])]
            results += loop.carried
        return results

    def _hoist_operands(self, reduction: loops.Reduction) -> None:
        for expr in loops.in_order(reduction.operands):
            if expr not in self._known and self.free[expr] <= self._bound:
                self._known[expr] = self._evaluate(expr)

    def _combine(self, expr: loops.Reduction, x: Value, y: Value) -> Value:
        y = arithmetic.cast(self.fn, y, x.dtype)
        return arithmetic.apply(self.fn, expr.function, [x, y], x.dtype)

    def _across_lanes(self, expr: loops.Reduction, parts: list[Value]) -> Value:
        """Halves the widest part, or joins it with another as wide, until one scalar is left."""
        while len(parts) > 1 or parts[0].lanes > 1:
            widest, *parts = sorted(parts, key=lambda part: -part.lanes)
            if parts and parts[0].lanes == widest.lanes:
                parts[0] = self._combine(expr, widest, parts[0])
            else:
                low = 1 << (widest.lanes - 1).bit_length() - 1
                parts += [
                    self.fn.lanes_of(widest, r) for r in (range(low), range(low, widest.lanes))
                ]
        return parts[0]


def vector_pieces(extent: int, lanes: int) -> list[tuple[int, int, int]]:
    """(start, stop, lanes) for the whole vectors of a loop, and for the narrower ones left over.

    LLVM takes a vector apart if it is both wider than a register and not a power of two.
    """
    start = extent - extent % lanes
    pieces = [(0, start, lanes)] if start else []
    while rest := extent - start:
        width = rest if rest < 8 else 1 << rest.bit_length() - 1
        pieces.append((start, start + width, width))
        start += width
    return pieces
