"""Matching an op's inputs to its arguments, and checking their dtypes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from headrace._src.core import dtypes
from headrace._src.core.dtypes import DType
from headrace._src.graph.registry import Argument, OpDef

Bindings = dict[str, tuple[str, DType]]
"""For each type letter, the input that fixed it, and its dtype."""


def flatten(definition: OpDef, inputs: Sequence[Any]) -> Iterator[tuple[Argument, str, Any]]:
    """Each input, or each item of one that is a list, with its argument and a label."""
    if len(inputs) != len(definition.arguments):
        raise TypeError(f"it takes {len(definition.arguments)} inputs, but got {len(inputs)}")
    for argument, value in zip(definition.arguments, inputs, strict=True):
        if not argument.is_list:
            yield argument, argument.name, value
        elif isinstance(value, (list, tuple)):
            yield from ((argument, f"{argument.name}_{n}", item) for n, item in enumerate(value))
        else:
            raise TypeError(f"{argument.name} must be a list, but is a {type(value).__name__}")


def regroup(definition: OpDef, flat: Sequence[Any]) -> list[Any]:
    """One input for each argument, from an op's flat inputs."""
    owners = definition.arguments_for(len(flat))
    groups: dict[Argument, list[Any]] = {argument: [] for argument in definition.arguments}
    for argument, value in zip(owners, flat, strict=True):
        groups[argument].append(value)
    return [values if argument.is_list else values[0] for argument, values in groups.items()]


def check_dtype(
    definition: OpDef, argument: Argument, label: str, dtype: DType, bound: Bindings
) -> None:
    if len(argument.type) == 1:
        first, expected = bound.setdefault(argument.type, (label, dtype))
        if dtype is not expected:
            raise TypeError(
                f"{first} and {label} must have one dtype, but are {expected.name} and {dtype.name}"
            )
        allowed = definition.accepts if argument.type == "T" else dtypes.ALL
    else:
        groups = {"index": dtypes.INDICES, "any": dtypes.ALL}
        allowed = groups.get(argument.type) or frozenset({dtypes.as_dtype(argument.type)})
    if dtype not in allowed:
        raise TypeError(f"{label} is {dtype.name}, but must be one of {dtypes.describe(allowed)}")
