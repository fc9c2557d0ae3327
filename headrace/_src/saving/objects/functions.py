"""Functions that have no Python behind them: one trace, and a choice among several."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

from headrace._src.core import locks, nest, shapes
from headrace._src.frontend import function_arguments
from headrace._src.frontend.concrete_function import Call, ConcreteFunction
from headrace._src.frontend.function import Function, _Options, function
from headrace._src.frontend.function_arguments import conform
from headrace._src.frontend.function_calls import Callee, TracedGraph
from headrace._src.graph import recording
from headrace._src.graph.default_graph import get_default_graph, outside_functions
from headrace._src.graph.graph import Graph
from headrace._src.graph.tensor import Tensor
from headrace._src.graph.type_specs import TensorSpec
from headrace._src.ops import control, sources
from headrace._src.saving.objects import structures
from headrace._src.saving.objects.parameters import Arguments, Parameters

Body = Callable[[Sequence[Tensor]], Sequence[Tensor]]
"""From the tensors of the arguments to those of the results, in the default graph."""

_building = locks.new_lock(threading.RLock)
"""The functions of one file share the importer's state."""


class Keywords(NamedTuple):
    """A name for each tensor of a function's arguments, which it can also be called with."""

    names: Sequence[str]
    positional: int
    """How many of them may be given by position."""


class FlatFunction(ConcreteFunction):
    """A concrete function with known types, whose graph is built when it is first needed."""

    def __init__(
        self,
        name: str,
        inputs: Call,
        outputs: Any,
        body: Body,
        parameters: Parameters = Parameters(),  # noqa: B008  It cannot be changed.
        keywords: Keywords | None = None,
        root: Graph | None = None,
    ) -> None:
        self.name = name
        self.structured_outputs = outputs
        self._inputs, self._body = inputs, body
        self._parameters, self._keywords = parameters, keywords
        self._templates: Any = parameters.bind(*inputs)
        self._root = root or outside_functions()
        self._built: Callee | None = None
        kinds = set(map(type, structures.specs_in(inputs)))
        self._takes_variables = structures.VariableSpec in kinds

    @property
    def structured_input_signature(self) -> tuple[tuple[Any, ...], dict[str, Any]]:
        return tuple(self._inputs[0]), dict(self._inputs[1])

    @property
    def graph(self) -> Any:  # type: ignore[override]
        return self._callee.graph

    # Building

    @property
    def _callee(self) -> Callee:  # type: ignore[override]
        if self._built is None:
            with _building, self._root.as_default(), recording.paused():
                self._built = self._built or self._build()
        return self._built

    def _build(self) -> Callee:
        graph = TracedGraph(self.name)
        graph._scopes.devices, graph._scopes.gradient_overrides = (), {}
        for name, spec in zip(self._argument_names(), self._argument_specs, strict=True):
            graph.add_argument(spec, name)
        with graph.as_default():
            return Callee(graph, self._results(graph.arguments))

    @cached_property
    def _argument_specs(self) -> list[Any]:
        return structures.component_specs(self._inputs)

    def _argument_names(self) -> list[str]:
        specs = structures.specs_in(self._inputs)
        return [
            op_name(getattr(spec, "name", None) or "argument")
            for spec in specs
            for _ in spec._component_specs()
        ]

    def _results(self, arguments: Sequence[Tensor]) -> list[Tensor]:
        graph: Any = get_default_graph()
        expected = structures.component_specs(self.structured_outputs)
        results = control.finish(graph, self._body(arguments))
        for position, (result, spec) in enumerate(zip(results, expected, strict=True)):
            if not result.is_handle and shapes.compatible(result.spec.shape, spec.shape):
                results[position] = sources.identity(result)
                results[position].set_shape(spec.shape)
        return results

    # Calling

    def _pack(self, results: Sequence[Tensor]) -> Any:
        if type(self.structured_outputs) is TensorSpec:
            return results[0]
        return structures.assembled(self.structured_outputs, results)

    def _call(self, tensors: Sequence[Any]) -> Any:
        if self._takes_variables:
            return self._pack(self._for_variables(*tensors))
        return super()._call(tensors)

    @cached_property
    def _for_variables(self) -> Function:
        """A graph can only capture a variable, so there is one for each that is passed."""

        def call(*values: Any) -> list[Tensor]:
            with _building:
                graph = get_default_graph()
                return self._results([graph.capture(getattr(x, "handle", x)) for x in values])

        return function(call, autograph=False, reduce_retracing=True)

    def _tensors_of(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Tensor]:
        try:
            if not (self._keywords and args and not self._inputs[0]):
                return self._conform(self._parameters.bind(args, kwargs))
            return self._by_keywords(self._keywords, args, kwargs)
        except TypeError as error:
            with contextlib.suppress(TypeError):
                if self._keywords:
                    return self._by_keywords(self._keywords, args, kwargs)
            raise TypeError(f"In a call of {self.name}, {error}.") from None

    def _conform(self, given: Arguments) -> list[Tensor]:
        defaults: Any = self._parameters.defaults
        for name in given.keys() - self._templates.keys():
            if name not in defaults:
                raise TypeError(f"there is no argument {name!r}, only {list(self._templates)}")
            conform(defaults[name], given[name], str(name))  # Old traces leave defaults out.
        tensors = []
        for name, template in self._templates.items():
            if name in given:
                tensors += conform(template, given[name], str(name))
            elif structures.specs_in(template):
                if name not in defaults:
                    raise TypeError(f"missing a required argument: {name!r}")
                tensors += conform(template, defaults[name], name)
        return tensors

    def _by_keywords(
        self, keywords: Keywords, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> list[Tensor]:
        names = list(keywords.names)
        by_name = names[len(args) :]
        fits = len(args) <= min(keywords.positional, len(names)) and set(by_name) == set(kwargs)
        if not fits or len(names) != len(self._argument_specs):
            raise TypeError(f"the arguments must be given by the keywords {names}")
        rows = zip(self._argument_specs, [*args, *map(kwargs.get, by_name)], names, strict=True)
        return [conform(TensorSpec(x.shape, x.dtype), value, name)[0] for x, value, name in rows]


def op_name(text: str) -> str:
    """A valid name for an op, as near to `text` as can be."""
    name = "".join(c if c.isascii() and (c.isalnum() or c in "_./-") else "_" for c in text)
    return name.lstrip("_/-").rstrip("/") or "unnamed"


class RestoredFunction(Function):
    """A tf.function from a file. A call takes the first of its traces that fits."""

    def __init__(
        self, name: str, parameters: Parameters, make_traces: Callable[[], list[FlatFunction]]
    ) -> None:
        super().__init__(self._dispatch, _Options(parameters.input_signature, None, False))
        self._name = self.__name__ = name
        self._parameters, self._make_traces = parameters, make_traces
        self._signature = self.__signature__ = parameters.signature()

    @cached_property
    def concrete_functions(self) -> list[FlatFunction]:
        """The traces that were saved."""
        return self._make_traces()

    def pretty_printed_concrete_signatures(self, verbose: bool = True) -> str:
        return "\n\n".join(x.pretty_printed_signature(verbose) for x in self.concrete_functions)

    def _dispatch(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._call(args, kwargs)

    def _resolve(
        self, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> tuple[ConcreteFunction, list[Tensor]]:
        try:
            given: Arguments = {**self._parameters.defaults, **self._parameters.bind(args, kwargs)}  # type: ignore[dict-item]
        except TypeError as error:
            raise TypeError(f"In a call of {self._name}, {error}.") from None
        whole = [x for x in self.concrete_functions if x._templates.keys() <= given.keys()]
        if len(whole) > 1:
            whole.sort(key=lambda x: (not _fits_as_is(x, given), not x._takes_variables))
        for trace in whole:
            with contextlib.suppress(TypeError):
                return trace, trace._conform(given)
        self._bind(args, kwargs)  # Arguments that no trace could take are a TypeError.
        raise ValueError(self._describe_mismatch(given))

    def _describe_mismatch(self, given: Arguments) -> str:
        if not self.concrete_functions:
            return (
                f"{self._name} was saved with no trace. "
                "Call it, or give it an input_signature, before the model is saved."
            )
        shown = nest.map_structure(_shown, list(given.values()))
        call = ", ".join(f"{name}: {value}" for name, value in zip(given, shown, strict=True))
        traces = (x.pretty_printed_signature(verbose=False) for x in self.concrete_functions)
        return (
            f"Could not find matching concrete function for the call {self._name}({call}). "
            "The saved ones are:" + "".join(f"\n  {trace}" for trace in traces)
        )


def _fits_as_is(trace: FlatFunction, given: Arguments) -> bool:
    """Whether the arguments need no conversion, and are sure to have the trace's shapes."""
    key, _ = function_arguments.describe({name: given[name] for name in trace._templates})
    return function_arguments.fits(key, function_arguments.describe(trace._templates)[0])


def _shown(leaf: Any) -> Any:
    return structures.spec_of(leaf) if hasattr(leaf, "dtype") and hasattr(leaf, "shape") else leaf
