"""A whole graph as a GraphDef, and one op as a NodeDef."""

from __future__ import annotations

import copy
from collections.abc import Iterable
from typing import Any
from weakref import WeakKeyDictionary

from headrace._src.formats import attr_values, framework
from headrace._src.graph.function_graph import FunctionGraph
from headrace._src.graph.graph import Graph
from headrace._src.graph.operation import Operation, variable_behind
from headrace._src.graph.tensor import Tensor
from headrace._src.saving import graph_edits, translation
from headrace._src.saving.exporting import sizes
from headrace._src.saving.exporting.sink import Ref, Sink
from headrace._src.saving.exporting.writer import Writer

_finalized: WeakKeyDictionary[Graph, tuple[tuple[int, ...], Any]] = WeakKeyDictionary()
"""The last export of each. A monitored session writes its graph again with every checkpoint."""


def versions() -> Any:
    return framework.VersionDef(producer=framework.GRAPH_VERSION)


def new_writer(result: Any, taken: Iterable[str]) -> Writer:
    """A writer into the GraphDef `result`. Call `finish` when it is done."""
    translation.load_all()
    return Writer(Sink(result.node, {}, False, taken))


def finish(result: Any, writer: Writer) -> None:
    result.versions.CopyFrom(versions())
    result.library.function.extend(writer.sink.functions.values())


def graph_def(graph: Graph, from_version: int = 0, add_shapes: bool = False) -> Any:
    if not graph.finalized:
        return _export(graph, from_version, add_shapes)
    key, kept = (graph.version, from_version, add_shapes), _finalized.get(graph)
    if kept is None or kept[0] != key:
        kept = _finalized[graph] = key, _export(graph, from_version, add_shapes)
    return copy.deepcopy(kept[1])


def _export(graph: Graph, from_version: int, add_shapes: bool) -> Any:
    if not from_version and (reason := sizes.why_too_large(graph)):
        raise ValueError(reason)
    result, ops = framework.GraphDef(), graph.get_operations()
    writer = new_writer(result, (op.name for op in ops))
    writer.adds_shapes = add_shapes
    _take_as_written(writer, ops[:from_version])
    for op in ops[from_version:]:
        _write(writer, op)
    finish(result, writer)
    if isinstance(graph, FunctionGraph):
        _fill_in_captures(result, graph)
    return result


def _fill_in_captures(result: Any, graph: FunctionGraph) -> None:
    """The constants that a function captured are part of its GraphDef, and need no feeding."""
    values = {inside.op.name: outside.spec.constant for outside, inside in graph.captures}
    for node in result.node:
        if (value := values.get(node.name)) is not None:
            graph_edits.make_constant(node, value)


def _write(writer: Writer, op: Operation) -> None:
    """Only a whole graph says what is colocated, since a part may lack the ops that that names."""
    start = len(writer.sink.nodes)
    writer.write(op, op.name)
    for node in writer.sink.nodes[start:] if op.colocated_with else ():
        node.attr["_class"].list.s[:] = op.colocation_groups()


def _take_as_written(writer: Writer, ops: Iterable[Operation]) -> None:
    for op in ops:
        writer.names[op] = op.name
        writer.refs.update((tensor, _ref(tensor)) for tensor in op.outputs)


def _ref(tensor: Tensor) -> Ref:
    return Ref(tensor.op.name, tensor.name.removesuffix(":0"), tensor.dtype)


def node_def(op: Operation) -> Any:
    result = framework.GraphDef()
    writer = new_writer(result, [op.name])
    variables = filter(None, map(variable_behind, op.inputs))
    _take_as_written(writer, [*(x.op for x in op.inputs), *op.control_inputs, *variables])
    _write(writer, op)
    return result.node[-1]


def stored_attr(op: Operation, name: str) -> Any:
    """An attribute that only the op's node has, as `Operation.get_attr` gives it."""
    attrs = node_def(op).attr if hasattr(op, "graph") else {}
    if name not in attrs:
        raise ValueError(f"Operation {op.name!r} has no attribute named {name!r}.")
    field = attrs[name].WhichOneof("value")
    if field in ("s", "shape", "tensor"):
        return getattr(attrs[name], field)
    if field == "list" and attrs[name].list.s:
        return list(attrs[name].list.s)
    value = attr_values.decode(attrs[name])
    return list(value) if isinstance(value, tuple) else value
