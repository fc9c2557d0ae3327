"""Eager ops that run as plans of one op, and so get compiled: large products, and uniform draws."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from headrace._src.core import dtypes
from headrace._src.frontend.passed_state import STREAM, with_state_passed
from headrace._src.graph import eager, seeds, signatures
from headrace._src.graph.building import convert, make_op
from headrace._src.graph.graph import Graph
from headrace._src.graph.registry import OpDef, Spec
from headrace._src.ops import convolution, matmul, random, sources
from headrace._src.runtime.plan import Executor, Plan

_LARGE = 1 << 20
"""With fewer multiplications, a plan's overhead takes what its kernel would gain."""


def _matmul_work(a: Any, b: Any, result: Any) -> int:
    """The depth is what is left of an operand's matrix, however it is transposed."""
    return math.prod(result) * math.prod(a[-2:]) // max(1, result[-2])


def _convolution_work(filters: Any, output: Any) -> int:
    return math.prod(output) * math.prod(filters[:-1])


_WORK: dict[OpDef, Callable[..., int]] = dict.fromkeys(
    (matmul.MATMUL, matmul.BATCH_MATMUL), _matmul_work
)
"""From the shapes of an op's inputs and its result, how many multiplications it takes."""
for _family in (*convolution.FAMILIES.values(), convolution.DEPTHWISE):
    _WORK[_family.forward] = lambda x, filters, y: _convolution_work(filters, y)
    _WORK[_family.backprop_input] = lambda sizes, filters, dy, dx: _convolution_work(filters, dy)
    _WORK[_family.backprop_filter] = lambda x, sizes, dy, filters: _convolution_work(filters, dy)


@functools.cache
def _executor() -> Executor:
    return Executor(threads=0, soft_placement=True, log_placement=False)


@functools.lru_cache(256)
def plan_for(definition: OpDef, inputs: tuple[Any, ...], attrs: tuple[Any, ...]) -> Plan:
    """`inputs` has a Spec for each that is fed, and a tuple of integers for each static one."""
    with Graph().as_default():
        tensors = [
            sources.placeholder(x.dtype, x.shape)
            if isinstance(x, Spec)
            else convert(x, None if x else dtypes.int32)
            for x in inputs
        ]
        op = make_op(definition, *signatures.regroup(definition, tensors), **dict(attrs))
    return _executor().plan([x for x in tensors if x.spec.value is None], op.outputs, [])


def _planned(definition: OpDef, specs: Sequence[Spec], attrs: Mapping[str, Any]) -> eager.Kernel:
    inputs = tuple(spec if spec.value is None else spec.items() for spec in specs)
    frozen = tuple((k, tuple(v) if isinstance(v, list) else v) for k, v in attrs.items())
    fed = [position for position, spec in enumerate(specs) if spec.value is None]

    def kernel(*values: np.ndarray, **attrs: Any) -> list[np.ndarray]:
        return plan_for(definition, inputs, frozen).compute([values[at] for at in fed])

    return kernel


def _product_kernel(
    definition: OpDef, specs: Sequence[Spec], attrs: Mapping[str, Any]
) -> eager.Kernel | None:
    (result,) = definition.output_specs(specs, attrs)
    work = _WORK[definition](*(spec.shape for spec in specs), result.shape)
    is_large = work >= _LARGE and result.dtype in dtypes.FLOATS
    return _planned(definition, specs, attrs) if is_large else None


def _random_kernel(
    definition: OpDef, specs: Sequence[Spec], attrs: Mapping[str, Any]
) -> eager.Kernel:
    unseeded = {**attrs, "seed": 0, "seed2": 0}
    passed = with_state_passed(definition, specs, unseeded, definition.output_specs(specs, attrs))
    fed = [position for position, spec in enumerate(specs) if spec.value is None]
    draw = _planned(passed, [STREAM, *(specs[at] for at in fed)], {})

    def kernel(*values: np.ndarray, **attrs: Any) -> list[np.ndarray]:
        cell = seeds.eager_stream(definition, attrs)
        with cell.lock:
            result, stream = draw(cell.read(), *(values[at] for at in fed))
            cell.write(stream)
        return [result]

    return kernel


eager.ACCELERATORS.update({definition.name: _product_kernel for definition in _WORK})
# Not normal draws: compiled, they round differently, and a seed must give the same bits each time.
eager.ACCELERATORS[random.UNIFORM.name] = _random_kernel
