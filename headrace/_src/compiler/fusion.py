"""Deciding which nodes share a loop nest, and which are kept in memory.

A node is a function from coordinates to a value. One sweep, from the last node to the first,
tells each node where its consumers evaluate it. A node that is wanted at one place is computed
there and never stored. Any other is stored: by its earliest consumer's group if that wants it
element for element, or else by a new group, which runs before all the groups so far.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from headrace._src.compiler import early_reads, indexing, loops, views
from headrace._src.compiler.indexing import Index, Lookup, Var
from headrace._src.compiler.loops import Guards
from headrace._src.compiler.views import VIEWS, Coordinates
from headrace._src.ir import build, control, nodes, scalar_functions
from headrace._src.ir.nodes import Extents, Node, Program

_LARGEST_GROUP = 400
"""LLVM's time grows faster than the length of a loop's body."""
_MOST_PIECES = 36
_MOST_OVERFLOWS = 32
_MOST_RECOMPUTED = 16


class Site(NamedTuple):
    """A place where a node is evaluated."""

    group: Group
    at: Coordinates
    guards: Guards = ()


class Write(NamedTuple):
    """`source`, evaluated at `site`, goes into `buffer` at `at`."""

    buffer: Node
    at: Coordinates
    source: Node
    site: Site


@dataclass(eq=False)
class Group:
    """The nodes of one kernel. A higher `number` runs earlier."""

    number: int
    shape: Extents
    anchor: Node | None = None
    """Its one reduction, contraction, scatter, check or Control node."""
    operands: list[Node] = field(default_factory=list)
    """The buffers that a Control node's bodies work on."""
    reduced: list[Var] = field(default_factory=list)
    writes: list[Write] = field(default_factory=list)
    lookups: dict[tuple[Node, Index, Guards], loops.Load] = field(default_factory=dict)
    computed: list[Node] = field(default_factory=list)
    size: int = 0

    def __post_init__(self) -> None:
        self.loops, self.at = indexing.variables_for("i", self.shape)
        self.position = indexing.flatten(self.at, self.shape)


@dataclass
class Fusion:
    order: list[Node]
    groups: list[Group]
    """In the order that they run."""
    computed: dict[Node, dict[Site, list[Site]]]
    """Where each node is computed, and from where in its inputs. Elsewhere it is loaded."""


def fuse(program: Program, enabled: bool = True) -> Fusion:
    return _Fuser(program, enabled).run()


def load(buffer: Node, site: Site) -> loops.Load:
    position = indexing.flatten(site.at, buffer.shape)
    low, high = position.bounds
    guards = () if low >= 0 and high < buffer.size else site.guards
    return loops.Load(buffer.dtype, buffer, indices=(position, *guards))


def product_operands(node: nodes.TiledContract) -> list[tuple[Node, Index]]:
    """The buffers that a contraction reads, and where: by `x`, `k` and `panel` variables."""
    a, b = node.inputs
    _, kept = indexing.variables_for("x", node.shape[:-1])
    steps, depth = indexing.variables_for("k", a.shape[len(kept) :])
    panel = Index.of(Var("panel", b.shape[-2]))
    lane = Var("lane", b.shape[-1])
    buffer, position = views.strided_source(
        b, (*kept[: node.batch_rank], *depth, panel, Index.of(lane))
    )
    assert lane.extent == 1 or position.coefficient(lane) == node.group
    # One load takes all the lanes, and all the members of a group.
    together = [lane, *steps[-1:]] if node.group > 1 else [lane]
    places = views.strided_source(a, kept + depth), (buffer, position)
    return [(x, at.substitute(dict.fromkeys(together, Index()))) for x, at in places]


class _Fuser:
    def __init__(self, program: Program, enabled: bool) -> None:
        self._order, self._pinned = early_reads.arrange(program.nodes())
        self._enabled = enabled
        self._recomputable = _recomputable(self._order)
        self._requantized = _requantized(self._order)
        self._groups: list[Group] = []
        self._results: dict[Node, dict[int, Node]] = defaultdict(dict)
        self._overflows: dict[Extents, Group] = {}
        self._updates: dict[tuple[int, Extents], Group] = {}
        self._computed: dict[Node, dict[Site, list[Site]]] = defaultdict(dict)
        # For each site, whether it comes back to the same element more than once.
        self._sites: dict[Node, dict[Site, bool]] = defaultdict(dict)
        # The earliest group that needs the whole of a node in memory before it starts.
        self._needed_whole = dict.fromkeys([*program.outputs, *program.updates.values()], -1)

    def run(self) -> Fusion:
        for node in reversed(self._order):
            if isinstance(node, nodes.Check):
                self._place_check(node)
            elif isinstance(node, nodes.Control):
                self._place_control(node)
            elif isinstance(node, nodes.Result):
                self._results[node.inputs[0]][node.position] = node
            elif self._sites[node] or node in self._needed_whole:
                self._place(node)
        return Fusion(self._order, self._groups[::-1], self._computed)

    def _place(self, node: Node) -> None:
        if isinstance(node, (nodes.Input, nodes.Constant, nodes.Empty)) or node.size == 0:
            return
        if isinstance(node, nodes.Concat):
            self._place_concat(node)
        elif isinstance(node, nodes.Scatter):
            self._place_scatter(node)
        elif self._can_inline(node):
            for site, repeats in self._sites[node].items():
                self._compute(node, site, repeats)
        else:
            self._place_stored(node)

    def _can_inline(self, node: Node) -> bool:
        if node in self._needed_whole or node in self._pinned:
            return False
        sites = self._sites[node]
        if any(views.too_long(site.at + site.guards) for site in sites):
            return False
        if isinstance(node, VIEWS):
            return True
        if not self._enabled or _needs_loops(node) or node in self._requantized:
            return False
        if any(site.group.size >= _LARGEST_GROUP for site in sites):
            return False
        return node in self._recomputable or list(sites.values()) == [False]

    def _place_stored(self, node: Node) -> None:
        site = self._site_to_join(node)
        if site is None:
            group = (
                self._group_of_update(node) or self._overflow(node) or self._new_group(node.shape)
            )
            site = Site(group, group.at)
        if node in self._needed_whole or list(self._sites[node]) != [site]:
            site.group.writes.append(Write(node, site.at, node, site))
        self._compute(node, site, repeats=False)

    def _group_of_update(self, node: Node) -> Group | None:
        """The writes of one op share inputs, so they share a loop nest if nothing reads them."""
        if not (self._enabled and isinstance(node, nodes.Commit)):
            return None
        if self._sites[node] or self._needed_whole[node] >= 0:
            return None
        if (node.update, node.shape) not in self._updates:
            self._updates[node.update, node.shape] = self._new_group(node.shape)
        return self._updates[node.update, node.shape]

    def _overflow(self, node: Node) -> Group | None:
        """What full groups have no room for shares loop nests too, and not one for each node."""
        groups = [site.group for site in self._sites[node]]
        if not isinstance(node, nodes.Map) or all(group.size < _LARGEST_GROUP for group in groups):
            return None
        spare = self._overflows.get(node.shape)
        earliest = max(self._needed_whole.get(node, -1), *(group.number for group in groups))
        if (
            spare is None
            or spare.number <= earliest
            or len(spare.writes) >= _MOST_OVERFLOWS
            or spare.size >= _LARGEST_GROUP // 2
        ):
            spare = self._overflows[node.shape] = self._new_group(node.shape)
        return spare

    def _site_to_join(self, node: Node) -> Site | None:
        if not self._enabled or not self._sites[node] or node in self._pinned:
            return None
        if isinstance(node, nodes.LibraryContract):
            return None
        group = max((site.group for site in self._sites[node]), key=lambda g: g.number)
        site, *others = (site for site in self._sites[node] if site.group is group)
        fits = (
            not others
            and not site.guards
            and not isinstance(group.anchor, nodes.Scatter)
            and not (group.anchor and _needs_loops(node))
            and group.size < _LARGEST_GROUP
            and group.number > self._needed_whole.get(node, -1)
            and node.size == loops.trip_count(group.loops)
            and indexing.flatten(site.at, node.shape) == group.position
        )
        return site if fits else None

    def _place_concat(self, node: nodes.Concat) -> None:
        """Each piece is written straight to its place. Pieces of one shape share a loop nest."""
        open_groups: dict[Extents, Group] = {}
        start = 0
        for piece in node.inputs:
            group = open_groups.get(piece.shape)
            if group is None or len(group.writes) >= _MOST_PIECES:
                group = open_groups[piece.shape] = self._new_group(piece.shape)
            at = tuple(i.shifted(start * (axis == node.axis)) for axis, i in enumerate(group.at))
            self._write(node, at, piece, group)
            start += piece.shape[node.axis]

    def _place_scatter(self, node: nodes.Scatter) -> None:
        base, indices, updates = node.inputs
        group = self._new_group(updates.shape, anchor=node)
        row = self._lookup(indices, Site(group, group.at[: indices.ndim]), node.shape[0])
        self._write(node, (row, *group.at[indices.ndim :]), updates, group)
        if not isinstance(base, nodes.Empty):
            first = self._new_group(node.shape)
            self._write(node, first.at, base, first)

    def _place_check(self, node: nodes.Check) -> None:
        group = self._new_group((), anchor=node)
        for value in node.inputs:
            self._need_whole(views.without_reshapes(value), group)

    def _place_control(self, node: nodes.Control) -> None:
        """What its bodies write starts as a copy. The memory plan drops the copy where it can."""
        group, written = self._new_group((), anchor=node), node.written
        group.operands = [views.without_reshapes(operand) for operand in node.inputs]
        for position, initial in enumerate(node.inputs):
            if position not in written:
                self._need_whole(group.operands[position], group)
                continue
            result = self._results[node].get(position) or control.result(node, position)
            group.operands[position] = result
            if not isinstance(initial, nodes.Empty):
                first = self._new_group(initial.shape)
                self._write(result, first.at, initial, first)

    def _new_group(self, shape: Extents, anchor: Node | None = None) -> Group:
        self._groups.append(Group(len(self._groups), shape, anchor))
        return self._groups[-1]

    def _write(self, buffer: Node, at: Coordinates, source: Node, group: Group) -> None:
        site = Site(group, group.at)
        group.writes.append(Write(buffer, at, source, site))
        self._sites[source].setdefault(site, False)

    def _need_whole(self, node: Node, group: Group) -> None:
        self._needed_whole[node] = max(self._needed_whole.get(node, -1), group.number)

    def _compute(self, node: Node, site: Site, repeats: bool) -> None:
        site.group.size += _code_size(node)
        site.group.computed.append(node)
        self._computed[node][site] = input_sites = self._input_sites(node, site)
        for source, input_site in zip(node.inputs, input_sites, strict=False):
            again = repeats or (node.size > source.size and not isinstance(node, nodes.Pad))
            self._sites[source][input_site] = self._sites[source].get(input_site, False) or again

    def _input_sites(self, node: Node, site: Site) -> list[Site]:
        group, at, guards = site
        match node:
            case nodes.View() | nodes.Reshape():
                return [Site(group, views.source_coordinates(node, at), guards)]
            case nodes.Pad():
                inner = tuple(i.shifted(-before) for i, before in zip(at, node.before, strict=True))
                bounds = (guard for guard in pad_guards(node, at) if guard not in guards)
                return [Site(group, inner, (*guards, *bounds)), Site(group, ())]
            case nodes.Gather(inputs=(source, indices), axis=axis):
                end = axis + indices.ndim
                row = self._lookup(indices, Site(group, at[axis:end], guards), source.shape[axis])
                return [Site(group, (*at[:axis], row, *at[end:]), guards)]
            case nodes.Reduce(inputs=(source,), axes=axes):
                group.anchor = node
                group.reduced, inner = indexing.variables_for("r", [source.shape[a] for a in axes])
                kept, reduced = iter(at), iter(inner)
                return [
                    Site(
                        group,
                        tuple(next(reduced if a in axes else kept) for a in range(source.ndim)),
                    )
                ]
            case nodes.TiledContract():
                group.anchor = node
                for buffer, _ in product_operands(node):
                    self._need_whole(buffer, group)
                return []
        return [site] * len(node.inputs)

    def _lookup(self, indices: Node, site: Site, limit: int) -> Index:
        while isinstance(indices, nodes.Reshape):
            site = site._replace(at=views.source_coordinates(indices, site.at))
            indices = indices.inputs[0]
        self._need_whole(indices, site.group)
        fresh, lookups = load(indices, site), site.group.lookups
        key = indices, fresh.index, fresh.guards
        shared = lookups.setdefault(key, fresh)
        return Index(((Lookup(shared, limit, f"lookup{list(lookups).index(key)}"), 1),))


def pad_guards(node: nodes.Pad, at: Coordinates) -> Guards:
    """The conditions for `at` to be in the padded array's middle, less those that always hold."""
    guards = []
    for index, before, extent, padded in zip(
        at, node.before, node.inputs[0].shape, node.shape, strict=True
    ):
        if before:
            guards.append(index.shifted(-before))
        if before + extent < padded:
            guards.append(indexing.weighted([(index, -1)], before + extent - 1))
    return tuple(guard for guard in guards if guard.bounds[0] < 0)


def _code_size(node: Node) -> int:
    if isinstance(node, nodes.Map) and node.function in scalar_functions.COSTLY:
        return 8
    return 0 if isinstance(node, VIEWS) else 1


def _needs_loops(node: Node) -> bool:
    return isinstance(node, (nodes.Reduce, nodes.Contract))


def _requantized(order: list[Node]) -> set[Node]:
    """The casts to bytes that end an integer product's epilogue: the cheapest place to store it."""
    epilogues: set[Node] = set()
    ends: set[Node] = set()
    for node in order:
        if isinstance(node, nodes.TiledContract) and node.dtype.kind == "i":
            epilogues.add(node)
        elif isinstance(node, (nodes.Map, nodes.Reshape)) and not epilogues.isdisjoint(node.inputs):
            (ends if node.dtype.itemsize == 1 else epilogues).add(node)
    return ends


def _recomputable(order: list[Node]) -> set[Node]:
    """The nodes that cost less to compute at each use than to store and load."""
    operations: dict[Node, int] = {}
    elements_read: dict[Node, int] = {}
    for node in order:
        count = sum(operations.get(x, 0) for x in node.inputs) + (not isinstance(node, VIEWS))
        read = sum(elements_read.get(x, x.size) for x in node.inputs)
        if isinstance(node, nodes.Map):
            cheap = node.function in scalar_functions.CHEAP and read <= node.size // 2
            fits = cheap or node.size == 1
        elif isinstance(node, nodes.Gather):
            fits = read <= node.size // 2
        else:
            fits = isinstance(node, (*VIEWS, nodes.Iota, nodes.Pad))
        if fits and count <= _MOST_RECOMPUTED:
            operations[node], elements_read[node] = count, read
        elif build.uniform_value(node) is not None:
            elements_read[node] = 0
    return set(operations)
