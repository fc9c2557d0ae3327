"""The attributes of nodes, as Python values and as AttrValues."""

from __future__ import annotations

import numbers
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from headrace._src.core import dtypes
from headrace._src.core.dtypes import DType
from headrace._src.core.tensor_shape import as_shape
from headrace._src.formats import tensors
from headrace._src.formats.framework import AttrValue

FIELDS = {"string": "s", "int": "i", "float": "f", "bool": "b"} | {
    kind: kind for kind in ("type", "shape", "tensor", "func")
}
"""The field that holds each kind of attribute."""

_DECODERS: dict[str, Callable[[Any], Any]] = {
    "s": lambda text: text.decode("utf-8", "surrogateescape"),
    "type": lambda number: tensors.to_dtype(number) if number else None,
    "shape": tensors.to_shape,
    "tensor": tensors.to_array,
}
_ENCODERS: dict[str, Callable[[Any], Any]] = {
    "s": lambda x: x if isinstance(x, bytes) else x.encode("utf-8", "surrogateescape"),
    "i": operator.index,
    "f": float,
    "b": bool,
    "type": lambda x: x if type(x) is int else dtypes.as_dtype(x).as_datatype_enum,
    "shape": lambda shape: tensors.shape_proto(as_shape(shape)),
    "tensor": lambda x: x if hasattr(x, "tensor_content") else tensors.to_proto(np.asarray(x)),
    "func": lambda function: {"name": function} if isinstance(function, str) else function,
}


def decode(value: Any) -> Any:
    """A str, number, bool, DType, shape, array or NameAttrList, or a tuple of those."""
    field = value.WhichOneof("value")
    if field in (None, "list"):
        filled = value.list.ListFields()
        return tuple(_decoded(column.name, item) for column, items in filled for item in items)
    return _decoded(field, getattr(value, field))


def _decoded(field: str, item: Any) -> Any:
    return _DECODERS[field](item) if field in _DECODERS else item


def has_kind(value: Any, kind: str) -> bool:
    if not kind.startswith("list("):
        return value.WhichOneof("value") == FIELDS.get(kind)
    filled = {column.name for column, _ in value.list.ListFields()}
    return value.WhichOneof("value") in (None, "list") and filled <= {FIELDS.get(kind[5:-1])}


def encode(kind: str, value: Any) -> Any:
    if isinstance(value, AttrValue):
        return value
    if not kind.startswith("list("):
        return AttrValue(**{FIELDS[kind]: _ENCODERS[FIELDS[kind]](value)})
    field = FIELDS[kind[5:-1]]
    return AttrValue(list=AttrValue.ListValue(**{field: list(map(_ENCODERS[field], value))}))


def kind_of(value: Any) -> str | None:
    """The kind of an attribute that has no signature to say. None if a file cannot hold it."""
    if isinstance(value, (list, tuple)):
        kinds = {kind_of(item) for item in value} or {"int"}
        kind = kinds.pop()
        return f"list({kind})" if kind in FIELDS and not kinds else None
    classes = (str, bytes), (bool, np.bool_), numbers.Integral, numbers.Real, DType, np.ndarray
    pairs = zip(classes, ("string", "bool", "int", "float", "type", "tensor"), strict=True)
    return next((kind for cls, kind in pairs if isinstance(value, cls)), None)  # type: ignore[arg-type]
