"""Case and While as TensorFlow's calls, Ifs, Cases and Whiles, with a function for each body."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

from headrace._src.core import dtypes
from headrace._src.graph.function_graph import Body
from headrace._src.graph.operation import Operation
from headrace._src.graph.registry import Spec
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import control, variables
from headrace._src.saving import translation
from headrace._src.saving.exporting.sink import Ref, Sink

if TYPE_CHECKING:
    from headrace._src.saving.exporting.writer import Writer

_LIST = Spec(dtypes.variant, ())


def write(writer: Writer, op: Operation, name: str, inputs: list[Ref], after: list[str]) -> Any:
    """No function takes a reference variable. It gets the value, or a resource that is a copy."""
    sink, copies = writer.sink, {}
    specs = [x.spec for x in op.inputs]
    for position, ref in enumerate(inputs):
        parameters = [x for x in _parameters(op, position) if x.is_handle]
        if parameters and ref.dtype is dtypes.resource:
            specs[position] = parameters[0].spec
        elif not all(map(is_only_read, parameters)):
            copies[position], specs[position] = ref, parameters[0].spec
            inputs[position], assigned = resource_copy(sink, name, ref, specs[position], after)
            after = [*after, assigned]
        elif parameters:
            specs[position] = parameters[0].spec.content
    is_plain = op.type == control.CASE and not copies
    node = name if is_plain else sink.unique(f"{name}/{op.type}")
    outputs = (_case if op.type == control.CASE else _while)(writer, op, node, inputs, specs, after)
    stores = [_copy_back(sink, name, ref, inputs[n], node) for n, ref in copies.items()]
    return outputs if is_plain else writer.close(name, outputs, stores)


def _parameters(op: Operation, position: int) -> list[Tensor]:
    bodies: Sequence[Body] = op.attrs["bodies"]
    return [body.parameters[position] for body in bodies if position in body.parameters]


def is_only_read(handle: Tensor) -> bool:
    def only_reads(op: Operation) -> bool:
        if "bodies" not in op.attrs:
            return op.definition is variables.READ
        inner = (_parameters(op, n) for n, x in enumerate(op.inputs) if x is handle)
        return all(is_only_read(x) for parameters in inner for x in parameters)

    return all(map(only_reads, handle.consumers()))


def resource_copy(sink: Sink, scope: str, value: Ref, spec: Spec, after: Any) -> tuple[Ref, str]:
    attrs = {"dtype": value.dtype, "shape": spec.content.shape}
    handle = sink.inner("VarHandleOp", scope, shared_name=translation.ANONYMOUS, **attrs)
    return handle, sink.inner("AssignVariableOp", scope, handle, value, after=after).node


def _copy_back(sink: Sink, scope: str, variable: Ref, handle: Ref, node: str) -> str:
    value = sink.inner("ReadVariableOp", scope, handle, dtype=variable.dtype, after=[node])
    return sink.inner("Assign", scope, variable, value, validate_shape=False).node


def _function(
    writer: Writer,
    body: Body,
    specs: Sequence[Spec],
    place: Callable[[int], int],
    kept: Sequence[Tensor],
    results: Callable[[Writer, list[Ref]], Sequence[Ref]],
) -> str:
    """`place` gives the argument for each of the op's inputs. `kept` must be computed too."""

    def write_body(inner: Writer, arguments: list[Ref]) -> tuple[Sequence[Ref], Iterable[Any]]:
        inner.refs.update((x, arguments[place(n)]) for n, x in body.parameters.items())
        inner.write_needed([*body.results, *kept], body.graph.effects)
        return results(inner, arguments), body.graph.effects

    taken = (op.name for op in body.graph.get_operations())
    return writer.function(body.graph.name, specs, write_body, taken)


def result(writer: Writer, tensor: Tensor) -> Ref:
    """TensorFlow's gradients need each result to be a node of its own."""
    return writer.sink.inner("Identity", "result", writer.refs[tensor])


def _empty_list(sink: Sink, scope: str, item: Spec) -> Ref:
    dims = -1 if item.shape is None else [-1 if dim is None else dim for dim in item.shape]
    shape, limit = sink.constant(scope, dims), sink.constant(scope, -1)
    return sink.inner("EmptyTensorList", scope, shape, limit, element_dtype=item.dtype)


def _case(
    writer: Writer, op: Operation, name: str, inputs: list[Ref], specs: list[Spec], after: Any
) -> list[Ref]:
    histories = [tensor for _, tensor in control.histories(op)]

    def branch(body: Body) -> str:
        def results(inner: Writer, arguments: list[Ref]) -> list[Ref]:
            lists = [_one_item(inner, x, x.graph is body.graph) for x in histories]
            return [*(result(inner, x) for x in body.results), *lists]

        kept = [tensor for tensor in histories if tensor.graph is body.graph]
        return _function(writer, body, specs[1:], lambda position: position - 1, kept, results)

    sink, (index, *arguments) = writer.sink, inputs
    functions = list(map(branch, op.attrs["bodies"]))
    attrs = {"Tout": [x.dtype for x in op.outputs], "after": after}
    if len(functions) == 1:
        return sink.node("StatefulPartitionedCall", name, arguments, f=functions[0], **attrs)
    attrs["output_shapes"] = [x.spec.shape for x in op.outputs]
    if len(functions) > 2:
        return sink.node("Case", name, index, arguments, branches=functions, **attrs)
    is_first = sink.inner("Equal", name, index, sink.constant(name, 0))
    attrs |= {"then_branch": functions[0], "else_branch": functions[1]}
    return sink.node("If", name, is_first, arguments, **attrs)


def _one_item(writer: Writer, tensor: Tensor, has_run: bool) -> Ref:
    """A branch's history, as a reserved list: one that is pushed to would not compile."""
    sink = writer.sink
    sizes = sink.constant("history", -1), sink.constant("history", int(has_run))
    items = sink.inner("TensorListReserve", "history", *sizes, element_dtype=tensor.dtype)
    if not has_run:
        return items
    first = sink.constant("history", 0)
    return sink.inner("TensorListSetItem", "history", items, first, writer.refs[tensor])


def _while(
    writer: Writer, op: Operation, name: str, inputs: list[Ref], specs: list[Spec], after: Any
) -> list[Ref]:
    """TensorFlow's gradient takes the first two variables for a counter and a limit on it."""
    sink, (condition, body) = writer.sink, op.attrs["bodies"]
    histories, carried = [tensor for _, tensor in control.histories(op)], len(body.results)
    lists = [_empty_list(sink, name, tensor.spec) for tensor in histories]
    initial = [inputs[0], sink.constant(name, -1), *inputs[1:carried], *lists, *inputs[carried:]]
    changing = [x.spec for x in op.outputs[1:carried]] + [_LIST] * len(lists)
    specs = [control.COUNTER, control.COUNTER, *changing, *specs[carried:]]

    def place(position: int) -> int:
        return position and position + 1 + (len(lists) if position >= carried else 0)

    def holds(inner: Writer, arguments: list[Ref]) -> list[Ref]:
        return [result(inner, condition.results[0])]

    def following(inner: Writer, arguments: list[Ref]) -> list[Ref]:
        counter, *others = (result(inner, tensor) for tensor in body.results)
        pushed = [
            inner.sink.inner("TensorListPushBack", "history", items, inner.refs[tensor])
            for items, tensor in zip(arguments[carried + 1 :], histories, strict=False)
        ]
        return [counter, arguments[1], *others, *pushed, *arguments[2 + len(changing) :]]

    outputs = sink.node(
        "While",
        name,
        initial,
        cond=_function(writer, condition, specs, place, [], holds),
        body=_function(writer, body, specs, place, histories, following),
        output_shapes=[spec.shape for spec in specs],
        after=after,
    )
    return [outputs[0], *outputs[2 : 2 + len(changing)]]
