"""Large eager matmuls and convolutions, which run as plans of one op and so get compiled."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from headrace._src.core import dtypes
from headrace._src.graph import eager, signatures
from headrace._src.graph.building import apply, convert
from headrace._src.graph.graph import Graph
from headrace._src.graph.registry import OpDef, Spec
from headrace._src.ops import convolution, matmul, sources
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
for _family in convolution.FAMILIES.values():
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
            sources.placeholder(x.dtype, x.shape) if isinstance(x, Spec) else convert(x)
            for x in inputs
        ]
        result = apply(definition, *signatures.regroup(definition, tensors), **dict(attrs))
    return _executor().plan([x for x in tensors if x.spec.value is None], [result], [])


def _planned_kernel(
    definition: OpDef, specs: Sequence[Spec], attrs: Mapping[str, Any]
) -> eager.Kernel | None:
    (result,) = definition.output_specs(specs, attrs)
    work = _WORK[definition](*(spec.shape for spec in specs), result.shape)
    if work < _LARGE or result.dtype not in dtypes.FLOATS:
        return None
    inputs = tuple(spec if spec.value is None else spec.items() for spec in specs)
    frozen = tuple((k, tuple(v) if isinstance(v, list) else v) for k, v in attrs.items())
    fed = [position for position, spec in enumerate(specs) if spec.value is None]

    def kernel(*values: np.ndarray, **attrs: Any) -> list[np.ndarray]:
        return plan_for(definition, inputs, frozen).compute([values[at] for at in fed])

    return kernel


eager.ACCELERATORS.update({definition.name: _planned_kernel for definition in _WORK})
