"""Case and While when they are not compiled whole. Each body is then a plan of its own."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from headrace._src.compiler.instruction import ControlInstruction
from headrace._src.core import shapes, waiting
from headrace._src.graph.list_values import TreeList

Body = Callable[[list[Any], float | None], list[Any]]
"""`Plan.compute` for a subroutine."""


def run(
    instruction: ControlInstruction,
    bodies: Sequence[Body],
    values: list[Any],
    deadline: float | None,
    closing: waiting.Cancellation,
) -> list[Any]:
    if instruction.repeats:
        return _run_while(instruction, bodies, values, deadline, closing)
    return _run_case(instruction, bodies, values, deadline)


def _run_case(
    case: ControlInstruction, bodies: Sequence[Body], values: list[Any], deadline: float | None
) -> list[Any]:
    index = _scalar(case, values[0], "the branch's index")
    index = index if 0 <= index < len(bodies) else -1
    branch = case.subroutines[index]
    results = bodies[index]([values[position] for position in branch.positions], deadline)
    outputs = results[: branch.result_count]
    outputs += [TreeList(0)] * (len(case.outputs) - len(outputs))
    for position, item in branch.with_histories(results):
        outputs[position] = TreeList.of([item])
    return outputs


def _run_while(
    loop: ControlInstruction,
    bodies: Sequence[Body],
    values: list[Any],
    deadline: float | None,
    closing: waiting.Cancellation,
) -> list[Any]:
    (condition, body), (holds, iterate) = loop.subroutines, bodies
    count = body.result_count
    histories: dict[int, list[Any]] = {position: [] for position in body.histories}
    while _scalar(
        loop, holds([values[n] for n in condition.positions], deadline)[0], "the condition"
    ):
        closing.check()
        results = iterate([values[position] for position in body.positions], deadline)
        values[:count] = results[:count]
        for position, item in body.with_histories(results):
            histories[position].append(item)
        del results  # A variable's old value must not be held, or updating it would copy it.
    kept = (TreeList.of(histories.get(n, ())) for n in range(count, len(loop.outputs)))
    return [*values[:count], *kept]


def _scalar(instruction: ControlInstruction, value: Any, what: str) -> int:
    if value.size != 1:
        problem = f"{what} must be a scalar, but has shape {shapes.describe(value.shape)}"
        raise instruction.failure(problem)
    return int(value.item())
