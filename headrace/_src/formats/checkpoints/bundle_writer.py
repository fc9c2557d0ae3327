"""Writing a tensor bundle, and merging several into one. Bad arguments raise ValueError."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import IO, Any

import numpy as np

from headrace._src.core import dtypes
from headrace._src.formats import bulk_writing, crc32c, tensors
from headrace._src.formats.checkpoints import (
    bundle_files,
    bundle_index,
    bundle_strings,
    slices,
    stored,
)
from headrace._src.formats.checkpoints.protos import BundleEntryProto
from headrace._src.formats.checkpoints.stored import Item

_CHUNK_BYTES = 1 << 20


def write(prefix: str, items: Iterable[Item]) -> None:
    """Saves a bundle of one shard, atomically."""
    groups = stored.grouped(items)
    entries: dict[bytes, Any] = {}
    arrays = (item.array for group in groups.values() for item in group)
    least_size = sum(array.nbytes for array in arrays if not array.dtype.hasobject)
    with bundle_files.staging(prefix) as staged:
        with bulk_writing.synced_writer(staged, least_size) as file:
            for name, group in groups.items():
                _write_tensor(file, stored.name_bytes(name), group, entries)
        bundle_files.publish(prefix, [staged], entries)


def _write_tensor(
    file: IO[bytes], key: bytes, group: list[Item], entries: dict[bytes, Any]
) -> None:
    first = group[0]
    if first.place.is_whole:
        entries[key] = _write_array(file, first.array)
        return
    entries[key] = _entry(first.array.dtype, first.place.whole_shape)
    for item in group:
        item.place.fill(entries[key].slices.add())
        entries[item.place.key(key)] = _write_array(file, item.array)


def _entry(dtype: np.dtype[Any], shape: Sequence[int]) -> Any:
    number = dtypes.as_dtype(dtype).as_datatype_enum
    return BundleEntryProto(dtype=number, shape=tensors.shape_proto(shape))


def _write_array(file: IO[bytes], array: np.ndarray) -> Any:
    entry = _entry(array.dtype, array.shape)
    entry.offset = file.tell()
    if array.dtype.hasobject:
        data, entry.crc32c = bundle_strings.encode(array)
        file.write(data)
    else:
        memory, crc = np.ascontiguousarray(array).reshape(-1).view(np.uint8), 0
        for start in range(0, len(memory), _CHUNK_BYTES):
            chunk = memory[start : start + _CHUNK_BYTES].data
            crc = crc32c.extend(crc, chunk)
            file.write(chunk)
        entry.crc32c = crc32c.mask(crc)
    entry.size = file.tell() - entry.offset
    return entry


def merge(sources: Sequence[str], prefix: str) -> None:
    """Makes one bundle of several, atomically. Their data files move, and their indexes go."""
    data_files: list[str] = []
    entries: dict[bytes, Any] = {}
    for source in sources:
        index = bundle_index.read(source)
        for key, entry in index.entries.items():
            entry.shard_id += 0 if entry.slices else len(data_files)
            entries[key] = _merged_entry(key, entries[key], entry) if key in entries else entry
        count = index.shard_count
        data_files += [bundle_index.data_path(source, shard, count) for shard in range(count)]
    bundle_files.publish(prefix, data_files, entries)
    for source in sources:
        if not bundle_files.is_same(source, prefix):
            bundle_files.delete(source)


def _merged_entry(key: bytes, first: Any, second: Any) -> Any:
    name = stored.name_text(key)
    if not (first.slices and second.slices):
        raise ValueError(f"{name!r} is in more than one of the checkpoints")
    parts = [
        slices.from_proto(stored.checked_shape(entry.shape), proto)
        for entry in (first, second)
        for proto in entry.slices
    ]
    stored.check_together(name, parts, [first.dtype, second.dtype])
    first.slices.extend(second.slices)
    return first
