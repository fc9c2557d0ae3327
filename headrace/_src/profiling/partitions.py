"""The part of a graph that one step runs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from headrace._src.core import devices
from headrace._src.graph.graph import Graph
from headrace._src.graph.operation import Operation
from headrace._src.graph.tensor import Tensor
from headrace._src.saving.graph_edits import extract_sub_graph


def partition_graph(
    graph: Graph, fed: Sequence[Tensor], fetched: Sequence[Tensor | Operation]
) -> Any:
    """The nodes that `fetched` need, on their device, with a placeholder for each that is fed."""
    whole = graph.as_graph_def()
    stand_ins = {}
    for position, tensor in enumerate(fed):
        name = f"_arg_{tensor.op.name}_{tensor.value_index}_{position}"
        stand_ins[tensor.name] = stand_ins[tensor.name.removesuffix(":0")] = name
        node = whole.node.add(name=name, op="Placeholder")
        node.attr["dtype"].type = tensor.dtype.as_datatype_enum
    for node in whole.node:
        node.input[:] = [stand_ins.get(name, name) for name in node.input]
        node.device = devices.LOCAL_CPU
    ends = [stand_ins.get(x.name, x.op.name) if isinstance(x, Tensor) else x.name for x in fetched]
    return extract_sub_graph(whole, ends)
