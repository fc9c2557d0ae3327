"""Choosing each op's device. A session has one device, its CPU."""

from __future__ import annotations

from collections.abc import Iterator

from headrace._src.compiler.instruction import Schedule
from headrace._src.core import devices, errors
from headrace._src.graph.operation import Operation, describe_failure

_NAMED = 5


def place(op: Operation, soft: bool) -> str:
    """The device for `op`. With `soft`, a request that cannot be met is set aside."""
    if op.device and not soft and not devices.matches(op.device, devices.LOCAL_CPU):
        problem = (
            f"it asks for {op.device}, but the only device is {devices.LOCAL_CPU}. "
            "Set allow_soft_placement to run it there"
        )
        message = describe_failure(op.type, op.name, op.line, problem)
        raise errors.InvalidArgumentError(None, op, message)
    return devices.LOCAL_CPU


def check_runnable(schedule: Schedule) -> None:
    """Refuses a step that needs ops that no device has a kernel for, and names them all."""
    found: dict[tuple[str, str], list[Operation]] = {}
    for op in _all_ops(schedule):
        if op.definition.unrunnable:
            found.setdefault((op.type, op.definition.unrunnable), []).append(op)
    if not found:
        return
    lines = [
        f"\n  {op_type} ({', '.join(repr(op.name) for op in ops[:_NAMED])}"
        f"{f' and {len(ops) - _NAMED} more' if len(ops) > _NAMED else ''}): {why}"
        for (op_type, why), ops in sorted(found.items())
    ]
    message = "This run needs ops that headrace cannot run:" + "".join(lines)
    raise errors.UnimplementedError(None, next(iter(found.values()))[0], message)


def _all_ops(schedule: Schedule) -> Iterator[Operation]:
    for instruction in schedule.instructions:
        yield instruction.op
        for body in getattr(instruction, "subroutines", ()):
            yield from _all_ops(body.schedule)
