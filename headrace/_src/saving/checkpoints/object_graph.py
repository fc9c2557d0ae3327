"""The objects that can be reached from a root, and the keys that their tensors are saved under.

A key is the shortest path of names to its object, and then the tensor's name:
"model/layers/0/kernel/.ATTRIBUTES/VARIABLE_VALUE".
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from headrace._src.formats.checkpoints.protos import TrackableObjectGraph
from headrace._src.formats.checkpoints.source import decoding
from headrace._src.formats.checkpoints.stored import Reader
from headrace._src.frontend import tracking
from headrace._src.frontend.variables import Variable
from headrace._src.graph.operand import unwrapped
from headrace._src.saving.checkpoints import containers, saveables

GRAPH_KEY = "_CHECKPOINTABLE_OBJECT_GRAPH"
SLOT_MARK = "/.OPTIMIZER_SLOT/"

Children = Callable[[Any], Mapping[str, Any]]


class Slot(NamedTuple):
    """One of an optimizer's slots, by the numbers of nodes."""

    original_variable_node_id: int
    slot_name: str
    slot_variable_node_id: int


@dataclass
class Node:
    value: Any
    """A Trackable, a list, a tuple or a dict."""
    path: str
    children: dict[str, int] = field(default_factory=dict)
    slots: list[Slot] = field(default_factory=list)


def escape(name: str) -> str:
    return name.replace(".", "..").replace("/", ".S")


def unescape(name: str) -> str:
    return re.sub(r"\.[.S]", lambda found: "/" if found[0] == ".S" else ".", name)


def traverse(root: Any, children: Children = containers.children) -> list[Node]:
    """The objects, breadth first, and then the slots of the optimizers among them."""
    nodes: list[Node] = []
    numbers: dict[int, int] = {}

    def number(value: Any, path: str) -> int:
        value = containers.plain(value)
        if numbers.setdefault(id(value), len(nodes)) == len(nodes):
            nodes.append(Node(value, path))
        return numbers[id(value)]

    number(root, "")
    for node in nodes:
        start = "" if node is nodes[0] else f"{node.path}/"
        for name, child in children(node.value).items():
            node.children[name] = number(child, start + escape(name))
    for mapping in (node.value for node in nodes if isinstance(node.value, dict)):
        containers.check_keys(mapping, lambda x: id(x) in numbers or id(unwrapped(x)) in numbers)
    _add_slots(list(nodes), number)
    return nodes


class TrackableView:
    """The objects that can be reached from a root."""

    def __init__(self, root: Any) -> None:
        self.root = root

    @classmethod
    def children(cls, obj: Any, save_type: Any = "checkpoint", **kwargs: Any) -> dict[str, Any]:
        """The objects that `obj` holds, by name."""
        return containers.children(obj, getattr(save_type, "value", save_type))

    def descendants(self) -> list[Any]:
        """The root and all under it, breadth first."""
        return [node.value for node in traverse(self.root, self.children)]


def _add_slots(nodes: list[Node], number: Callable[[Any, str], int]) -> None:
    variables = [(at, node) for at, node in enumerate(nodes) if isinstance(node.value, Variable)]
    for node in nodes:
        for name in node.value.get_slot_names() if hasattr(node.value, "get_slot_names") else ():
            for at, variable in variables:
                if (slot := node.value.get_slot(variable.value, name)) is not None:
                    path = f"{variable.path}{SLOT_MARK}{node.path}/{escape(name)}"
                    node.slots.append(Slot(at, name, number(slot, path)))


def serialize(nodes: Sequence[Node]) -> tuple[Any, dict[str, Any]]:
    """The TrackableObjectGraph, and the objects' tensors by key. A variable stands for its own."""
    graph, tensors = TrackableObjectGraph(), {}
    for node in nodes:
        proto = graph.nodes.add()
        for name, number in node.children.items():
            proto.children.add(node_id=number, local_name=name)
        for slot in node.slots:
            proto.slot_variables.add(**slot._asdict())
        if tracking.has_own_tensors(node.value):
            tensors.update(_add_attributes(node, proto))
    with_values = leading_to(graph, (at for at, x in enumerate(graph.nodes) if x.attributes))
    for number, proto in enumerate(graph.nodes):
        proto.has_checkpoint_values.value = number in with_values
    return graph, tensors


def _add_attributes(node: Node, proto: Any) -> dict[str, Any]:
    own, start = node.value._serialize_to_tensors(), f"{node.path}/.ATTRIBUTES/"
    joint_name = node.value._LEGACY_SAVEABLE_NAME
    full_name = node.value._shared_name if isinstance(node.value, Variable) else ""
    # As in TensorFlow, a name is escaped for its attribute, and again for its key.
    for name in map(escape, [joint_name] if joint_name else own):
        proto.attributes.add(name=name, full_name=full_name, checkpoint_key=start + escape(name))
    return {start + escape(escape(joint_name + name)): tensor for name, tensor in own.items()}


def leading_to(graph: Any, targets: Iterable[int]) -> set[int]:
    """The numbers of the nodes from which one of `targets` can be reached."""
    parents = defaultdict(list)
    for number, node in enumerate(graph.nodes):
        for child in node.children:
            parents[child.node_id].append(number)
        for slot in node.slot_variables:
            parents[slot.slot_variable_node_id] += [number, slot.original_variable_node_id]
    found: set[int] = set()
    pending = list(targets)
    while pending:
        if (number := pending.pop()) not in found:
            found.add(number)
            pending += parents[number]
    return found


def save(prefix: Any, graph: Any, tensors: Mapping[str, Any]) -> Any:
    """Writes what `serialize` gave as a checkpoint. In a graph, gives the op that does."""
    everything = {**tensors, GRAPH_KEY: np.array(graph.SerializeToString(), object)}
    return saveables.save_tensors(prefix, [(key, "", x) for key, x in everything.items()])


def read(reader: Reader) -> Any:
    """A checkpoint's TrackableObjectGraph, or None if its variables were saved by name."""
    if GRAPH_KEY not in reader.tensors:
        return None
    with reader, decoding(*reader.tensors[GRAPH_KEY].origin):
        if not isinstance(data := reader.read(GRAPH_KEY).item(), bytes):
            raise ValueError("its object graph is not a string")
        graph = TrackableObjectGraph.FromString(data)
        if not all(0 <= number < len(graph.nodes) for number in _references(graph)):
            raise ValueError("its object graph refers to a node that it does not have")
    return graph


def _references(graph: Any) -> Iterable[int]:
    yield 0
    for node in graph.nodes:
        yield from (child.node_id for child in node.children)
        for slot in node.slot_variables:
            yield from (slot.original_variable_node_id, slot.slot_variable_node_id)
