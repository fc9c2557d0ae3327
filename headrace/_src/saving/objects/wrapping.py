"""`wrap_function`, which traces TF1 code, and `prune`, which makes a function of a graph's part."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from typing import Any

from headrace._src.core import nest
from headrace._src.formats.meta_graph import TensorInfo
from headrace._src.frontend import function_arguments, variable_creation
from headrace._src.frontend.concrete_function import Call, ConcreteFunction
from headrace._src.frontend.function_calls import TracedGraph
from headrace._src.graph.graph import Graph
from headrace._src.graph.operation import Operation
from headrace._src.graph.scopes import GraphKeys
from headrace._src.graph.tensor import Tensor
from headrace._src.saving.objects import excerpts, structures
from headrace._src.saving.objects.functions import FlatFunction, Keywords
from headrace._src.saving.objects.parameters import Parameters
from headrace._src.saving.saved_models import tensor_info


class Pruner:
    """Makes functions from one graph."""

    def __init__(self, graph: Graph, outside: excerpts.Outside) -> None:
        self._graph, self._outside = graph, outside

    def prune(
        self,
        feeds: Any,
        fetches: Any,
        name: str | None = None,
        input_signature: Call | None = None,
        are_keyword_args_also_positional: bool = False,
    ) -> ConcreteFunction:
        """A function from `feeds` to `fetches`: nests of tensors, or of their names.

        It takes an argument for each feed, and gives None for each fetch that is an op.
        """
        function = self.deferred(feeds, fetches, name, input_signature)
        if are_keyword_args_also_positional and function._keywords:
            function._keywords = Keywords(function._keywords.names, len(function._keywords.names))
        function.graph  # noqa: B018  A missing feed is an error now, and not at the first call.
        return function

    def deferred(
        self, feeds: Any, fetches: Any, name: str | None = None, inputs: Call | None = None
    ) -> FlatFunction:
        """The same, but built when it is first used."""
        given = [self._element(x, False) for x in nest.flatten(feeds)]
        fed = nest.flatten(given, expand_composites=True)
        found = nest.map_structure(lambda x: self._element(x, True), fetches)
        parts = nest.flatten(found, expand_composites=True)
        results = [x for x in parts if isinstance(x, Tensor)]
        targets = [x for x in parts if isinstance(x, Operation)]

        def body(arguments: Sequence[Tensor]) -> list[Tensor]:
            pairs = dict(zip(fed, arguments, strict=True))
            return excerpts.copy(pairs, results, targets, self._outside)

        inputs = inputs or ([_spec(x) for x in given], {})
        inputs = inputs[0] or (), inputs[1] or {}
        if [x.dtype for x in structures.component_specs(inputs)] != [x.dtype for x in fed]:
            raise ValueError(f"The input_signature {inputs} does not describe the feeds {fed}.")
        names = [x.op.name for x in fed] if inputs[0] else sorted(inputs[1])
        keywords = Keywords(names, len(names) if inputs[0] or len(names) == 1 else 0)
        outputs = nest.map_structure(_spec, found)
        parameters = Parameters(keyword_only=sorted(inputs[1]))
        return _Pruned(name or "pruned", inputs, outputs, body, parameters, keywords)

    def _element(self, value: Any, allow_operation: bool) -> Any:
        if isinstance(value, TensorInfo):
            return tensor_info.described(value, self._graph.as_graph_element)
        if nest.is_composite(value) or (value is None and allow_operation):
            return value
        if hasattr(value, "handle") and isinstance(self._graph, TracedGraph):
            with self._graph.as_default():
                return value.read_value()
        return self._graph.as_graph_element(value, allow_operation=allow_operation)


def _spec(element: Any) -> Any:
    if isinstance(element, Operation):
        return None
    return structures.spec_of(element, element.op.name if isinstance(element, Tensor) else None)


class _Prunable:
    graph: Any

    @property
    def prune(self) -> Callable[..., ConcreteFunction]:
        """Makes a function of a part of this one's graph: `prune(feeds, fetches)`."""
        return Pruner(self.graph, self._captured_for).prune

    def _captured_for(self, op: Operation) -> Tensor | None:
        return next((outside for outside, inside in self.graph.captures if inside.op is op), None)


class _Pruned(_Prunable, FlatFunction):
    pass


class WrappedFunction(_Prunable, ConcreteFunction):
    """What `wrap_function` makes. Its graph's collections keep its variables alive."""


def wrap_function(
    fn: Callable[..., Any], signature: Sequence[Any], name: str | None = None
) -> WrappedFunction:
    """Traces TF1 code once, with an argument for each TensorSpec or value in `signature`.

    It may make variables, which are initialised at once. As in a Session, a call runs only the ops
    that its results need.
    """
    graph = TracedGraph(name or "wrapped_function")
    graph.ordered, graph._collections = False, {}

    def create(next_creator: Callable[..., Any], **kwargs: Any) -> Any:
        variable = next_creator(**kwargs)
        keys = [*(kwargs.get("collections") or [GraphKeys.GLOBAL_VARIABLES])]
        graph.add_to_collections(
            keys + [GraphKeys.TRAINABLE_VARIABLES] * variable.trainable, variable
        )
        return variable

    parameters = inspect.signature(fn)
    arguments = parameters.bind(*signature)
    arguments.apply_defaults()
    key, _ = function_arguments.describe(arguments.arguments)
    with variable_creation.variable_creator_scope(create):
        return WrappedFunction(graph, fn, parameters, arguments.arguments, key, None)
