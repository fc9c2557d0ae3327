"""`import_graph_def`."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

from headrace._src.core import text
from headrace._src.formats.framework import GRAPH_VERSION, GraphDef
from headrace._src.graph.building import convert
from headrace._src.graph.default_graph import get_default_graph
from headrace._src.graph.graph import Graph
from headrace._src.graph.operation import Operation
from headrace._src.graph.tensor import Tensor
from headrace._src.saving import translation
from headrace._src.saving.importing import frames
from headrace._src.saving.importing.builder import Builder
from headrace._src.saving.importing.library import Library
from headrace._src.saving.importing.nodes import Edge, Node


def import_graph_def(
    graph_def: Any,
    input_map: Mapping[Any, Any] | None = None,
    return_elements: Iterable[Any] | None = None,
    name: str | None = None,
    op_dict: Any = None,
    producer_op_list: Any = None,
) -> list[Any] | None:
    """Adds the nodes of `graph_def` to the default graph, under the name scope `name`.

    `input_map` has tensors to use in place of those that it names. Nodes that cannot run here are
    imported all the same, and a run that needs one is refused before it starts.
    """
    if not isinstance(input_map, (Mapping, type(None))):
        raise TypeError(f"input_map must be a dict, but is a {type(input_map).__name__}.")
    wanted = None if return_elements is None else list(map(text.as_text, return_elements))
    op_defs = producer_op_list.op if producer_op_list is not None else ()
    imported = Imported(as_message(graph_def, GraphDef), op_defs, input_map or {}, name)
    try:
        return None if wanted is None else list(map(imported.element, wanted))
    except KeyError as error:
        raise ValueError(f"Cannot return an element of the graph: {error.args[0]}") from None


def as_message(given: Any, message_class: Any) -> Any:
    """One of our messages, from one of the same type that may be another library's."""
    if isinstance(given, message_class):
        return given
    if getattr(getattr(given, "DESCRIPTOR", None), "name", "") != message_class.__name__:
        raise TypeError(f"Expected a {message_class.__name__}, but got a {type(given).__name__}.")
    return message_class.FromString(given.SerializeToString())


class Imported:
    """A GraphDef's nodes in the default graph."""

    def __init__(
        self,
        graph_def: Any,
        op_defs: Iterable[Any],
        input_map: Mapping[Any, Any],
        name: str | None,
        clear_devices: bool = False,
    ) -> None:
        _check_versions(graph_def.versions)
        self.graph: Graph = get_default_graph()
        library = Library(graph_def, op_defs)
        library.trusts_shapes = not input_map
        self._source = library.graph()
        for node in self._source.nodes if clear_devices else ():
            node.device = ""
        with self.graph.as_default():
            with self.graph.name_scope("import" if name is None else name) as prefix:
                self._builder = Builder(library, self._source, prefix)
                self._builder.names = self._reserve_names(prefix)
                self._builder.replaced = dict(self._replacement(*x) for x in input_map.items())
            try:
                self._builder.build_all()
            except RecursionError:
                raise frames.too_deep() from None
        for node, op_name in self._builder.names.items():
            if op_name not in self.graph._ops:
                self.graph._unbuilt[op_name] = partial(self._build_late, node)
            elif "_class" in node.attrs:
                self.graph._ops[op_name].colocate(self._colocated_with(node))

    def _colocated_with(self, node: Node) -> list[Operation]:
        """Nodes that have no op here, such as Switch nodes, are left out."""
        names = (
            x.decode(errors="replace").removeprefix("loc:@") for x in node.attrs["_class"].list.s
        )
        others = (self._source.nodes.by_name.get(name) for name in names if name != node.name)
        ops = (self.graph._ops.get(self._builder.names.get(x, "")) for x in others if x)
        return [op for op in ops if op is not None]

    def _reserve_names(self, prefix: str) -> dict[Node, str]:
        """Names that are free go first, so that no substitute for a taken one is among them."""
        nodes = [node for node in self._source.root.nodes if node.op != frames.LOOP]
        nodes.sort(key=lambda node: prefix + node.name in self.graph._ops)
        return {node: self.graph.reserve_name(prefix + node.name) for node in nodes}

    def _replacement(self, key: Any, value: Any) -> tuple[Edge, Tensor]:
        try:
            edge = self._source.nodes.edge(text.as_text(key))
        except LookupError as error:
            raise ValueError(f"Cannot map an input of the graph: {error.args[0]}.") from None
        if edge.node.passes is not None:
            raise ValueError(f"Cannot map {key!r}, which is part of a branch or a loop.")
        dtype = translation.dtype_or_variant(edge.node.output_types()[edge.output])
        is_variable = hasattr(value, "handle") and edge.node.op in ("VarHandleOp", "VariableV2")
        if is_variable and (edge.node.op == "VarHandleOp" or not value.handle.is_handle):
            value = value.handle
        tensor = convert(value, name="_inputs", hint=dtype)
        if tensor.dtype is not dtype and edge.node.signature is not None:
            raise ValueError(f"Cannot map {key!r}, which is {dtype.name}, to {tensor.dtype.name}.")
        return edge, tensor

    def _build_late(self, node: Node) -> None:
        with self.graph.as_default(), self.graph.control_dependencies(None):
            self._builder.build_by_name(node)

    def is_in_loop(self, name: str) -> bool:
        node = self._source.nodes.by_name.get(name.partition(":")[0])
        return node is not None and node not in self._builder.names

    def name_of(self, name: str) -> str:
        """The graph's name for a node or a tensor of the file."""
        node_name, colon, output = name.removeprefix("^").partition(":")
        node = self._source.nodes.by_name.get(node_name)
        if node is None or node not in self._builder.names:
            where = "is inside a loop" if node else "is not there"
            raise KeyError(f"{name!r} {where}.")
        if colon:
            try:
                self._source.nodes.edge(name.removeprefix("^"))
            except LookupError:
                raise KeyError(f"{name!r} is not an output of its node.") from None
        return self._builder.names[node] + colon + output

    def element(self, name: str) -> Tensor | Operation:
        """The op or the tensor that has this name in the file."""
        element = self.graph.as_graph_element(self.name_of(name))
        if not isinstance(element, Tensor):
            return element
        return self._builder.replaced.get(self._source.nodes.edge(name), element)


def _check_versions(versions: Any) -> None:
    if versions.min_consumer > GRAPH_VERSION or GRAPH_VERSION in versions.bad_consumers:
        raise ValueError(
            f"The graph needs a reader of version {versions.min_consumer} or later, "
            f"and headrace reads version {GRAPH_VERSION}."
        )
