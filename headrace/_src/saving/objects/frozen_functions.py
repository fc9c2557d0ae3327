"""A concrete function in which the present values of its variables take their place."""

from __future__ import annotations

from typing import Any

from headrace._src.frontend.concrete_function import ConcreteFunction
from headrace._src.graph import recording
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import sources
from headrace._src.saving import freezing, graph_edits
from headrace._src.saving.exporting import graphs
from headrace._src.saving.importing.graphs import import_graph_def
from headrace._src.saving.objects.wrapping import wrap_function


def convert_variables_to_constants_v2(
    func: ConcreteFunction, lower_control_flow: bool = True, aggressive_inlining: bool = False
) -> ConcreteFunction:
    """A function that takes `func`'s tensors, gives a list, and has no variables.

    Calls are always inlined, and loops and branches are written as in any other graph.
    """
    if not isinstance(func, ConcreteFunction):
        raise TypeError(f"func must be a concrete function, but is {func!r}.")
    results = [_unwrapped(x) for x in func.outputs]
    effects = [op.name for op in func.graph.effects]
    arguments = [x.name for x in func.graph.arguments]
    graph_def, tables = _frozen_graph(func, [*(x.op.name for x in results), *effects])
    fetches: list[Tensor] = []

    def build() -> None:
        wanted = [*(x.name for x in results), *effects]
        found = import_graph_def(graph_def, tables, wanted, name="") or []
        fetches.extend(found[: len(results)])
        if effects and results:
            with fetches[0].graph.control_dependencies(found[len(results) :]):
                fetches[0] = sources.identity(fetches[0], "after_effects")

    return wrap_function(build, [], func.name).prune(arguments, fetches, func.name)


def convert_variables_to_constants_v2_as_graph(
    func: ConcreteFunction, lower_control_flow: bool = True, aggressive_inlining: bool = False
) -> tuple[ConcreteFunction, Any]:
    """The frozen function, and its GraphDef."""
    frozen = convert_variables_to_constants_v2(func, lower_control_flow, aggressive_inlining)
    return frozen, frozen.graph.as_graph_def()


def _unwrapped(result: Tensor) -> Tensor:
    """Leaves the names "Identity", "Identity_1" and so on for the new function's results."""
    return result.op.inputs[0] if result.op.type == "Identity" else result


def _frozen_graph(func: ConcreteFunction, needed: list[str]) -> tuple[Any, dict[str, Tensor]]:
    """The GraphDef, and the handles of the tables that it still has to be given."""
    kept = [*needed, *(x.op.name for x in func.inputs)]
    graph_def = graph_edits.extract_sub_graph(graphs.graph_def(func.graph), kept)
    values, tables = {}, {}
    for outside, inside in func.graph.captures:
        if (variable := recording.variable_of(outside)) is not None:
            values[inside.op.name] = variable.numpy()
        elif outside.is_handle:
            tables[inside.name] = outside
    freezing.freeze(graph_def, values)
    return graph_def, tables
