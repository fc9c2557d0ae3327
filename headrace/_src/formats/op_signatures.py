"""TensorFlow's signature of each op type: what a file's nodes and attributes mean."""

from __future__ import annotations

import ast
import functools
from collections.abc import Mapping, Sequence
from importlib import resources
from typing import Any, NamedTuple

import numpy as np

from headrace._src.formats import attr_values, tensors
from headrace._src.formats.framework import DATA_TYPE

MAX_OUTPUTS = 1 << 16

_DTYPE_NUMBERS = {
    name: value.number
    for value in reversed(DATA_TYPE.values)
    for name in (tensors.dtype_name(value.number), value.name.removeprefix("DT_").lower())
}


class Port(NamedTuple):
    """An input or an output."""

    name: str
    type: str
    """The name of a dtype, or of the attribute that gives one or a list of them."""
    count_attr: str = ""
    is_ref: bool = False
    keyword: str = ""
    """What `tf.raw_ops` calls it."""


class Signature(NamedTuple):
    inputs: Sequence[Port]
    outputs: Sequence[Port]
    kinds: Mapping[str, str]
    """Each attribute's kind, such as "int" or "list(type)"."""
    defaults: Mapping[str, Any]
    """As AttrValues."""

    def is_list(self, port: Port) -> bool:
        return bool(port.count_attr) or self.kinds.get(port.type) == "list(type)"

    def implied(self) -> set[str]:
        """The attributes that the inputs decide."""
        return {name for port in self.inputs for name in (port.type, port.count_attr)} & {
            *self.kinds
        }

    def types(self, port: Port, attrs: Mapping[str, Any]) -> list[int]:
        """The number of the dtype of each tensor of a port, given a node's AttrValues."""
        if self.kinds.get(port.type) == "list(type)":
            return list(self._value(port.type, attrs).list.type)
        is_attr = port.type in self.kinds
        number = self._value(port.type, attrs).type if is_attr else _DTYPE_NUMBERS[port.type]
        count = self._value(port.count_attr, attrs).i if port.count_attr else 1
        if not 0 <= count <= MAX_OUTPUTS:
            raise ValueError(f"{port.count_attr} is {count}, which is not in [0, {MAX_OUTPUTS}]")
        return [number] * count

    def _value(self, name: str, attrs: Mapping[str, Any]) -> Any:
        if name not in attrs and name not in self.defaults:
            raise ValueError(f"it lacks the attribute {name!r}")
        return attrs[name] if name in attrs else self.defaults[name]


@functools.cache
def _lines() -> dict[str, str]:
    text = (resources.files(__package__) / "op_signatures.txt").read_text("utf-8")
    return dict(line.split(" |", 1) for line in text.splitlines() if not line.startswith("#"))


def op_types() -> list[str]:
    return list(_lines())


def find(op_type: str) -> Signature | None:
    return _parsed(op_type) if op_type in _lines() else None


@functools.cache
def _parsed(op_type: str) -> Signature:
    inputs, outputs, attrs = (part.strip() for part in _lines()[op_type].split("|"))
    kinds, defaults = {}, {}
    for text in filter(None, attrs.split("; ")):
        declaration, has_default, literal = text.partition(" = ")
        name, kind = declaration.split(": ")
        kinds[name] = kind
        if has_default:
            defaults[name] = _default(kind, ast.literal_eval(literal))
    return Signature(_ports(inputs), _ports(outputs), kinds, defaults)


def _ports(text: str) -> list[Port]:
    ports = []
    for name, description in (item.split(": ") for item in text.split(", ") if item):
        count, _, type_name = description.removeprefix("ref ").rpartition("*")
        names, is_ref = name.split(" as "), description.startswith("ref ")
        ports.append(Port(names[0], type_name, count, is_ref, names[-1]))
    return ports


def _default(kind: str, value: Any) -> Any:
    if kind == "type":
        value = _DTYPE_NUMBERS[value or "invalid"]
    elif kind == "list(type)":
        value = [_DTYPE_NUMBERS[name] for name in value]
    elif kind in ("tensor", "func"):
        value = np.zeros(0, np.float32) if kind == "tensor" else ""
    return attr_values.encode(kind, value)


def from_op_def(op_def: Any) -> Signature:
    """The signature of a function, or of an op type that a file describes."""

    def port(arg: Any) -> Port:
        kind = arg.type_attr or arg.type_list_attr or tensors.dtype_name(arg.type)
        if kind not in kinds and kind not in _DTYPE_NUMBERS:
            raise ValueError(f"{op_def.name!r} gives its argument {arg.name!r} no known type")
        return Port(arg.name, kind, arg.number_attr, arg.is_ref)

    kinds = {attr.name: attr.type for attr in op_def.attr}
    defaults = {a.name: a.default_value for a in op_def.attr if a.HasField("default_value")}
    return Signature(
        [*map(port, op_def.input_arg)], [*map(port, op_def.output_arg)], kinds, defaults
    )
