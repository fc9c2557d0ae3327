"""When a stage moves from the interpreter to compiled code.

A stage is compiled for one set of input shapes once interpreting it with those shapes has cost a
fair part of what compiling would. Costs are counted, never timed, so a seeded program switches at
the same step in every run. A synchronous job does not count at all: see compiler/pinning.py.
"""

from __future__ import annotations

import dataclasses
import logging
import math
import warnings
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from headrace._src.compiler import tracing
from headrace._src.compiler.instruction import Instruction, Schedule
from headrace._src.compiler.places import NO_GPUS, Gpus, Places
from headrace._src.compiler.staging import Stage, make_stages, why_on_host
from headrace._src.core import activity, locks, settings, waiting
from headrace._src.core.device_arrays import DeviceArray
from headrace._src.core.namespaces import deferred
from headrace._src.graph.cells import Cell
from headrace._src.ir.scalar_functions import NotTraceableError
from headrace._src.runtime import control, costs, transfers
from headrace._src.runtime.compiled import Arenas, CompiledStage, NativeStage, StaleError
from headrace._src.runtime.interpreter import Interpreter, check_deadline
from headrace._src.runtime.loops import Loops
from headrace._src.runtime.transfers import Run
from headrace._src.runtime.variation import Variation

_KEPT_VARIANTS = 64
_STEADY_VARIANTS = 4
"""A stage that has had more sets of shapes than this is compiled only where that has paid."""
_PINNED_VARIANTS = 32
"""A pinned stage with more sets of shapes than this would spend its time compiling."""
_EAGERNESS = 12
"""Otherwise, what has run for a while will probably run for longer."""
_LARGE_INPUT = 50_000
"""With this many elements coming in, even a first run may be worth compiling."""
_OVERWRITING = ("Assign", "AssignVariableOp")
_OFTEN = "its shapes change too often to repay compiling"
_KEPT_BACK = "its shapes vary, and a synchronous job must always round alike"
_SPREAD = "its ops are on several devices"
_SLIPS = AssertionError, AttributeError, LookupError, RuntimeError, TypeError, ValueError
"""What a fault in the compiler raises. A signal's handler may raise anything while it runs."""
_FAULT = (
    "headrace's compiler failed on the stage of %s (%r), so it will be interpreted, slowly. "
    "HEADRACE_JIT=always gives a traceback to report."
)
_TOO_MANY_SHAPES = (
    "The stage of %s has too many shapes to compile each, so a restart may change how it rounds. "
    "Pad its inputs to a few shapes, or set HEADRACE_JIT=never."
)


MakeRunner = Callable[[Stage, "Environment"], "TieredRunner"]


def unguarded(stage: Stage, run: Run) -> Run:
    return run


@dataclass
class Environment:
    """What the stages of one schedule share."""

    schedule: Schedule
    bodies: Mapping[Instruction, Sequence[control.Body]]
    threads: int
    arenas: Arenas
    jit: str
    closing: waiting.Cancellation
    guard: Callable[[Stage, Run], Run] = unguarded
    """What may put something around a stage."""
    make_runner: MakeRunner | None = None
    """A model server has its own rule for when to compile."""
    is_loop_body: bool = False
    held_outside: frozenset[int] = frozenset()
    """If the schedule is one stage cut up, the states that the step's other stages use."""
    gpus: Gpus = NO_GPUS
    places: Places = field(default_factory=lambda: Places({}, set()))

    def may_compile(self, stage: Stage) -> bool:
        return stage.native and self.jit != "never"

    def kept_back(self) -> dict[Instruction, str]:
        varying = (self.schedule.interpreted if self.jit == "auto" else None) or set()
        found = (i for i in self.schedule.instructions if not varying.isdisjoint(i.inputs))
        return dict.fromkeys(found, _KEPT_BACK) | dict.fromkeys(self.places.spread, _SPREAD)

    def interpreter(self, stage: Stage, reason: Callable[[Instruction], str]) -> Interpreter:
        kind = _DownloadingInterpreter if self.gpus else Interpreter
        return kind(stage, self.bodies, self.closing, reason)


class _DownloadingInterpreter(Interpreter):
    def run(self, slots: list[Any], deadline: float | None) -> None:
        transfers.download(slots, self._stage.inputs)
        super().run(slots, deadline)


class Stages:
    """A schedule's stages, run one after another."""

    def __init__(self, environment: Environment, on_host: Mapping[Instruction, str] = {}) -> None:
        """`on_host` has instructions that turned out not to compile, and why."""
        on_host = {**environment.kept_back(), **on_host}
        self.stages = make_stages(environment.schedule, on_host, environment.places.of)
        self.runners = [
            (environment.make_runner or TieredRunner)(stage, environment)
            if environment.may_compile(stage)
            else environment.interpreter(stage, partial(_why_never, environment, stage, on_host))
            for stage in self.stages
        ]
        steps = [
            (environment.guard(stage, runner.run), stage.spent)
            for runner, stage in zip(self.runners, self.stages, strict=True)
        ]
        if environment.gpus:
            steps = transfers.arranged(self.stages, [run for run, _ in steps])
        self.run: Run = steps[0][0] if len(steps) == 1 else partial(_run_each, steps)


def _run_each(steps: Sequence[tuple[Run, Any]], slots: list[Any], deadline: float | None) -> None:
    for run, spent in steps:
        run(slots, deadline)
        for slot in spent:
            slots[slot] = None


def _why_never(
    environment: Environment,
    stage: Stage,
    on_host: Mapping[Instruction, str],
    instruction: Instruction,
) -> str:
    if stage.native and environment.jit == "never":
        is_checked = settings.behavior.checks_numerics
        return "its numerics are checked" if is_checked else "HEADRACE_JIT is never"
    return instruction.obstacle() or on_host.get(instruction) or why_on_host(stage)


@dataclass
class Variant:
    """A stage with one set of input shapes."""

    runs: int = 0
    compile_at: float | None = None
    """The run at which compiling is due, once that has been worked out."""
    compiled: NativeStage | None = None
    fallback: Stages | Interpreter | None = None
    """What runs it, if it turned out not to compile."""


class TieredRunner:
    def __init__(self, stage: Stage, environment: Environment) -> None:
        self.variants: dict[tuple[Any, ...], Variant] = {}
        self._stage = stage
        self._environment = environment
        self._interpreter = environment.interpreter(stage, self._why_not_yet)
        self._uncompiled: Stages | Interpreter = self._interpreter
        """What runs a variant that is not compiled."""
        self._variation = Variation(stage.instructions)
        self._fallbacks: dict[Instruction, Stages] = {}
        self._misses: Counter[Hashable] = Counter()
        self._loops = Loops(stage, environment.schedule)
        readers = (i for i in stage.instructions if i.definition.name not in _OVERWRITING)
        self._read_states = {slot for instruction in readers for slot in instruction.states}
        self._estimate: tuple[float, int] | None = None
        """The last variant to be traced: its break-even, and how many elements came in."""
        self._lock = locks.new_lock()

    def run(self, slots: list[Any], deadline: float | None) -> None:
        stage, parts = self._stage, []
        for slot in stage.inputs:
            parts.append(slots[slot].shape)
        for slot in stage.states:
            parts.append(slots[slot].layout)
        for slot in stage.static_inputs:
            parts.append(slots[slot].tobytes())
        key = tuple(parts)
        variant = self.variants.get(key)
        if variant is None or variant.compiled is None:
            variant = self._count_run(key, slots)
        try:
            (variant.compiled or variant.fallback or self._uncompiled).run(slots, deadline)
        except StaleError as error:
            wrong = error.args
        else:
            if deadline is not None:
                check_deadline(deadline)
            return
        with self._lock:
            self._misses.update(wrong if variant.compiled else ())
            variant.compiled = None
        self.run(slots, deadline)

    def _count_run(self, key: tuple[Any, ...], slots: list[Any]) -> Variant:
        with self._lock:
            variant = self.variants.get(key) or self._new_variant(key)
            variant.runs += 1
            if not (variant.compiled or variant.fallback) and self._is_due(variant, slots):
                try:
                    with activity.span(activity.Kind.COMPILE, "tracing", self._stage.name):
                        self._consider(variant, slots)
                except NotTraceableError as error:
                    variant.fallback = self._without(error)
                    if settings.debug_level() >= 1:
                        settings.debug(f"interpreting what does not compile: {error}")
                except _SLIPS as error:
                    variant.fallback = self._after_fault(error)
            return variant

    def _after_fault(self, error: Exception) -> Interpreter:
        """A fault in the compiler must not end a run that has been going well without it."""
        if self._environment.jit == "always" or isinstance(error, settings.SettingError):
            raise error
        warnings.warn(_FAULT % (self._stage.name, error), RuntimeWarning, stacklevel=1)
        return self._environment.interpreter(self._stage, lambda _: "the compiler failed on it")

    def _new_variant(self, key: tuple[Any, ...]) -> Variant:
        if self._is_pinned and len(self.variants) == _PINNED_VARIANTS:
            logging.getLogger("tensorflow").warning(_TOO_MANY_SHAPES, self._stage.name)
        if self._uncompiled is self._interpreter and not self._is_pinned:
            self._set_varying_ops_apart()
        if len(self.variants) >= _KEPT_VARIANTS:
            # Shapes that come once must not push out those that are compiled.
            cheap = (other for other, variant in self.variants.items() if not variant.compiled)
            del self.variants[next(cheap, next(iter(self.variants)))]
        return self.variants.setdefault(key, Variant())

    def _set_varying_ops_apart(self) -> None:
        """A few ops whose shapes keep changing must not keep the rest from being compiled."""
        varying = self._variation.look() if self.variants else set()
        if not self._is_steady and 0 < len(varying) < len(self._stage.instructions):
            self._uncompiled = self._cut_at(varying, _OFTEN)

    @property
    def _is_steady(self) -> bool:
        return len(self.variants) <= _STEADY_VARIANTS

    @property
    def _is_pinned(self) -> bool:
        is_asked = self._environment.schedule.interpreted is not None
        return (
            is_asked and self._environment.jit == "auto" and len(self.variants) <= _PINNED_VARIANTS
        )

    def _is_urgent(self, slots: list[Any]) -> bool:
        cannot_wait = self._is_steady and (self._loops.cannot_wait(slots) or self._needs_gpu(slots))
        return self._environment.jit == "always" or self._is_pinned or cannot_wait

    def _needs_gpu(self, slots: list[Any]) -> bool:
        """Whether it asks for a GPU, or its data is there. Otherwise it can start in NumPy."""
        stage, places = self._stage, self._environment.places.of
        return stage.gpu is not None and (
            any(places[instruction].is_asked_for for instruction in stage.instructions)
            or any(isinstance(slots[slot], DeviceArray) for slot in stage.inputs)
            or any(slots[slot].resident for slot in stage.states)
        )

    def _why_not_yet(self, instruction: Instruction) -> str:
        if self._is_steady:
            return "it had not yet run enough to repay compiling"
        return _OFTEN

    def _is_due(self, variant: Variant, slots: list[Any]) -> bool:
        if variant.compile_at is not None:
            return variant.runs >= variant.compile_at
        if self._is_urgent(slots):
            return True
        elements = self._elements(slots)
        if self._estimate and variant.runs < self._soonest(*self._estimate, elements):
            return False  # Tracing is itself a fair part of compiling.
        return variant.runs > 2 or (elements >= _LARGE_INPUT and self._is_steady)

    def _elements(self, slots: list[Any]) -> int:
        cells = (slots[slot] for slot in self._read_states)
        elements = sum(math.prod(cell.layout) for cell in cells if cell.initialized)
        return elements + sum(slots[slot].size for slot in self._stage.inputs)

    def _soonest(self, runs: float, elements_then: int = 1, elements_now: int = 1) -> float:
        """The run at which to compile, from a break-even found for perhaps fewer elements."""
        runs *= min(1, (elements_then + 1) / (elements_now + 1))
        # A loop's body runs in bursts, which say little of what is to come.
        is_eager = self._is_steady and not self._environment.is_loop_body
        # But a first run may be the only one.
        return max(runs / _EAGERNESS, min(runs, 2)) if is_eager else runs

    def _consider(self, variant: Variant, slots: list[Any]) -> None:
        environment = self._environment
        trace = tracing.trace(self._stage, environment.schedule.constants, slots, self._misses)
        runs = costs.break_even(trace.program, self._stage.instructions)
        self._estimate = runs, self._elements(slots)
        variant.compile_at = 0 if self._is_urgent(slots) else self._soonest(runs)
        if variant.runs >= variant.compile_at:
            if not deferred("backends.cpu.executable:is_available")():
                raise NotTraceableError("no code can be run")
            variant.compiled = self._compiled_stage(trace, slots)

    def _compiled_stage(self, trace: tracing.Trace, slots: list[Any]) -> NativeStage:
        stage, environment, racing = self._stage, self._environment, self._racing(slots)
        closing = environment.closing
        if stage.gpu is None or racing:
            threads, arenas = environment.threads, environment.arenas
            return CompiledStage(stage.name, trace, slots, threads, arenas, racing, closing)
        make: Callable[..., NativeStage] = deferred("runtime.on_gpu:GpuStage")
        return make(stage.name, trace, slots, environment.gpus.every[stage.gpu], stage.gpu, closing)

    def _racing(self, slots: list[Any]) -> set[Cell]:
        """The served variables that it only reads, or only gives lock-free updates.

        It may update one in that way only if no other stage of the step can be holding its value.
        """
        stage, shared = self._stage, self._states_used_outside()
        locked = {
            slot
            for instruction in stage.instructions
            for slot in instruction.written_states
            if slot in shared or not instruction.op.is_lock_free
        }
        return {
            slots[slot] for slot in stage.states if slots[slot].is_served and slot not in locked
        }

    def _states_used_outside(self) -> frozenset[int]:
        outside = set(self._environment.schedule.instructions) - set(self._stage.instructions)
        return self._environment.held_outside.union(*(i.states for i in outside))

    def _without(self, error: NotTraceableError) -> Stages | Interpreter:
        """This stage, cut so that the rest of it can still be compiled."""
        stage, environment = self._stage, self._environment
        if not isinstance(error, tracing.UntraceableInstructionError):
            reason = f"it does not compile: {error}"
            return environment.interpreter(stage, lambda _: reason)
        culprit, reason = error.instruction, f"it does not compile: {error.reason}"
        if culprit not in self._fallbacks:
            alike = {i for i in stage.instructions if i.definition is culprit.definition}
            self._fallbacks[culprit] = self._cut_at(alike, reason)
        return self._fallbacks[culprit]

    def _cut_at(self, on_host: Collection[Instruction], reason: str) -> Stages:
        stage, environment = self._stage, self._environment
        kept = stage.inputs + stage.outputs
        part = dataclasses.replace(
            environment.schedule, instructions=stage.instructions, fetches=kept
        )
        inner = dataclasses.replace(
            environment, schedule=part, guard=unguarded, held_outside=self._states_used_outside()
        )
        return Stages(inner, dict.fromkeys(on_host, reason))
