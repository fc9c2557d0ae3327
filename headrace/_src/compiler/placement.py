"""The devices that an op may run on. `distribute/placer.py` chooses among them."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from headrace._src.compiler.instruction import Schedule
from headrace._src.core import devices, errors
from headrace._src.core.text import shortened
from headrace._src.graph.operation import Operation, describe_failure

_NAMED = 5
_LISTED = 32


@dataclass(frozen=True)
class DeviceSet:
    """A session's devices. Every task has a CPU:0, so few steps need to ask a task what it has."""

    soft: bool
    """Whether a request that cannot be met is set aside, first its device and then its task."""
    tasks: Sequence[str] = (devices.LOCAL_TASK,)
    """The session's own comes first."""
    count_cpus: Callable[[str, bool], int] = lambda task, ask: 1
    """How many a task has. Unless it is told to ask, it may give 1 for a task not yet met."""
    gpus: int = 0
    """Of the session's own task. Its stages choose among them: see places.py."""

    def every(self, ask: bool) -> list[str]:
        cpus = [x for task in self.tasks for x in devices.cpus_of(task, self.count_cpus(task, ask))]
        return cpus + self._gpu_names()

    def _gpu_names(self) -> list[str]:
        return [f"{self.tasks[0]}/device:GPU:{index}" for index in range(self.gpus)]

    def first(self, request: str) -> str | None:
        """The preferred device that fits a partial name. A task's GPUs go with its first CPU."""
        spec = devices.DeviceSpec.from_string(request)
        if spec.device_type == "GPU" and any(
            devices.matches(request, x) for x in self._gpu_names()
        ):
            return f"{self.tasks[0]}/device:CPU:0"
        for task in self.tasks if spec.device_type in (None, "CPU") else ():
            index = spec.device_index or 0
            device = f"{task}/device:CPU:{index}"
            if devices.matches(request, device) and (
                not index or index < self.count_cpus(task, True)
            ):
                return device
        return None

    def request_of(self, op: Operation) -> str:
        """What `op` asks for, as far as that can be met."""
        lesser = (devices.task_of(op.device), "") if self.soft else ()
        for request in (op.device, *lesser):
            if not request or self.first(request):
                if request != op.device:
                    devices.warn_if_gpu_is_unusable(op.device)
                return request
        known = self.every(ask=False)
        listed = ", ".join(known[:_LISTED]) + (", ..." if len(known) > _LISTED else "")
        problem = (
            f"it asks for {op.device}, but the "
            f"{'only device is' if len(known) == 1 else 'devices are'} {listed}. "
            f"Set allow_soft_placement to run it there.{devices.why_no_gpu(op.device)}"
        )
        message = describe_failure(op.type, op.name, op.line, problem)
        raise errors.InvalidArgumentError(None, op, message)


def log(op: Operation, device: str) -> None:
    print(f"{op.name}: ({op.type}): {device}")


def check_runnable(schedule: Schedule) -> None:
    """Refuses a step that needs ops that no device has a kernel for, and names them all."""
    found: dict[tuple[str, str], list[Operation]] = {}
    for op in _all_ops(schedule):
        if op.definition.unrunnable:
            found.setdefault((op.type, op.definition.unrunnable), []).append(op)
    if not found:
        return
    lines = [
        shortened(
            f"\n  {op_type} ({', '.join(repr(op.name) for op in ops[:_NAMED])}"
            f"{f' and {len(ops) - _NAMED} more' if len(ops) > _NAMED else ''}): {why}"
        )
        for (op_type, why), ops in sorted(found.items())
    ]
    message = "This run needs ops that headrace cannot run:" + "".join(lines)
    raise errors.UnimplementedError(None, next(iter(found.values()))[0], message)


def _all_ops(schedule: Schedule) -> Iterator[Operation]:
    for instruction in schedule.instructions:
        yield instruction.op
        for body in getattr(instruction, "subroutines", ()):
            yield from _all_ops(body.schedule)
