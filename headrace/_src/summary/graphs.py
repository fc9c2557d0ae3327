"""Graphs, for TensorBoard's graph tab: written as they are, or caught as functions are called."""

from __future__ import annotations

from typing import Any

from headrace._src.formats.config import RunMetadata
from headrace._src.frontend import function_calls
from headrace._src.frontend.logs import get_logger
from headrace._src.graph.building import apply, convert
from headrace._src.graph.defaults import executing_eagerly
from headrace._src.graph.graph import Graph
from headrace._src.graph.tensor import Tensor
from headrace._src.ops.summaries import writing
from headrace._src.profiling import experimental as profiling
from headrace._src.summary import kinds, recording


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


class _Trace:
    def __init__(self, keeps_graphs: bool, profiles: bool) -> None:
        self.keeps_graphs, self.profiles = keeps_graphs, profiles
        self.called: dict[Graph, None] = {}

    def note(self, graph: Graph) -> None:
        self.called[graph] = None


_NEEDS_FOLDER = "A profile is written only if trace_on is given profiler=True and profiler_outdir."

_trace: _Trace | None = None


def _is_eager(what: str) -> bool:
    """TensorFlow only warns."""
    if not executing_eagerly():
        get_logger().warning("summary.%s does nothing in a tf.function or a tf.Graph.", what)
    return executing_eagerly()


def trace_on(graph: bool = True, profiler: bool = False, profiler_outdir: Any = None) -> None:
    """Starts to note which tf.functions are called, for `trace_export`, and perhaps to profile."""
    global _trace
    if not _is_eager("trace_on"):
        return
    if _trace is not None:
        get_logger().warning("A trace is already on.")
        return
    if profiler and profiler_outdir is None:
        get_logger().warning(_NEEDS_FOLDER)
    elif profiler:
        profiling.start(profiler_outdir)
    _trace = _Trace(graph, profiler and profiler_outdir is not None)
    function_calls.WATCHERS.append(_trace.note)


def trace_export(name: str, step: Any = None, profiler_outdir: Any = None) -> None:
    """Writes the graphs of the functions that were called since `trace_on`, and ends the trace."""
    if not _is_eager("trace_export"):
        return
    if _trace is None:
        raise ValueError("Call trace_on before trace_export.")
    if profiler_outdir is not None and not _trace.profiles:
        get_logger().warning(_NEEDS_FOLDER)
    if _trace.keeps_graphs:
        run = RunMetadata()
        for called in list(_trace.called):
            run.function_graphs.add(pre_optimization_graph=as_graph_def(called))
        metadata = kinds.plugin_metadata("graph_run_metadata_graph", content=b"1")
        with recording.summary_scope(name, "trace") as (tag, _):
            recording.write(tag, run.SerializeToString(), step, metadata)
    trace_off()


def trace_off() -> None:
    """Ends the trace, if one is on."""
    global _trace
    trace, _trace = _trace, None
    if trace is not None:
        function_calls.WATCHERS.remove(trace.note)
        if trace.profiles:
            profiling.stop()
