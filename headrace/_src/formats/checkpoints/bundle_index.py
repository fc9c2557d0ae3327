"""A bundle's index: a table with a header, and then an entry for each tensor and each slice.

The elements are in data files beside it, whose names follow from the header's number of shards.
"""

from __future__ import annotations

from collections import Counter
from typing import IO, Any, NamedTuple

from headrace._src.core import errors
from headrace._src.formats import files
from headrace._src.formats.checkpoints import table
from headrace._src.formats.checkpoints.protos import BundleEntryProto, BundleHeaderProto
from headrace._src.formats.checkpoints.source import Source, damage, decoding

MAX_SHARDS = 99_999
_VERSION = 1


class Index(NamedTuple):
    shard_count: int
    entries: dict[bytes, Any]
    offsets: dict[bytes, int]
    """Where each entry is in the file."""


def index_path(prefix: str) -> str:
    return f"{prefix}.index"


def data_path(prefix: str, shard: int, shard_count: int) -> str:
    return f"{prefix}.data-{shard:05d}-of-{shard_count:05d}"


def read(prefix: str) -> Index:
    source = Source(index_path(prefix))
    try:
        records = list(table.Table(source))
    finally:
        source.close()
    with decoding(source.path, 0):
        if not records or records[0].key:
            raise ValueError("it has no header")
        index = Index(_shard_count(source.path, records[0].value), {}, {})
    for key, value, offset in records[1:]:
        with decoding(source.path, offset):
            entry = BundleEntryProto.FromString(value)
            if not 0 <= entry.shard_id < index.shard_count:
                raise ValueError(f"an entry is in shard {entry.shard_id} of {index.shard_count}")
            if key in index.entries:
                raise ValueError("a key is there twice")
        index.entries[key], index.offsets[key] = entry, offset
    return index


def check_data_files(prefix: str) -> None:
    """Raises NotFoundError or DataLossError unless each shard is there, at its full length."""
    index, ends = read(prefix), Counter[int]()
    for entry in index.entries.values():
        ends[entry.shard_id] = max(ends[entry.shard_id], entry.offset + entry.size)
    for shard, end in (+ends).items():
        path = data_path(prefix, shard, index.shard_count)
        if (length := files.status(path).length) < end:
            raise damage(path, length, f"the file ends there, and should have {end} bytes")


def _shard_count(path: str, data: bytes) -> int:
    header = BundleHeaderProto.FromString(data)
    if not 0 <= header.num_shards <= MAX_SHARDS:
        raise ValueError(f"it has {header.num_shards} shards, and the limit is {MAX_SHARDS}")
    if header.endianness:
        raise errors.UnimplementedError(None, None, f"Cannot read {path}, which is big-endian.")
    if header.version.min_consumer > _VERSION or _VERSION in header.version.bad_consumers:
        raise errors.UnimplementedError(None, None, f"{path} is in a newer format than ours.")
    return header.num_shards


def write(file: IO[bytes], shard_count: int, entries: dict[bytes, Any]) -> None:
    header = BundleHeaderProto(num_shards=shard_count, version={"producer": _VERSION})
    messages = sorted({b"": header, **entries}.items())
    table.write(file, ((key, message.SerializeToString()) for key, message in messages))
