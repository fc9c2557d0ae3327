"""What mappings ask of their arguments: types, constants, ranks and lengths."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx

from headrace._src.core import dtypes, shapes
from headrace._src.core.dtypes import DType
from headrace._src.graph.building import constant_of, convert
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import binary, casts, joining, logic, shaping, static_values

Setting = Any
"""An attribute's value, an array, or a tensor that the model computes."""
Length = Any
"""An integer, or an int64 scalar tensor where it is known only when the model runs."""

_MOST_UNROLLED = 1024
_WIDER = {"int4": np.int8, "uint4": np.uint8, "int2": np.int8, "uint2": np.uint8}
_SUPPORTED = dtypes.NUMBERS | dtypes.FLOAT8S | {dtypes.bool_, dtypes.string}
_BY_NUMPY = {dtype.numpy: dtype for dtype in _SUPPORTED if not dtype.is_quantized}


def numpy_dtype_of(element_type: int) -> np.dtype[Any]:
    try:
        return onnx.helper.tensor_dtype_to_np_dtype(element_type)
    except KeyError:
        raise ValueError(f"ONNX has no element type {element_type}") from None


def dtype_of(element_type: int) -> DType:
    return supported(numpy_dtype_of(element_type))


def element_type_of(dtype: DType) -> int:
    return onnx.helper.np_dtype_to_tensor_dtype(dtype.numpy)


def supported(dtype: np.dtype[Any]) -> DType:
    if dtype not in _BY_NUMPY:
        raise NotImplementedError(f"the type {dtype.name} is not supported")
    return _BY_NUMPY[dtype]


def widened(dtype: np.dtype[Any]) -> DType:
    """The type that holds these elements. Integers of under a byte take a whole one."""
    return supported(np.dtype(_WIDER.get(dtype.name, dtype)))


def tensor_of(value: Setting, dtype: DType | None = None) -> Tensor:
    if isinstance(value, Tensor):
        return value if dtype is None else casts.cast(value, dtype)
    array = np.asarray(value)
    return constant_of(array.astype((dtype or widened(array.dtype)).numpy, copy=False))


def scalar_of(value: Setting, dtype: DType | None = None) -> Tensor:
    """Exporters often write a scalar as a vector of one."""
    x = tensor_of(value, dtype)
    return x if x.spec.shape == () else shaping.reshape(x, [])


def known(value: Setting) -> np.ndarray | None:
    """The value, if it is the same for every input."""
    if isinstance(value, Tensor):
        value = static_values.cheap_value(value)
    return None if value is None else np.asarray(value)


def fixed(value: Setting, what: str) -> list[Any]:
    """The elements of a setting that must be constant."""
    if (array := known(value)) is None:
        raise NotImplementedError(f"its {what} must be constant, but depends on an input")
    return array.ravel().tolist()


def items(vector: Setting, what: str) -> list[Length]:
    """The elements of an integer vector."""
    if (array := known(vector)) is not None:
        return array.ravel().tolist()
    vector = casts.cast(vector, dtypes.int64)
    if (partial := vector.spec.items()) is None:
        raise NotImplementedError(f"the length of its {what} must not depend on an input")
    flat = vector if vector.spec.rank == 1 else shaping.reshape(vector, [-1])
    return [flat[n] if item is None else item for n, item in enumerate(partial)]


def vector_of(lengths: Sequence[Length]) -> Tensor:
    if all(isinstance(n, int) for n in lengths):
        return constant_of(np.array(lengths, np.int64))
    return joining.stack([convert(n, dtypes.int64) for n in lengths])


def check_unrolled(places: int) -> None:
    """For a window that takes several ops for each of its places."""
    if places > _MOST_UNROLLED:
        raise NotImplementedError(f"its window must have at most {_MOST_UNROLLED:,} places")


def rank_of(x: Tensor) -> int:
    if x.spec.rank is None:
        raise NotImplementedError("the rank of its input must be known")
    return x.spec.rank


def axis_of(x: Tensor, axis: int) -> int:
    return shapes.normalize_axis(axis, rank_of(x))


def lengths_of(x: Tensor) -> list[Length]:
    rank_of(x)
    return items(shaping.shape(x, dtypes.int64), "shape")


def length_of(x: Tensor, axis: int) -> Length:
    axis = axis_of(x, axis)
    length = (x.spec.shape or ())[axis]
    return shaping.shape(x, dtypes.int64)[axis] if length is None else length


def reshaped(x: Tensor, lengths: Sequence[Length]) -> Tensor:
    return shaping.reshape(x, vector_of(lengths))


def along(vector: Tensor, axis: int, rank: int) -> Tensor:
    """A vector, shaped to broadcast along one axis of a tensor of this rank."""
    return shaping.reshape(vector, [-1, *[1] * (rank - axis - 1)])


def moved(x: Tensor, source: int, target: int) -> Tensor:
    """`x` with one axis moved."""
    order = list(range(rank_of(x)))
    order.insert(axis_of(x, target), order.pop(axis_of(x, source)))
    return x if order == sorted(order) else shaping.transpose(x, order)


def larger(a: Length, b: Length) -> Length:
    return max(a, b) if isinstance(a, int) and isinstance(b, int) else binary.maximum(a, b)


def from_front(indices: Setting, length: Length) -> Tensor:
    """Indices of which the negative ones count from the end."""
    array, x = known(indices), tensor_of(indices)
    if array is not None and array.min(initial=0) >= 0:
        return x
    if array is not None and isinstance(length, int):
        return tensor_of(np.where(array < 0, array + length, array), x.dtype)
    return logic.where(x < 0, x + tensor_of(length, x.dtype), x)


def choice(what: str, value: Any, options: Any) -> Any:
    """The entry for an attribute's value in a dict, or the value itself if a tuple has it."""
    if value not in options:
        raise NotImplementedError(f"{what} must be one of {list(options)}, but is {value!r}")
    return options[value] if isinstance(options, dict) else value
