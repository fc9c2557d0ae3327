"""Graphs, for TensorBoard's graph tab: written as they are, or caught as functions are called."""

from __future__ import annotations

from typing import Any

from headrace._src.graph.building import apply, convert
from headrace._src.graph.defaults import executing_eagerly
from headrace._src.graph.graph import Graph
from headrace._src.graph.tensor import Tensor
from headrace._src.ops.summaries import writing
from headrace._src.summary import recording


def as_graph_def(graph: Any) -> Any:
    if isinstance(graph, Graph):
        return graph.as_graph_def(add_shapes=True)
    if getattr(getattr(graph, "DESCRIPTOR", None), "name", None) != "GraphDef":
        raise TypeError(f"Expected a Graph or a GraphDef, but got a {type(graph).__name__}.")
    return graph


def graph(graph_data: Any) -> Tensor:
    """Writes a Graph or a GraphDef to the default writer. Says whether it did."""
    if not executing_eagerly():
        raise ValueError("summary.graph works only in eager mode.")
    writer = recording.defaults.writer
    if writer is None or not recording.should_record_summaries():
        return convert(False)
    apply(writing.WRITE_GRAPH, writer._handle, 0, as_graph_def(graph_data).SerializeToString())
    return convert(True)
