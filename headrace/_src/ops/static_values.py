"""Working out a tensor's value from the graph alone."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from headrace._src.core import errors, shapes
from headrace._src.graph import evaluation
from headrace._src.graph.building import is_tensor
from headrace._src.graph.eager_tensor import EagerTensor
from headrace._src.graph.operation import Operation
from headrace._src.graph.registry import Spec
from headrace._src.graph.tensor import Tensor

_MOST_CHEAP_ELEMENTS = 1 << 22


def get_static_value(tensor: Any, partial: bool = False) -> Any:
    """The tensor's value if it depends only on constants, or else None.

    With `partial`, a partly known shape is an array with None for each unknown element.
    """
    if not isinstance(tensor, Tensor):
        return None if is_tensor(tensor) else tensor
    if isinstance(tensor, EagerTensor):
        return tensor.numpy() if tensor.dtype.is_numpy_compatible else None
    value = _evaluate(tensor)
    if value is not None:
        tensor.graph.prevent_feeding(tensor)  # The caller now relies on this value.
    elif partial:
        value = tensor.spec.value
    return None if value is None else value.copy()


def cheap_value(tensor: Tensor) -> np.ndarray | None:
    """The same for a tensor from a file, but None if it takes a large array to work that out."""
    return _evaluate(tensor, _MOST_CHEAP_ELEMENTS)


def _evaluate(tensor: Tensor, most_elements: float = math.inf) -> np.ndarray | None:
    ops = _ops_to_run(tensor)
    if ops is None:
        return None
    computed: dict[Tensor, Spec] = {}
    for op in ops:
        inputs = [computed.get(x, x.spec) for x in op.inputs]
        try:
            with np.errstate(all="ignore"):
                specs = op.definition.output_specs(inputs, op.attrs)
                if any((shapes.size(x.shape) or 0) > most_elements for x in specs):
                    return None
                arrays = [spec.constant for spec in inputs]
                values = evaluation.run_kernel(op.definition, arrays, op.attrs, specs)
        except (ArithmeticError, IndexError, ValueError, errors.OpError):
            return None  # The op will say what is wrong when it runs.
        for output, value in zip(op.outputs, values, strict=True):
            computed[output] = Spec(output.dtype, value.shape, value)
    return computed.get(tensor, tensor.spec).constant


def _ops_to_run(tensor: Tensor) -> list[Operation] | None:
    """The ops between known values and `tensor`, in order. None if one cannot be run now."""
    found: set[Operation] = set()
    pending = [tensor]
    while pending:
        x = pending.pop()
        if x.spec.constant is not None or x.op in found:
            continue
        if x.op.definition.kernel is None or not evaluation.is_foldable(x.op.definition):
            return None
        found.add(x.op)
        pending.extend(x.op.inputs)
    return sorted(found, key=lambda op: op.serial)
