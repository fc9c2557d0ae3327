"""Choosing each op's device. A session has one device, its CPU."""

from __future__ import annotations

from headrace._src.core import devices, errors
from headrace._src.graph.operation import Operation, describe_failure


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
