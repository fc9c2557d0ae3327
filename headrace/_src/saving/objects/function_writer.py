"""Writing traces as FunctionDefs, with a function for each custom gradient in them."""

from __future__ import annotations

import uuid
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from headrace._src.core import nest
from headrace._src.formats.framework import GraphDef
from headrace._src.frontend.concrete_function import ConcreteFunction
from headrace._src.frontend.function_calls import TracedGraph
from headrace._src.graph import recording, registry
from headrace._src.graph.building import convert
from headrace._src.graph.eager_tensor import EagerTensor
from headrace._src.graph.indexed_slices import IndexedSlices
from headrace._src.graph.operation import Operation
from headrace._src.graph.registry import OPS, Spec
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import control
from headrace._src.saving.exporting import graphs
from headrace._src.saving.exporting.sink import Ref, Sink
from headrace._src.saving.exporting.writer import Writer
from headrace._src.saving.objects import structures
from headrace._src.saving.objects.traces import Trace


class Gradient(NamedTuple):
    """A custom gradient, which captures tensors of the function that its op is in."""

    op_type: str
    trace: Trace
    forward: str
    names: dict[Tensor, str]
    """What `forward` calls each of those tensors."""


def write_trace(writer: Writer, trace: Trace, name: str) -> str:
    """Adds a function that takes the arguments and then the captures, and gives its name."""
    parameters = [*trace.arguments, *(inside for _, inside in trace.captures)]

    def body(inner: Writer, refs: list[Ref]) -> tuple[list[Ref], Iterable[Operation]]:
        inner.refs.update(zip(parameters, refs, strict=True))
        inner.write_needed(trace.results, trace.effects)
        results = [inner.sink.inner("Identity", "result", inner.refs[x]) for x in trace.results]
        return results, trace.effects

    taken = (op.name for op in trace.graph.get_operations())
    return writer.function(name, [x.spec for x in parameters], body, taken)


def function_def(concrete: ConcreteFunction) -> Any:
    graph, writer = concrete.graph, graphs.new_writer(GraphDef(), ())
    trace = Trace("", graph, None, concrete.inputs, None, concrete.outputs, (), graph.effects)
    return writer.sink.functions[write_trace(writer, trace, concrete.name)]


class GradientWriter(Writer):
    """Marks each op that has a custom gradient, so that no loader gives it its type's."""

    def __init__(self, sink: Sink, gradients: list[Gradient] | None) -> None:
        """The gradients are traced and added to `gradients`, unless that is None."""
        super().__init__(sink)
        self._gradients = gradients
        self._marked: dict[str, Operation] = {}

    def writer_into(self, sink: Sink) -> GradientWriter:
        return GradientWriter(sink, self._gradients)

    def write(self, op: Operation, name: str, after: Sequence[str] = (), as_is: str = "") -> None:
        if op in self.names:
            return
        super().write(op, name, after, as_is)
        if op.gradient_name != op.type or _has_own_gradient(op):
            op_type = f"CustomGradient-{uuid.uuid4().int}"
            node = self.sink.nodes[-1]
            node.attr["_gradient_op_type"].s = op_type.encode()
            if node.op == op.type and self._gradients is not None and _gradient_of(op):
                self._marked[op_type] = op

    def function(
        self,
        name: str,
        arguments: Sequence[Spec],
        body: Callable[[Writer, list[Ref]], tuple[Sequence[Ref], Iterable[Operation]]],
        taken: Iterable[str],
    ) -> str:
        found: list[Gradient] = []

        def with_gradients(
            inner: Any, refs: list[Ref]
        ) -> tuple[Sequence[Ref], Iterable[Operation]]:
            written = body(inner, refs)
            found.extend(inner._gradient(*item) for item in list(inner._marked.items()))
            return written

        name = super().function(name, arguments, with_gradients, taken)
        if self._gradients is not None:
            self._gradients += [gradient._replace(forward=name) for gradient in found]
        return name

    def _gradient(self, op_type: str, op: Operation) -> Gradient:
        try:
            trace = _trace_gradient(op)
        except (TypeError, ValueError, LookupError, NotImplementedError) as error:
            raise ValueError(
                f"Cannot save the custom gradient of {op.name!r}, made at {op.line}: {error}\n"
                "To save without it, pass SaveOptions(experimental_custom_gradients=False)."
            ) from error
        used = [x for x, _ in trace.captures if getattr(x, "graph", None) is op.graph]
        self.write_needed(used, ())
        names = {x: f"{self.refs[x].node}:{x.value_index}" for x in used}
        return Gradient(op_type, trace, "", names)


def _has_own_gradient(op: Operation) -> bool:
    return op.type == "IdentityN" and op.definition.gradient is not OPS[op.type].gradient


def _gradient_of(op: Operation) -> Callable[..., Any] | None:
    if op.gradient_name == op.type:
        return op.definition.gradient
    return registry.find_gradient(op.gradient_name)


class _GradientGraph(TracedGraph):
    """It captures the tensors of a finished function, and not through the graph around it."""

    def __init__(self, forward: Any) -> None:
        super().__init__(f"{forward.name}_grad")
        self._forward = forward

    def _bring_in(self, tensor: Tensor, is_variable: bool) -> Tensor:
        if isinstance(tensor, EagerTensor) or not tensor.graph.building_function:
            return super()._bring_in(tensor, is_variable)
        if tensor.graph is self._forward:
            return self._add_capture(tensor, is_variable)
        if id(tensor) not in self._forward._stand_ins:
            raise ValueError(f"It uses {tensor.name!r}, which its op's branch or loop does not.")
        return self._stand_in(self._forward._stand_ins[id(tensor)], is_variable)


def _trace_gradient(op: Operation) -> Trace:
    graph, gradient = _GradientGraph(op.graph), _gradient_of(op)
    assert gradient is not None
    with graph.as_default(), recording.paused():
        given = [graph.add_argument(x.spec, "result_grads") for x in op.outputs]
        found = gradient(op, *given)
        grads = [
            x if x is None or isinstance(x, IndexedSlices) else convert(x)
            for x in (found if isinstance(found, (list, tuple)) else [found])
        ]
        parts = nest.flatten(grads, expand_composites=True)
        results = control.finish(graph, [x for x in parts if x is not None])
    specs = [structures.spec_of(x, x.op.name) for x in given]
    outputs = list(map(structures.spec_of, grads))
    inputs: Any = (tuple(specs), {})
    return Trace(graph.name, graph, inputs, given, outputs, results, graph.captures, graph.effects)
