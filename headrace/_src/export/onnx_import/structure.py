"""An ONNX model as plain Python, in which no two values have the same name."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from headrace._src.core import shapes


@dataclass
class Node:
    type: str
    """The op's name, after its domain if that is not ONNX's own."""
    name: str
    inputs: list[str]
    """An optional input or output that is left out has an empty name."""
    outputs: list[str]
    attributes: dict[str, Any]
    opset: int
    schema: Any
    """What the onnx package knows of the op in this opset, or None."""
    proto: Any
    """Kept only for an op that ONNX defines by other ops."""

    @property
    def bodies(self) -> list[Graph]:
        return [value for value in self.attributes.values() if isinstance(value, Graph)]

    @property
    def reads(self) -> Iterator[str]:
        """Its inputs, and every name that its bodies use."""
        yield from self.inputs
        for body in self.bodies:
            yield from body.outputs
            for node in body.nodes:
                yield from node.reads

    def __str__(self) -> str:
        return f"the {self.type} node {self.name!r}"


@dataclass
class Graph:
    inputs: list[str]
    nodes: list[Node]
    outputs: list[str]

    def pruned(self, outputs: Sequence[str]) -> Graph:
        """The part that computes `outputs`."""
        needed, kept = set(outputs), []
        for node in reversed(self.nodes):
            if needed.intersection(filter(None, node.outputs)):
                kept.append(node)
                needed.update(node.reads)
        return Graph(self.inputs, kept[::-1], list(outputs))

    def all_nodes(self) -> Iterator[Node]:
        """The nodes at every depth, each after those of its bodies."""
        for node in self.nodes:
            for body in node.bodies:
                yield from body.all_nodes()
            yield node


class Declared(NamedTuple):
    """What the file says of a tensor."""

    element_type: int
    shape: shapes.Shape


@dataclass
class Model:
    graph: Graph = field(default_factory=lambda: Graph([], [], []))
    arrays: dict[str, np.ndarray] = field(default_factory=dict)
    """The initializers and the results of Constant nodes, of the graph and all bodies."""
    initializers: list[str] = field(default_factory=list)
    declared: dict[str, Declared] = field(default_factory=dict)
    names: dict[str, str] = field(default_factory=dict)
    """The unique name of each value outside the bodies, by its name in the file."""
    output_names: list[str] = field(default_factory=list)
    """As the file has them."""
