"""When a served model's stages are compiled.

During warm-up that is at once. Afterwards no request waits for the compiler: a shape that recurs is
interpreted while another thread compiles it. The more shapes a stage has had compiled, the more
often the next must recur, so compiling grows only with the logarithm of the number of requests.
"""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable
from typing import Any

from headrace._src.compiler.staging import Stage
from headrace._src.compiler.tracing import Trace
from headrace._src.ir.scalar_functions import NotTraceableError
from headrace._src.runtime.compiled import NativeStage
from headrace._src.runtime.tiers import Environment, TieredRunner, Variant
from headrace._src.serving import background
from headrace._src.serving.manager import log

_FIRST_RUNS = 2
_COMPILES_PER_DOUBLING = 16
_COUNTED_SHAPES = 512
_KEPT_COMPILED = 64
_KEPT_CONSTANT_BYTES = 1 << 27
"""Code for each shape may have its own rearranged copy of a frozen graph's weights."""


class Compiler:
    """One model's. It compiles one thing at a time."""

    def __init__(self) -> None:
        self.is_warming_up = self._is_closed = False
        self.has_fixed_variables = False
        self._busy = threading.Lock()
        self._runners: weakref.WeakSet[ServedRunner] = weakref.WeakSet()

    def runner(self, stage: Stage, environment: Environment) -> ServedRunner:
        self._runners.add(runner := ServedRunner(stage, environment, self))
        return runner

    def offer(self, job: Callable[[], None]) -> None:
        """Starts `job` unless it is busy. A shape that matters will come again."""
        if not self._is_closed and self._busy.acquire(blocking=False):
            threading.Thread(None, self._run, "serving compiler", [job], daemon=True).start()

    def close(self) -> None:
        """Waits for the job in hand, takes no more, and frees the code."""
        self._is_closed = True
        with self._busy:
            for runner in list(self._runners):
                runner.forget_code()

    def _run(self, job: Callable[[], None]) -> None:
        try:
            with background.sharing_python():
                job()
        finally:
            self._busy.release()


class ServedRunner(TieredRunner):
    def __init__(self, stage: Stage, environment: Environment, compiler: Compiler) -> None:
        super().__init__(stage, environment)
        self.compiles = 0
        self._compiler = compiler
        self._compiled: list[Variant] = []

    def forget_code(self) -> None:
        while self._compiled:
            self._compiled.pop().compiled = None

    def _is_urgent(self, slots: list[Any]) -> bool:
        return True  # By the time that it is asked, the shape has earned its turn.

    def _count_run(self, key: tuple[Any, ...], slots: list[Any]) -> Variant:
        with self._lock:
            variant = self.variants.get(key) or self._new_variant(key)
            variant.runs += 1
        if variant.compiled or variant.fallback:
            return variant
        if self._compiler.is_warming_up and self.compiles < _KEPT_COMPILED:
            self._compile(variant, slots)
        elif variant.runs >= _FIRST_RUNS << (self.compiles // _COMPILES_PER_DOUBLING):
            inputs = list(slots)
            self._compiler.offer(lambda: self._compile(variant, inputs))
        return variant

    def _new_variant(self, key: tuple[Any, ...]) -> Variant:
        if len(self.variants) >= _COUNTED_SHAPES:
            del self.variants[next(other for other, x in self.variants.items() if not x.compiled)]
        return self.variants.setdefault(key, Variant())

    def _compile(self, variant: Variant, slots: list[Any]) -> None:
        if variant.compiled or variant.fallback:
            return
        self.compiles += 1
        try:
            self._consider(variant, slots)
        except NotTraceableError as error:
            variant.fallback = self._without(error)
        except Exception:
            log.exception("A stage did not compile, and will be interpreted.")
            variant.fallback = self._interpreter
        self._compiled = [x for x in self._compiled if x.compiled and x is not variant]
        self._compiled += [variant] if variant.compiled else []
        while len(self._compiled) > _KEPT_COMPILED or self._has_too_many_constants():
            oldest = self._compiled.pop(0)
            oldest.compiled, oldest.runs = None, 0

    def _compiled_stage(self, trace: Trace, slots: list[Any]) -> NativeStage:
        stage = super()._compiled_stage(trace, slots)
        if self._compiler.has_fixed_variables:
            stage.fix_variables()
        return stage

    def _has_too_many_constants(self) -> bool:
        stages = (variant.compiled for variant in self._compiled[2:])
        arrays = [x for stage in stages if stage for x in stage.constants]
        own = {x.ctypes.data: x.nbytes for x in arrays}
        for shared in self._environment.schedule.constants.values():
            own.pop(shared.ctypes.data, None)
        return sum(own.values()) > _KEPT_CONSTANT_BYTES
