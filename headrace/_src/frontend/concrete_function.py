"""One trace of a Python function."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from headrace._src.core import nest, tracebacks
from headrace._src.core.namespaces import deferred, lacking
from headrace._src.frontend import function_arguments
from headrace._src.frontend.function_arguments import Identity, Key
from headrace._src.frontend.function_calls import Callee, TracedGraph
from headrace._src.graph.building import convert, graph_of
from headrace._src.graph.defaults import executing_eagerly
from headrace._src.graph.operation import Operation
from headrace._src.graph.tensor import Tensor
from headrace._src.graph.type_specs import TypeSpec, type_spec_from_value
from headrace._src.ops import control

Call = tuple[Sequence[Any], Mapping[str, Any]]


@lacking("add_to_graph", "function_type")
class ConcreteFunction:
    """A graph that can be called with arguments of the types that it was traced for."""

    def __init__(
        self,
        graph: TracedGraph,
        function: Callable[..., Any],
        signature: inspect.Signature,
        arguments: Mapping[str, Any],
        key: Key,
        first_call: Call | None,
    ) -> None:
        """Traces `function` into `graph`, with stand-ins for the tensors that `key` describes.

        Variables that it makes may take their initial values from the arguments of `first_call`.
        """
        self.graph = graph
        self.name = graph.name
        self._signature = signature
        self._watches: list[Any] = []
        """Weak references to the objects that it was traced for, whose deaths make it useless."""
        self._templates: dict[str, Any] = {}
        given = inspect.BoundArguments(signature, {})
        for (name, value), tokens in zip(arguments.items(), key, strict=True):
            pair = function_arguments.stand_in(graph, name, value, iter(tokens))
            given.arguments[name], self._templates[name] = pair
        if first_call is not None:
            pairs = zip(graph.arguments, self._tensors_of(*first_call), strict=False)
            graph.first_values = {x: value for x, value in pairs if isinstance(value, Tensor)}
        with graph.as_default():
            returned = function(*given.args, **given.kwargs)
            self.structured_outputs = nest.map_structure(self._output, returned)
        graph.first_values = {}
        parts = nest.flatten(self.structured_outputs, expand_composites=True)
        self._callee = Callee(graph, control.finish(graph, [x for x in parts if x is not None]))
        self._pack = _packer(self.structured_outputs)

    def _output(self, leaf: Any) -> Any:
        if isinstance(leaf, Operation):
            self.graph.effects.append(leaf)
        if leaf is None or isinstance(leaf, Operation):
            return None
        if nest.is_composite(leaf):
            return leaf._rebuild(control.finish(self.graph, leaf._components()))
        try:
            tensor = convert(leaf)
        except (TypeError, ValueError):
            raise TypeError(
                f"A tf.function must return tensors, None or nests of those, but {self.name} "
                f"returned a {type(leaf).__name__}."
            ) from None
        return self.graph.capture(tensor)

    @property
    def inputs(self) -> list[Tensor]:
        return self.graph.inputs

    @property
    def outputs(self) -> list[Tensor]:
        return list(self._callee.results)

    @property
    def captured_inputs(self) -> list[Tensor]:
        return list(self._callee.captured)

    @property
    def variables(self) -> tuple[Any, ...]:
        return self.graph.variables

    @property
    def trainable_variables(self) -> tuple[Any, ...]:
        return self.graph.trainable_variables

    @property
    def output_shapes(self) -> Any:
        return nest.map_structure(lambda x: getattr(x, "shape", None), self.structured_outputs)

    @property
    def output_dtypes(self) -> Any:
        return nest.map_structure(lambda x: getattr(x, "dtype", None), self.structured_outputs)

    @property
    def structured_input_signature(self) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """The positional and the keyword arguments, with a TypeSpec for each tensor."""
        shown = nest.map_structure(
            lambda x: x.target() if isinstance(x, Identity) else x, self._templates
        )
        bound = inspect.BoundArguments(self._signature, shown)
        return bound.args, bound.kwargs

    @property
    def function_def(self) -> Any:
        """The graph as a FunctionDef, which takes `inputs` and gives `outputs`."""
        return deferred("saving.objects.function_writer:function_def")(self)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        """Arguments that held no tensors are part of the graph, and may be left out."""
        try:
            return self._call(self._tensors_of(args, kwargs))
        except Exception as error:
            tracebacks.hide_library_frames(error)
            raise

    def _tensors_of(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Tensor]:
        tensors = []
        try:
            given = self._signature.bind_partial(*args, **kwargs).arguments
            for name, template in self._templates.items():
                if name in given:
                    tensors += function_arguments.conform(template, given[name], name)
                elif any(isinstance(leaf, TypeSpec) for leaf in nest.flatten(template)):
                    default = self._signature.parameters[name].default
                    if default is inspect.Parameter.empty:
                        raise TypeError(f"missing a required argument: {name!r}")
                    tensors += function_arguments.conform(template, default, name)
        except TypeError as error:
            raise TypeError(f"In a call of {self.name}, {error}.") from None
        return tensors

    def _call(self, tensors: Sequence[Any]) -> Any:
        if any(isinstance(x, TypeSpec) for x in tensors):
            raise TypeError(f"{self.name} needs tensors. Only get_concrete_function takes specs.")
        if executing_eagerly():
            values: list[Any] = [graph_of().capture(x) for x in tensors]
            return self._pack(self._callee.run(values))
        op = self._callee.add_op(tensors)
        if self.structured_outputs is None and not op.graph.ordered:
            return op  # There is nothing else that a Session could be asked to run.
        return self._pack(op.outputs)

    def pretty_printed_signature(self, verbose: bool = True) -> str:
        """The name and the parameters' types. If `verbose`, the results' too."""
        parameters = ", ".join(f"{name}: {value}" for name, value in self._templates.items())
        results = nest.map_structure(
            lambda x: x if x is None or isinstance(x, TypeSpec) else type_spec_from_value(x),
            self.structured_outputs,
        )
        if not verbose:
            return f"{self.name}({parameters})"
        # Keras shows an export's endpoints by all the lines but the first.
        lines = [f"{name}: {value}" for name, value in self._templates.items()]
        return "\n  ".join([f"{self.name} takes", *lines]) + f"\nand gives\n  {results}"

    def _repr_svg_(self) -> str:
        return self.graph._repr_svg_()

    def __repr__(self) -> str:
        return f"<ConcreteFunction {self.pretty_printed_signature(verbose=False)}>"


def _packer(structure: Any) -> Callable[[Sequence[Tensor]], Any]:
    """What puts a call's results into `structure`. The common forms are not walked each time."""
    if isinstance(structure, Tensor):
        return lambda results: results[0]
    if type(structure) in (list, tuple) and all(isinstance(x, Tensor) for x in structure):
        return type(structure)
    if type(structure) is dict and all(isinstance(x, Tensor) for x in structure.values()):
        keys = nest.child_keys(structure)
        return lambda results: structure | dict(zip(keys, results, strict=True))
    parts = nest.flatten(structure, expand_composites=True)

    def pack(results: Sequence[Tensor]) -> Any:
        remaining = iter(results)
        return nest.pack_from(structure, (x if x is None else next(remaining) for x in parts), True)

    return pack
