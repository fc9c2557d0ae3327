"""The nodes of a GraphDef or a FunctionDef, checked and linked to each other."""

from __future__ import annotations

import heapq
import itertools
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from headrace._src.core.text import shortened
from headrace._src.formats import op_signatures
from headrace._src.formats.op_signatures import MAX_OUTPUTS, Signature

ARGUMENT, LOOP = "_Argument", "_Loop"
_NAME = re.compile(r"[A-Za-z0-9._][A-Za-z0-9_.\\/>-]*")
_INPUT = re.compile(r"([^:]+)(?::([A-Za-z_]\w*))?(?::(\d{1,9}))?", re.ASCII)

FindSignature = Callable[[str], Signature | None]


class BadGraphError(ValueError):
    """The graph as a whole is malformed, or is past a limit."""

    def __init__(self, problem: object) -> None:
        super().__init__(shortened(problem))


class Edge(NamedTuple):
    node: Node
    output: int = 0
    after: tuple[Node, ...] = ()
    """Nodes that whoever takes this value must wait for."""


Guard = Mapping[tuple[Edge, bool], Edge]
"""The value that each predicate must have for a node to run, and an edge that carries it."""


@dataclass(eq=False, repr=False)
class Node:
    name: str
    op: str
    attrs: Mapping[str, Any] = field(default_factory=dict)
    device: str = ""
    signature: Signature | None = None
    inputs: list[Edge] = field(default_factory=list)
    controls: list[Node] = field(default_factory=list)
    taken_as: dict[int, int] = field(default_factory=dict)
    """For a node with no signature: the outputs in use, and the dtype that each is taken for."""

    # What `frames` and `guards` find out.
    was: str = ""
    """Its type in the file, if that is an older name for `op`."""
    frame: Any = None
    guard: Guard = field(default_factory=dict)
    position: int = 0
    needs: list[Node] = field(default_factory=list)
    """The nodes of its frame that have to be built before it."""
    detail: Any = None
    """For a loop its frame, for a Merge its choice, and for a pop what was pushed."""
    passes: Edge | None = None
    """For a node that needs no op, the value that it passes on."""
    fault: str = ""

    def port_types(self, ports: Iterable[op_signatures.Port]) -> list[list[int]]:
        assert self.signature is not None
        try:
            return [self.signature.types(port, self.attrs) for port in ports]
        except ValueError as error:
            raise self.error(error) from None

    def output_types(self) -> list[int]:
        if self.op == LOOP:
            return [merge.output_types()[0] for merge in self.detail.merges]
        if self.signature is not None:
            return [x for types in self.port_types(self.signature.outputs) for x in types]
        named = next((self.attrs[key].type for key in ("T", "dtype") if key in self.attrs), 0)
        count = max(self.taken_as, default=0) + 1
        return [self.taken_as.get(output) or named or 1 for output in range(count)]

    def error(self, problem: object) -> BadGraphError:
        return BadGraphError(f"The {self.op} node {self.name!r} is malformed: {problem}.")


class Nodes:
    """The nodes of one graph or function, by name and in the file's order."""

    def __init__(
        self,
        protos: Sequence[Any],
        find_signature: FindSignature,
        arguments: Sequence[str] = (),
        bindings: Mapping[str, Any] | None = None,
    ) -> None:
        """`bindings` has the values of a function's own attributes."""
        self.arguments = [Node(name, ARGUMENT) for name in arguments]
        self._arguments = {node.name: node for node in self.arguments}
        self.by_name: dict[str, Node] = {}
        self._labels: dict[Node, dict[tuple[str, int], int]] = defaultdict(dict)
        self._spans: dict[Node, dict[str, range]] = {}
        self._counts: dict[Node, int] = {}
        for proto in protos:
            attrs = proto.attr if not bindings else _bound(proto.attr, bindings)
            node = Node(proto.name, proto.op, attrs, proto.device, find_signature(proto.op))
            if not _NAME.fullmatch(proto.name):
                raise node.error("that is not a valid name")
            if proto.op in (ARGUMENT, LOOP):
                raise node.error("that is not a valid type")
            if self.by_name.setdefault(proto.name, node) is not node:
                raise node.error("another node has its name")
        for proto in protos:
            self._link(self.by_name[proto.name], proto.input)

    def __iter__(self) -> Any:
        return iter([*self.arguments, *self.by_name.values()])

    def _link(self, node: Node, references: Iterable[str]) -> None:
        try:
            for text in references:
                if text.startswith("^"):
                    node.controls.append(self.node(text[1:]))
                else:
                    node.inputs.append(self.edge(text))
        except LookupError as error:
            raise node.error(error.args[0]) from None
        if node.signature is not None:
            types = [x for group in node.port_types(node.signature.inputs) for x in group]
            if len(types) != len(node.inputs):
                raise node.error(f"it takes {len(types)} inputs, but has {len(node.inputs)}")
            for edge, number in zip(node.inputs, types, strict=True):
                if edge.node.signature is None:
                    edge.node.taken_as[edge.output] = number

    def node(self, name: str) -> Node:
        node = self.by_name.get(name) or self._arguments.get(name)
        if node is None:
            raise LookupError(f"there is no node {name!r}")
        return node

    def edge(self, text: str) -> Edge:
        """The output that "node:1" names, or in a function, "node:port:1" or an argument's name."""
        if text in self._arguments:
            return Edge(self._arguments[text])
        if (match := _INPUT.fullmatch(text)) is None:
            raise LookupError(f"{text!r} is not the name of a tensor")
        node, output = self.node(match[1]), int(match[3] or 0)
        if match[2]:
            output = self._flat_index(node, match[2], output)
        if node not in self._counts:
            self._counts[node] = len(node.output_types()) if node.signature else MAX_OUTPUTS
        if output >= (1 if node.op == ARGUMENT else self._counts[node]):
            raise LookupError(f"there is no tensor {text!r}")
        if node.signature is None:
            node.taken_as.setdefault(output, 0)
        return Edge(node, output)

    def _flat_index(self, node: Node, label: str, index: int) -> int:
        if node.signature is None:
            return self._labels[node].setdefault((label, index), len(self._labels[node]))
        ports = node.signature.outputs
        if node not in self._spans:
            ends = itertools.accumulate(map(len, node.port_types(ports)), initial=0)
            spans = itertools.starmap(range, itertools.pairwise(ends))
            self._spans[node] = {port.name: span for port, span in zip(ports, spans, strict=True)}
        span = self._spans[node].get(label, range(0))
        return span[index] if index < len(span) else MAX_OUTPUTS * len(ports)


def _bound(attrs: Mapping[str, Any], bindings: Mapping[str, Any]) -> dict[str, Any]:
    return {name: bindings.get(value.placeholder, value) for name, value in attrs.items()}


def in_order(nodes: Sequence[Node], sources: Callable[[Node], Iterable[Node]]) -> list[Node]:
    """Each node after its sources, and otherwise in the order given."""
    positions = {node: position for position, node in enumerate(nodes)}
    waiting, users = [], defaultdict(list)
    for position, node in enumerate(nodes):
        before = {source for source in sources(node) if source in positions}
        waiting.append(len(before))
        for source in before:
            users[source].append(position)
    ready, order = [position for position, count in enumerate(waiting) if not count], []
    while ready:
        order.append(nodes[heapq.heappop(ready)])
        for position in users[order[-1]]:
            waiting[position] -= 1
            if not waiting[position]:
                heapq.heappush(ready, position)
    if len(order) < len(nodes):
        stuck = next(node for node, count in zip(nodes, waiting, strict=True) if count)
        raise stuck.error("it depends on a cycle that is not a loop")
    return order
