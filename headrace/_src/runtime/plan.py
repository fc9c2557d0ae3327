"""A plan runs one set of feeds, fetches and targets. An executor makes a session's plans."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any

import numpy as np

from headrace._src.compiler import pinning, placement, places
from headrace._src.compiler.instruction import ControlInstruction, Instruction, Schedule, Subroutine
from headrace._src.compiler.places import NO_GPUS, Gpus
from headrace._src.compiler.schedule import make_schedule
from headrace._src.compiler.staging import Stage
from headrace._src.core import activity, devices, locks, settings, waiting
from headrace._src.graph import sharing
from headrace._src.graph.cells import Cell
from headrace._src.graph.operation import Operation
from headrace._src.graph.registry import Effect
from headrace._src.graph.tensor import Tensor
from headrace._src.ir.scalar_functions import NATIVE_DTYPES
from headrace._src.runtime import side_by_side, transfers
from headrace._src.runtime.compiled import Arenas
from headrace._src.runtime.control import Body
from headrace._src.runtime.tiers import Environment, MakeRunner, unguarded
from headrace._src.runtime.transfers import Run


class Plan:
    def __init__(
        self,
        schedule: Schedule,
        cells: dict[int, Cell],
        threads: int,
        arenas: Arenas,
        closing: waiting.Cancellation,
        guard: Callable[[Stage, Run], Run] = unguarded,
        make_runner: MakeRunner | None = None,
        is_loop_body: bool = False,
        gpus: Gpus = NO_GPUS,
        is_eager: bool = False,
    ) -> None:
        """An eager plan leaves its results on the GPU that made them."""
        found = places.place(schedule, cells, gpus)
        shared = threads, arenas, closing
        make_plan = partial(Plan, make_runner=make_runner)
        preset: dict[int, Any] = {**schedule.constants, **cells}
        later = range(len(schedule.feeds), schedule.slot_count)
        self._later_slots = [preset.get(slot) for slot in later]
        self.schedule = schedule
        self.instructions, self._fetches = schedule.instructions, schedule.fetches
        bodies: dict[Instruction, list[Body]] = {
            instruction: [
                make_plan(
                    body.schedule,
                    _cells_of(body, instruction, cells),
                    *shared,
                    is_loop_body=is_loop_body or instruction.repeats,
                    gpus=gpus.within(found.of[instruction]) if gpus else gpus,
                ).compute
                for body in instruction.subroutines
            ]
            for instruction in schedule.instructions
            if isinstance(instruction, ControlInstruction)
        }
        jit = "never" if settings.behavior.checks_numerics else settings.jit_mode()
        environment = Environment(
            schedule, bodies, threads, arenas, jit, closing, guard, make_runner, is_loop_body
        )
        environment.gpus, environment.places = gpus, found
        stages = side_by_side.stages_of(environment)
        self.stages, self.runners, self._run_stages = stages.stages, stages.runners, stages.run
        if gpus and not is_eager:
            self._run_stages = partial(transfers.then_download, stages.run, self._fetches)

    def compute(self, feeds: list[Any], deadline: float | None = None) -> list[Any]:
        """The fetched values. They may share memory with anything, so they must not be changed."""
        slots = feeds + self._later_slots
        self._run_stages(slots, deadline)
        return list(map(slots.__getitem__, self._fetches))

    def run(self, feeds: list[np.ndarray], deadline: float | None = None) -> list[Any]:
        """The fetched values: NumPy scalars, and arrays that nothing else refers to."""
        results: list[Any] = []
        for value in self.compute(feeds, deadline):
            results.append(_owned(value, feeds, results) if value.ndim else value[()])
        return results

    def __str__(self) -> str:
        lines = []
        for stage in self.stages:
            where = "" if stage.gpu is None else f" on GPU {stage.gpu}"
            lines.append(f"native stage{where}" if stage.native else "host stage")
            lines += [f"  {instruction}" for instruction in stage.instructions]
        return "\n".join(lines)


def _cells_of(
    body: Subroutine, caller: ControlInstruction, cells: dict[int, Cell]
) -> dict[int, Cell]:
    return {slot: cells[caller.inputs[position]] for slot, position in body.states.items()}


def _owned(value: np.ndarray, feeds: list[np.ndarray], results: list[Any]) -> np.ndarray:
    flags = value.flags
    if flags.owndata and flags.writeable and flags.c_contiguous:
        if id(value) not in map(id, feeds) and id(value) not in map(id, results):
            return value
    return value.copy()


def make_plan(
    from_schedule: Callable[[Schedule], Plan],
    feeds: Sequence[Tensor],
    fetches: Sequence[Tensor],
    targets: Sequence[Operation],
) -> Plan:
    with activity.span(activity.Kind.BUILD, "planning steps"):
        schedule = make_schedule(feeds, fetches, targets)
        placement.check_runnable(schedule)
        plan = from_schedule(schedule)
    if settings.debug_level() >= 1:
        settings.debug(f"plan for {[x.name for x in (*fetches, *targets)]}\n{plan}")  # type: ignore[attr-defined]
    return plan


class Executor:
    """The state of a session in one process, and the settings that its plans are made with."""

    def __init__(
        self,
        threads: int,
        soft_placement: bool,
        log_placement: bool,
        interprets: bool = False,
        gpus: Gpus = NO_GPUS,
        is_eager: bool = False,
    ) -> None:
        self._threads, self._interprets = threads, interprets
        self._gpus, self._is_eager = gpus, is_eager
        self.devices = placement.DeviceSet(soft_placement, gpus=len(gpus.every))
        self._log_placement = log_placement
        self.placed: dict[Operation, str] = {}
        self._cells: dict[Operation, Cell] = {}
        self._shared: dict[sharing.SharedName, Cell] = {}
        self.make_runner: MakeRunner | None = None
        self._arenas = Arenas()
        self._closing = waiting.Cancellation()
        self._lock = locks.new_lock()

    def plan(
        self,
        feeds: Sequence[Tensor],
        fetches: Sequence[Tensor],
        targets: Sequence[Operation],
        gpus: Gpus | None = None,
    ) -> Plan:
        return make_plan(partial(self._plan, gpus or self._gpus), feeds, fetches, targets)

    def _plan(self, gpus: Gpus, schedule: Schedule) -> Plan:
        if self._interprets:
            pinning.pin_to_interpreter(schedule)
        with self._lock:
            for instruction in schedule.instructions:
                self._device(instruction.op, instruction.compiles)
            cells = {slot: self._cell(op) for slot, op in schedule.states.items()}
        shared = self._threads, self._arenas, self._closing
        return Plan(
            schedule,
            cells,
            *shared,
            unguarded,
            self.make_runner,
            gpus=gpus,
            is_eager=self._is_eager,
        )

    def holding(self, plan: Plan) -> AbstractContextManager[None]:
        """A cluster holds others' updates while `plan` saves. One device does not."""
        return nullcontext()

    def close(self) -> None:
        """Cancels the steps that are waiting or looping."""
        self._closing.cancel("The Session was closed.")

    def free(self) -> None:
        """Drops the variables' values, one by one, so that other threads get turns between."""
        self._arenas.idle.clear()
        for cell in list(self._cells.values()):
            cell.clear()

    def bind(self, variable: Operation, cell: Cell) -> None:
        """Makes a variable op mean a cell that exists already."""
        self._cells[variable] = cell

    def cell(self, variable: Operation) -> Cell:
        """Where a variable op's value is kept."""
        with self._lock:
            return self._cell(variable)

    def restart_streams(self) -> None:
        """Takes each random op back to the start of its stream."""
        for op, cell in list(self._cells.items()):
            if op.definition.effect is Effect.RANDOM and op.definition.new_state is not None:
                with cell.lock:
                    cell.write(op.definition.new_state(**op.attrs))

    def _device(self, op: Operation, compiles: bool) -> str:
        if op not in self.placed:
            self.devices.request_of(op)
            gpu = self._gpus.place(op.device).gpu if compiles else None
            self.placed[op] = devices.LOCAL_CPU if gpu is None else devices.local_gpu(gpu)
            if self._log_placement:
                placement.log(op, self.placed[op])
        return self.placed[op]

    def _cell(self, op: Operation) -> Cell:
        if op not in self._cells:
            is_numeric = all(x.spec.content.dtype.numpy in NATIVE_DTYPES for x in op.outputs)
            name = sharing.shared_name(op, across_sessions=False)
            device = self._device(op, is_numeric)
            self._cells[op] = (
                sharing.cell_in(self._shared, name, op, device) if name else Cell.for_op(op, device)
            )
        return self._cells[op]
