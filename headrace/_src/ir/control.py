"""Making Control nodes out of bodies that were traced in line with the code around them."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from headrace._src.ir import build, nodes
from headrace._src.ir.nodes import Node, Program

_FREE_TO_REPEAT = (nodes.View, nodes.Reshape, nodes.Constant, nodes.Iota)


class OpenBody(NamedTuple):
    """A body whose nodes still refer to those outside it."""

    updates: dict[int, Node]
    checks: Sequence[Node]


def close(
    initial: Sequence[Node],
    parameters: Sequence[Node],
    bodies: Sequence[OpenBody],
    is_outside: Callable[[Node], bool],
    repeats: bool,
) -> nodes.Control:
    """`parameters` stand for `initial`. Whatever else the bodies use from outside is passed too."""
    passed: dict[Node, Node] = {}
    # A branch runs once, so it can change what it was given in place.
    given = {} if repeats else dict(zip(initial[1:], parameters[1:], strict=True))
    copies: list[dict[Node, Node]] = []
    for body in bodies:
        new = {parameter: parameter for parameter in parameters}
        for node in _inside([*body.updates.values(), *body.checks], is_outside):
            if node in given:
                new[node] = given[node]
            elif is_outside(node) and not isinstance(node, _FREE_TO_REPEAT):
                new[node] = passed.setdefault(
                    node, nodes.Input((), node.shape, node.dtype, repeats)
                )
            elif node not in new:
                new[node] = node.remade(new[x] for x in node.inputs)
        copies.append(new)
    programs = tuple(
        Program(
            [*parameters, *passed.values()],
            [],
            {position: new[node] for position, node in body.updates.items()},
            [new[check] for check in body.checks],
        )
        for body, new in zip(bodies, copies, strict=True)
    )
    return nodes.Control((*initial, *passed), (), initial[0].dtype, programs, repeats)


def _inside(roots: Sequence[Node], is_outside: Callable[[Node], bool]) -> list[Node]:
    """The nodes that a body needs, as far as the first of those outside that it must be passed."""
    return nodes.reachable(roots, lambda n: not is_outside(n) or isinstance(n, _FREE_TO_REPEAT))


def result(control: nodes.Control, position: int) -> Node:
    initial = control.inputs[position]
    if position not in control.written:
        return initial
    return nodes.Result((control,), initial.shape, initial.dtype, position, origin=control.origin)


def most_iterations(
    predicate: Node, initial: Mapping[Node, Node], following: Mapping[Node, Node]
) -> tuple[int | None, bool]:
    """A bound on a loop's iterations, if it counts up to a constant, and whether it is exact.

    The mappings give each parameter's first and next values. `predicate` is of the next values, so
    the count is exact only if the loop starts.
    """
    if isinstance(predicate, nodes.Map) and predicate.function == "bitwise_and":
        parts = [most_iterations(part, initial, following) for part in predicate.inputs]
        bounds = [bound for bound, _ in parts if bound is not None]
        return min(bounds, default=None), all(exact for _, exact in parts)
    if not (isinstance(predicate, nodes.Map) and predicate.function in ("less", "less_equal")):
        return None, False
    value, limit = predicate.inputs
    if not (isinstance(value, nodes.Map) and value.function == "add" and value.dtype.kind == "i"):
        return None, False
    counter, step = value.inputs
    if following.get(counter) is not value:
        return None, False
    start, stride = build.uniform_value(initial[counter]), build.uniform_value(step)
    stop, is_exact = _most(limit if limit in following else initial.get(limit, limit))
    if start is None or stop is None or stride is None or stride <= 0:
        return None, False
    return len(range(start, stop + (predicate.function == "less_equal"), stride)), is_exact


def iterations_of(loop: nodes.Control) -> tuple[int | None, bool]:
    """`most_iterations` of a loop that is closed."""
    (body,) = loop.bodies
    following = {body.inputs[position]: node for position, node in body.updates.items()}
    initial = dict(zip(body.inputs, loop.inputs, strict=True))
    count, is_exact = most_iterations(body.updates.get(0, body.inputs[0]), initial, following)
    return count, is_exact and _surely_holds(loop.inputs[0])


def _surely_holds(flag: Node) -> bool:
    """Of a loop's first condition, which may have nothing to do with its later ones."""
    if not isinstance(flag, nodes.Map):
        return bool(build.uniform_value(flag))
    if flag.function == "bitwise_and":
        return all(map(_surely_holds, flag.inputs))
    if flag.function != "less" or (start := build.uniform_value(flag.inputs[0])) is None:
        return False
    stop, is_exact = _most(flag.inputs[1])
    return is_exact and stop is not None and start < stop


def _most(limit: Node) -> tuple[int | None, bool]:
    """A bound on a constant, or on an earlier loop's count, as a gradient's loop runs to."""
    if (value := build.uniform_value(limit)) is not None:
        return int(value), True
    loop = limit.inputs[0] if isinstance(limit, nodes.Result) else None
    if isinstance(limit, nodes.Result) and isinstance(loop, nodes.Control) and loop.repeats:
        (body,) = loop.bodies
        counter, update = body.inputs[limit.position], body.updates[limit.position]
        is_sum = isinstance(update, nodes.Map) and update.function == "add"
        if is_sum and update.inputs[0] is counter and build.uniform_value(update.inputs[1]) == 1:
            if build.uniform_value(loop.inputs[limit.position]) == 0:
                return iterations_of(loop)
    return None, False
