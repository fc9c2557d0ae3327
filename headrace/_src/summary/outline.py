"""A graph reduced to a few boxes: one for each outer name scope, and each op outside them."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from headrace._src.graph.graph import Graph
from headrace._src.graph.operation import Operation

MAX_BOXES = 80
_MAX_LINKS = 4
"""A box that takes from or gives to more, as an optimizer does, would hide the model in arrows."""


@dataclass(eq=False)
class Box:
    name: str
    ops: list[Operation]
    sources: list[Box] = field(default_factory=list)
    """The earlier boxes that it takes tensors from."""
    links: int = 0


@dataclass
class Outline:
    scope: str
    """The name scope that all the ops are in."""
    linked: list[Box]
    aside: list[Box]
    """Those with no arrows, or too many to draw."""
    left_out: int


def outline(graph: Graph) -> Outline:
    ops = graph.get_operations()
    ops = [op for op in ops if not _is_operand(op)] or ops
    scope = _common_scope(ops)
    boxes = _by_scope(ops, scope)
    if len(boxes) > MAX_BOXES:
        boxes = _in_series(boxes)
    shown = boxes[:MAX_BOXES]
    _link(shown)
    linked = {box for user in shown for source in user.sources for box in (user, source)}
    return Outline(
        scope,
        [box for box in shown if box in linked],
        [box for box in shown if box not in linked],
        sum(len(box.ops) for box in boxes[MAX_BOXES:]),
    )


def _is_operand(op: Operation) -> bool:
    return op.type == "Const" and bool(op.outputs[0].consumers())


def _common_scope(ops: Sequence[Operation]) -> str:
    """With its last slash."""
    first, last = (f((op.name for op in ops), default="") for f in (min, max))
    scope = first[: first.rfind("/") + 1]
    while not last.startswith(scope):
        scope = scope[: scope.rfind("/", 0, -1) + 1]
    return scope


def _in_series(boxes: Sequence[Box]) -> list[Box]:
    """One box, `add*`, for `add`, `add_1` and `add_2`."""
    series: dict[str, list[Box]] = defaultdict(list)
    for box in boxes:
        series[re.sub(r"_?\d+$", "", box.name)].append(box)
    return [
        Box(f"{stem}*", [op for box in members for op in box.ops]) if members[1:] else members[0]
        for stem, members in series.items()
    ]


def _by_scope(ops: Sequence[Operation], scope: str) -> list[Box]:
    groups: dict[str, list[Operation]] = defaultdict(list)
    for op in ops:
        groups[op.name.removeprefix(scope).partition("/")[0]].append(op)
    return [Box(name, members) for name, members in groups.items()]


def _link(boxes: Sequence[Box]) -> None:
    """Scopes can take from each other, so of the arrows that would close a cycle none is kept."""
    box_of = {op: box for box in boxes for op in box.ops}
    pairs = dict.fromkeys(
        (box_of[tensor.op], box_of[op])
        for op in sorted(box_of, key=lambda op: op.serial)
        for tensor in op.inputs
        if box_of.get(tensor.op, box_of[op]) is not box_of[op]
    )
    crowded = _crowded(list(pairs))
    for source, user in pairs:
        source.links += 1
        user.links += 1
        if not ({source, user} & crowded or _takes_from(source, user)):
            user.sources.append(source)


def _crowded(pairs: list[tuple[Box, Box]]) -> set[Box]:
    """The busiest goes first, since the others may be busy only on its account."""
    crowded: set[Box] = set()
    while pairs:
        counts: dict[tuple[Box, bool], int] = defaultdict(int)
        for source, user in pairs:
            counts[user, True] += 1
            counts[source, False] += 1
        busiest = max(counts, key=counts.__getitem__)
        if counts[busiest] <= _MAX_LINKS:
            break
        crowded.add(busiest[0])
        pairs = [pair for pair in pairs if busiest[0] not in pair]
    return crowded


def _takes_from(box: Box, ancestor: Box) -> bool:
    seen, pending = {box}, [box]
    while pending:
        fresh = set(pending.pop().sources) - seen
        seen |= fresh
        pending += fresh
    return ancestor in seen
