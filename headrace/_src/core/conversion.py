"""Python and NumPy values as arrays of a tensor dtype, by TensorFlow's rules.

Python floats become float32 and Python ints int32 where they fit. NumPy values keep their type.
Strings are object arrays of bytes.
"""

from __future__ import annotations

import reprlib
from typing import Any

import numpy as np

from headrace._src.core import dtypes
from headrace._src.core.dtypes import DType
from headrace._src.core.tensor_shape import Dimension, TensorShape

# The dtypes that a Python value of each NumPy kind may take without losing its meaning.
_TARGETS = {
    "b": dtypes.INEXACT | {dtypes.bool_},
    "i": dtypes.NUMBERS,
    "u": dtypes.NUMBERS,
    "f": dtypes.INEXACT,
    "V": dtypes.INEXACT,  # bfloat16
    "c": dtypes.COMPLEX,
}
_SHORT_LIST = 16
"""Python checks this many numbers, as of a shape, faster than NumPy does."""
_UNKNOWN_DIMENSION = " For a dimension that is not known yet, use tf.shape(x)[i]."


def to_array(value: Any, dtype: DType | None = None) -> np.ndarray:
    """`value` as an array, which may share its memory."""
    if type(value) is float and dtype in (None, dtypes.float32) and abs(value) < 1e38:
        return np.array(value, np.float32)
    if type(value) is int and dtype in (None, dtypes.int32) and abs(value) < 2**31:
        return np.array(value, np.int32)
    if type(value) in (list, tuple) and dtype in (None, dtypes.int32) and _are_int32(value):
        return np.array(value, np.int32)
    if isinstance(value, (np.ndarray, np.generic)) or hasattr(value, "__array__"):
        return _from_numpy(np.asarray(value), dtype)
    if isinstance(value, (TensorShape, Dimension)):
        return _from_numpy(_from_shape(value), dtype)
    if isinstance(value, (str, bytes)):
        return _strings(value, dtype)
    return _from_python(value, dtype)


def _are_int32(items: Any) -> bool:
    return 0 < len(items) <= _SHORT_LIST and all(type(x) is int and abs(x) < 2**31 for x in items)


def to_fed_array(value: Any, dtype: DType) -> np.ndarray:
    """A fed value as a contiguous, aligned array. Feeds are cast as freely as NumPy casts."""
    if dtype is dtypes.string:
        return _strings(value, dtype)
    try:
        array = np.asarray(value, dtype.numpy, order="C")
    except OverflowError as error:
        if isinstance(value, int) or np.asarray(value).dtype.kind not in "iu":
            raise TypeError(f"{reprlib.repr(value)} does not fit in {dtype.name}") from error
        return np.asarray(value).astype(dtype.numpy)  # A list wraps around, as an array does.
    except ValueError:
        if (unboxed := _with_boxed_numbers(value, dtype)) is None:
            raise
        return unboxed
    return array if array.flags.aligned else array.copy()


def _with_boxed_numbers(value: Any, dtype: DType) -> np.ndarray | None:
    """Before version 1.24, NumPy took an array of one element, among numbers, for a number."""
    try:
        items = np.array(value, object)
        numbers = [x.item() if isinstance(x, np.ndarray) else x for x in items.flat]
        return np.array(numbers, dtype.numpy).reshape(items.shape)
    except ValueError:
        return None


def _from_shape(shape: TensorShape | Dimension) -> np.ndarray:
    dims: Any = shape.value if isinstance(shape, Dimension) else shape._dims
    if dims is None or (isinstance(dims, tuple) and None in dims):
        raise ValueError(f"Cannot convert the partly known shape {shape} to a tensor.")
    return np.asarray(dims, np.int32 if np.max(dims, initial=0) < 2**31 else np.int64)


def _from_numpy(array: np.ndarray, dtype: DType | None) -> np.ndarray:
    if array.dtype.kind == "O" and array.size and not isinstance(array.flat[0], (str, bytes)):
        return _from_python(array.tolist(), dtype)
    if array.dtype.kind in "OSUT" or dtype is dtypes.string:
        return _strings(array, dtype)
    return array.astype((dtype or dtypes.as_dtype(array.dtype)).numpy, copy=False)


def _from_python(value: Any, dtype: DType | None) -> np.ndarray:
    try:
        array = np.asarray(value)
    except UnicodeDecodeError:  # Text beside bytes that are not ASCII.
        return _strings(value, dtype)
    except ValueError:
        raise ValueError(f"Cannot convert {reprlib.repr(value)}: it is not rectangular.") from None
    if array.dtype.kind in "SU":
        return _strings(value, dtype)
    if array.dtype.kind == "O":
        return _from_objects(array, dtype)
    if dtype is None:
        dtype = _default_dtype(array)
    elif array.size and dtype not in _TARGETS.get(array.dtype.kind, ()):
        raise TypeError(f"Expected {dtype.name}, but got {reprlib.repr(value)}.")
    with np.errstate(over="ignore"):
        return array.astype(dtype.numpy, copy=False)


def _from_objects(array: np.ndarray, dtype: DType | None) -> np.ndarray:
    """Python values that NumPy has no type for."""
    items = [item.value if isinstance(item, Dimension) else item for item in array.flat]
    if all(isinstance(item, (str, bytes)) for item in items):
        return _strings(array, dtype)
    if array.ndim == 0 and array[()] is None:
        raise ValueError("None values not supported.")
    plain = np.asarray(items)
    if plain.dtype.kind == "O":
        advice = _UNKNOWN_DIMENSION if any(item is None for item in items) else ""
        raise TypeError(f"Cannot convert {reprlib.repr(array.tolist())} to a tensor.{advice}")
    return _from_python(plain.reshape(array.shape).tolist(), dtype)


def _default_dtype(array: np.ndarray) -> DType:
    if array.dtype == np.float64:
        return dtypes.float32
    if array.dtype == np.int64 and np.array_equal(array.astype(np.int32), array):
        return dtypes.int32
    return dtypes.as_dtype(array.dtype)


def _strings(value: Any, dtype: DType | None) -> np.ndarray:
    if dtype not in (None, dtypes.string):
        assert dtype is not None
        raise TypeError(f"Expected {dtype.name}, but got {reprlib.repr(value)}.")
    array = np.array(value, dtype=object, order="C")
    items = array.reshape(-1)
    for position, item in enumerate(items):
        if not isinstance(item, (str, bytes)):
            index = list(map(int, np.unravel_index(position, array.shape)))
            problem = f"Expected a string, but got {reprlib.repr(item)}"
            raise TypeError(f"{problem} at {index}." if index else f"{problem}.")
        items[position] = item.encode() if isinstance(item, str) else bytes(item)
    return array
