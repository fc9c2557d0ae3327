"""`convert_variables_to_constants`: a GraphDef in which variables' values replace their handles."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from headrace._src.core import dtypes
from headrace._src.formats import op_signatures, tensors
from headrace._src.formats.framework import FunctionDef
from headrace._src.frontend.session import Session
from headrace._src.saving import graph_edits
from headrace._src.saving.graph_edits import node_of

_VARIABLES = ("Variable", "VariableV2", "VarHandleOp")
_ROUTING = ("Identity", "Enter", "Switch", "Merge", "NextIteration", "Exit")
_VALUE_TYPES = {
    "ReadVariableOp": "Identity",
    "ResourceGatherNd": "GatherNd",
    "ResourceGather": "GatherV2",
    "VariableShape": "Shape",
}
_CALLS = {
    **dict.fromkeys(["PartitionedCall", "StatefulPartitionedCall"], ("Tin", 0)),
    **dict.fromkeys(["If", "StatelessIf", "Case", "StatelessCase"], ("Tin", 1)),
    **dict.fromkeys(["While", "StatelessWhile"], ("T", 0)),
    "IdentityN": ("T", 0),
}
"""The attribute that lists the arguments' dtypes, and how many inputs come before those."""

Place = tuple[str, int]
"""A node's name and one of its outputs."""


def convert_variables_to_constants(
    sess: Session,
    input_graph_def: Any,
    output_node_names: Sequence[str],
    variable_names_whitelist: Iterable[str] | None = None,
    variable_names_blacklist: Iterable[str] | None = None,
) -> Any:
    """What some outputs need of a graph, with `sess`'s values in place of its variables."""
    graph_def = graph_edits.extract_sub_graph(input_graph_def, output_node_names)
    names = {node.name for node in graph_def.node if node.op in _VARIABLES}
    names &= names if variable_names_whitelist is None else set(variable_names_whitelist)
    names -= set(variable_names_blacklist or ())
    frozen = [node for node in graph_def.node if node.name in names]
    values = sess.run([sess.graph.get_tensor_by_name(f"{node.name}:0") for node in frozen])
    freeze(graph_def, {node.name: value for node, value in zip(frozen, values, strict=True)})
    return graph_edits.extract_sub_graph(graph_def, output_node_names)


def freeze(graph_def: Any, values: Mapping[str, Any]) -> None:
    """Makes constants of the variables that `values` names, and has their users take those."""
    places: dict[Place, int] = {}
    for node in (node for node in graph_def.node if node.name in values):
        dtype = node.attr["dtype"].type
        places[node.name, 0] = dtype
        graph_edits.make_constant(
            node, np.asarray(values[node.name], tensors.to_dtype(dtype).numpy)
        )
    _Freezer(graph_def.library).retype(graph_def.node, places, in_function=False)
    for node in graph_def.node:
        node.attr.pop("_class", None)


def _place(reference: str) -> Place:
    """In a function, the nodes that pass handles on have only one port, but for Switch."""
    last = reference.rpartition(":")[2]
    return node_of(reference), int(last) if ":" in reference and last.isdigit() else 0


class _Freezer:
    def __init__(self, library: Any) -> None:
        self._library = library
        self._copies: dict[Any, tuple[str, dict[int, int]]] = {}

    def retype(self, nodes: Any, places: dict[Place, int], in_function: bool) -> None:
        """Rewrites the users of `places`, which were variables, and adds what passes them on."""
        users = defaultdict(list)
        for node in nodes:
            for reference in node.input:
                users[_place(reference)].append(node)
        calls: dict[str, Any] = {}
        pending, seen = list(places), set()
        while pending or calls:
            count = len(places)
            if pending:
                for node in users[pending.pop()]:
                    if node.op in _CALLS:
                        calls[node.name] = node
                    elif node.name not in seen:
                        seen.add(node.name)
                        self._node(nodes, node, places, in_function)
            else:
                self._call(calls.pop(next(iter(calls))), places)
            pending += itertools.islice(reversed(places), len(places) - count)

    def _node(self, nodes: Any, node: Any, places: dict[Place, int], in_function: bool) -> None:
        dtype = places.get(_place(node.input[0]))
        if dtype is None or node.input[0].startswith("^"):
            return
        if node.op.removeprefix("Ref") in _ROUTING:
            if node.op.startswith("Ref") or node.attr["T"].type == dtypes.resource.as_datatype_enum:
                node.op, node.attr["T"].type = node.op.removeprefix("Ref"), dtype
                node.attr.pop("_output_shapes", None)
                places.update({(node.name, n): dtype for n in range(1 + (node.op == "Switch"))})
        elif node.op in _VALUE_TYPES:
            self._read(nodes, node, dtype, in_function)
        elif node.op in ("VarIsInitializedOp", "IsVariableInitialized"):
            node.input[0] = f"^{node_of(node.input[0])}"
            graph_edits.make_constant(node, np.array(True))
        elif _needs_variable(node):
            raise ValueError(
                f"The outputs need {node.name!r}, whose {node.op} would change a constant. "
                "Freeze a graph for inference, or leave that variable out."
            )

    def _read(self, nodes: Any, node: Any, dtype: int, in_function: bool) -> None:
        old, node.op = node.op, _VALUE_TYPES[node.op]
        for key in ("dtype", "validate_indices"):
            node.attr.pop(key, None)
        node.attr["Tparams" if "Gather" in old else "T"].type = dtype
        if old == "ResourceGather":
            axis = nodes.add(name=f"{node.name}/frozen_axis")
            batch_dims = node.attr["batch_dims"].i if "batch_dims" in node.attr else 0
            graph_edits.make_constant(axis, np.array(batch_dims, np.int32))
            if not in_function:  # It has to be in the same loop.
                axis.input.append(f"^{node_of(node.input[1])}")
            node.input.insert(2, axis.name + ":output:0" * in_function)
            node.attr["Taxis"].type = dtypes.int32.as_datatype_enum

    def _call(self, node: Any, places: dict[Place, int]) -> None:
        types_key, skipped = _CALLS[node.op]
        types, resource = node.attr[types_key].list.type, dtypes.resource.as_datatype_enum
        found = {n: places.get(_place(node.input[skipped + n])) for n in range(len(types))}
        given = {n: dtype for n, dtype in found.items() if dtype and types[n] == resource}
        passed = given
        for value in node.attr.values():
            for function in [value.func] if value.HasField("func") else value.list.func:
                function.name, results = self._function(function.name, given)
                passed = results if types_key == "Tin" else given
        for position, dtype in given.items():
            types[position] = dtype
        for position, dtype in passed.items():
            places[node.name, position] = dtype
            node.attr["Tout" if types_key == "Tin" else "T"].list.type[position] = dtype
            if "output_shapes" in node.attr and node.attr["output_shapes"].list.shape:
                node.attr["output_shapes"].list.shape[position].CopyFrom(tensors.shape_proto(None))
        for key in ("_output_shapes", "_read_only_resource_inputs"):
            node.attr.pop(key, None)

    def _function(self, name: str, given: Mapping[int, int]) -> tuple[str, dict[int, int]]:
        """A copy of a function that takes values at some arguments, and which results are those."""
        key = name, *given.items()
        if given and key not in self._copies:
            function = FunctionDef()
            function.CopyFrom(next(x for x in self._library.function if x.signature.name == name))
            function.signature.name = f"{name}_frozen_{len(self._library.function)}"
            self._copies[key] = function.signature.name, {}  # In case it calls itself.
            self._copies[key][1].update(self._retype_function(function, given))
            self._library.function.append(function)
        return self._copies.get(key, (name, {}))

    def _retype_function(self, function: Any, given: Mapping[int, int]) -> dict[int, int]:
        signature, places = function.signature, {}
        function.attr.pop("_input_shapes", None)
        for position, dtype in given.items():
            argument = signature.input_arg[position]
            argument.type = places[argument.name, 0] = dtype
            argument.ClearField("handle_data")
            function.arg_attr.pop(position, None)
            function.resource_arg_unique_id.pop(position, None)
        reads = {x.name for x in function.node_def if x.op == "ReadVariableOp"}
        self.retype(function.node_def, places, in_function=True)
        _rename_ports(function, {x.name for x in function.node_def if x.op == "Identity"} & reads)
        results = {}
        for position, output in enumerate(signature.output_arg):
            if dtype := places.get(_place(function.ret[output.name]), 0):
                output.type = results[position] = dtype
                output.ClearField("handle_data")
        return results


def _rename_ports(function: Any, reads: set[str]) -> None:
    """A read's output is called "value", and that of the Identity in its place "output"."""

    def renamed(reference: str) -> str:
        is_read = node_of(reference) in reads and ":" in reference
        return f"{node_of(reference)}:output:0" if is_read else reference

    for node in function.node_def:
        node.input[:] = list(map(renamed, node.input))
    for key, reference in list(function.ret.items()):
        function.ret[key] = renamed(reference)


def _needs_variable(node: Any) -> bool:
    signature = op_signatures.find(node.op)
    first = signature.inputs[0] if signature else None
    return first is not None and (first.is_ref or first.type == "resource")
