"""Whether a graph fits in a file. One that does not can still run, and save its variables."""

from __future__ import annotations

from weakref import WeakSet

from headrace._src.formats import message_files
from headrace._src.frontend.logs import get_logger
from headrace._src.graph.graph import Graph

_warned_of: WeakSet[Graph] = WeakSet()


def why_too_large(graph: Graph) -> str | None:
    values = {op.name: op.attrs["value"] for op in graph.get_operations() if op.type == "Const"}
    # One element that is repeated is stored once.
    sizes = {name: x.nbytes for name, x in values.items() if any(x.strides)}
    if (total := sum(sizes.values())) <= message_files.MAX_BYTES:
        return None
    largest = max(sizes, key=sizes.__getitem__)
    return (
        f"A GraphDef cannot be larger than 2 GiB, but this graph's constants take {total:,} bytes, "
        f"and {largest!r} takes the most. Keep large arrays in variables, or feed them."
    )


def is_left_out(graph: object) -> bool:
    """For a copy that goes beside a checkpoint or in a log, which is no reason to stop training."""
    if not isinstance(graph, Graph) or not (reason := why_too_large(graph)):
        return False
    if graph not in _warned_of:
        _warned_of.add(graph)
        get_logger().warning("Checkpoints and logs will not have the graph. %s", reason)
    return True
