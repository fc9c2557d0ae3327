"""Writing the ops of one graph. Each op's name goes to a node that has the op's outputs."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from headrace._src.core import dtypes
from headrace._src.core.namespaces import deferred
from headrace._src.formats import attr_values, tensors
from headrace._src.formats.framework import FunctionDef
from headrace._src.graph.operation import Operation, describe_failure, needed_by, variable_behind
from headrace._src.graph.registry import Spec
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import variables
from headrace._src.saving import translation
from headrace._src.saving.exporting import attributes, control, lowering
from headrace._src.saving.exporting.sink import Ref, Sink


class UnwritableError(ValueError):
    """An op has no form in TensorFlow's files."""


class Writer:
    def __init__(self, sink: Sink, refs: Mapping[Tensor, Ref] = {}) -> None:
        """`refs` has the tensors that are written already, such as a function's arguments."""
        self.sink = sink
        self.refs = dict(refs)
        self.names: dict[Operation, str] = {}
        self.adds_shapes = False

    def write_all(self, ops: Iterable[Operation]) -> None:
        for op in ops:
            if not (op.outputs and op.outputs[0] in self.refs):
                self.write(op, op.name)

    def write_needed(self, tensors: Iterable[Tensor], ops: Iterable[Operation]) -> None:
        self.write_all(needed_by(tensors, ops))

    def write(self, op: Operation, name: str, after: Sequence[str] = (), as_is: str = "") -> None:
        """An op of the type `as_is` is what a writer has made of one, and is not lowered again."""
        start = len(self.sink.nodes)
        inputs, waits = self._inputs(op)
        after = [*after, *(self.names[x] for x in (*op.control_inputs, *waits) if x in self.names)]
        try:
            refs = self._nodes(op, name, inputs, after, as_is)
        except UnwritableError:
            raise
        except (NotImplementedError, TypeError, ValueError) as error:
            problem = f"it cannot be written to a file: {error}"
            raise UnwritableError(describe_failure(op.type, op.name, op.line, problem)) from None
        self.refs.update(zip(op.outputs, refs, strict=True))
        self.names[op] = name
        if op.device:
            for node in self.sink.nodes[start:]:
                node.device = op.device
        if op.outputs and (self.adds_shapes or self.sink.in_function):
            shapes = attr_values.encode("list(shape)", [x.spec.shape for x in op.outputs])
            self.sink.nodes[-1].attr["_output_shapes"].CopyFrom(shapes)

    def _inputs(self, op: Operation) -> tuple[list[Ref], list[Operation]]:
        """A variable is taken from its own node, unless an assignment passes its reference on."""
        refs, waits = [], []
        for argument, x in zip(op.definition.arguments_for(len(op.inputs)), op.inputs, strict=True):
            variable = variable_behind(x) if argument.is_variable else None
            if variable is not None and variable is not x.op:
                is_handle = self.refs[variable.outputs[0]].dtype is dtypes.resource
                if is_handle or x.op.definition.renames or x.is_handle:
                    waits.append(x.op)
                    x = variable.outputs[0]
            refs.append(self.refs[x])
        return refs, waits

    def _nodes(
        self, op: Operation, name: str, inputs: list[Ref], after: list[str], as_is: str
    ) -> list[Ref]:
        outputs = [tensor.dtype for tensor in op.outputs]
        handles = [x.dtype is dtypes.resource for x in inputs]
        if "bodies" in op.attrs:
            return control.write(self, op, name, inputs, after)
        if "stored" in op.attrs:
            self.sink.functions.update((x.signature.name, x) for x in op.attrs["functions"])
            return self.sink.add(op.type, name, inputs, op.attrs["stored"], after, outputs)
        if any(hasattr(value, "captured") for value in op.attrs.values()):
            return deferred("saving.exporting.datasets:write")(self, op, name, inputs, after)
        if op.definition.renames:
            return self.close(name, inputs, after)
        if op.definition is variables.READ and not handles[0]:
            return self.sink.node("Identity", name, inputs[0], after=after)
        if op.type != as_is and (lowered := lowering.lower(op, handles)):
            return self._write_lowered(op, name, lowered, inputs, after)
        stored = attributes.stored_attrs(op, name, [x.dtype for x in inputs])
        return self.sink.add(op.type, name, inputs, stored, after, outputs)

    def _write_lowered(
        self,
        op: Operation,
        name: str,
        lowered: lowering.Lowered,
        inputs: list[Ref],
        after: list[str],
    ) -> list[Ref]:
        inner = Writer(self.sink, dict(zip(lowered.parameters, inputs, strict=True)))
        effects = [x for x in lowered.ops if x.definition.writes or not x.outputs]
        ops = [x for x in needed_by(lowered.results, effects) if x.serial >= len(inputs)]
        ends_in_one = bool(ops) and [*map(id, ops[-1].outputs)] == [*map(id, lowered.results)]
        ends_in_one = ends_in_one and set(effects) <= set(needed_by((), ops[-1:]))
        for each in ops:
            is_last = ends_in_one and each is ops[-1]
            own_name = name if is_last else self.sink.unique(f"{name}/{each.name}")
            inner.write(each, own_name, after, as_is=op.type)
        results = [inner.refs[x] for x in lowered.results]
        if ends_in_one:
            return results
        return self.close(name, results, [*after, *(inner.names[x] for x in effects)])

    def close(self, name: str, refs: Sequence[Ref], after: Sequence[str]) -> list[Ref]:
        """A node that gives one name to several tensors."""
        if len(refs) <= 1:
            return self.sink.node("Identity" if refs else "NoOp", name, *refs, after=after)
        outputs = self.sink.node("IdentityN", name, refs, after=after)
        self.sink.nodes[-1].attr[translation.RENAMES].b = True
        return outputs

    def writer_into(self, sink: Sink) -> Writer:
        """What writes the body of one of this graph's functions."""
        return Writer(sink)

    def function(
        self,
        name: str,
        arguments: Sequence[Spec],
        body: Callable[[Writer, list[Ref]], tuple[Sequence[Ref], Iterable[Operation]]],
        taken: Iterable[str],
    ) -> str:
        """Adds a function to the library, and gives its name there, which depends on its content.

        `body` writes its nodes, with names among `taken`. It gives the results, and the ops that
        must run.
        """
        function = FunctionDef()
        sink = Sink(function.node_def, self.sink.functions, True, taken)
        refs = [_add_argument(function, sink, spec) for spec in arguments]
        writer = self.writer_into(sink)
        results, effects = body(writer, refs)
        for position, ref in enumerate(results):
            function.signature.output_arg.add(
                name=f"output_{position}", type=ref.dtype.as_datatype_enum
            )
            function.ret[f"output_{position}"] = ref.text
        for node in dict.fromkeys(writer.names[op] for op in effects if op in writer.names):
            function.signature.control_output.append(node)
            function.control_ret[node] = node
        function.signature.is_stateful = True
        digest = hashlib.sha256(function.SerializeToString(deterministic=True)).hexdigest()
        function.signature.name = f"{re.sub('[^A-Za-z0-9]+', '_', name).strip('_')}_{digest[:12]}"
        self.sink.functions[function.signature.name] = function
        return function.signature.name


def _add_argument(function: Any, sink: Sink, spec: Spec) -> Ref:
    position = len(function.signature.input_arg)
    name = sink.unique(f"argument_{position}")
    argument = function.signature.input_arg.add(name=name, type=spec.dtype.as_datatype_enum)
    if spec.held is not None and spec.held.dtype is not dtypes.variant:
        shape = tensors.shape_proto(spec.held.shape)
        argument.handle_data.add(dtype=spec.held.dtype.as_datatype_enum, shape=shape)
    function.attr["_input_shapes"].list.shape.append(tensors.shape_proto(spec.shape))
    return Ref(name, name, spec.dtype)
