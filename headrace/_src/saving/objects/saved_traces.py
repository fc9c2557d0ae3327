"""The traces of a SavedModel, as functions that build their FunctionDefs when first used."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any

from headrace._src.core import errors, nest
from headrace._src.formats import message_files
from headrace._src.formats.framework import NameAttrList
from headrace._src.frontend.function_calls import TracedGraph
from headrace._src.graph.building import convert
from headrace._src.graph.default_graph import get_default_graph, outside_functions
from headrace._src.graph.operation import Operation, variable_behind
from headrace._src.graph.tensor import Tensor
from headrace._src.graph.type_specs import TensorSpec
from headrace._src.ops import lists
from headrace._src.saving import translation
from headrace._src.saving.importing import builder, frames
from headrace._src.saving.importing.library import Library
from headrace._src.saving.importing.nodes import BadGraphError
from headrace._src.saving.objects import structures
from headrace._src.saving.objects.functions import FlatFunction, Keywords
from headrace._src.saving.objects.parameters import Parameters

Find = Callable[[str], Tensor]


class SavedTraces:
    def __init__(self, meta: Any, path: str, captured: Callable[[int], Tensor]) -> None:
        """`captured` gives the tensor that stands for a node in a function."""
        self._meta, self._captured = meta, captured
        self._reading = partial(message_files.blaming, path, "has a bad function", BadGraphError)
        self._objects = meta.object_graph_def
        self._root = outside_functions()
        self._resources: dict[Any, Tensor] = {}

    @cached_property
    def _library(self) -> Library:
        graph_def = self._meta.graph_def
        library = Library(graph_def, self._meta.meta_info_def.stripped_op_list.op)
        for each in graph_def.library.registered_gradients:
            if each.gradient_func in self._objects.concrete_functions:
                gradient = partial(self._gradient, each.gradient_func)
                library.gradients[each.registered_op_type] = gradient
        return library

    def function(
        self, name: str, parameters: Parameters, keywords: Keywords | None = None
    ) -> FlatFunction:
        """Raises ValueError or TypeError if the file describes it wrongly."""
        saved = self._objects.concrete_functions[name]
        inputs = structures.decode(saved.canonicalized_input_signature)
        args, kwargs = inputs or (self._untyped_arguments(name), {})
        outputs = structures.decode(saved.output_signature)
        call, body = (tuple(args), dict(kwargs)), partial(self._results, name, outputs)
        return FlatFunction(short_name(name), call, outputs, body, parameters, keywords, self._root)

    def _results(
        self, name: str, outputs: Any, arguments: Sequence[Tensor], find: Find | None = None
    ) -> list[Tensor]:
        with self._reading():
            results = self._inline(name, arguments, find)
            if [x.dtype for x in results] != [x.dtype for x in structures.component_specs(outputs)]:
                raise BadGraphError(f"{name!r} does not give the results that its signature has.")
        return results

    def _untyped_arguments(self, name: str) -> list[TensorSpec]:
        """A function that was pruned from a TF1 graph may have only its FunctionDef's dtypes."""
        if name not in self._library.functions:
            raise ValueError(f"it lacks the function {name!r}")
        arguments = self._library.functions[name].signature.input_arg
        count = len(arguments) - len(self._objects.concrete_functions[name].bound_inputs)
        return [TensorSpec(None, translation.dtype_or_variant(x.type)) for x in arguments[:count]]

    def _inline(
        self, name: str, arguments: Sequence[Tensor], find: Find | None = None
    ) -> list[Tensor]:
        graph: Any = get_default_graph()
        numbers = self._objects.concrete_functions[name].bound_inputs
        bound = [self._bound(number, find) for number in numbers]
        inputs = [graph.capture(x) if graph.building_function else x for x in (*arguments, *bound)]
        library = self._library
        library.renew_allowance()
        # Saving a model again makes its tables anew, in the graph that is written.
        library.resources = self._resources if outside_functions() is self._root else {}
        try:
            results, effects = builder.inline(library, NameAttrList(name=name), inputs)
        except RecursionError:
            raise frames.too_deep() from None
        if graph.building_function:
            graph.effects += filter(None, map(graph._awaited, effects))
        return results

    def _bound(self, number: int, find: Find | None) -> Tensor:
        node = self._objects.nodes[number]
        if not node.HasField("captured_tensor"):
            return self._captured(number)
        name = node.captured_tensor.name
        if find is None:
            raise BadGraphError(f"A saved function uses {name!r}, which is inside another.")
        try:
            return find(name)
        except LookupError:  # A FunctionDef spells its arguments' names more plainly.
            return find(re.sub(r"\W", "_", name.removesuffix(":0").lower()))

    def _gradient(self, name: str, find: Find, op: Operation, *grads: Any) -> list[Any]:
        pairs = zip(op.outputs, grads, strict=True)
        given = [lists.zeros_like(x) if grad is None else convert(grad) for x, grad in pairs]
        outputs = structures.decode(self._objects.concrete_functions[name].output_signature)
        return nest.flatten(
            structures.assembled(outputs, self._results(name, outputs, given, find))
        )

    def create_resource(self, name: str) -> Tensor:
        """The handle that a function gives. The importer makes its op outside all functions."""
        graph = TracedGraph(name)
        with graph.as_default(), self._reading():
            made = [variable_behind(graph.capture(x)) for x in self._inline(name, ())]
        for outside, inside in graph.captures:
            if made == [inside.op]:
                return outside
        types = sorted({op.type for op in graph.get_operations() if op.definition.unrunnable})
        problem = f"This needs a resource that headrace cannot make: {', '.join(types) or name}."
        raise errors.UnimplementedError(None, None, problem)


def short_name(name: str) -> str:
    """The name of the Python function that a FunctionDef was traced from."""
    return re.sub(r"^_*inference_|(_\d+)?(_[0-9a-f]{12})?$", "", name) or name
