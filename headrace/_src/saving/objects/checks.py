"""What must hold of a SavedObjectGraph before anything is made from it. Faults are ValueErrors."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

from headrace._src.saving.objects.restored import DICT, LIST, TUPLE

MAX_NESTING = 100
"""How deep lists, tuples and dicts may be in each other."""
MAX_GAPS = 1 << 22
"""How many items of all its lists a model may have left out, which load as None."""

FUNCTIONS = ("function", "bare_concrete_function")
_CAPTURABLE = ("variable", "asset", "constant", "resource", "captured_tensor")


def check(meta: Any) -> None:
    graph = meta.object_graph_def
    if not graph.nodes:
        raise ValueError("it has no root")
    for node in graph.nodes:
        _check_node(meta, node)
    for function in graph.concrete_functions.values():
        for number in function.bound_inputs:
            _check_reference(graph, number, _CAPTURABLE)
    _check_constants(meta)
    _check_lists(graph)
    _check_nesting(graph)


def trace_names(node: Any) -> list[str]:
    if node.HasField("bare_concrete_function"):
        return [node.bare_concrete_function.concrete_function_name]
    return list(node.function.concrete_functions)


def index_of(name: str) -> int | None:
    """The position that a list's child has. A named tuple also has its children by field."""
    return int(name[:20]) if name.isascii() and name.isdecimal() else None


def _check_reference(graph: Any, number: int, kinds: Collection[str] = ()) -> None:
    if not 0 <= number < len(graph.nodes):
        raise ValueError(f"it refers to node {number}, but has {len(graph.nodes)} nodes")
    if kinds and graph.nodes[number].WhichOneof("kind") not in kinds:
        raise ValueError(f"node {number} is used as a {' or '.join(kinds)}, and is not one")


def _check_node(meta: Any, node: Any) -> None:
    graph = meta.object_graph_def
    for child in node.children:
        _check_reference(graph, child.node_id)
    for slot in node.slot_variables:
        _check_reference(graph, slot.original_variable_node_id)
        _check_reference(graph, slot.slot_variable_node_id)
    for saveable in node.saveable_objects.values():
        _check_reference(graph, saveable.save_function, FUNCTIONS)
        _check_reference(graph, saveable.restore_function, FUNCTIONS)
    for name in trace_names(node):
        if name not in graph.concrete_functions:
            raise ValueError(f"it does not describe the function {name!r}")
    index = node.asset.asset_file_def_index
    if node.HasField("asset") and not 0 <= index < len(meta.asset_file_def):
        raise ValueError(f"it refers to asset {index}, but has {len(meta.asset_file_def)} assets")


def _check_constants(meta: Any) -> None:
    needed = {x.constant.operation for x in meta.object_graph_def.nodes if x.HasField("constant")}
    if missing := needed - {x.name for x in meta.graph_def.node if x.op == "Const"}:
        raise ValueError(f"it lacks the constant {min(missing)!r}")


def _check_lists(graph: Any) -> None:
    lists = [node for node in graph.nodes if node.user_object.identifier in (LIST, TUPLE)]
    lengths = (max((index_of(x.local_name) or 0 for x in n.children), default=0) for n in lists)
    if sum(lengths) > MAX_GAPS + sum(len(node.children) for node in lists):
        raise ValueError(f"its lists leave out more than {MAX_GAPS:,} items")


def _check_nesting(graph: Any) -> None:
    inside = {
        number: {child.node_id for child in node.children}
        for number, node in enumerate(graph.nodes)
        if node.user_object.identifier in (LIST, TUPLE, DICT)
    }
    level = set(inside)
    for _ in range(MAX_NESTING):
        level = {child for number in level for child in inside[number] if child in inside}
    if level:
        raise ValueError(f"its lists and dicts are nested more than {MAX_NESTING} deep")
