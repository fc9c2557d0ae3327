"""When a stage moves from the interpreter to compiled code.

A stage is compiled for one set of input shapes once interpreting it with those shapes has cost a
fair part of what compiling would. Costs are counted, never timed, so a seeded program switches at
the same step in every run.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from headrace._src.backends.cpu import executable
from headrace._src.compiler import tracing
from headrace._src.compiler.instruction import KERNEL_ERRORS, ControlInstruction, Instruction
from headrace._src.compiler.staging import Stage
from headrace._src.core import locks, settings, shapes
from headrace._src.ir import nodes
from headrace._src.ir.scalar_functions import NotTraceableError
from headrace._src.runtime.compiled import Arenas, CompiledStage, StaleError
from headrace._src.runtime.interpreter import Interpreter, check_deadline

_KEPT_VARIANTS = 64
_URGENT_VARIANTS = 4
_ASSUMED_ITERATIONS = 32
_LARGE_INPUT = 50_000
"""With this many elements coming in, even a first run may be worth compiling."""

# Rough costs in microseconds.
_INTERPRETING_AN_OP = 6
_INTERPRETING_AN_ELEMENT = 1e-3
_INTERPRETING_A_MULTIPLY = 5e-5
_COMPILING_A_STAGE = 20_000
_COMPILING_A_NODE = 500
_EAGERNESS = 4
"""What has run for a while will probably run for longer, so compiling need not have paid yet."""


@dataclass
class Variant:
    """A stage with one set of input shapes."""

    runs: int = 0
    compile_at: float | None = None
    """The run at which compiling is due, once that has been worked out."""
    compiled: CompiledStage | None = None
    obstacle: str | None = None
    """Why it cannot be compiled."""


class TieredRunner:
    def __init__(
        self,
        stage: Stage,
        interpreter: Interpreter,
        constants: Mapping[int, np.ndarray],
        threads: int,
        arenas: Arenas,
    ) -> None:
        self.variants: dict[tuple[Any, ...], Variant] = {}
        self._stage = stage
        self._constants = constants
        self._threads = threads
        self._arenas = arenas
        self._interpreter = interpreter
        self._has_loop = any(map(_has_loop, stage.instructions))
        self._always = settings.jit_mode() == "always"
        self._lock = locks.new_lock()

    def run(self, slots: list[Any], deadline: float | None) -> None:
        key: list[Any] = [slots[slot].shape for slot in self._stage.inputs]
        key += [slots[slot].layout for slot in self._stage.states]
        key += [slots[slot].tobytes() for slot in self._stage.static_inputs]
        variant = self.variants.get(tuple(key))
        compiled = (variant and variant.compiled) or self._count_run(tuple(key), slots)
        if compiled is None:
            self._interpreter.run(slots, deadline)
        else:
            try:
                compiled.run(slots, deadline)
            except StaleError:
                self._start_over(tuple(key), slots, deadline)
        if deadline is not None:
            check_deadline(deadline)

    def _start_over(self, key: tuple[Any, ...], slots: list[Any], deadline: float | None) -> None:
        """The interpreter notes how long the loops run, and the next compile leaves room for that."""
        with self._lock:
            self.variants.pop(key, None)
        self._interpreter.run(slots, deadline)

    def _count_run(self, key: tuple[Any, ...], slots: list[Any]) -> CompiledStage | None:
        with self._lock:
            variant = self.variants.get(key) or self._new_variant(key)
            variant.runs += 1
            if (
                variant.compiled is None
                and variant.obstacle is None
                and self._is_due(variant, slots)
            ):
                try:
                    self._consider(variant, slots)
                except NotTraceableError as error:
                    variant.obstacle = str(error)
                    if settings.debug_level() >= 1:
                        settings.debug(f"interpreting, since this does not compile: {error}")
            return variant.compiled

    def _new_variant(self, key: tuple[Any, ...]) -> Variant:
        if len(self.variants) >= _KEPT_VARIANTS:
            # Shapes that come once must not push out those that are compiled.
            del self.variants[min(self.variants, key=lambda k: bool(self.variants[k].compiled))]
        return self.variants.setdefault(key, Variant())

    def _is_due(self, variant: Variant, slots: list[Any]) -> bool:
        if variant.compile_at is not None:
            return variant.runs >= variant.compile_at
        elements = sum(shapes.size(slots[slot].shape) or 0 for slot in self._stage.inputs)
        cells = (slots[slot] for slot in self._stage.states)
        elements += sum(cell.value.size for cell in cells if cell.initialized)
        return self._is_urgent() or variant.runs > 2 or elements >= _LARGE_INPUT

    def _is_urgent(self) -> bool:
        """Nothing bounds the time of a loop's first run, so it is compiled unless its shapes vary."""
        return self._always or (self._has_loop and len(self.variants) <= _URGENT_VARIANTS)

    def _consider(self, variant: Variant, slots: list[Any]) -> None:
        try:
            trace = tracing.trace(self._stage, self._constants, slots)
        except KERNEL_ERRORS as error:
            # If the inputs are at fault, the interpreter will say how.
            raise NotTraceableError(error) from error
        variant.compile_at = 0 if self._is_urgent() else self._break_even(trace.program)
        if variant.runs >= variant.compile_at:
            if not executable.is_available():
                raise NotTraceableError("no code can be run")
            variant.compiled = CompiledStage(trace, slots, self._threads, self._arenas)

    def _break_even(self, program: nodes.Program) -> float:
        work = list(_work(program, 1))
        interpreting = _INTERPRETING_AN_OP * len(self._stage.instructions)
        interpreting += sum(
            times * _cost(node) + (times - 1) * _INTERPRETING_AN_OP for node, times in work
        )
        return (_COMPILING_A_STAGE + _COMPILING_A_NODE * len(work)) / (_EAGERNESS * interpreting)


def _has_loop(instruction: Instruction) -> bool:
    if not isinstance(instruction, ControlInstruction):
        return False
    inside = (i for body in instruction.subroutines for i in body.schedule.instructions)
    return instruction.repeats or any(map(_has_loop, inside))


def _work(program: nodes.Program, times: int) -> Iterator[tuple[nodes.Node, int]]:
    """The nodes that compute something, and how often each does."""
    for node in program.nodes():
        if isinstance(node, nodes.Control):
            for body in node.bodies:
                yield from _work(body, times * _ASSUMED_ITERATIONS if node.repeats else times)
        elif node.inputs and not isinstance(node, (nodes.View, nodes.Reshape, nodes.Result)):
            yield node, times


def _cost(node: nodes.Node) -> float:
    if isinstance(node, nodes.Contract):
        a = node.inputs[0]
        depth = math.prod(a.shape[a.ndim - node.depth_rank :])
        return _INTERPRETING_A_MULTIPLY * node.size * depth + _INTERPRETING_AN_ELEMENT * a.size
    touched = node.inputs[-1] if isinstance(node, (nodes.Reduce, nodes.Scatter)) else node
    return _INTERPRETING_AN_ELEMENT * touched.size
