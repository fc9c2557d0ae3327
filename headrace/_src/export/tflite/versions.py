"""An operator's version, by which an older runtime knows to refuse a kernel that it lacks."""

from __future__ import annotations

from collections.abc import Iterator

from headrace._src.export.tflite.model import ABSENT, Operator, Value


def version_of(operator: Operator) -> int:
    versions = operator.builtin.versions
    return max(versions.get(condition, 1) for condition in _conditions(operator))


def _conditions(operator: Operator) -> Iterator[str]:
    """The words, of those in the last column of builtins.txt, that hold for it."""
    operand, options = operator.operand, operator.options
    yield from ("always", operand.dtype, operator.outputs[0].dtype * (operator.name == "CAST"))
    yield from (name for name, value in options.items() if isinstance(value, int) and value)
    rank = max(value.rank or 0 for value in operator.inputs)
    yield from (f"rank{least}" for least in (5, 6) if rank >= least)
    if rank == 3:
        yield "rank3"
    if _is_per_channel(operand):
        yield "per_channel"
    if any(value > 1 for name, value in options.items() if name.startswith("dilation")):
        yield "dilated"
    if len(operator.inputs) > 1:
        yield from _conditions_of_products(operator, operand, operator.inputs[1])


def _conditions_of_products(operator: Operator, x: Value, weights: Value) -> Iterator[str]:
    if x.dtype == "float32" and weights.dtype == "int8":
        yield "hybrid_per_channel" if _is_per_channel(weights) else "hybrid"
        yield "hybrid"
    if x.shape and weights.shape and x.shape[-1] != weights.shape[-1]:
        yield "grouped"
    if len(operator.inputs) == 4 and operator.inputs[3] is not ABSENT:
        yield "biased"
    result = operator.outputs[0].levels
    if x.levels and weights.levels and result:
        if x.levels.scale[0] * weights.levels.scale[0] >= result.scale[0]:
            yield "enlarging"


def _is_per_channel(value: Value) -> bool:
    return value.levels is not None and len(value.levels.scale) > 1
