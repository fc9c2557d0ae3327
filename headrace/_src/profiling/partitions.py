"""What each device runs of one step, as GraphDefs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from headrace._src.core import devices
from headrace._src.graph.graph import Graph
from headrace._src.graph.operation import Operation
from headrace._src.graph.tensor import Tensor
from headrace._src.saving.graph_edits import extract_sub_graph, node_of


def partition_graphs(
    graph: Graph,
    fed: Sequence[Tensor],
    fetched: Sequence[Tensor | Operation],
    placed: Mapping[Operation, str],
) -> list[Any]:
    """A graph for each device, joined by a _Send and a _Recv for each tensor that crosses."""
    whole = _pruned(graph, fed, fetched)
    _assign_devices(whole, {op.name: device for op, device in list(placed.items())})
    homes = {node.name: node.device for node in whole.node}
    parts = {
        device: type(whole)(versions=whole.versions, library=whole.library)
        for device in sorted({*homes.values()} or [devices.LOCAL_CPU])
    }
    received: dict[tuple[str, str], str] = {}
    for node in whole.node:
        for position, name in enumerate(node.input):
            if (source := homes[node_of(name)]) != node.device:
                if (name, node.device) not in received:
                    label = f"{node_of(name)}/_{len(received)}"
                    received[name, node.device] = _add_pair(parts, name, label, source, node.device)
                node.input[position] = received[name, node.device]
        parts[node.device].node.append(node)
    return list(parts.values())


def _assign_devices(whole: Any, known: Mapping[str, str]) -> None:
    """A node that was not placed, such as a constant, goes with one that uses it."""
    nodes = {node.name: node for node in whole.node}
    pending = [node for node in whole.node if node.name in known]
    for node in whole.node:
        node.device = known.get(node.name, "")
    for node in pending:
        for source in (nodes[node_of(name)] for name in node.input):
            if not source.device:
                source.device = node.device
                pending.append(source)
    for node in whole.node:
        node.device = node.device or min(known.values(), default=devices.LOCAL_CPU)


def _add_pair(parts: Mapping[str, Any], name: str, label: str, source: str, target: str) -> str:
    """Gives the input that stands for `name` on `target`."""
    send = parts[source].node.add(name=f"{label}_send", op="_Send", input=[name], device=source)
    receive = parts[target].node.add(name=label, op="_Recv", device=target)
    attrs = {"tensor_name": label, "send_device": source, "recv_device": target}
    for node in (send, receive):
        for key, value in attrs.items():
            node.attr[key].s = value.encode()
    return f"^{label}" if name.startswith("^") else label


def _pruned(graph: Graph, fed: Sequence[Tensor], fetched: Sequence[Tensor | Operation]) -> Any:
    """The nodes that `fetched` need, with a placeholder for each tensor that is fed."""
    whole = graph.as_graph_def()
    stand_ins = {}
    for position, tensor in enumerate(fed):
        name = f"_arg_{tensor.op.name}_{tensor.value_index}_{position}"
        stand_ins[tensor.name] = stand_ins[tensor.name.removesuffix(":0")] = name
        node = whole.node.add(name=name, op="Placeholder")
        node.attr["dtype"].type = tensor.dtype.as_datatype_enum
    for node in whole.node:
        node.input[:] = [stand_ins.get(name, name) for name in node.input]
    ends = [stand_ins.get(x.name, x.op.name) if isinstance(x, Tensor) else x.name for x in fetched]
    return extract_sub_graph(whole, ends)
