"""Branches and loops. Their bodies become functions in the graph's library.

TensorFlow.js frees each tensor when its last reader has run, so a function's results are copies.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from headrace._src.export.model import body_ops
from headrace._src.export.tfjs.writer import Function, Writer, outputs_of, row, type_name
from headrace._src.graph.function_graph import Body
from headrace._src.graph.operation import Operation

Build = Callable[[Writer, list[str]], list[str]]
"""From a function's writer and its arguments to its results."""


def _function(out: Writer, op: Operation, build: Build, passed_on: int | None = None) -> Function:
    """A function of all the op's inputs. It also returns those from `passed_on` on, as they are."""
    inner, name = Writer(out.shared), out.shared.new_name(op.name)
    arguments = [out.shared.new_name("argument") for _ in op.inputs]
    results = [inner.node("Identity", x) for x in build(inner, arguments)]
    nodes = inner.nodes_for(results)
    results += [] if passed_on is None else arguments[passed_on:]
    returned = {f"result_{n}": x for n, x in enumerate(results)}
    types = (type_name(x.dtype) for x in op.inputs)
    signature = {
        "name": name,
        "inputArg": [{"name": x, "type": t} for x, t in zip(arguments, types, strict=True)],
        "outputArg": [{"name": x} for x in returned],
    }
    out.shared.functions.append({"signature": signature, "nodeDef": nodes, "ret": returned})
    return Function(name)


def _body(body: Body) -> Build:
    def build(out: Writer, arguments: list[str]) -> list[str]:
        out.names.update({x: arguments[at] for at, x in body.parameters.items()})
        out.write(body_ops(body))
        return [out.name_of(x) for x in body.results]

    return build


def _choice(op: Operation, branches: Sequence[Body], first: int) -> Build:
    """A chain of Ifs, for the branches from `first` on."""
    if first == len(branches) - 1:
        return _body(branches[first])

    def build(out: Writer, arguments: list[str]) -> list[str]:
        name = out.node(
            "StatelessIf",
            out.node("Equal", arguments[0], first),
            *arguments,
            then_branch=_function(out, op, _body(branches[first])),
            else_branch=_function(out, op, _choice(op, branches, first + 1)),
        )
        return outputs_of(name, len(op.outputs))

    return build


@row("Case")
def _case(out: Writer, op: Operation, *inputs: Any, bodies: Sequence[Body], **_: Any) -> list[str]:
    return _choice(op, bodies, 0)(out, [out.name_of(x) for x in inputs])


@row("While")
def _while(out: Writer, op: Operation, *inputs: Any, bodies: Sequence[Body], **_: Any) -> list[str]:
    condition, body = map(_body, bodies)
    name = out.node(
        "StatelessWhile",
        *inputs,
        cond=_function(out, op, condition),
        body=_function(out, op, body, passed_on=len(op.outputs)),
    )
    return outputs_of(name, len(op.outputs))
