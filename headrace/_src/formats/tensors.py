"""Arrays, shapes and dtypes, to and from their messages. Bad messages raise ValueError."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from headrace._src.core import conversion, dtypes, shapes
from headrace._src.core.dtypes import DType
from headrace._src.core.tensor_shape import as_shape
from headrace._src.formats import varints
from headrace._src.formats.framework import DATA_TYPE, TensorProto, TensorShapeProto

MAX_RANK = 64
"""NumPy's limit."""
MAX_TENSOR_BYTES = 1 << 40
MAX_PADDING_BYTES = 1 << 28
"""How much a message that lists only a tensor's first elements may grow by."""

_FIELDS: dict[DType, tuple[str, Any]] = {
    **dict.fromkeys(dtypes.INTEGERS, ("int_val", np.int32)),
    **dict.fromkeys(dtypes.HALVES, ("half_val", np.int32)),
    dtypes.float32: ("float_val", np.float32),
    dtypes.float64: ("double_val", np.float64),
    dtypes.int64: ("int64_val", np.int64),
    dtypes.uint32: ("uint32_val", np.uint32),
    dtypes.uint64: ("uint64_val", np.uint64),
    dtypes.bool_: ("bool_val", np.bool_),
    dtypes.complex64: ("scomplex_val", np.float32),
    dtypes.complex128: ("dcomplex_val", np.float64),
    dtypes.string: ("string_val", object),
}
"""The repeated field that lists each dtype's elements, and the type of its items."""


class UnsupportedDTypeError(ValueError):
    """TensorFlow has this dtype, and we do not."""


def to_dtype(number: int) -> DType:
    try:
        return dtypes.as_dtype(number)
    except TypeError:
        raise UnsupportedDTypeError(f"the dtype {dtype_name(number)} is not supported") from None


def dtype_name(number: int) -> str:
    """The name of any of TensorFlow's dtypes."""
    try:
        return dtypes.as_dtype(number).name
    except TypeError:
        known = DATA_TYPE.values_by_number.get(number)
        return known.name.removeprefix("DT_").lower() if known else f"number {number}"


def to_shape(proto: Any) -> shapes.Shape:
    if proto.unknown_rank:
        return None
    if len(proto.dim) > MAX_RANK:
        raise ValueError(f"a shape has rank {len(proto.dim)}, and the limit is {MAX_RANK}")
    return tuple(None if dim.size < 0 else dim.size for dim in proto.dim)


def shape_proto(shape: Iterable[int | None] | None) -> Any:
    if shape is None:
        return TensorShapeProto(unknown_rank=True)
    proto = TensorShapeProto()
    for dim in shape:
        proto.dim.add(size=-1 if dim is None else dim)
    return proto


def to_array(proto: Any) -> np.ndarray:
    """A read-only array. One value that fills a shape takes no more memory than that value."""
    dtype, shape = to_dtype(proto.dtype), to_shape(proto.tensor_shape)
    if dtype not in _FIELDS and dtype not in dtypes.FLOAT8S:
        raise UnsupportedDTypeError(f"a {dtype.name} tensor cannot be read")
    if not shapes.is_known(shape):
        raise ValueError(f"a tensor's shape must be known, but is {shapes.describe(shape)}")
    if math.prod(filter(None, shape)) * dtype.size > MAX_TENSOR_BYTES:
        raise ValueError(f"a tensor of shape {list(shape)} is past the limit of 1 TiB")
    content = proto.tensor_content
    if content and dtype is dtypes.string:
        array = _packed_strings(content, math.prod(shape)).reshape(shape)
    elif content:
        array = _packed(content, dtype, shape)
    else:
        array = _filled(listed(proto, dtype), shape)
    array.flags.writeable = False
    return array


def _packed(content: bytes, dtype: DType, shape: tuple[int, ...]) -> np.ndarray:
    if len(content) != math.prod(shape) * dtype.size:
        raise ValueError(
            f"a {dtype.name} tensor of shape {list(shape)} cannot have {len(content)} bytes"
        )
    if dtype is dtypes.bool_:  # Compiled code takes a bool's byte to be 0 or 1.
        return np.frombuffer(content, np.uint8).astype(np.bool_).reshape(shape)
    return np.frombuffer(content, dtype.numpy).reshape(shape)


def _packed_strings(content: bytes, count: int) -> np.ndarray:
    """Each one's length as a varint, and then all their bytes."""
    problem = f"{len(content)} bytes do not hold the {count} strings of a tensor"
    try:
        lengths, at = varints.decode(content, 0, count)
    except ValueError:
        raise ValueError(problem) from None
    if at + sum(lengths) != len(content):
        raise ValueError(problem)
    ends = (at + np.cumsum(lengths, dtype=np.int64)).tolist()
    return np.array([content[end - n : end] for end, n in zip(ends, lengths, strict=True)], object)


def listed(proto: Any, dtype: DType) -> np.ndarray:
    """The elements in the repeated field for `dtype`, as a vector."""
    if dtype in dtypes.FLOAT8S:
        return np.frombuffer(proto.float8_val, dtype.numpy)
    field, item_type = _FIELDS[dtype]
    items = getattr(proto, field)
    values = np.fromiter(items, item_type, len(items))
    if dtype in dtypes.HALVES:
        return values.astype(np.uint16).view(dtype.numpy)
    if dtype.is_complex:
        return values[: len(values) // 2 * 2].view(dtype.numpy)
    return values.astype(dtype.numpy, copy=False)


def _filled(values: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """The last value stands for all those that are left out."""
    missing = math.prod(shape) - len(values)
    if missing <= 0:
        return values[: math.prod(shape)].reshape(shape)
    if len(values) <= 1:
        blank = np.array(b"" if values.dtype == object else 0, values.dtype)
        return np.broadcast_to(values.reshape(()) if len(values) else blank, shape)
    if missing * values.itemsize > MAX_PADDING_BYTES:
        raise ValueError(f"a tensor of shape {list(shape)} lists only {len(values)} elements")
    return np.concatenate([values, np.broadcast_to(values[-1:], missing)]).reshape(shape)


def to_proto(array: np.ndarray, proto: Any = None) -> Any:
    """The message for `array`. A large one is best put straight into its place, as `proto`."""
    proto = TensorProto() if proto is None else proto
    dtype = dtypes.as_dtype(array.dtype)
    proto.dtype = dtype.as_datatype_enum
    proto.tensor_shape.CopyFrom(shape_proto(array.shape))
    if array.size and not any(array.strides):
        array = np.ravel(array.flat[:1])
    if array.size > 1 and dtype not in (dtypes.string, dtypes.bool_):
        proto.tensor_content = array.tobytes()
    else:
        list_elements(array, proto)
    return proto


def list_elements(array: np.ndarray, proto: Any) -> None:
    """Appends every element to the repeated field for its dtype."""
    dtype = dtypes.as_dtype(array.dtype)
    if dtype in dtypes.FLOAT8S:
        proto.float8_val += array.tobytes()
        return
    field, item_type = _FIELDS[dtype]
    values = np.ravel(array)
    if values.dtype.hasobject and values.size and not isinstance(values[0], bytes):
        raise TypeError(
            "it holds a dataset, an iterator or another object of this process. "
            "Make that inside the function, or pass it as an argument"
        )
    if dtype in dtypes.HALVES or dtype.is_complex:
        values = values.view(item_type if dtype.is_complex else np.uint16)
    getattr(proto, field).extend(values.tolist())


def make_ndarray(tensor: Any) -> np.ndarray:
    """The array that a TensorProto holds."""
    return np.array(to_array(tensor), order="C")


def make_tensor_proto(
    values: Any,
    dtype: Any = None,
    shape: Any = None,
    verify_shape: bool = False,
    allow_broadcast: bool = False,
) -> Any:
    """A TensorProto. If `values` is too short for `shape`, its last element fills the rest."""
    if allow_broadcast and verify_shape:
        raise ValueError("allow_broadcast and verify_shape cannot both be set.")
    if hasattr(values, "tensor_content"):
        return values
    array = conversion.to_array(values, None if dtype is None else dtypes.as_dtype(dtype))
    dims = array.shape if shape is None else as_shape(shape)
    if not shapes.is_known(dims):
        raise TypeError(f"A tensor's shape must be known, but is {shapes.describe(dims)}.")
    size = math.prod(dims)
    if (verify_shape and dims != array.shape) or (allow_broadcast and array.size not in (1, size)):
        raise TypeError(f"Expected a value of shape {dims}, but got one of shape {array.shape}.")
    if array.size > size:
        raise ValueError(f"Too many elements for shape {list(dims)}: got {array.size}.")
    return to_proto(_filled(np.ravel(array), dims))
