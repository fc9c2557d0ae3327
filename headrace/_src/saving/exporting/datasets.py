"""Dataset ops that call functions, each of which goes into the file's library."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from typing import Any

from headrace._src.core import dtypes
from headrace._src.data import dataset_ops
from headrace._src.data.functions import Function
from headrace._src.graph.operation import Operation
from headrace._src.graph.registry import Spec
from headrace._src.saving.exporting import attributes, control
from headrace._src.saving.exporting.sink import Ref
from headrace._src.saving.exporting.writer import Writer


def write(writer: Writer, op: Operation, name: str, inputs: list[Ref], after: list[str]) -> Any:
    """No function takes a reference variable. It gets the value, or a resource that is a copy."""
    signature, attrs = dataset_ops.signature_of(op.type), dict(op.attrs)
    starts, position = {}, 0
    for port in signature.inputs:
        starts[port.name] = position
        position += attributes.size_of(signature, port, attrs) or 0
    ports = dataset_ops.capture_ports(signature)
    for key, function in op.attrs.items():
        if not isinstance(function, Function):
            continue
        specs = [x.spec for x in function.graph.arguments]
        captures = enumerate(function.graph.captures, starts.get(ports.get(key, ""), 0))
        for position, (_, inside) in captures:
            spec = inside.spec
            if inside.is_handle and inputs[position].dtype is not dtypes.resource:
                if control.is_only_read(inside):
                    spec = spec.content
                else:
                    inputs[position], assigned = control.resource_copy(
                        writer.sink, name, inputs[position], spec, after
                    )
                    after = [*after, assigned]
            specs.append(spec)
        attrs[key] = _function(writer, function, specs)
    named = copy.copy(op)
    named.attrs = attrs
    stored = attributes.stored_attrs(named, name, [x.dtype for x in inputs])
    return writer.sink.add(op.type, name, inputs, stored, after, [x.dtype for x in op.outputs])


def _function(writer: Writer, function: Function, specs: Sequence[Spec]) -> str:
    graph = function.graph

    def write_body(inner: Writer, arguments: list[Ref]) -> Any:
        parameters = [*graph.arguments, *(inside for _, inside in graph.captures)]
        inner.refs.update(zip(parameters, arguments, strict=True))
        inner.write_needed(function.results, graph.effects)
        return [control.result(inner, x) for x in function.results], graph.effects

    taken = (op.name for op in graph.get_operations())
    return writer.function(graph.name, specs, write_body, taken)
