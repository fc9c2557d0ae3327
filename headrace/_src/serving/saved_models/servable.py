"""A SavedModel's signatures, each planned once and then run without a Session's overhead."""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from operator import attrgetter
from typing import Any

import numpy as np

from headrace._src.compiler.instruction import ControlInstruction, Instruction, Schedule
from headrace._src.core import confinement, dtypes, errors, shapes
from headrace._src.formats.meta_graph import SignatureDef
from headrace._src.graph.registry import Effect
from headrace._src.graph.tensor import Tensor
from headrace._src.runtime.plan import Executor, Plan
from headrace._src.saving.saved_models import constants
from headrace._src.serving.models import DEFAULT_SIGNATURE, Model
from headrace._src.serving.saved_models import rows
from headrace._src.serving.saved_models.any_shape import AnyShape
from headrace._src.serving.saved_models.compiling import Compiler
from headrace._src.serving.servables import as_op_error, invalid
from headrace._src.serving.signatures import Arrays, Port, Signature

_NO_FILES = confinement.Seal()
_shape = attrgetter("shape")
_KEPT_FILTERS = 16
_BRIEF_SECONDS, _BRIEF_ELEMENTS, _KEPT_BRIEF = 1e-4, 256, 64
_PREPARED_ELEMENTS = 1 << 24
_PREPARING_SECONDS = 10
"""Zeros may be no input that a model's loop ever finishes on."""


class GraphSignature(Signature):
    def __init__(
        self,
        definition: Any,
        executor: Executor,
        find: Callable[[str], Any],
        any_shape: AnyShape | None,
    ) -> None:
        """`any_shape` is None if the graph was told no shapes."""
        super().__init__(definition)
        self._executor, self._any_shape = executor, any_shape
        self._for_any_shape: GraphSignature | errors.OpError | None = None
        self._importing = threading.Lock()
        self._shapes: dict[str, shapes.Shape] = {}
        """Those that the graph was built for."""
        self._accepted: tuple[shapes.Shape, ...] | None = None
        self._is_steady = False
        """Whether its time depends on the inputs' shapes alone."""
        self._brief: set[tuple[shapes.Shape, ...]] = set()
        self._plans: dict[tuple[str, ...], Plan] = {}
        self._lock = threading.Lock()
        self._row_shapes: list[Any] | None = None
        """The inputs' shapes but for the first axis, if it may be given spare rows."""
        self.fault: errors.OpError | None = None
        """Why it cannot give all of its outputs, if so."""
        self._feeds: list[Tensor] | None = None
        self._fetches: dict[str, Tensor] = {}
        try:
            self._feeds = [_tensor(definition.inputs[key], key, find) for key in self.inputs]
            self._shapes = {k: x.spec.shape for k, x in zip(self.inputs, self._feeds, strict=True)}
            for key in sorted(self.outputs, key=lambda x: not definition.outputs[x].name):
                self._fetches[key] = _tensor(definition.outputs[key], key, find)  # Dense first.
            self._examine(self._plan(tuple(self.outputs)))
        except (errors.OpError, LookupError, TypeError, ValueError) as error:
            self.fault = as_op_error(error)

    def _examine(self, plan: Plan) -> None:
        feeds = plan.schedule.feeds
        self.inputs = {
            key: Port(tensor.dtype, port.shape)
            for (key, port), tensor in zip(self.inputs.items(), feeds, strict=True)
        }
        self.is_batchable = not any(map(_has_effects, _instructions(plan.schedule)))
        is_native = all(stage.native for stage in plan.stages)
        has_flow = any(isinstance(x, ControlInstruction) for x in plan.instructions)
        is_fixed = not has_flow and not any(stage.static_inputs for stage in plan.stages)
        may_wait = any(stage.gpu is not None for stage in plan.stages)  # For another model's step.
        self._is_steady = self.is_batchable and is_native and is_fixed and not may_wait
        if self.is_batchable and is_native and rows.are_independent(plan.schedule):
            self._row_shapes = [x.shape.as_list()[1:] for x in feeds]

    def run(self, inputs: Arrays, outputs: tuple[str, ...], deadline: float | None) -> Arrays:
        given = tuple(map(_shape, inputs.values()))
        if given != self._accepted:
            for key, shape in self._shapes.items():
                if not shapes.compatible(shape, inputs[key].shape):
                    return self._loosened(key, inputs[key]).run(inputs, outputs, deadline)
            self._accepted = given
        plan = self._plans.get(outputs) or self._plan(outputs)
        if plan is None:
            every = self.run(inputs, tuple(self.outputs), deadline)
            return {key: every[key] for key in outputs}
        feeds = list(inputs.values())
        count = self._count_to_pad(feeds) if self._row_shapes else 0
        if count:
            taken = np.minimum(np.arange(rows.bucket(count)), count - 1)
            feeds = [feed.take(taken, 0) for feed in feeds]
        start = time.monotonic()
        try:
            results = confinement.call_sealed(_NO_FILES, plan.compute, feeds, deadline)
        except MemoryError as error:
            raise as_op_error(error) from None
        if self._is_steady and given not in self._brief and len(outputs) == len(self.outputs):
            is_brief = time.monotonic() - start < _BRIEF_SECONDS and len(self._brief) < _KEPT_BRIEF
            if is_brief and sum(x.size for x in results) <= _BRIEF_ELEMENTS:
                self._brief.add(given)
        return dict(zip(outputs, [x[:count] for x in results] if count else results))  # noqa: B905

    def is_brief(self, inputs: Arrays) -> bool:
        given = tuple(map(_shape, inputs.values())) if [*inputs] == [*self.inputs] else None
        return given in self._brief

    def _loosened(self, key: str, given: np.ndarray) -> GraphSignature:
        if self._for_any_shape is None:
            with self._importing:
                self._for_any_shape = self._for_any_shape or self._import_again()
        if isinstance(self._for_any_shape, GraphSignature):
            return self._for_any_shape
        problem = f"The input {key!r} has the shape {given.shape}, not {self._shapes[key]}"
        raise invalid(f"{problem}. {self._for_any_shape.message.rstrip('.')}.")

    def _import_again(self) -> GraphSignature | errors.OpError:
        assert self._any_shape is not None and self._feeds is not None
        names = [self.definition.inputs[key].name for key in self.inputs]
        try:
            imported = self._any_shape.imported(names, [x.dtype for x in self._feeds])
        except (errors.OpError, ValueError) as error:
            return as_op_error(error)
        signature = GraphSignature(self.definition, self._executor, imported.element, None)
        signature._brief = self._brief
        return signature.fault or signature

    def _count_to_pad(self, feeds: list[np.ndarray]) -> int:
        """How many rows there are, if they are to be given more, and otherwise 0."""
        count = len(feeds[0]) if feeds[0].ndim else 0
        if count <= rows.EXACT_SIZES or rows.bucket(count) == count:
            return 0
        pairs = zip(feeds, self._row_shapes or (), strict=True)
        return count if all(feed.shape == (count, *shape) for feed, shape in pairs) else 0

    def _plan(self, outputs: tuple[str, ...]) -> Any:
        """Clients can ask for any subset, so only so many are kept. None is to run the whole."""
        if self._feeds is None or not self._fetches.keys() >= set(outputs):
            raise as_op_error(self.fault or errors.InternalError(None, None, "It has no tensors."))
        with self._lock:
            if outputs in self._plans:
                return self._plans[outputs]
            has_room = len(self._plans) <= _KEPT_FILTERS
            if self.is_batchable and not has_room:
                return None
            plan = self._executor.plan(self._feeds, [self._fetches[key] for key in outputs], [])
            return self._plans.setdefault(outputs, plan) if has_room else plan

    def prepare(self, rows: int) -> None:
        """Runs on zeros and empty strings, if that would change nothing."""
        sizes = [_likely_shape(port.shape, rows) for port in self.inputs.values()]
        if not self.is_batchable or sum(map(math.prod, sizes)) > _PREPARED_ELEMENTS:
            return
        inputs = {
            key: np.full(shape, b"" if port.dtype is dtypes.string else 0, port.dtype.numpy)
            for (key, port), shape in zip(self.inputs.items(), sizes, strict=True)
        }
        with suppress(errors.OpError):  # Nothing says that these are valid inputs.
            self.run(inputs, tuple(self.outputs), time.monotonic() + _PREPARING_SECONDS)
        self._executor.restart_streams()


class SavedModel(Model):
    def __init__(
        self,
        definitions: Mapping[str, Any],
        executor: Executor,
        find: Callable[[str], Any],
        any_shape: AnyShape,
        checks_methods: bool,
    ) -> None:
        """Raises if it has signatures, but the default one or all of them cannot be run."""
        self._executor, self._compiler = executor, Compiler()
        executor.make_runner = self._compiler.runner
        # Copies, since a part of a message keeps the whole in memory.
        own = {
            name: SignatureDef.FromString(x.SerializeToString()) for name, x in definitions.items()
        }
        names = sorted(own.keys() - {constants.INIT_OP_SIGNATURE_KEY})
        signatures = {x: GraphSignature(own[x], executor, find, any_shape) for x in names}
        super().__init__(signatures, checks_methods)
        self.signature_defs = own
        self._compiler.has_fixed_variables = all(x.is_batchable for x in signatures.values())
        dense = [name for name in names if _is_dense(own[name])]
        needed = [DEFAULT_SIGNATURE] if DEFAULT_SIGNATURE in dense else dense
        faults = [signatures[name].fault for name in needed]
        if faults and all(faults):
            raise as_op_error(faults[0])  # type: ignore[arg-type]

    @contextmanager
    def warming_up(self) -> Iterator[None]:
        self._compiler.is_warming_up = True
        try:
            yield
        finally:
            self._compiler.is_warming_up = False

    def close(self) -> None:
        self._executor.close()
        self._compiler.close()
        self._executor.free()


def _is_dense(definition: Any) -> bool:
    """No server can run one that is not, so it does not show that a version is broken."""
    return all(info.name for info in (*definition.inputs.values(), *definition.outputs.values()))


def _tensor(info: Any, key: str, find: Callable[[str], Any]) -> Tensor:
    if not info.name:
        problem = f"The signature's {key!r} is sparse or ragged, and requests hold dense tensors."
        raise errors.UnimplementedError(None, None, problem)
    found = find(info.name)
    return found if isinstance(found, Tensor) else found.outputs[0]


def _instructions(schedule: Schedule) -> Iterator[Instruction]:
    """Those inside control flow, in place of its own."""
    for instruction in schedule.instructions:
        if (bodies := getattr(instruction, "subroutines", None)) is None:
            yield instruction
        for body in bodies or ():
            yield from _instructions(body.schedule)


def _has_effects(instruction: Instruction) -> bool:
    if instruction.definition.effect is Effect.RANDOM or instruction.definition.name == "Assert":
        return False
    return instruction.definition.writes or instruction.waits


def _likely_shape(shape: Any, rows: int) -> tuple[int, ...]:
    dims = [None] if shape is None else shape
    return tuple((1 if axis else rows) if dim is None else dim for axis, dim in enumerate(dims))
