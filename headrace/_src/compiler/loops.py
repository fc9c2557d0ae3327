"""Loop nests: what the compiler gives a back end.

A kernel stores scalar expressions at every point of its loops. A buffer is named by the node
whose value it holds, and is always dense and row-major.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Container, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from headrace._src.compiler.indexing import Index, Lookup, Var
from headrace._src.ir.nodes import Node

Guards = tuple[Index, ...]
"""Conditions that hold where each index is at least zero."""


@dataclass(eq=False)
class Expr:
    dtype: np.dtype[Any]
    operands: tuple[Expr, ...] = field(default=(), kw_only=True)
    indices: tuple[Index, ...] = field(default=(), kw_only=True)

    def dependencies(self) -> list[Expr]:
        return [*self.operands, *looked_up(self.indices)] if self.indices else [*self.operands]


@dataclass(eq=False)
class Literal(Expr):
    value: Any


@dataclass(eq=False)
class Position(Expr):
    """The value of its one index."""


@dataclass(eq=False)
class Inside(Expr):
    """Whether its indices, which are guards, all hold."""


@dataclass(eq=False)
class Load(Expr):
    """An element of a buffer. Where its guards fail it gives anything, and touches nothing."""

    buffer: Node

    @property
    def index(self) -> Index:
        return self.indices[0]

    @property
    def guards(self) -> Guards:
        return self.indices[1:]


@dataclass(eq=False)
class Apply(Expr):
    function: str


@dataclass(eq=False)
class Reduction(Expr):
    """Its one operand, combined over the kernel's `reduced` loops."""

    function: str


@dataclass(eq=False)
class ProductElement(Expr):
    """The element of the kernel's matrix product at this batch, row and column."""


@dataclass
class Store:
    buffer: Node
    index: Index
    value: Expr


@dataclass
class Product:
    """A matrix product, summed over the kernel's `reduced` loops.

    `b` is indexed by `panel`, and each panel's `width` columns are adjacent in memory.
    """

    a: Load
    b: Load
    batch: Var
    row: Var
    column: Var
    panel: Var
    height: int
    width: int
    dtype: np.dtype[Any]
    group: int
    """The adjacent elements of `a`, and of each column of `b`, that one step of depth takes."""


@dataclass
class Kernel:
    """Every load of an iteration comes before its stores, so it may overwrite what it reads."""

    parallel: list[Var]
    """Loops whose iterations are independent, outermost first."""
    stores: list[Store]
    reduced: list[Var] = field(default_factory=list)
    ordered: list[Var] = field(default_factory=list)
    """Loops, outside the others, that must run one iteration after another."""
    product: Product | None = None
    is_alone: bool = False
    """Whether one thread does all of it, as in a sweep."""
    nodes: list[Node] = field(default_factory=list)
    """What it computes, for profiles. They have no bearing on its code."""
    _sorted: tuple[list[Expr], list[Expr]] = field(default_factory=lambda: ([], []), init=False)

    def expressions(self) -> list[Expr]:
        """All that the stores need, each after its dependencies."""
        roots = [store.value for store in self.stores]
        if roots != self._sorted[0]:
            self._sorted = roots, in_order([*roots, *looked_up([x.index for x in self.stores])])
        return self._sorted[1]

    def operands(self) -> list[Load]:
        return [self.product.a, self.product.b] if self.product else []

    def loads(self) -> list[Load]:
        return [e for e in self.expressions() if isinstance(e, Load)] + self.operands()

    def indices(self) -> list[Index]:
        inner = (index for e in (*self.expressions(), *self.operands()) for index in e.indices)
        return [*inner, *(store.index for store in self.stores)]

    def substitute(self, values: Mapping[Var, Index]) -> None:
        for expr in (*self.expressions(), *self.operands()):
            expr.indices = tuple(index.substitute(values) for index in expr.indices)
        for store in self.stores:
            store.index = store.index.substitute(values)

    def fingerprint(self, place: Callable[[Node], Hashable]) -> Hashable:
        """Equal for kernels that do the same, to buffers that `place` tells apart."""
        numbers = {e: n for n, e in enumerate((*self.expressions(), *self.operands()))}

        def key(value: Any) -> Hashable:
            match value:
                case Expr():
                    return numbers[value]
                case Node():
                    return place(value), value.dtype, value.size
                case Index():
                    lookups = (a for a in value.atoms() if isinstance(a, Lookup))
                    return str(value), *((numbers[a.load], a.limit) for a in lookups)
                case tuple() | list():
                    return tuple(map(key, value))
                case Store() | Product():
                    return key([*vars(value).values()])
            return value.tobytes() if isinstance(value, np.generic) else value

        parts = self.parallel, self.stores, self.reduced, self.ordered, self.product, self.is_alone
        return key([*parts, *([type(e), *vars(e).values()] for e in numbers)])

    def __str__(self) -> str:
        return "\n".join(_describe(self))


def trip_count(loops: Sequence[Var]) -> int:
    return math.prod(var.extent for var in loops)


def looked_up(indices: Sequence[Index]) -> list[Expr]:
    computed = (index for index in indices if not index.is_linear)
    return [atom.load for index in computed for atom in index.atoms() if isinstance(atom, Lookup)]


def in_order(roots: Sequence[Expr], known: Container[Expr] = ()) -> list[Expr]:
    order: list[Expr] = []
    seen: set[Expr] = set()
    pending = [(root, False) for root in reversed(roots)]
    while pending:
        expr, is_ready = pending.pop()
        if is_ready:
            order.append(expr)
        elif expr not in seen and expr not in known:
            seen.add(expr)
            pending.append((expr, True))
            for dependency in reversed(expr.dependencies()):
                pending.append((dependency, False))
    return order


def variables_of(indices: Sequence[Index], known: Mapping[Expr, frozenset[Var]]) -> frozenset[Var]:
    direct = (atom for index in indices for atom in index.atoms() if isinstance(atom, Var))
    return frozenset(direct).union(*(known[load] for load in looked_up(indices)))


def free_variables(kernel: Kernel) -> dict[Expr, frozenset[Var]]:
    """The loops that each expression varies with, in dependency order."""
    free: dict[Expr, frozenset[Var]] = {}
    for expr in kernel.expressions():
        own = variables_of(expr.indices, free) if expr.indices else frozenset()
        free[expr] = own.union(*map(free.__getitem__, expr.operands))
        if isinstance(expr, Reduction):
            free[expr] -= set(kernel.reduced)
        elif isinstance(expr, ProductElement):
            free[expr] = frozenset(kernel.parallel)
        elif isinstance(expr, Load) and any(expr.buffer is s.buffer for s in kernel.stores):
            free[expr] |= set(kernel.ordered)
    return free


def _describe(kernel: Kernel) -> Iterator[str]:
    groups = {"ordered": kernel.ordered, "parallel": kernel.parallel, "reduced": kernel.reduced}
    yield (
        "; ".join(
            f"{kind} " + ", ".join(f"{var} < {var.extent}" for var in loops)
            for kind, loops in groups.items()
            if loops
        )
        or "once"
    )
    if product := kernel.product:
        a, b = (f"{load.buffer}[{load.index}]" for load in kernel.operands())
        yield f"  product in {product.height}x{product.width} tiles: {a} * {b}"
    names: dict[Expr, str] = {}
    for expr in kernel.expressions():
        names[expr] = f"%{len(names)}"
        head = [str(v) for k, v in vars(expr).items() if k in ("function", "buffer", "value")]
        rest = [names[e] for e in expr.operands] + [f"[{index}]" for index in expr.indices]
        yield f"  {names[expr]} = {' '.join([type(expr).__name__, *head, *rest])}"
    for store in kernel.stores:
        yield f"  {store.buffer}[{store.index}] = {names[store.value]}"
