"""Finding TF1's branches, and seeing through the nodes that only route values.

A Switch lets a value through to one side. So every node has a guard: the values that predicates
must have for it to run. A Merge whose inputs' guards cover every case between them is a choice.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from headrace._src.saving.importing import frames
from headrace._src.saving.importing.frames import LOOP, MAX_NESTING, Frame
from headrace._src.saving.importing.nodes import Edge, Guard, Node, in_order

_ALWAYS_ROUTING = frozenset({"Switch", "Enter", "LoopCond", "NextIteration", "StackPushV2"})
_ROUTING_IF_UNNAMED = frozenset({"Identity", "Exit"})
_ONLY_WAITING = frozenset({"NoOp", "ControlTrigger", "Const", "StackV2", "Stack", "StackPopV2"})
"""To wait for one of these is to wait for what it waits for."""
_MOST_AWAITED = 128
"""One that waits for more gets an op, or a chain of them would take quadratic time and memory."""


class Choice(NamedTuple):
    """How a Merge picks among its inputs. Each side is an input's position, or a further choice."""

    key: Edge
    predicate: Edge
    if_true: Choice | int
    if_false: Choice | int


class Analysis:
    """Puts each frame's nodes in order, and leaves only edges between nodes that need ops."""

    def __init__(self, root: Frame, named: bool) -> None:
        """If `named`, each node that always runs gets an op, since it may be fed or fetched."""
        self._root, self._named = root, named
        self._waits: dict[Node, tuple[Node, ...]] = {}
        self._literals: dict[Node, tuple[Edge, Edge]] = {}
        self._origins: dict[Node, Edge] = {}
        self._pops: list[Node] = []
        self._pushed: dict[Node, list[Edge]] = {}
        self._frame(root)
        for pop in self._pops:
            pushed = self._pushed.get(pop.inputs[0].node, [])
            pop.inputs, pop.detail = [], pushed[0]._replace(after=()) if pushed else None
            pop.fault = "" if len(pushed) == 1 else "its stack is not that of a loop's gradient"

    def is_named(self, node: Node) -> bool:
        return self._named and node.frame is self._root and not node.guard

    def resolved(self, edge: Edge) -> Edge:
        return edge.node.passes or edge

    def awaited(self, nodes: Iterable[Node]) -> tuple[Node, ...]:
        return tuple(dict.fromkeys(x for node in nodes for x in self._waits.get(node, (node,))))

    def _frame(self, frame: Frame) -> None:
        frame.nodes = in_order(frame.nodes, frames.sources)
        for position, node in enumerate(frame.nodes):
            node.position = position
            self._node(node, frame)
        for merge in frame.merges:
            merge.inputs[1] = self.resolved(merge.inputs[1])

    def _node(self, node: Node, frame: Frame) -> None:
        entries = node.detail.entries if node.op == LOOP else []
        guards = [self._guard(edge, frame) for edge in node.inputs]
        others = [x.guard for x in (*node.controls, *entries) if x.frame is frame]
        if node in frame.merges:
            node.inputs[0], node.controls, self._waits[node] = self.resolved(node.inputs[0]), [], ()
            return
        if node.op == "Merge" and not node.fault:
            guards = [self._merge_guard(node, guards)]
        node.guard = _union([*guards, *others])
        node.inputs = list(map(self.resolved, node.inputs))
        node.controls = list(self.awaited(node.controls))
        if node.op == "ControlTrigger" and frame is not self._root:
            # It keeps a gradient's iterations from overlapping, which here they never do.
            node.guard, node.controls = {}, [x for x in node.controls if not x.guard]
        edges = [*node.inputs, *(self.resolved(Edge(entry)) for entry in entries)]
        needed = [*node.controls, *(x for edge in edges for x in (edge.node, *edge.after))]
        node.needs = [x for x in needed if x.frame is frame]
        if node.op == LOOP:
            self._frame(node.detail)
        elif not node.fault:
            self._see_through(node)

    def _guard(self, edge: Edge, frame: Frame) -> Guard:
        source = edge.node
        if source.frame is not frame:
            return {}
        if source not in self._literals:
            return source.guard
        key, predicate = self._literals[source]
        return {(key, bool(edge.output)): predicate, **source.guard}

    def _see_through(self, node: Node) -> None:
        unnamed = not self.is_named(node)
        after = tuple(dict.fromkeys([*node.controls, *(x for e in node.inputs for x in e.after)]))
        if node.op == "Identity":
            self._origins[node] = self._origin(node.inputs[0])
        if node.op == "StackPopV2":
            self._pops.append(node)
        if len(after) > _MOST_AWAITED and node.op in ("NoOp", "Const"):
            return
        if node.op in _ONLY_WAITING and unnamed:
            self._waits[node] = after
        elif node.op == "StackPushV2":  # A history keeps the value, if any pop needs it.
            self._pushed.setdefault(node.inputs[0].node, []).append(node.inputs[1])
            node.passes, self._waits[node] = node.inputs[1], ()
        elif node.op in _ALWAYS_ROUTING or (
            node.op in _ROUTING_IF_UNNAMED and unnamed and not node.controls
        ):
            node.passes = node.inputs[0]._replace(after=after)
            is_pivot = node.op == "Switch" and self._note_switch(node)
            self._waits[node] = after if is_pivot else self.awaited([node.passes.node, *after])

    def _note_switch(self, switch: Node) -> bool:
        """Records its predicate. Gives whether that is also its data, as in a branch's pivot."""
        data, predicate = switch.inputs
        condition = switch.frame.condition
        ends_loop = condition is not None and condition.passes is not None
        if not (ends_loop and data.node in switch.frame.merges and predicate == condition.passes):
            self._literals[switch] = self._origin(predicate), predicate
        return self._origin(data) == self._origin(predicate)

    def _origin(self, edge: Edge) -> Edge:
        """Where a value is from, through any identities."""
        return self._origins.get(edge.node) or edge._replace(after=())

    def _merge_guard(self, merge: Node, guards: Sequence[Guard]) -> Guard:
        possible = {n: guard for n, guard in enumerate(guards) if not _is_impossible(guard)}
        possible = possible or dict(enumerate(guards[:1]))
        first = next(iter(possible.values()), {})
        shared = {key: x for key, x in first.items() if all(key in g for g in possible.values())}
        merge.detail = _choice(possible, set(shared), merge.frame, 0) if possible else None
        if merge.detail is None:
            merge.fault = "its inputs are not the sides of a branch"
        return shared


def _union(guards: Sequence[Guard]) -> Guard:
    present = [guard for guard in guards if guard]
    is_one = len(present) == 1
    union = present[0] if is_one else {key: x for guard in present for key, x in guard.items()}
    if len(union) > 2 * MAX_NESTING:
        raise frames.too_deep()
    return union


def _is_impossible(guard: Guard) -> bool:
    return any((key, not value) in guard for key, value in guard)


def _choice(
    guards: dict[int, Guard], known: set[tuple[Edge, bool]], frame: Frame, depth: int
) -> Choice | int | None:
    """Which input is there, once `known` holds. None if in some case none may be."""
    if depth > MAX_NESTING:
        raise frames.too_deep()
    for position, guard in guards.items():
        if guard.keys() <= known:
            return position
    for (key, value), predicate in next(iter(guards.values()), {}).items():
        is_open = (key, value) not in known and _is_ready(predicate, frame, known)
        if is_open and all((key, True) in g or (key, False) in g for g in guards.values()):
            if_true, if_false = (
                _choice(
                    {n: guard for n, guard in guards.items() if (key, side) in guard},
                    known | {(key, side)},
                    frame,
                    depth + 1,
                )
                for side in (True, False)
            )
            if if_true is None or if_false is None:
                return None
            return Choice(key, predicate, if_true, if_false)
    return None


def _is_ready(predicate: Edge, frame: Frame, known: set[tuple[Edge, bool]]) -> bool:
    """Whether a predicate has a value, and is not itself inside a branch yet to be chosen."""
    return predicate.node.guard.keys() <= known or predicate.node.frame is not frame
