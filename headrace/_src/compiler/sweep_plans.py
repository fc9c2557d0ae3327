"""Choosing the chains of nodes that a block of examples goes through while it is in cache.

What needs every example, such as a batch's mean, ends one chain and comes before the next. So the
program falls into rounds, each of some ordinary nodes and then at most one sweep.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from headrace._src.compiler import axes
from headrace._src.compiler.axes import Cuts, Examples
from headrace._src.compiler.rewrites import largest_divisor
from headrace._src.compiler.views import VIEWS
from headrace._src.ir import build, nodes
from headrace._src.ir.nodes import Node

_MOST_SHARES = 16
_FEWEST_EXAMPLES = 8
_BLOCK_BYTES = 8 * 1024
"""The size of a block's largest array, if one example leaves room for more."""
_FEWEST_ROWS, _SMALL_WEIGHTS = 32, 32 * 1024
"""With fewer rows, a product would wait for its weights, unless they fit the first cache."""
_FEWEST_LOOP_ROWS, _CACHED_WEIGHTS = 8, 1024 * 1024
"""A loop makes do with weights in the second cache, or its threads would meet at every kernel."""
_WORTH_A_SWEEP = 1 << 20
"""A chain whose arrays come to fewer bytes stays in cache as it is."""
_LARGEST_REPEATED = 4096
"""The elements in a loop's array that has no examples, and so is made again by every block."""
_ELEMENTWISE = (nodes.Map, nodes.Pad, nodes.Gather, nodes.Empty, *VIEWS)


@dataclass
class SweepPlan:
    examples: Examples
    block: int
    """Examples in a block."""
    cuts: dict[Node, Cuts]
    """The nodes that are computed in blocks."""
    rounds: dict[Node, int]
    uniform: set[Node]
    """Those of them that come out the same in every block, such as a loop's count."""

    @property
    def blocks(self) -> int:
        return self.examples.number // self.block

    @property
    def shares(self) -> int:
        return min(self.blocks, _MOST_SHARES)


def plan_sweeps(order: Sequence[Node]) -> SweepPlan | None:
    if sum(map(_stored_bytes, order)) < _WORTH_A_SWEEP:
        return None
    examples = axes.find_examples(order)
    if examples is None or examples.number < _FEWEST_EXAMPLES:
        return None
    plan = SweepPlan(examples, _block_size(examples), {}, {}, set())
    for node in order if plan.blocks > 1 else ():
        if (cuts := _cuts(node, plan)) is not None:
            plan.cuts[node] = cuts
            if node not in examples.axes and not isinstance(node, (nodes.Reduce, nodes.Contract)):
                plan.uniform.add(node)
    _drop_loose_ends(order, plan)
    _deal_into_rounds(order, plan)
    _drop_short_chains(plan)
    _deal_into_rounds(order, plan)
    return plan if any(map(_stored_bytes, plan.cuts)) else None


def _bytes(node: Node) -> int:
    return node.size * node.dtype.itemsize


def _stored_bytes(node: Node) -> int:
    """A guess at the memory that a node passes to the next kernel."""
    if isinstance(node, nodes.Reduce):
        return _bytes(build.behind_views(node.inputs[0]))
    return _bytes(node) if isinstance(node, (nodes.Contract, nodes.Concat, nodes.Result)) else 0


def _block_size(examples: Examples) -> int:
    number = examples.number
    each = max(1, max(_stored_bytes(node) for node in examples.axes) // number)
    # Where an example is one row of some dense layers, their products set the block's size.
    ideal = max(_BLOCK_BYTES // each, 2 * _FEWEST_ROWS if each <= _BLOCK_BYTES // 2 else 1)
    ideal = max(ideal, *(_examples_to_fill(node, examples) for node in examples.axes))
    ideal = max(1, min(ideal, number // _MOST_SHARES))
    if any(isinstance(node, nodes.Result) for node in examples.axes):
        ideal = min(max(_FEWEST_LOOP_ROWS, number // _MOST_SHARES), _FEWEST_ROWS)
        return next((n for n in range(ideal, 2 * ideal) if number % (2 * n) == 0), ideal)
    # What is left over after the last block is code of its own, so a divisor is better.
    even = largest_divisor(number, ideal)
    return even if 2 * even >= ideal else ideal


def _examples_to_fill(node: Node, examples: Examples) -> int:
    """Enough to keep a product in the chain, if a few will do."""
    weights, uses = _reuse(node, axes.cuts_for(node, examples.axes[node]) or ())
    wanted = -(-_FEWEST_ROWS * examples.number // uses)
    is_worth_it = _SMALL_WEIGHTS < weights <= _CACHED_WEIGHTS and wanted <= 8
    return 1 << (wanted - 1).bit_length() if is_worth_it else 1


def _reuse(node: Node, cuts: Cuts) -> tuple[int, int]:
    """The bytes of a product's weights, and how many times all the examples use each."""
    if not isinstance(node, nodes.Contract) or None not in cuts:
        return 0, 1
    a, weights = node.inputs[0], node.inputs[cuts.index(None)]
    multiplies = node.size * math.prod(a.shape[a.ndim - node.depth_rank :])
    return _bytes(weights), multiplies // weights.size


def _cuts(node: Node, plan: SweepPlan) -> Cuts | None:
    found = plan.examples.axes
    if isinstance(node, nodes.Control):
        return axes.whole_cuts(node, found) if _keeps_examples_apart(node, plan) else None
    if isinstance(node, nodes.Result):
        return (None,) if node.inputs[0] in plan.cuts else None
    if node not in found and isinstance(node, nodes.Map):
        inside = [x for x in map(build.behind_views, node.inputs) if x in plan.cuts]
        is_uniform = inside and node.size == 1 and plan.uniform.issuperset(inside)
        return (None,) * len(node.inputs) if is_uniform else None
    if node not in found:
        # Each share has a sum of its own, which is cleared, added to and read.
        data = sum(build.behind_views(source).size for source in node.inputs)
        is_small = 2 * plan.shares * node.size < data and node.dtype.kind == "f"
        return axes.summed_cuts(node, found) if is_small else None
    cuts = _agreed_cuts(node, plan.examples)
    # A scatter may be a variable's, which it must change in place.
    if cuts is None or isinstance(node, nodes.Scatter):
        return None
    if any(_has_shared_windows(*use, plan) for use in zip(node.inputs, cuts, strict=True)):
        return None
    return None if _waits(node, cuts, plan, _SMALL_WEIGHTS) else cuts


def _has_shared_windows(node: Node, axis: int | None, plan: SweepPlan) -> bool:
    """Whether it is made of windows that overlap between blocks. A sweep would store them all."""
    if axis is None or node in plan.cuts:
        return False
    return any(
        isinstance(x, nodes.View)
        and x.size > 2 * x.inputs[0].size
        and any(steps[axis] and sum(map(bool, steps)) > 1 for steps in x.steps)
        for x in (node.inputs if isinstance(node, nodes.Map) else [node])
    )


def _agreed_cuts(node: Node, examples: Examples) -> Cuts | None:
    cuts = axes.cuts_for(node, examples.axes[node])
    pairs = zip(node.inputs, cuts or (), strict=False)
    return cuts if all(cut is None or _can_cut(x, cut, examples) for x, cut in pairs) else None


def _can_cut(node: Node, axis: int | None, examples: Examples) -> bool:
    if axis is None or node in examples.axes:
        return examples.axes.get(node) == axis
    # A broadcast that a reshape merges with the next axis, as a tile is, may be too short to cut.
    return axes.is_broadcast(node, axis) and node.shape[axis] % examples.number == 0


def _keeps_examples_apart(control: nodes.Control, plan: SweepPlan) -> bool:
    """Whether a loop or a branch can be run whole on each block."""
    found = plan.examples.axes
    inner = [node for node, _ in axes.with_bodies([control])]
    for node in inner:
        if isinstance(node, (nodes.Report, nodes.Assumption)):
            return False
        for body in node.bodies if isinstance(node, nodes.Control) else ():
            carried = [
                *body.updates.items(),
                *enumerate(node.inputs if node is not control else ()),
            ]
            if not all(_can_cut(x, found.get(body.inputs[n]), plan.examples) for n, x in carried):
                return False
        if isinstance(node, (nodes.Input, nodes.Control, nodes.Result)):
            continue
        cuts = _agreed_cuts(node, plan.examples) if node in found else (None,) * len(node.inputs)
        if cuts is None or (node in found and _waits(node, cuts, plan, _CACHED_WEIGHTS)):
            return False
        if any(cut is None and x in found for x, cut in zip(node.inputs, cuts, strict=True)):
            return False
        is_repeated = node.inputs and node not in found and not isinstance(node, VIEWS)
        if is_repeated and node.size > _LARGEST_REPEATED:
            return False
    return any(isinstance(node, nodes.Contract) and node in found for node in inner)


def _waits(node: Node, cuts: Cuts, plan: SweepPlan, small_weights: int) -> bool:
    """Whether it is a product in which a block uses each weight too few times."""
    weights, uses = _reuse(node, cuts)
    fewest = _FEWEST_ROWS * (0.75 if weights <= _CACHED_WEIGHTS else 3)
    return uses // plan.blocks < fewest and weights > small_weights


def _drop_loose_ends(order: Sequence[Node], plan: SweepPlan) -> None:
    """What a kernel after the sweep can compute from no more data is better left to it."""
    read_inside: set[Node] = set()
    for node in reversed(order):
        if node in plan.cuts and node not in read_inside and isinstance(node, _ELEMENTWISE):
            sources = {build.behind_views(x) for x in node.inputs}
            if sum(x.size for x in sources if x in plan.cuts) <= 1.25 * node.size:
                if not isinstance(node, VIEWS):
                    del plan.cuts[node]
                continue
        if node in plan.cuts:
            read_inside.update(node.inputs)


def _gap(source: Node, reader: Node, position: int, plan: SweepPlan) -> int:
    """The rounds by which a reader must follow its source."""
    if source not in plan.cuts or build.behind_views(source) not in plan.cuts:
        return 0
    if reader not in plan.cuts:
        return 1
    return int(plan.cuts[reader][position] is None and source not in plan.uniform)


def _deal_into_rounds(order: Sequence[Node], plan: SweepPlan) -> None:
    _start_early(order, plan)
    _put_off_cheap_nodes(order, plan)


def _start_early(order: Sequence[Node], plan: SweepPlan) -> None:
    """Each node takes the first round that it can.

    A write waits for all that came before it. A check and a swept loop, which change nothing, wait
    only for the effects before them that are in no sweep.
    """
    all_done = effects_done = 0
    for node in order:
        sources = enumerate(node.inputs)
        first = max((plan.rounds[x] + _gap(x, node, n, plan) for n, x in sources), default=0)
        if isinstance(node, nodes.Control) and node in plan.cuts:
            first = max(first, effects_done)
        elif type(node) is nodes.Check:
            first = effects_done = max(first, effects_done)
        elif isinstance(node, (nodes.Check, nodes.Commit, nodes.Scatter, nodes.Control)):
            first = effects_done = max(first, all_done)
        plan.rounds[node] = first
        all_done = max(all_done, first + (node in plan.cuts))


def _put_off_cheap_nodes(order: Sequence[Node], plan: SweepPlan) -> None:
    """An elementwise node goes with its first reader, so that it need not be stored."""
    latest: dict[Node, int] = {}
    for node in reversed(order):
        if node in plan.cuts and isinstance(node, (*_ELEMENTWISE, nodes.Concat)):
            plan.rounds[node] = latest.get(node, plan.rounds[node])
        for position, source in enumerate(node.inputs):
            due = plan.rounds[node] - _gap(source, node, position, plan)
            latest[source] = min(latest.get(source, due), due)


def _drop_short_chains(plan: SweepPlan) -> None:
    families: axes.Families[Node] = axes.Families()
    for node in plan.cuts:
        for source in node.inputs:
            if source in plan.cuts and plan.rounds[source] == plan.rounds[node]:
                families.join(node, source)
    chains = defaultdict(list)
    for node in plan.cuts:
        chains[families.head(node)].append(node)
    for chain in chains.values():
        sizes = [size for size in map(_stored_bytes, chain) if size]
        if len(sizes) < 2 or sum(sizes) < _WORTH_A_SWEEP:
            for node in chain:
                if not isinstance(node, VIEWS):
                    del plan.cuts[node]
