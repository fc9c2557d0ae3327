"""The two control-flow ops: Case, which runs one of its bodies, and While.

A conditional is a Case of two bodies, and a function call is a Case of one. Either op can be given
more outputs later: the histories of tensors inside it, which its gradient needs. The compiler and
the runtime run these ops themselves, so they have no kernels.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from headrace._src.core import dtypes, shapes
from headrace._src.graph.building import convert, graph_of, make_op
from headrace._src.graph.function_graph import Body, FunctionGraph
from headrace._src.graph.operation import Operation
from headrace._src.graph.registry import Effect, OpDef, Spec
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import lists

CASE, WHILE = "Case", "While"
COUNTER = Spec(dtypes.int32, ())
"""A While's first loop variable."""


def finish(graph: FunctionGraph, results: Sequence[Any]) -> list[Tensor]:
    """`results` as tensors of `graph`."""
    with graph.as_default():
        return [graph.capture(convert(result)) for result in results]


def make_case(
    index: Any,
    branches: Sequence[tuple[FunctionGraph, Sequence[Tensor]]],
    arguments: Sequence[Any] = (),
    name: str | None = None,
) -> Operation:
    """Runs the branch at `index`, an int32 scalar, or the last if that is out of range.

    A branch is a graph, whose arguments `arguments` are for, and its results.
    """
    outputs = [
        common_spec([result.spec for result in results])
        for results in zip(*(results for _, results in branches), strict=True)
    ]
    positions = range(1, 1 + len(arguments))
    return _make(CASE, [index, *arguments], branches, positions, outputs, name)


def make_while(
    condition: tuple[FunctionGraph, Sequence[Tensor]],
    body: tuple[FunctionGraph, Sequence[Tensor]],
    initial: Sequence[Any],
    name: str | None = None,
) -> Operation:
    """Replaces the loop variables by the body's results while the condition's one result holds.

    The first loop variable must count the iterations, in int32 from zero. The body's arguments say
    what the variables' shapes may be. The condition may have fewer.
    """
    outputs = [invariant(argument) for argument in body[0].arguments]
    return _make(WHILE, initial, [condition, body], range(len(initial)), outputs, name)


def invariant(argument: Tensor) -> Spec:
    """What holds of a loop variable throughout, whatever `set_shape` has said in the body."""
    return argument.spec._replace(shape=argument.op.attrs["shape"])


def common_spec(specs: Sequence[Spec]) -> Spec:
    """What is known of a tensor that is one of several."""
    first = specs[0]
    shape = first.shape
    for spec in specs[1:]:
        shape = shapes.common(shape, spec.shape)
    elements = [spec.element for spec in specs if spec.element and spec.dtype is first.dtype]
    return Spec(first.dtype, shape, element=common_spec(elements) if elements else None)


def _make(
    op_type: str,
    given: Sequence[Any],
    functions: Sequence[tuple[FunctionGraph, Sequence[Tensor]]],
    argument_positions: Sequence[int],
    outputs: Sequence[Spec],
    name: str | None,
) -> Operation:
    inputs, words = list(given), ["any"] * len(given)
    positions: dict[int, int] = {}
    bodies = []
    for graph, results in functions:
        parameters = dict(zip(argument_positions, graph.arguments, strict=False))
        for outside, inside in graph.captures:
            if id(outside) not in positions:
                positions[id(outside)] = len(inputs)
                inputs.append(outside)
                words.append("variable any" if inside.spec.held else "any")
            parameters[positions[id(outside)]] = inside
        bodies.append(Body(graph, parameters, tuple(results)))

    def infer(*specs: Spec, **attrs: Any) -> Sequence[Spec]:
        if op_type == CASE:
            shapes.with_rank(specs[0].shape, 0, "the branch's index")
        return outputs

    words[0] = dtypes.int32.name
    signature = ", ".join(f"input_{position}: {word}" for position, word in enumerate(words))
    definition = OpDef(op_type, signature, infer, None, effect=_effect(bodies), compiles=False)
    awaited = [op for body in bodies for op in body.graph.control_captures]
    with graph_of(*inputs).control_dependencies(awaited):
        return make_op(definition, *inputs, name=name, bodies=tuple(bodies), histories=[])


def _effect(bodies: Sequence[Body]) -> Effect:
    effects = {op.definition.effect for body in bodies for op in body.graph.get_operations()}
    strongest = (effect for effect in (Effect.EXTERNAL, Effect.WRITES) if effect in effects)
    return next(strongest, Effect.PURE if effects <= {Effect.PURE} else Effect.READS)


def varying_positions(loop: Operation) -> list[int]:
    """The loop variables that the body does not just pass on."""
    body: Body = loop.attrs["bodies"][1]
    varying = []
    for position, result in enumerate(body.results):
        while result.op.type == "Identity":
            result = result.op.inputs[0]
        varying += [position] * (result is not body.parameters[position])
    return varying


def history(op: Operation, tensor: Tensor) -> Tensor:
    """The list of the values that a tensor inside `op` took: one for each time its body ran."""
    kept: list[Tensor] = op.attrs["histories"]
    with op.graph._lock:
        for output, known in histories(op):
            if known is tensor:
                return output
        kept.append(tensor)
        op.outputs.append(Tensor(op, len(op.outputs), lists.list_of(tensor.spec)))
        return op.outputs[-1]


def histories(op: Operation) -> list[tuple[Tensor, Tensor]]:
    """Pairs of an output, and the tensor inside that it is the history of."""
    first = len(op.attrs["bodies"][-1].results)
    return list(zip(op.outputs[first:], op.attrs["histories"], strict=False))
