"""Eager ops on a GPU, each as a plan of one op.

An op goes there if it is asked to, if one of its inputs is there already, or if it is large. A
small op on the host's data takes less time in NumPy than a launch would.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from headrace._src.compiler.places import Gpus, Place
from headrace._src.core import devices, errors, settings
from headrace._src.core.device_arrays import DeviceArray
from headrace._src.frontend import hardware
from headrace._src.frontend.passed_state import STREAM, WRITING, with_state_passed
from headrace._src.graph import eager, seeds
from headrace._src.graph.building import make_op
from headrace._src.graph.cells import Cell, call_locked
from headrace._src.graph.default_graph import requested_device
from headrace._src.graph.eager_tensor import EagerTensor, ResidentTensor, tensor_of
from headrace._src.graph.graph import Graph
from headrace._src.graph.registry import Effect, OpDef, Spec
from headrace._src.ir.scalar_functions import NATIVE_DTYPES
from headrace._src.ops import sources
from headrace._src.runtime.plan import Executor, Plan

_LARGE = 1 << 16
_LARGE_VARIABLE = 1 << 12
"""One of these moves to the GPU when it is read, and draws there the ops that use it."""
_KEPT_PLANS = 2048
_PLACED = Effect.PURE, Effect.READS, *WRITING

_plans: dict[Any, tuple[Plan, Sequence[Spec]] | None] = {}


def run(
    definition: OpDef, inputs: Sequence[EagerTensor], attrs: dict[str, Any]
) -> list[EagerTensor] | None:
    """The op's results, or None if it is for the CPU."""
    if not definition.compiles or definition.effect not in _PLACED:
        return None
    static = definition.static_positions(len(inputs))
    fed = [x for at, x in enumerate(inputs) if at not in static]
    if (number := _chosen_gpu(definition, fed, [inputs[at] for at in static])) is None:
        return None
    gpu, values = devices.local.gpus[number], [x.stored for x in fed]
    if definition.name == "ReadVariableOp":
        return [tensor_of(call_locked(values, values[0].shared_with, gpu), fed[0].spec.content)]
    if (planned := _plan_for(definition, inputs, attrs, number)) is None:
        return None
    plan, outputs = planned
    if definition.effect is Effect.RANDOM:
        values.insert(0, seeds.eager_stream(definition, attrs))
    try:
        results = call_locked(values, _compute, plan, len(outputs), values, gpu)
    except errors.InvalidArgumentError:
        return None  # Nothing has changed, and the CPU words the error as an eager op's.
    return list(map(tensor_of, results, outputs))


def run_first(
    definition: OpDef, inputs: Sequence[EagerTensor], attrs: dict[str, Any]
) -> list[EagerTensor] | None:
    """A process's first op looks for a GPU, so that the others pay nothing if there is none."""
    if not hardware.cards():
        eager.ELSEWHERE.clear()
        return None
    eager.ELSEWHERE[:] = [run]
    return run(definition, inputs, attrs)


def _compute(plan: Plan, count: int, values: Sequence[Any], gpu: Any) -> list[Any]:
    results = plan.compute([x.shared_with(gpu) if type(x) is Cell else x for x in values])
    cells = (x for x in values if type(x) is Cell)
    for cell, value in zip(cells, results[count:], strict=False):
        if isinstance(value, DeviceArray):
            cell.adopt_resident(value)
        else:
            cell.write(value)
    return results[:count]


def _is_large_shape(x: EagerTensor) -> bool:
    """As the gradient of a sum spreads one number to."""
    could_be_shape = x.ndim == 1 and len(x) <= 8 and x.dtype.is_integer
    return could_be_shape and math.prod(x.value.tolist()) >= _LARGE


def _chosen_gpu(
    definition: OpDef, fed: Sequence[EagerTensor], static: Sequence[EagerTensor]
) -> int | None:
    values, request = [x.stored for x in fed], requested_device()
    if not all(map(_is_numeric, values)):
        return None
    cells = [x for x in values if type(x) is Cell]
    resident = next((x for x in fed if type(x) is ResidentTensor), None)
    is_there = resident is not None or any(cell.resident for cell in cells)
    if not (is_there or devices.type_of(request) == "GPU" or _is_large(definition, values, static)):
        return None
    if cells:
        request = cells[0].device
    elif resident is not None and not devices.type_of(request):
        request = resident.device
    return Gpus(devices.local.gpus).place(request).gpu


def _is_large(definition: OpDef, values: Sequence[Any], static: Sequence[EagerTensor]) -> bool:
    largest = max((math.prod(x.shape) for x in values), default=0)
    if any(type(x) is Cell for x in values):
        return largest >= _LARGE_VARIABLE
    if largest >= _LARGE:
        # To cut a batch out of a data set, all of it would have to be sent each time.
        return not (definition.moves_data or definition.reads_shape_only)
    return any(map(_is_large_shape, static))


def _is_numeric(value: Any) -> bool:
    """Not a list, a table, another task's variable, or a variable with no value."""
    if type(value) is Cell:
        return value.initialized and value.dtype in NATIVE_DTYPES
    return isinstance(value, (np.ndarray, np.generic, DeviceArray)) and value.dtype in NATIVE_DTYPES


def _plan_for(
    definition: OpDef, inputs: Sequence[EagerTensor], attrs: Mapping[str, Any], number: int
) -> tuple[Plan, Sequence[Spec]] | None:
    if definition.effect is Effect.RANDOM and "seed" in attrs:
        attrs = {**attrs, "seed": 0, "seed2": 0}  # They choose only the stream.
    static = [inputs[at].value.tobytes() for at in definition.static_positions(len(inputs))]
    frozen = ((name, tuple(x) if isinstance(x, list) else x) for name, x in attrs.items())
    gpus = Gpus(devices.local.gpus, Place(number, is_asked_for=True))
    switches = settings.behavior.op_determinism, settings.behavior.tensor_float_32
    key = definition, gpus, switches, *frozen, *static, *(x.signature for x in inputs)
    try:
        if key not in _plans:
            if len(_plans) >= _KEPT_PLANS:
                _plans.clear()
            specs = eager.checked_specs(definition, inputs)
            _plans[key] = _new_plan(definition, specs, attrs, gpus)
        return _plans.get(key)
    except (TypeError, ValueError):
        return None  # An attribute is not hashable, or the CPU will say what is wrong.


def _new_plan(
    definition: OpDef, specs: Sequence[Spec], attrs: Mapping[str, Any], gpus: Gpus
) -> tuple[Plan, Sequence[Spec]] | None:
    outputs = [x._replace(value=None) for x in definition.output_specs(specs, attrs)]
    fed = [STREAM] * (definition.effect is Effect.RANDOM) + [x for x in specs if x.value is None]
    if not fed or any(x.dtype.numpy not in NATIVE_DTYPES for x in outputs):
        return None
    with Graph().as_default():
        feeds = [sources.placeholder(x.dtype, x.shape) for x in fed]
        op = make_op(with_state_passed(definition, specs, attrs, outputs), feeds)
    executor = Executor(0, soft_placement=True, log_placement=False, gpus=gpus, is_eager=True)
    return executor.plan(feeds, op.outputs, []), outputs


if devices.may_have_gpus():
    eager.ELSEWHERE.append(run_first)
