"""An op that TensorFlow lacks, as a small graph of ops that it has."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from headrace._src.graph import recording, signatures
from headrace._src.graph.building import apply, convert
from headrace._src.graph.graph import Graph
from headrace._src.graph.operation import Operation
from headrace._src.graph.registry import OPS
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import resources, variables
from headrace._src.saving import translation

_RESOURCE_TYPES = {
    "Assign": "AssignVariableOp",
    "AssignAdd": "AssignAddVariableOp",
    "AssignSub": "AssignSubVariableOp",
    "IsVariableInitialized": "VarIsInitializedOp",
}


class Lowered(NamedTuple):
    parameters: list[Tensor]
    """What stands for each of the op's inputs."""
    ops: list[Operation]
    results: list[Tensor]


def lower(op: Operation, handles: list[bool]) -> Lowered | None:
    """`handles` says which inputs are resource variables in the file."""
    writers = translation.WRITERS.get(op.type, [])
    if any(handles) and (resource_form := _resource_form(op)):
        writers = [resource_form]
    for writer in writers:
        graph = Graph()
        with graph.as_default(), recording.paused():
            arguments = op.definition.arguments_for(len(op.inputs))
            rows = zip(op.inputs, arguments, handles, strict=True)
            parameters = [_parameter(graph, x, a.is_variable, handle) for x, a, handle in rows]
            names, takes_any = translation.named_parameters(writer, len(op.definition.arguments))
            attrs = {key: x for key, x in op.attrs.items() if takes_any or key in names}
            result = writer(*signatures.regroup(op.definition, parameters), **attrs)
            if result is not NotImplemented:
                results = list(map(convert, translation.as_list(result)))
                return Lowered(parameters, graph.ops_since(len(parameters)), results)
    return None


def _parameter(graph: Graph, tensor: Tensor, is_variable: bool, is_handle: bool) -> Tensor:
    content = tensor.spec.held or tensor.spec
    attrs: dict[str, Any] = {"dtype": content.dtype, "shape": content.shape}
    if is_variable:
        return apply(variables.VARIABLE_HANDLE if is_handle else variables.VARIABLE, **attrs)
    name = graph.unique_name("input")
    return graph.add_op(name, OPS["Placeholder"], (), attrs, [tensor.spec]).outputs[0]


def _resource_form(op: Operation) -> Callable[..., Any] | None:
    """Inside a function, an op on a reference variable is given a handle."""
    definition = OPS.get(_RESOURCE_TYPES.get(op.type, f"Resource{op.type}"))
    if definition is None or op.inputs[0].spec == resources.HANDLE:
        return None

    def write(variable: Tensor, *inputs: Any, **attrs: Any) -> Any:
        result = apply(definition, variable, *inputs, **attrs)
        if not isinstance(result, Operation):
            return result
        with variable.graph.control_dependencies([result]):
            return variables.read(variable)

    return write
