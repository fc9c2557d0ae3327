"""The tensors in an ONNX file, and those that it keeps in files beside it."""

from __future__ import annotations

import math
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper


def array_of(tensor: Any, folder: Path | None) -> np.ndarray:
    """A TensorProto's value. `folder` is the model's, if it came from a file."""
    if tensor.data_location == onnx.TensorProto.EXTERNAL:
        data = _external_bytes(tensor, folder)
        tensor = onnx.TensorProto(
            name=tensor.name, dims=tensor.dims, data_type=tensor.data_type, raw_data=data
        )
    dims = list(tensor.dims)
    try:
        if min(dims, default=0) < 0:
            raise ValueError
        if tensor.data_type == onnx.TensorProto.STRING:
            return np.array(list(tensor.string_data), object).reshape(dims)
        return numpy_helper.to_array(tensor)
    except (ValueError, TypeError, KeyError, OverflowError):
        raise ValueError(
            f"the data of the tensor {tensor.name!r} does not fit its type and its shape, {dims}"
        ) from None


def dense_array_of(sparse: Any, folder: Path | None) -> np.ndarray:
    """A SparseTensorProto's value."""
    values, indices = array_of(sparse.values, folder), array_of(sparse.indices, folder)
    try:
        flat = np.zeros(math.prod(sparse.dims), values.dtype)
        places = indices if indices.ndim == 1 else np.ravel_multi_index(indices.T, sparse.dims)
        flat[places] = values
    except (ValueError, IndexError, TypeError, MemoryError):
        raise ValueError(f"the sparse tensor {sparse.values.name!r} is damaged") from None
    return flat.reshape(sparse.dims)


def _external_bytes(tensor: Any, folder: Path | None) -> bytes:
    fields = {entry.key: entry.value for entry in tensor.external_data}
    location = fields.get("location", "")
    what = f"the data of the tensor {tensor.name!r} is in {location!r}"
    if folder is None:
        raise ValueError(f"{what}, so the model must be given by its path")
    path = (folder / location).resolve()
    if not path.is_relative_to(folder):
        raise ValueError(f"{what}, which is outside the model's folder")
    if not path.is_file():
        raise ValueError(f"{what}, and there is no such file")
    size = path.stat().st_size
    offset, length = fields.get("offset", "0"), fields.get("length", "0")
    if not (offset.isdecimal() and length.isdecimal() and int(offset) + int(length) <= size):
        raise ValueError(f"{what}, whose {size} bytes do not include {length} from {offset}")
    with path.open("rb") as file:
        file.seek(int(offset))
        return file.read(int(length) if "length" in fields else -1)
