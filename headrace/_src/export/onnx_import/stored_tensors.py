"""The tensors in an ONNX file, and those that it keeps in files beside it."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper

from headrace._src.formats.growth import Growth

_COUNT = re.compile(r"\d{1,20}")


class Store:
    """What the tensors of one model share."""

    def __init__(self, folder: Path | None, parts: Iterable[Any] = ()) -> None:
        """`folder` is the model's, if it came from a file, and `parts` are its messages."""
        self.folder, self.growth = folder, Growth(part.ByteSize() for part in parts)
        self.files: set[Path] = set()


def array_of(tensor: Any, store: Store) -> np.ndarray:
    """A TensorProto's value."""
    return store.growth.add(_decoded(tensor, store))


def _decoded(tensor: Any, store: Store) -> np.ndarray:
    if tensor.data_location == onnx.TensorProto.EXTERNAL:
        data = _external_bytes(tensor, store)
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


def dense_array_of(sparse: Any, store: Store) -> np.ndarray:
    """A SparseTensorProto's value."""
    values, indices = array_of(sparse.values, store), array_of(sparse.indices, store)
    store.growth.add_bytes(abs(math.prod(sparse.dims)) * values.itemsize)
    try:
        flat = np.zeros(math.prod(sparse.dims), values.dtype)
        places = indices if indices.ndim == 1 else np.ravel_multi_index(indices.T, sparse.dims)
        flat[places] = values
        return flat.reshape(sparse.dims)
    except (ValueError, IndexError, TypeError, MemoryError):
        raise ValueError(f"the sparse tensor {sparse.values.name!r} is damaged") from None


def _external_bytes(tensor: Any, store: Store) -> bytes:
    folder = store.folder
    fields = {entry.key: entry.value for entry in tensor.external_data}
    location = fields.get("location", "")
    what = f"the data of the tensor {tensor.name!r} is in {location!r}"
    if folder is None:
        raise ValueError(f"{what}, so the model must be given by its path")
    path = Path(os.path.realpath(folder / location))
    if not path.is_relative_to(folder):
        raise ValueError(f"{what}, which is outside the model's folder")
    if not os.path.isfile(path):  # Unlike Path's, it takes a name that is too long.
        raise ValueError(f"{what}, and there is no such file")
    size = path.stat().st_size
    if path not in store.files:
        store.files.add(path)
        store.growth.allow_for(size)
    offset, length = fields.get("offset", "0"), fields.get("length", "0")
    if (
        not (_COUNT.fullmatch(offset) and _COUNT.fullmatch(length))
        or int(offset) + int(length) > size
    ):
        raise ValueError(f"{what}, whose {size} bytes do not include {length} from {offset}")
    with path.open("rb") as file:
        file.seek(int(offset))
        return file.read(int(length) if "length" in fields else -1)
