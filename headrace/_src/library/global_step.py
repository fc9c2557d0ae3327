"""The variable that counts a graph's training steps."""

from __future__ import annotations

from typing import Any

from headrace._src.core import dtypes
from headrace._src.frontend.variable_options import VariableAggregation
from headrace._src.frontend.variables import Variable
from headrace._src.graph.building import graph_of
from headrace._src.graph.default_graph import get_default_graph
from headrace._src.graph.graph import Graph
from headrace._src.graph.scopes import GraphKeys
from headrace._src.graph.tensor import Tensor
from headrace._src.library.initializers import Zeros
from headrace._src.library.shared_variables import get_variable


def global_step(sess: Any, global_step_tensor: Any) -> int:
    """The value of the global step in a session."""
    return int(sess.run(global_step_tensor))


def get_global_step(graph: Graph | None = None) -> Any:
    """The one item of the GLOBAL_STEP collection, or else the one named "global_step", or None."""
    graph = graph or get_default_graph()
    found = graph.get_collection(GraphKeys.GLOBAL_STEP) or _named_global_step(graph)
    if len(found) != 1:
        return None
    assert_global_step(found[0])
    return found[0]


def _named_global_step(graph: Graph) -> list[Any]:
    if variables := graph.get_collection(GraphKeys.GLOBAL_VARIABLES, "global_step:0"):
        return variables
    try:
        return [graph.get_tensor_by_name("global_step:0")]
    except KeyError:
        return []


def create_global_step(graph: Graph | None = None) -> Variable:
    """Adds the global step, an int64 scalar that starts at 0."""
    graph = graph or graph_of()
    if get_global_step(graph) is not None:
        raise ValueError("The graph already has a global step.")
    with graph.as_default():
        return get_variable(
            "global_step",
            shape=[],
            dtype=dtypes.int64,
            initializer=Zeros(),
            trainable=False,
            aggregation=VariableAggregation.ONLY_FIRST_REPLICA,
            collections=[GraphKeys.GLOBAL_VARIABLES, GraphKeys.GLOBAL_STEP],
        )


def get_or_create_global_step(graph: Graph | None = None) -> Any:
    """The global step, which is added if the graph has none."""
    found = get_global_step(graph)
    return create_global_step(graph) if found is None else found


def assert_global_step(global_step_tensor: Any) -> None:
    """Raises TypeError unless this is an integer scalar."""
    step = global_step_tensor
    is_integer = isinstance(step, (Variable, Tensor)) and step.dtype.is_integer
    if not is_integer or step.shape.rank not in (0, None):
        raise TypeError(f"The global step must be an integer scalar, but is {step!r}.")
