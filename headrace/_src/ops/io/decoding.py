"""Tensors to and from strings of bytes."""

from __future__ import annotations

import base64
import io
import re
import zlib
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from google.protobuf import json_format, message

from headrace._src.core import dtypes, errors, shapes
from headrace._src.core.dtypes import DType
from headrace._src.formats import compression, tensors
from headrace._src.formats.example import Example
from headrace._src.formats.framework import TensorProto
from headrace._src.graph.building import apply
from headrace._src.graph.registry import Spec
from headrace._src.graph.tensor import Tensor
from headrace._src.ops.arguments import count_of, either
from headrace._src.ops.families import host_op

MAX_DECOMPRESSED_BYTES = 1 << 32


_define = partial(host_op, moves_data=True)


def _each(function: Callable[[bytes], bytes], strings: np.ndarray) -> np.ndarray:
    return np.array([function(item) for item in strings.flat], object).reshape(strings.shape)


def _elements_in(byte_count: int | None, dtype: DType) -> int | None:
    if dtype not in dtypes.NUMBERS | {dtypes.bool_}:
        raise TypeError(f"out_type must be a type of number or bool, not {dtype.name}")
    if byte_count is not None and byte_count % dtype.size:
        raise ValueError(f"{byte_count} bytes are not a whole number of {dtype.name} elements")
    return None if byte_count is None else byte_count // dtype.size


def _infer_raw(x: Spec, out_type: DType, little_endian: bool, size: int | None = None) -> Spec:
    count = _elements_in(size, out_type)
    return Spec(out_type, None if x.shape is None else (*x.shape, count))


def _decode_raw(x: np.ndarray, out_type: DType, little_endian: bool) -> np.ndarray:
    strings = x.ravel().tolist()
    sizes = sorted(set(map(len, strings))) or [0]
    if len(sizes) > 1:
        raise ValueError(
            f"the strings must be equally long, but have {sizes[0]} and {sizes[1]} bytes"
        )
    return _as_elements(b"".join(strings), x.shape, sizes[0], out_type, little_endian)


def _infer_padded(x: Spec, fixed_length: Spec, out_type: DType, little_endian: bool) -> Spec:
    size = count_of(fixed_length, "fixed_length")
    if size == 0:
        raise ValueError("fixed_length must be positive, but is 0")
    return _infer_raw(x, out_type, little_endian, size)


def _decode_padded(
    x: np.ndarray, fixed_length: np.ndarray, out_type: DType, little_endian: bool
) -> np.ndarray:
    size = fixed_length.item()
    data = b"".join([item[:size].ljust(size, b"\0") for item in x.flat])
    return _as_elements(data, x.shape, size, out_type, little_endian)


def _as_elements(
    data: bytes, shape: tuple[int, ...], size: int, dtype: DType, little_endian: bool
) -> np.ndarray:
    count = _elements_in(size, dtype) or 0
    if dtype is dtypes.bool_:  # Compiled code takes a bool's byte to be 0 or 1.
        return np.frombuffer(data, np.uint8).astype(np.bool_).reshape((*shape, count))
    words = np.frombuffer(data, f"u{dtype.real_dtype.size}")
    return (words if little_endian else words.byteswap()).view(dtype.numpy).reshape((*shape, count))


def _infer_compressed(x: Spec, compression_type: str) -> Spec:
    if compression_type not in ("", *compression.WINDOW_BITS):
        raise ValueError(f'compression_type must be "GZIP", "ZLIB" or "", not {compression_type!r}')
    return Spec(dtypes.string, x.shape)


def _decode_compressed(x: np.ndarray, compression_type: str) -> np.ndarray:
    return _each(lambda data: _inflated(data, compression_type), x) if compression_type else x


def _inflated(data: bytes, compression_type: str) -> bytes:
    result = io.BytesIO()
    try:
        for block in compression.inflate(
            io.BytesIO(data), compression.WINDOW_BITS[compression_type]
        ):
            if result.tell() + len(block) > MAX_DECOMPRESSED_BYTES:
                raise ValueError(f"a string grows past the limit of {MAX_DECOMPRESSED_BYTES} bytes")
            result.write(block)
    except zlib.error as cause:
        problem = f"a string is not sound {compression_type} data: {cause}"
        raise errors.DataLossError(None, None, problem) from None
    return result.getvalue()


def _to_base64(x: np.ndarray, pad: bool) -> np.ndarray:
    return _each(lambda data: base64.urlsafe_b64encode(data).rstrip(b"" if pad else b"="), x)


def _from_base64(text: bytes) -> bytes:
    digits = text.removesuffix(b"=").removesuffix(b"=") if len(text) % 4 == 0 else text
    if len(digits) % 4 == 1 or re.search(rb"[^\w-]", digits):
        raise ValueError(
            f"a string is not web-safe base64, with - and _ for + and /: {text[:40]!r}"
        )
    return base64.urlsafe_b64decode(digits + b"==")


def _binary_example(text: bytes) -> bytes:
    try:
        return json_format.Parse(text, Example()).SerializeToString(deterministic=True)
    except (json_format.ParseError, TypeError) as cause:
        first: BaseException = cause
        while first.__cause__:
            first = first.__cause__
        problem = f"{cause!s:.300}"
        if isinstance(first, TypeError):  # Protobuf passes on Python's own words for that.
            problem = problem.partition(str(first)[:20])[0] + "a value is of the wrong kind"
        elif isinstance(first, RecursionError) or "int_max_str_digits" in str(first):
            problem = "it is too deep, or has too long a number"
        raise ValueError(f"a string is not an Example in JSON: {problem}") from None


def serialize_array(x: np.ndarray) -> np.ndarray:
    dtype = dtypes.as_dtype(x.dtype)
    proto = TensorProto(dtype=dtype.as_datatype_enum, tensor_shape=tensors.shape_proto(x.shape))
    if dtype is dtypes.string:
        proto.string_val.extend(x.flat)
    else:
        proto.tensor_content = x.tobytes()
    return np.array(proto.SerializeToString(), object)


def _infer_parse(serialized: Spec, out_type: DType) -> Spec:
    shapes.with_rank(serialized.shape, 0, "serialized")
    return Spec(out_type, None)


def parse_array(serialized: np.ndarray, out_type: DType) -> np.ndarray:
    try:
        proto = TensorProto.FromString(serialized.item())
    except message.DecodeError:
        raise ValueError("the string is not a serialized tensor") from None
    if proto.dtype != out_type.as_datatype_enum:
        actual = tensors.dtype_name(proto.dtype)
        raise ValueError(f"out_type is {out_type.name}, but the tensor is {actual}")
    array = tensors.to_array(proto)
    if array.nbytes > tensors.MAX_PADDING_BYTES and not any(array.strides):
        raise ValueError(f"a tensor of shape {list(array.shape)} lists at most one element")
    return np.asarray(array, order="C")


DECODE_RAW = _define("DecodeRaw", "bytes: string", _infer_raw, _decode_raw, little_endian=True)
DECODE_PADDED_RAW = _define(
    "DecodePaddedRaw",
    "input_bytes: string, fixed_length: static int32",
    _infer_padded,
    _decode_padded,
    little_endian=True,
)
DECODE_COMPRESSED = _define(
    "DecodeCompressed", "bytes: string", _infer_compressed, _decode_compressed, compression_type=""
)
ENCODE_BASE64 = _define(
    "EncodeBase64", "input: string", lambda x, pad: Spec(x.dtype, x.shape), _to_base64, pad=False
)
DECODE_BASE64 = _define(
    "DecodeBase64",
    "input: string",
    lambda x: Spec(dtypes.string, x.shape),
    lambda x: _each(_from_base64, x),
)
DECODE_JSON_EXAMPLE = _define(
    "DecodeJSONExample",
    "json_examples: string",
    lambda x: Spec(dtypes.string, x.shape),
    lambda x: _each(_binary_example, x),
)
SERIALIZE_TENSOR = _define(
    "SerializeTensor", "tensor: T", lambda x: Spec(dtypes.string, ()), serialize_array
)
PARSE_TENSOR = _define("ParseTensor", "serialized: string", _infer_parse, parse_array)


def decode_raw(
    input_bytes: Any,
    out_type: Any,
    little_endian: bool = True,
    fixed_length: Any = None,
    name: str | None = None,
) -> Tensor:
    """Each string's bytes as a vector. `fixed_length` first cuts it, or pads it with zeros."""
    attrs = {"out_type": dtypes.as_dtype(out_type), "little_endian": bool(little_endian)}
    if fixed_length is None:
        return apply(DECODE_RAW, input_bytes, name=name, **attrs)
    return apply(DECODE_PADDED_RAW, input_bytes, fixed_length, name=name, **attrs)


def decode_raw_v1(
    input_bytes: Any = None,
    out_type: Any = None,
    little_endian: bool = True,
    name: str | None = None,
    bytes: Any = None,
) -> Tensor:
    """Each string's bytes as a vector."""
    if out_type is None:
        raise ValueError("decode_raw needs an out_type.")
    strings = either("input_bytes", input_bytes, "bytes", bytes)
    return decode_raw(strings, out_type, little_endian, name=name)


def decode_compressed(bytes: Any, compression_type: str = "", name: str | None = None) -> Tensor:
    """Decompresses each string, as "GZIP" or "ZLIB"."""
    return apply(DECODE_COMPRESSED, bytes, name=name, compression_type=compression_type)


def encode_base64(input: Any, pad: bool = False, name: str | None = None) -> Tensor:
    """Each string in web-safe base64, which has - and _ for + and /."""
    return apply(ENCODE_BASE64, input, name=name, pad=bool(pad))


def decode_base64(input: Any, name: str | None = None) -> Tensor:
    """Each string from web-safe base64, padded or not."""
    return apply(DECODE_BASE64, input, name=name)


def decode_json_example(json_examples: Any, name: str | None = None) -> Tensor:
    """Turns each Example from protobuf's JSON form to its binary one."""
    return apply(DECODE_JSON_EXAMPLE, json_examples, name=name)


def serialize_tensor(tensor: Any, name: str | None = None) -> Tensor:
    """A tensor as one string, a serialized TensorProto."""
    return apply(SERIALIZE_TENSOR, tensor, name=name)


def parse_tensor(serialized: Any, out_type: Any, name: str | None = None) -> Tensor:
    """The tensor that `serialize_tensor` made a string of."""
    return apply(PARSE_TENSOR, serialized, name=name, out_type=dtypes.as_dtype(out_type))
