"""The graph of a function, a branch or a loop's body, which captures what it uses from outside."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from headrace._src.core import dtypes
from headrace._src.graph.default_graph import get_default_graph
from headrace._src.graph.eager_tensor import EagerTensor, ObjectTensor
from headrace._src.graph.graph import Graph, out_of_scope
from headrace._src.graph.operation import Operation, is_alias, variable_behind
from headrace._src.graph.registry import OPS, Effect, OpDef, Spec
from headrace._src.graph.tensor import Tensor


class Body(NamedTuple):
    """A function graph, as one control-flow op uses it."""

    graph: FunctionGraph
    parameters: Mapping[int, Tensor]
    """The tensor that stands for each of the op's inputs that it uses, by the input's position."""
    results: Sequence[Tensor]


class FunctionGraph(Graph):
    """It shares the enclosing graph's collections and seed, and starts in its scopes.

    If it is `ordered`, as a `tf.function` and all within one are, every op with an effect runs, in
    the order written. Otherwise only what the results need runs, as in a Session.
    """

    def __init__(self, name: str, ordered: bool | None = None) -> None:
        super().__init__()
        self.name = name
        self.outer = get_default_graph()
        self.root = self.outer.root
        self.ordered = self.outer.ordered if ordered is None else ordered
        self.arguments: list[Tensor] = []
        self.captures: list[tuple[Tensor, Tensor]] = []
        """Pairs of a tensor from outside, and the one that stands for it here."""
        self.control_captures: dict[Operation, None] = {}
        """Ops outside that ops here must follow."""
        self.effects: list[Operation] = []
        """The ops that run whether or not a result needs them."""
        self.case: Operation | None = None
        """The op that it is a branch of, once there is one."""
        self._stand_ins: dict[int, Tensor] = {}
        self._sources: list[Tensor] = []  # Held, so that their ids are not used again.
        self._last_write: dict[Operation | None, Operation] = {}
        self._reads: dict[Operation | None, list[Operation]] = defaultdict(list)
        self._collections = self.outer._collections
        self._scopes.name = self.outer._scopes.name
        self._scopes.devices = self.outer._scopes.devices
        self._scopes.gradient_overrides = self.outer._scopes.gradient_overrides

    @property
    def building_function(self) -> bool:
        return True

    def add_argument(self, spec: Spec, name: str = "argument") -> Tensor:
        self.arguments.append(self._parameter(spec._replace(value=None), name))
        return self.arguments[-1]

    def _parameter(self, spec: Spec, name: str) -> Tensor:
        content = spec.held or spec
        attrs = {"dtype": content.dtype, "shape": content.shape}
        return self._source("VarHandleOp" if spec.held else "Placeholder", name, attrs, spec)

    def _source(self, op_type: str, name: str, attrs: Mapping[str, Any], spec: Spec) -> Tensor:
        with self._setting(control_inputs=(), devices=()):  # It only stands for another op.
            return self.add_op(self.unique_name(name), OPS[op_type], (), attrs, [spec]).outputs[0]

    # Capturing

    def capture(self, tensor: Tensor) -> Tensor:
        if isinstance(tensor, EagerTensor):
            return self._stand_in(tensor)
        if tensor.graph is self:
            return tensor
        source = tensor.op.inputs[0] if is_alias(tensor.op) else tensor
        if source.op.definition.effect is Effect.VARIABLE and source.spec.held is None:
            # A reference variable is read where it is used, as a resource variable is.
            handle, name = self.capture_variable(source), self.unique_name("ReadVariableOp")
            read, attrs = OPS["ReadVariableOp"], {"dtype": source.dtype}
            return self.add_op(name, read, [handle], attrs, [source.spec]).outputs[0]
        return self._stand_in(tensor)

    def capture_variable(self, reference: Tensor) -> Tensor:
        if isinstance(reference, EagerTensor):
            return self._stand_in(reference)
        if reference.graph is self:
            return reference
        variable = variable_behind(reference)
        assert variable is not None
        if variable is not reference.op:
            self._awaited(reference.op)
        return self._stand_in(variable.outputs[0], is_variable=True)

    def nested_operations(self) -> Iterator[Operation]:
        """Its ops, and those of the branches, loops and calls in it."""
        for op in self.get_operations():
            yield op
            for body in op.attrs.get("bodies", ()):
                yield from body.graph.nested_operations()

    def _stand_in(self, tensor: Tensor, is_variable: bool = False) -> Tensor:
        if id(tensor) not in self._stand_ins:
            self._stand_ins[id(tensor)] = self._bring_in(
                tensor, is_variable or bool(tensor.spec.held)
            )
            self._sources.append(tensor)
        return self._stand_ins[id(tensor)]

    def _bring_in(self, tensor: Tensor, is_variable: bool) -> Tensor:
        if self.outer.building_function:
            outside = (self.outer.capture_variable if is_variable else self.outer.capture)(tensor)
            if outside is not tensor:
                return self._stand_in(outside, is_variable)
        elif not isinstance(tensor, EagerTensor) and tensor.graph is not self.outer:
            raise out_of_scope(tensor)
        return self._add_capture(tensor, is_variable)

    def _add_capture(self, tensor: Tensor, is_variable: bool) -> Tensor:
        spec = tensor.spec._replace(value=None) if type(tensor) is ObjectTensor else tensor.spec
        if is_variable:
            spec = Spec(dtypes.resource, (), held=spec.held or spec)
        self.captures.append((tensor, self._parameter(spec, "captured")))
        return self.captures[-1][1]

    def _awaited(self, op: Operation) -> Operation | None:
        if op.graph is self:
            return op
        outside = self.outer._awaited(op)
        if outside is not None:
            self.control_captures[outside] = None
        return None

    def _seen_from_outside(self, op: Operation) -> Operation:
        """TF1 programs wait for all the update ops, among them those that a `cond` made.

        Such an update becomes a part of its branch, and the Case is waited for.
        """
        updates = self.get_collection("update_ops") if self.case else ()
        if not any(getattr(update, "op", update) is op for update in updates):
            return op
        graph: Graph = self
        while isinstance(graph, FunctionGraph) and graph.case is not None:
            graph.effects += [op] * (op not in graph.effects)
            op, graph = graph.case, graph.case.graph
        return op

    # Program order

    def add_op(
        self,
        name: str,
        definition: OpDef,
        inputs: Sequence[Tensor],
        attrs: Mapping[str, Any],
        outputs: Sequence[Spec],
    ) -> Operation:
        op = super().add_op(name, definition, inputs, attrs, outputs)
        if self.ordered and definition.merges:
            self.effects.append(op)  # It always runs, but waits only for its inputs.
        elif self.ordered and definition.effect in (Effect.READS, Effect.WRITES, Effect.EXTERNAL):
            self._order(op)
        return op

    def _order(self, op: Operation) -> None:
        """None stands for the outside world, which an external op writes and all others read.

        So Python code that an op calls sees the variables as the program has left them.
        """
        pairs = zip(op.definition.arguments_for(len(op.inputs)), op.inputs, strict=True)
        used = {variable_behind(x): op.definition.writes for a, x in pairs if a.is_variable}
        used[None] = op.definition.effect is Effect.EXTERNAL
        for state, writes in used.items():
            if state in self._last_write:
                op.control_inputs.append(self._last_write[state])
            if writes:
                op.control_inputs += self._reads.pop(state, [])
                self._last_write[state] = op
            else:
                self._reads[state].append(op)
        if op.definition.writes:
            self.effects.append(op)
