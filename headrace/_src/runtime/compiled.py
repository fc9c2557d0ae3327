"""Running a stage as one native call."""

from __future__ import annotations

import time
from _thread import LockType
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import cached_property, partial
from itertools import starmap
from operator import attrgetter
from typing import TYPE_CHECKING, Any

import numpy as np

from headrace._src.compiler.tracing import Trace
from headrace._src.core import activity, errors, settings, waiting
from headrace._src.core.namespaces import deferred
from headrace._src.graph.cells import Cell, aligned_empty
from headrace._src.ir import nodes
from headrace._src.runtime.measurements import NativeCall, StageFacts

if TYPE_CHECKING:  # The back end is a sixth of the start-up, so it waits for the first compile.
    from headrace._src.backends.cpu.executable import Executable
    from headrace._src.compiler import memory

_BYTE = np.dtype(np.uint8)
Take = Callable[[Cell], Any]
_value: Take = attrgetter("value")
_acquire, _release = LockType.acquire, LockType.release


class StaleError(Exception):
    """The compiled code no longer fits, and has changed nothing.

    Either a guess was wrong, and its subject is the argument, or another thread has just changed
    a variable's shape.
    """


class Arenas:
    """A session's scratch memory. Each running call has a block to itself."""

    def __init__(self) -> None:
        self.idle: list[np.ndarray] = []

    def take(self, size: int) -> np.ndarray:
        try:
            block = self.idle.pop()
            if len(block) >= size:
                return block
            del block
        except IndexError:
            pass
        return aligned_empty((size,), _BYTE)


class NativeStage:
    """A stage that is compiled for one set of shapes, and the variables that it works on."""

    def __init__(
        self,
        name: str,
        trace: Trace,
        slots: list[Any],
        racing: Collection[Cell],
        to_read: Take,
        to_write: Take,
    ) -> None:
        self._name, self._trace, program = name, trace, trace.program
        self._replaced: list[Cell] = [slots[slot] for slot in trace.replaced]
        first = len(trace.arrays)
        self._cells: list[tuple[Cell, Take, tuple[int, ...]]] = []
        for position, cell in enumerate((slots[slot] for slot in trace.cells), first):
            take = to_write if position in program.updates else to_read
            take = Cell.uncounted if cell in racing else take
            self._cells.append((cell, take, program.inputs[position].shape))
        written = {*self._replaced, *(x for x, take, _ in self._cells if take is to_write)}
        every = sorted(
            written.union(cell for cell, _, _ in self._cells), key=lambda cell: cell.rank
        )
        self._locks = [cell.lock for cell in every]
        self._read_locks = [cell.lock for cell in every if cell not in written]
        self._write_locks = [cell.lock for cell in every if cell in written]

    def fix_variables(self) -> None:
        """Says that no other step will ever write them."""

    @property
    def constants(self) -> list[np.ndarray]:
        raise NotImplementedError

    def run(self, slots: list[Any], deadline: float | None) -> None:
        raise NotImplementedError

    def _call(self, inputs: list[Any], outputs: list[Any], deadline: float | None) -> None:
        raise NotImplementedError

    def _call_with_state(
        self, arrays: list[np.ndarray], outputs: list[np.ndarray], deadline: float | None
    ) -> None:
        # Python handles Ctrl-C after any call and in any loop of its own. So each change of the
        # locks is one call, which loops in C, over an iterator that was made beforehand.
        held: list[Any] = []
        release_held, release_readers = map(_release, held), map(_release, self._read_locks)
        try:
            held.extend(filter(_acquire, self._locks))
            for cell, take, shape in self._cells:
                arrays.append(take(cell))
                if arrays[-1].shape != shape:
                    raise StaleError
            held[:] = self._write_locks
            any(release_readers)
            self._call(arrays, outputs, deadline)
            for cell, value in zip(reversed(self._replaced), reversed(outputs)):  # noqa: B905
                cell.write(value)
        finally:
            any(release_held)

    def _error_of(self, check: nodes.Check, values: Iterable[np.ndarray]) -> Exception:
        if isinstance(check, nodes.Assumption):
            return StaleError(check.subject)
        _, *rest = values
        return self._trace.checked[check.explain].failure(check.explain(*rest))

    def _facts_of(self, step: memory.NativeStep) -> StageFacts:
        kernels = [deferred("compiler.accounting:facts_of")(kernel) for kernel, _ in step.kernels()]
        buffers = deferred("compiler.accounting:buffers_by_op")(
            step, len(self._trace.program.inputs)
        )
        return StageFacts(kernels, step.arena_bytes, self._trace.shapes, buffers)

    def _timing(self, facts: StageFacts, device: str = "") -> tuple[activity.Span, np.ndarray]:
        """A span for one call, and the table of times that the call is to fill."""
        asked = time.perf_counter_ns()
        times = np.zeros((1 + len(facts.kernels), 2), np.int64)
        subject = activity.Subject(activity.Kind.NATIVE, self._name, device)
        return activity.Span(subject, NativeCall(facts, times[1:]), asked), times


class CompiledStage(NativeStage):
    """One for the CPU."""

    def __init__(
        self,
        name: str,
        trace: Trace,
        slots: list[Any],
        threads: int,
        arenas: Arenas,
        racing: Collection[Cell],
        closing: waiting.Cancellation,
    ) -> None:
        """It takes no lock on the cells of `racing` while it runs, and never has them copied."""
        super().__init__(name, trace, slots, racing, _value, Cell.writable)
        program = trace.program
        self._arenas, self._poll = arenas, lambda position: closing.check()
        make: type[Executable] = deferred("backends.cpu.executable:Executable")
        self._executable = make(program, threads or settings.behavior.threads)
        self._arena_bytes = self._executable.step.arena_bytes
        self._constants = [
            np.require(c.value, None, ["C", "A"]) for c in self._executable.step.constants
        ]
        tasks = enumerate(self._executable.step.walk(), 1)
        self._checks = {
            n: (task, step) for n, (task, step) in tasks if isinstance(task, nodes.Check)
        }
        self._reports = any(isinstance(task, nodes.Report) for task, _ in self._checks.values())
        self._outputs = [(node.shape, node.dtype) for node in program.outputs]
        self._fixed: list[np.ndarray] = []

    def fix_variables(self) -> None:
        """For when no other step will ever write them: if it does not either, it takes no locks."""
        if not self._write_locks:
            self._fixed, self._locks = [cell.value for cell, _, _ in self._cells], []

    @property
    def constants(self) -> list[np.ndarray]:
        return self._constants

    def run(self, slots: list[Any], deadline: float | None) -> None:
        # Every call of Python's, a comprehension too, is a fair part of a small step's time.
        trace, arrays = self._trace, []
        for slot in trace.arrays:
            arrays.append(np.asarray(slots[slot], None, "C"))
        arrays += self._fixed
        try:
            outputs = list(starmap(np.empty, self._outputs))
            (self._call_with_state if self._locks else self._call)(arrays, outputs, deadline)
        except MemoryError as error:
            raise errors.ResourceExhaustedError(None, None, f"Out of memory. {error}") from None
        for slot, value in zip(trace.results, outputs):  # noqa: B905
            slots[slot] = value
        for slot, value in trace.constants.items():
            slots[slot] = value

    def _call(
        self, inputs: list[np.ndarray], outputs: list[np.ndarray], deadline: float | None
    ) -> None:
        arena = self._arenas.take(self._arena_bytes)
        arguments = (*inputs, *outputs, *self._constants, arena)
        report = partial(self._report, arguments) if self._reports else self._poll
        call = self._call_timed if activity.listeners else self._executable.run
        status = call(arguments, deadline, report)
        failure = self._failure(status, arguments) if status else None
        self._arenas.idle.append(arena)
        if failure:
            raise failure

    def _call_timed(
        self, arguments: tuple[np.ndarray, ...], deadline: float | None, report: Any
    ) -> int:
        executable, facts = self._timed
        span, times = self._timing(facts)
        with span:
            return executable.run((times, *arguments), deadline, report)

    @cached_property
    def _timed(self) -> tuple[Executable, StageFacts]:
        with activity.span(activity.Kind.PROFILER, "making timed drivers"):
            return self._executable.timed(), self._facts_of(self._executable.step)

    def _failure(self, status: int, arguments: tuple[np.ndarray, ...]) -> Exception:
        """Words a failed check from the values that the step left in memory."""
        if status == deferred("backends.cpu.executable:PAST_DEADLINE"):
            return waiting.deadline_exceeded()
        thread, position = divmod(status, deferred("backends.cpu.drivers:PER_THREAD"))
        check, step = self._checks[position]
        return self._error_of(check, _values(check, step, arguments, thread))

    def _report(self, arguments: tuple[np.ndarray, ...], position: int) -> None:
        if not position:
            return self._poll(position)
        report, step = self._checks[position]
        report.explain(*_values(report, step, arguments))


def _values(
    check: nodes.Check, step: memory.NativeStep, arguments: tuple[np.ndarray, ...], thread: int = 0
) -> Iterator[np.ndarray]:
    buffers = deferred("compiler.memory:buffers_of")(check)
    for node, buffer in zip(check.inputs, buffers, strict=True):
        argument, offset, strides = step.addresses[buffer]
        raw = arguments[argument].reshape(-1).view(_BYTE)[offset + thread * strides.thread :]
        yield raw[: node.size * node.dtype.itemsize].view(node.dtype).reshape(node.shape)
