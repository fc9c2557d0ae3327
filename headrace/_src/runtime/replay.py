"""The interpreter's short cut, for input shapes that a stage has met before.

One run is recorded. Later ones skip the shape rules, which would say the same again, and the ops
whose results follow from shapes alone: in a gradient, that is about half of them. The kernels are
the interpreter's, so the results are the same to the bit.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from headrace._src.compiler.instruction import ControlInstruction, Instruction
from headrace._src.compiler.staging import Stage
from headrace._src.core import shapes
from headrace._src.graph.evaluation import run_kernel
from headrace._src.graph.registry import Effect, Spec
from headrace._src.ir.scalar_functions import HALF_DTYPES

_STATIC_ELEMENTS = 64
_KEPT_ELEMENTS = 1024
_NOTHING_TO_DO = {"Identity", "StopGradient", "Reshape", "BroadcastTo", "Sum", "Cast"}
"""These give their first input, if their result has its shape and dtype."""


class Step(NamedTuple):
    """A plain step has a `dtype`, and its `call` is a kernel with one result of a fixed shape.

    Any other gives a list, which must have `shapes` if later steps rely on those. Without a
    `call`, it is interpreted in full.
    """

    instruction: Instruction
    inputs: Sequence[int]
    call: Callable[..., Any] | None
    dtype: np.dtype[Any] | None
    shapes: list[Any] | None
    finished: list[int]
    """The slots that nothing needs afterwards."""


def _is_small_integer(value: Any) -> bool:
    return type(value) is np.ndarray and value.dtype.kind == "i" and value.size <= _STATIC_ELEMENTS


def key_of(stage: Stage, slots: list[Any]) -> tuple[Any, ...]:
    """What must be the same for a recording to hold."""
    parts = [slots[slot].shape for slot in stage.inputs]
    for slot in stage.static_inputs:
        parts.append(_is_small_integer(slots[slot]) and slots[slot].tobytes())
    return tuple(parts)


@dataclass
class Recording:
    known: dict[int, np.ndarray] = field(default_factory=dict)
    """The results of the instructions that are left out."""
    steps: list[Step] = field(default_factory=list)


class Recorder:
    def __init__(self, stage: Stage, slots: list[Any]) -> None:
        self.recording = Recording()
        self._used = {slot for i in stage.instructions for slot in i.inputs}
        self._unknown = {slot for i in stage.instructions for slot in i.outputs}
        self._unknown.update(stage.inputs, stage.states)
        self._unknown -= {slot for slot in stage.static_inputs if _is_small_integer(slots[slot])}

    def add(
        self, instruction: Instruction, inputs: list[Any], results: list[Any], finished: list[int]
    ) -> None:
        """Notes an instruction that has just run."""
        steps = self.recording.steps
        if self._is_known(instruction, results):
            for slot, value in zip(instruction.outputs, results, strict=True):
                self.recording.known[slot] = _frozen(value)
                self._unknown.remove(slot)
            if steps:
                steps[-1].finished.extend(self._unknown.intersection(finished))
            return
        used, dtype = instruction.inputs, None
        call: Callable[..., Any] | None = None
        if _is_stateless(instruction) and self._unknown.isdisjoint(instruction.static_inputs):
            specs = instruction.check(inputs)
            call = partial(_unchecked, instruction, specs)
            if _is_plain(inputs, results, specs):
                call, dtype = _kernel_of(instruction), results[0].dtype
                if _does_nothing(instruction, inputs[0], results[0]):
                    used, call = used[:1], np.asarray
        finished = list(self._unknown.intersection(finished))
        found = None if self._used.isdisjoint(instruction.outputs) else [x.shape for x in results]
        steps.append(Step(instruction, used, call, dtype, found, finished))

    def _is_known(self, instruction: Instruction, results: list[Any]) -> bool:
        definition = instruction.definition
        if not (
            _is_stateless(instruction) and definition.compiles and all(map(_is_cheap, results))
        ):
            return False
        if any(x.spec.element is not None for x in instruction.op.inputs):
            return False  # The key does not have a list's length.
        return definition.reads_shape_only or self._unknown.isdisjoint(instruction.inputs)


def _is_stateless(instruction: Instruction) -> bool:
    is_pure = instruction.definition.effect is Effect.PURE and not instruction.states
    return is_pure and not (instruction.waits or isinstance(instruction, ControlInstruction))


def _is_cheap(value: Any) -> bool:
    return type(value) is np.ndarray and (value.size <= _KEPT_ELEMENTS or not any(value.strides))


def _frozen(value: np.ndarray) -> np.ndarray:
    """A copy, since the value may be a view of a feed."""
    if value.size > _KEPT_ELEMENTS:
        return np.broadcast_to(value.flat[:1], value.shape)
    kept = value.copy()
    kept.flags.writeable = False
    return kept


def _is_plain(inputs: list[Any], results: list[Any], specs: Sequence[Spec]) -> bool:
    arrays = all(type(x) is np.ndarray and x.dtype not in HALF_DTYPES for x in inputs + results)
    return arrays and bool(inputs) and len(specs) == 1 and shapes.is_known(specs[0].shape)


def _does_nothing(instruction: Instruction, first: np.ndarray, result: np.ndarray) -> bool:
    is_alike = (first.shape, first.dtype) == (result.shape, result.dtype)
    return is_alike and instruction.definition.name in _NOTHING_TO_DO


def _kernel_of(instruction: Instruction) -> Callable[..., Any]:
    kernel = instruction.definition.kernel
    assert kernel is not None
    return partial(kernel, **instruction.attrs) if instruction.attrs else kernel


def _unchecked(instruction: Instruction, specs: Sequence[Spec], *inputs: Any) -> list[Any]:
    return run_kernel(instruction.definition, inputs, instruction.attrs, specs)
