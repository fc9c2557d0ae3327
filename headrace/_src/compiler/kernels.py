"""Writing fused groups out as loop nests, with as few and as simple loops as will do."""

from __future__ import annotations

import math
from itertools import pairwise

import numpy as np

from headrace._src.compiler import fusion, indexing, loops, views
from headrace._src.compiler.fusion import Fusion, Group, Site
from headrace._src.compiler.indexing import Index, Lookup, Quotient, Var
from headrace._src.compiler.loops import Apply, Expr, Kernel, Literal, Store
from headrace._src.ir import nodes, scalar_functions
from headrace._src.ir.nodes import Node

_BOOL, _INT64, _FLOAT32 = np.dtype(bool), np.dtype(np.int64), np.dtype(np.float32)


def make_kernels(fused: Fusion) -> dict[Group, Kernel]:
    """The loop nest of each group that is one."""
    values = _Values(fused)
    return {group: _kernel(group, values) for group in fused.groups if group.writes}


class _Values:
    """The expression for each node at each of its sites."""

    def __init__(self, fused: Fusion) -> None:
        self._known: dict[tuple[Node, Site], Expr] = {}
        for node in fused.order:
            for site, input_sites in fused.computed.get(node, {}).items():
                operands = tuple(map(self.at, node.inputs, input_sites))
                self._known[node, site] = _expression(node, site, operands)

    def at(self, node: Node, site: Site) -> Expr:
        if isinstance(node, nodes.Constant) and node.size == 1:
            return Literal(node.dtype, node.value.flat[0])
        if (node, site) not in self._known:
            self._known[node, site] = fusion.load(node, site)
        return self._known[node, site]


def _expression(node: Node, site: Site, operands: tuple[Expr, ...]) -> Expr:
    match node:
        case nodes.Map(function=function) if function != "copy":
            return Apply(node.dtype, function, operands=operands)
        case nodes.Iota():
            return loops.Position(node.dtype, indices=site.at)
        case nodes.Pad() if guards := fusion.pad_guards(node, site.at):
            inside = loops.Inside(_BOOL, indices=guards)
            return Apply(node.dtype, "where", operands=(inside, *operands))
        case nodes.Reduce(function=function):
            return loops.Reduction(node.dtype, function, operands=operands)
        case nodes.Contract():
            return loops.ProductElement(node.dtype)
    return operands[0]


def _kernel(group: Group, values: _Values) -> Kernel:
    stores = [
        Store(buffer, indexing.flatten(at, buffer.shape), values.at(source, site))
        for buffer, at, source, site in group.writes
    ]
    kernel = Kernel(list(group.loops), stores, list(group.reduced))
    kernel.nodes = list(dict.fromkeys([*group.computed, *(store.buffer for store in stores)]))
    if isinstance(group.anchor, nodes.TiledContract):
        _attach_product(kernel, group, group.anchor)
        _merge_loops(kernel, kernel.reduced)
        return kernel
    if isinstance(group.anchor, nodes.Scatter):
        _make_scatter(kernel, group, group.anchor)
    while _split_a_loop(kernel):
        pass
    for nest in (kernel.ordered, kernel.parallel, kernel.reduced):
        _merge_loops(kernel, nest)
    return kernel


def _make_scatter(kernel: Kernel, group: Group, node: nodes.Scatter) -> None:
    """An update whose index is out of range writes back what the clamped row already holds."""
    count = sum(extent > 1 for extent in node.inputs[1].shape)
    kernel.ordered, kernel.parallel = kernel.parallel[:count], kernel.parallel[count:]
    (store,) = kernel.stores
    (lookup,) = (atom for atom in group.writes[0].at[0].atoms() if isinstance(atom, Lookup))
    old = loops.Load(node.dtype, node, indices=(store.index,))
    new = store.value if node.function == "replace" else _combine(node.function, old, store.value)
    row = Apply(_INT64, "cast", operands=(lookup.load,))
    clamped = loops.Position(_INT64, indices=(group.writes[0].at[0],))
    in_range = Apply(_BOOL, "equal", operands=(row, clamped))
    store.value = Apply(node.dtype, "where", operands=(in_range, new, old))


def _combine(function: str, old: Expr, update: Expr) -> Expr:
    if old.dtype not in scalar_functions.HALF_DTYPES:
        return Apply(old.dtype, function, operands=(old, update))
    wide = (Apply(_FLOAT32, "cast", operands=(x,)) for x in (old, update))
    return Apply(old.dtype, "cast", operands=(_combine(function, *wide),))


def _attach_product(kernel: Kernel, group: Group, node: nodes.TiledContract) -> None:
    """Recasts the group's loops as the product's batch, row and column."""
    a, b = node.inputs
    batch_shape, row_shape = node.shape[: node.batch_rank], node.shape[node.batch_rank : -1]
    batch, row = Var("batch", math.prod(batch_shape)), Var("row", math.prod(row_shape))
    column = Var("column", node.shape[-1])
    kernel.parallel = [batch, row, column]
    kernel.reduced, _ = indexing.variables_for(
        "k", a.shape[node.ndim - 1 : a.ndim - (node.group > 1)]
    )
    left, right = (
        loops.Load(buffer.dtype, buffer, indices=(position,))
        for buffer, position in fusion.product_operands(node)
    )
    panel = Var("panel", b.shape[-2])
    tile = node.height, b.shape[-1], node.dtype, node.group
    kernel.product = loops.Product(left, right, batch, row, column, panel, *tile)
    position = indexing.flatten(
        [*map(Index.of, kernel.parallel)], [v.extent for v in kernel.parallel]
    )
    kept = indexing.unflatten(Index.of(batch), batch_shape) + indexing.unflatten(
        Index.of(row), row_shape
    )
    kernel.substitute(
        _bind(group.at, indexing.unflatten(position, group.shape))
        | _bind(indexing.variables_for("x", node.shape[:-1])[1], kept)
    )


def _bind(variables: views.Coordinates, values: views.Coordinates) -> dict[Var, Index]:
    pairs = zip(variables, values, strict=True)
    return {
        atom: value for index, value in pairs for atom in index.atoms() if isinstance(atom, Var)
    }


def _split_a_loop(kernel: Kernel) -> bool:
    """Splits a loop in two where that removes a division."""
    quotients = (a for index in kernel.indices() for a in index.atoms() if isinstance(a, Quotient))
    for quotient in quotients:
        for var, coefficient in quotient.dividend.terms:
            if not isinstance(var, Var) or quotient.divisor % coefficient:
                continue
            factor = quotient.divisor // abs(coefficient)
            if 1 < factor < var.extent and var.extent % factor == 0:
                pair = [Var(f"{var}a", var.extent // factor), Var(f"{var}b", factor)]
                nest = next(
                    n for n in (kernel.ordered, kernel.parallel, kernel.reduced) if var in n
                )
                nest[nest.index(var) : nest.index(var) + 1] = pair
                kernel.substitute({var: Index(((pair[0], factor), (pair[1], 1)))})
                return True
    return False


def _merge_loops(kernel: Kernel, nest: list[Var]) -> None:
    """Joins adjacent loops that every index steps through as if they were one."""
    while len(nest) > 1:
        parts = {part for index in kernel.indices() for part in index.parts()}
        for outer, inner in pairwise(nest):
            if all(p.coefficient(outer) == p.coefficient(inner) * inner.extent for p in parts):
                merged = Var(outer.name, outer.extent * inner.extent)
                nest[nest.index(outer) : nest.index(inner) + 1] = [merged]
                kernel.substitute({outer: Index(), inner: Index.of(merged)})
                break
        else:
            return
