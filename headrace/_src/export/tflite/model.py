"""A TensorFlow Lite model in memory, as the mappings build it and the passes edit it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from headrace._src.core import shapes
from headrace._src.export.quantization.markers import Levels
from headrace._src.export.tflite.schema import BUILTINS, Builtin


@dataclass(eq=False)
class Value:
    """A tensor. Constants may be used by several subgraphs."""

    dtype: str
    shape: shapes.Shape
    name: str = ""
    data: np.ndarray | None = None
    levels: Levels | None = None
    packed: Value | None = None
    """For float weights with no `data`, the constant of a smaller type that they are stored as."""

    @property
    def rank(self) -> int | None:
        return None if self.shape is None else len(self.shape)

    @property
    def is_constant(self) -> bool:
        return self.data is not None or self.packed is not None

    def array(self) -> np.ndarray:
        """The numbers that a constant stands for."""
        if self.packed is not None:
            return self.packed.array().astype(np.float32)
        assert self.data is not None
        if self.levels is None:
            return self.data
        steps = self.data.astype(np.float64) - self.levels.zero_point
        return steps * self.levels.scales_for(self.data.ndim)


def constant(data: Any, dtype: Any = None, levels: Levels | None = None) -> Value:
    array = np.asarray(data, dtype)
    return Value(array.dtype.name, array.shape, data=array, levels=levels)


def unpacked(stored: Value) -> Value:
    return Value("float32", stored.shape, packed=stored)


ABSENT = Value("float32", None)
"""In place of an optional input."""


@dataclass(eq=False)
class Operator:
    name: str
    inputs: list[Value]
    outputs: list[Value]
    options: dict[str, Any] = field(default_factory=dict)
    """An option that is a subgraph's index holds the Subgraph."""

    @property
    def builtin(self) -> Builtin:
        return BUILTINS[self.name]

    @property
    def operand(self) -> Value:
        return self.inputs[self.builtin.operand]


@dataclass(eq=False)
class Subgraph:
    name: str
    inputs: list[Value] = field(default_factory=list)
    outputs: list[Value] = field(default_factory=list)
    operators: list[Operator] = field(default_factory=list)

    def nested(self) -> Iterator[Subgraph]:
        """The subgraphs of its loops and branches, at any depth."""
        for operator in self.operators:
            for option in operator.options.values():
                if isinstance(option, Subgraph):
                    yield option
                    yield from option.nested()

    def users(self) -> dict[Value, list[Operator | None]]:
        """The operators that read each value, and None if it is an output."""
        users: dict[Value, list[Operator | None]] = defaultdict(list)
        for operator in self.operators:
            for value in operator.inputs:
                users[value].append(operator)
        for value in self.outputs:
            users[value].append(None)
        return users

    def prune(self) -> None:
        """Drops the operators whose results are not used."""
        needed, kept = set(self.outputs), []
        for operator in reversed(self.operators):
            if not needed.isdisjoint(operator.outputs):
                needed.update(operator.inputs)
                kept.append(operator)
        self.operators = kept[::-1]


class Signature(NamedTuple):
    key: str
    subgraph: Subgraph
    input_names: list[str]
    output_names: list[str]


def subgraphs_of(signatures: list[Signature]) -> list[Subgraph]:
    """All the subgraphs, in the file's order."""
    entries = [signature.subgraph for signature in signatures]
    return list(dict.fromkeys([*entries, *(inner for x in entries for inner in x.nested())]))
