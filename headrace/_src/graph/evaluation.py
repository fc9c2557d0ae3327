"""Running one op's kernel: for the interpreter, for the tracer, and for constant folding."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from headrace._src.core import dtypes, errors, shapes, tensor_text
from headrace._src.graph.list_values import TensorList
from headrace._src.graph.registry import Effect, OpDef, Spec
from headrace._src.ir.scalar_functions import HALF_DTYPES
from headrace._src.ir.tracer import Tracer

_FOLDED_ELEMENTS = 64
"""Integer tensors up to this size are folded as the graph is built, since they may be shapes."""
_READ_ELEMENTS = 1 << 20
"""Folding reads no larger input. A few bytes of a file can stand for a constant of any size."""

KERNEL_ERRORS = (
    errors.OpError,
    ValueError,
    IndexError,
    OverflowError,
    MemoryError,
    NotImplementedError,
    np.linalg.LinAlgError,
)
"""What a kernel raises when its inputs are at fault."""


def error_class(problem: object) -> Any:
    """The OpError that stands for what went wrong in a kernel."""
    if isinstance(problem, errors.OpError):
        return type(problem)
    if isinstance(problem, MemoryError):
        return errors.ResourceExhaustedError
    is_missing = isinstance(problem, NotImplementedError)
    return errors.UnimplementedError if is_missing else errors.InvalidArgumentError


def run_kernel(
    definition: OpDef, inputs: Sequence[Any], attrs: Mapping[str, Any], outputs: Sequence[Spec]
) -> list[Any]:
    """The op's results, each an array or a tracer of its output's dtype."""
    assert definition.kernel is not None
    if not (definition.moves_data or definition.reads_shape_only):
        inputs = [_widened(value) for value in inputs]
    results = definition.kernel(*inputs, **attrs)
    if len(outputs) == 1 and not isinstance(results, (list, tuple)):
        return [_as_dtype(results, outputs[0].dtype.numpy)]
    pairs = zip(results if outputs else (), outputs, strict=True)
    return [_as_dtype(result, spec.dtype.numpy) for result, spec in pairs]


def require_finite(results: Sequence[Any], inputs: Sequence[Any]) -> None:
    """For `enable_check_numerics`."""
    floats = (x for x in results if isinstance(x, (np.ndarray, np.generic)))
    for x in (x for x in floats if x.dtype.kind in "fc" or x.dtype in HALF_DTYPES):
        if not np.isfinite(x).all():
            counts = f"{np.isnan(x).sum()} NaN and {np.isinf(x).sum()} infinite"
            given = " ".join(tensor_text.start(x, 6) for x in inputs[:8] if type(x) is np.ndarray)
            raise ValueError(
                f"Detected Infinity or NaN in a result of shape {list(x.shape)}: {counts}"
                + (f", from {given}" if given else "")
            )


def _widened(value: Any) -> Any:
    is_half = isinstance(value, (np.ndarray, Tracer)) and value.dtype in HALF_DTYPES
    return value.astype(np.float32) if is_half else value


def _as_dtype(value: Any, dtype: np.dtype[Any]) -> Any:
    if isinstance(value, TensorList):
        return value
    return value.astype(dtype) if isinstance(value, Tracer) else np.asarray(value, dtype)


def is_foldable(definition: OpDef) -> bool:
    """Whether the op's results can be worked out as the graph is built."""
    return definition.effect is Effect.PURE and not definition.meant_to_be_fed


def with_known_values(
    definition: OpDef, inputs: Sequence[Spec], attrs: Mapping[str, Any], outputs: Sequence[Spec]
) -> Sequence[Spec]:
    """`outputs`, with the values of those that could be shapes, as far as they are known."""
    if not (is_foldable(definition) and definition.compiles and inputs):
        return outputs
    if not all(_could_be_shape(spec) and spec.value is None for spec in outputs):
        return outputs
    try:
        with np.errstate(all="ignore"):
            values = _fold(definition, inputs, attrs, outputs)
    except (ArithmeticError, IndexError, TypeError, ValueError):
        return outputs  # If the op is at fault, it will say so when it runs.
    return [spec._replace(value=value) for spec, value in zip(outputs, values, strict=True)]


def _could_be_shape(spec: Spec) -> bool:
    size = shapes.size(spec.shape)
    return spec.dtype in dtypes.INDICES and size is not None and size <= _FOLDED_ELEMENTS


def _fold(
    definition: OpDef, inputs: Sequence[Spec], attrs: Mapping[str, Any], outputs: Sequence[Spec]
) -> Sequence[np.ndarray | None]:
    most = math.inf if definition.reads_shape_only else _READ_ELEMENTS
    if all(spec.constant is not None and spec.constant.size <= most for spec in inputs):
        return run_kernel(definition, [spec.constant for spec in inputs], attrs, outputs)
    if not definition.moves_data or not all(map(_could_be_shape, inputs)):
        return [None] * len(outputs)
    # A kernel that only moves elements moves the Nones of a partly known shape just as well.
    partial = [partly_known(spec.items(), spec.dtype).reshape(spec.shape) for spec in inputs]  # type: ignore[arg-type]
    moved = run_kernel(definition, partial, attrs, [Spec(dtypes.variant, None)] * len(outputs))
    return [
        partly_known(value.ravel().tolist(), spec.dtype).reshape(value.shape)
        for value, spec in zip(moved, outputs, strict=True)
    ]


def partly_known(items: Sequence[int | None], dtype: dtypes.DType) -> np.ndarray:
    """A vector for `Spec.value`."""
    return np.array(items, object if None in items else dtype.numpy)
