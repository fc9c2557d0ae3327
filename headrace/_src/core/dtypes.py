"""Element types, and the groups of them that ops accept."""

from __future__ import annotations

import builtins
from typing import Any

import ml_dtypes
import numpy as np


class DType:
    """The type of a tensor's elements. There is one instance for each type."""

    __slots__ = ("as_datatype_enum", "kind", "name", "numpy")

    name: str
    as_datatype_enum: int
    numpy: np.dtype[Any]
    kind: str

    def __new__(cls, type_enum: Any) -> DType:
        return as_dtype(type_enum)

    @property
    def base_dtype(self) -> DType:
        return self

    @property
    def real_dtype(self) -> DType:
        return {complex64: float32, complex128: float64}.get(self, self)

    @property
    def as_numpy_dtype(self) -> Any:
        return self.numpy.type

    @property
    def size(self) -> int:
        return self.numpy.itemsize

    @property
    def is_bool(self) -> builtins.bool:
        return self.kind == "bool"

    @property
    def is_integer(self) -> builtins.bool:
        return self.kind in ("signed", "unsigned")

    @property
    def is_unsigned(self) -> builtins.bool:
        return self.kind == "unsigned"

    @property
    def is_floating(self) -> builtins.bool:
        return self.kind == "float"

    @property
    def is_complex(self) -> builtins.bool:
        return self.kind == "complex"

    @property
    def is_numeric(self) -> builtins.bool:
        return self in NUMBERS

    @property
    def is_quantized(self) -> builtins.bool:
        return False

    @property
    def is_numpy_compatible(self) -> builtins.bool:
        return self.kind != "handle"

    @property
    def min(self) -> Any:
        return self._range().min

    @property
    def max(self) -> Any:
        return self._range().max

    @property
    def limits(self) -> tuple[int, int]:
        """The range of image intensities in this type."""
        if self.is_integer:
            return 0, self.max
        if self.is_floating or self.is_bool:
            return 0, 1
        raise ValueError(f"{self.name} has no intensity limits.")

    def _range(self) -> Any:
        if self.is_floating:
            return ml_dtypes.finfo(self.numpy)
        if self.is_integer:
            return np.iinfo(self.numpy)
        raise TypeError(f"{self.name} has no least or greatest value.")

    def is_compatible_with(self, other: Any) -> builtins.bool:
        return self is as_dtype(other)

    def __eq__(self, other: object) -> builtins.bool:
        if isinstance(other, DType):
            return self is other
        try:
            return self is as_dtype(other)
        except TypeError:
            return False

    def __hash__(self) -> int:
        return self.as_datatype_enum

    def __reduce__(self) -> tuple[Any, ...]:
        return as_dtype, (self.name,)

    def __repr__(self) -> str:
        return f"tf.{self.name}"

    def __str__(self) -> str:
        return f"<dtype: '{self.name}'>"


_KNOWN: dict[Any, DType] = {}


def _define(name: str, enum: int, numpy: Any, kind: str, *aliases: Any) -> DType:
    dtype = object.__new__(DType)
    dtype.name, dtype.as_datatype_enum = name, enum
    dtype.numpy, dtype.kind = np.dtype(numpy), kind
    # TF1 gives a reference variable a type of its own, "float32_ref". Here it is the plain type.
    for key in (name, f"{name}_ref", enum, enum + 100, dtype.numpy, *aliases):
        _KNOWN.setdefault(key, dtype)
    return dtype


float16 = half = _define("float16", 19, np.float16, "float", "half")
bfloat16 = _define("bfloat16", 14, ml_dtypes.bfloat16, "float")
float32 = _define("float32", 1, np.float32, "float", "float", float)
float64 = double = _define("float64", 2, np.float64, "float", "double")
float8_e5m2 = _define("float8_e5m2", 24, ml_dtypes.float8_e5m2, "float")
float8_e4m3fn = _define("float8_e4m3fn", 25, ml_dtypes.float8_e4m3fn, "float")
# A quantized type, which has a name and a number of its own in files, is the plain integer here.
int8 = _define("int8", 6, np.int8, "signed", "qint8", 11)
int16 = _define("int16", 5, np.int16, "signed", "qint16", 15)
int32 = _define("int32", 3, np.int32, "signed", "qint32", 13)
int64 = _define("int64", 9, np.int64, "signed")
uint8 = _define("uint8", 4, np.uint8, "unsigned", "quint8", 12)
uint16 = _define("uint16", 17, np.uint16, "unsigned", "quint16", 16)
uint32 = _define("uint32", 22, np.uint32, "unsigned")
uint64 = _define("uint64", 23, np.uint64, "unsigned")
bool_ = _define("bool", 10, np.bool_, "bool")
complex64 = _define("complex64", 8, np.complex64, "complex")
complex128 = _define("complex128", 18, np.complex128, "complex")
string = _define("string", 7, object, "string")
resource = _define("resource", 20, object, "handle")
variant = _define("variant", 21, object, "handle")

HALVES = frozenset({float16, bfloat16})
FLOATS = HALVES | {float32, float64}
COMPLEX = frozenset({complex64, complex128})
SIGNED = frozenset({int8, int16, int32, int64})
UNSIGNED = frozenset({uint8, uint16, uint32, uint64})
INDICES = frozenset({int32, int64})
INTEGERS = SIGNED | UNSIGNED
INEXACT = FLOATS | COMPLEX
REALS = FLOATS | INTEGERS
NUMBERS = REALS | COMPLEX
FLOAT8S = frozenset({float8_e5m2, float8_e4m3fn})
"""They can be cast and moved about, but have no arithmetic."""
ALL = NUMBERS | FLOAT8S | {bool_, string, resource, variant}


def as_dtype(type_value: Any) -> DType:
    """The DType for a DType, a name, an enum value, or a NumPy or Python type."""
    if isinstance(type_value, DType):
        return type_value
    if isinstance(type_value, (str, int, type, np.dtype)) and type_value in _KNOWN:
        return _KNOWN[type_value]
    if isinstance(type_value, (type, np.dtype)):
        numpy = np.dtype(type_value)
        if numpy.kind in "SUT":
            return string
        if (native := numpy.newbyteorder("=")) in _KNOWN:
            return _KNOWN[native]
    raise TypeError(f"Cannot convert {type_value!r} to a TensorFlow DType.")


def describe(dtypes: frozenset[DType]) -> str:
    """A group of dtypes, as an error message lists them."""
    return ", ".join(d.name for d in sorted(dtypes, key=lambda d: (d.kind, d.size, d.name)))
