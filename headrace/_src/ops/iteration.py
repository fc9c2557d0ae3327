"""A loop whose iterations are independent, and whose results are stacked."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from headrace._src.core import nest
from headrace._src.graph.building import convert, op_scope
from headrace._src.graph.function_graph import FunctionGraph
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import control, lists, sources


def stacked(count: Any, function: Callable[[Tensor], Any], name: str | None = None) -> Any:
    """The nest that `function(n)` gives, stacked for each `n` below `count`. Only in a graph.

    The results are kept as histories, so nothing need be known of them before they are traced.
    """
    with op_scope(name, "while", count) as scope:
        test, step = FunctionGraph(f"{scope}cond"), FunctionGraph(f"{scope}body")
        with test.as_default():
            more = test.add_argument(control.COUNTER) < count
        with step.as_default():
            position = step.add_argument(control.COUNTER)
            rows = nest.map_structure(_or_none(sources.identity), function(position))
            following = position + 1
        loop = control.make_while((test, [more]), (step, [following]), [0], scope)

        def stack(row: Tensor) -> Tensor:
            return lists.stack(control.history(loop, row), row.spec.shape, convert(count))

        return nest.map_structure(_or_none(stack), rows)


def _or_none(function: Callable[[Any], Tensor]) -> Callable[[Any], Tensor | None]:
    return lambda x: None if x is None else function(x)
