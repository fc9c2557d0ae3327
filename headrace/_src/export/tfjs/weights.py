"""A model's constants, as a manifest and shards. TensorFlow.js has three types of number."""

from __future__ import annotations

from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np

from headrace._src.core import dtypes
from headrace._src.core.dtypes import DType
from headrace._src.export.model import ExportError

SHARD_BYTES = 4 * 2**20
"""Browsers fetch the shards side by side, and cache files of this size."""
_INT32 = np.iinfo(np.int32)


def held_as(dtype: DType) -> DType:
    """The type that TensorFlow.js computes in."""
    return dtypes.float32 if dtype.is_floating else dtypes.int32 if dtype.is_integer else dtype


def narrowed(array: np.ndarray, what: str) -> np.ndarray:
    """`array` in the type that holds it. `what` names it in an error."""
    held = held_as(dtypes.as_dtype(array.dtype))
    if held is dtypes.int32 and ((array < _INT32.min) | (array > _INT32.max)).any():
        raise ExportError(f"TensorFlow.js has 32-bit integers, and {what} does not fit in them.")
    with np.errstate(over="ignore"):
        return array.astype(held.numpy.newbyteorder("<"), copy=False)


class Weights:
    def __init__(self) -> None:
        self._entries: dict[str, tuple[dict[str, Any], np.ndarray]] = {}

    def add(self, name: str, array: np.ndarray, what: str) -> None:
        array = narrowed(array, what)
        self._entries[name] = {"dtype": array.dtype.name, "shape": array.shape}, array

    def add_quantized(self, name: str, levels: np.ndarray, scale: float, zero_point: int) -> None:
        """Int8 `levels`, which TensorFlow.js turns into floats as it loads them."""
        meaning = {"dtype": "uint8", "scale": scale, "min": scale * (-128 - zero_point)}
        entry = {"dtype": "float32", "shape": levels.shape, "quantization": meaning}
        self._entries[name] = entry, (levels.astype(np.int16) + 128).astype(np.uint8)

    def write(self, folder: Path, used: Collection[str]) -> list[dict[str, Any]]:
        """Writes the shards, and gives the manifest."""
        entries = {name: entry for name, entry in self._entries.items() if name in used}
        data = memoryview(b"".join(array.tobytes() for _, array in entries.values()))
        starts = range(0, max(len(data), 1), SHARD_BYTES)
        paths = [f"group1-shard{n + 1}of{len(starts)}.bin" for n in range(len(starts))]
        for path, start in zip(paths, starts, strict=True):
            (folder / path).write_bytes(data[start : start + SHARD_BYTES])
        return [{"paths": paths, "weights": [{"name": k, **x} for k, (x, _) in entries.items()]}]
