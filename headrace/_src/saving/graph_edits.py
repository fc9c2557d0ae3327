"""Functions from a GraphDef to a smaller one."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from headrace._src.core import dtypes
from headrace._src.core.tensor_shape import TensorShape
from headrace._src.formats import tensors
from headrace._src.formats.framework import GraphDef
from headrace._src.graph.graph import Graph
from headrace._src.saving.importing.graphs import as_message


def node_of(reference: str) -> str:
    """The name of the node in one of a node's inputs."""
    return reference.removeprefix("^").partition(":")[0]


def _colocated(node: Any) -> list[str]:
    groups = node.attr["_class"].list.s if "_class" in node.attr else ()
    return [group.decode().removeprefix("loc:@") for group in groups]


def with_nodes(graph_def: Any, nodes: Iterable[Any]) -> Any:
    return GraphDef(node=nodes, library=graph_def.library, versions=graph_def.versions)


def extract_sub_graph(graph_def: Any, dest_nodes: Sequence[str]) -> Any:
    """The nodes that those named in `dest_nodes` need."""
    graph_def = as_message(graph_def, GraphDef)
    if isinstance(dest_nodes, str):
        raise TypeError("dest_nodes must be a list of names, and not one name.")
    nodes = {node.name: node for node in graph_def.node}
    for name in dest_nodes:
        if name not in nodes:
            advice = " Give a node's name, with no colon." if node_of(name) in nodes else ""
            raise AssertionError(f"{name} is not in graph.{advice}")
    needed, pending = set(), list(dest_nodes)
    while pending:
        if (name := pending.pop()) not in needed and name in nodes:
            needed.add(name)
            pending += [*map(node_of, nodes[name].input), *_colocated(nodes[name])]
    return with_nodes(graph_def, (node for node in graph_def.node if node.name in needed))


def remove_training_nodes(input_graph: Any, protected_nodes: Iterable[str] | None = None) -> Any:
    """The graph without its CheckNumerics and those Identity nodes that order nothing."""
    graph_def, kept = as_message(input_graph, GraphDef), set(protected_nodes or ())
    for node in graph_def.node:
        kept.update(node_of(x) for x in node.input if x.startswith("^"))
        kept.update(_colocated(node))
        if any(x.startswith("^") for x in node.input):
            kept.add(node.name)
    spliced = {
        node.name: node.input[0]
        for node in graph_def.node
        if node.op in ("Identity", "CheckNumerics") and node.name not in kept and node.input
    }

    def source(reference: str) -> str:
        for _ in range(len(spliced)):
            if node_of(reference) not in spliced:
                break
            reference = spliced[node_of(reference)]
        return reference

    result = with_nodes(graph_def, (x for x in graph_def.node if x.name not in spliced))
    for node in result.node:
        node.input[:] = list(map(source, node.input))
    return result


def tensor_shape_from_node_def_name(graph: Graph, input_name: str) -> TensorShape:
    """The static shape of a tensor, which a node's name stands for as it does in a GraphDef."""
    return graph.get_tensor_by_name(input_name if ":" in input_name else f"{input_name}:0").shape


def make_constant(node: Any, value: np.ndarray) -> None:
    node.op = "Const"
    node.ClearField("attr")
    node.attr["dtype"].type = dtypes.as_dtype(value.dtype).as_datatype_enum
    tensors.to_proto(value, node.attr["value"].tensor)
