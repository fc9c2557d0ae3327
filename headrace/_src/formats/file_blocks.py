"""A file, which may be compressed, as blocks of bytes or as records of one length."""

from __future__ import annotations

import zlib
from collections.abc import Iterator

from headrace._src.core import errors
from headrace._src.formats import compression, files

Batches = Iterator[list[bytes]]
"""A file's records, many at a time. No batch is empty."""


def blocks_of(path: str, compression_type: str) -> Iterator[bytes]:
    with files.opened(path) as file:
        if not compression_type:
            yield from iter(lambda: file.read(compression.BLOCK_BYTES), b"")
            return
        try:
            yield from compression.inflate(file, compression.WINDOW_BITS[compression_type])
        except zlib.error as cause:
            problem = f"{path} is damaged, or is not compressed with {compression_type}: {cause}."
            raise errors.DataLossError(None, None, problem) from None


def check_sizes(
    record_bytes: int, header_bytes: int, footer_bytes: int, hop_bytes: int = 0
) -> None:
    if record_bytes < 1:
        raise ValueError(f"record_bytes must be at least 1, but is {record_bytes}")
    if min(header_bytes, footer_bytes, hop_bytes) < 0:
        raise ValueError("the bytes of a header, a footer or a hop must not be negative")


def fixed_length_records(
    path: str,
    compression_type: str,
    record_bytes: int,
    header_bytes: int,
    footer_bytes: int,
    hop_bytes: int = 0,
    must_be_whole: bool = False,
) -> Batches:
    """Records that start `hop_bytes` apart. Unless `must_be_whole`, a last part is dropped."""
    hop, held, skipped, total = hop_bytes or record_bytes, bytearray(), header_bytes, 0
    for block in blocks_of(path, compression_type):
        total += len(block)
        held += block[skipped:]
        skipped = max(0, skipped - len(block))
        starts = range(0, len(held) - footer_bytes - record_bytes + 1, hop)
        if starts:
            data, used = bytes(held[: starts[-1] + record_bytes]), starts[-1] + hop
            skipped = max(0, used - len(held))
            del held[:used]
            step = max(1, compression.BLOCK_BYTES // record_bytes)  # Records may overlap.
            for first in range(0, len(starts), step):
                yield [data[at : at + record_bytes] for at in starts[first : first + step]]
    body = total - header_bytes - footer_bytes
    if must_be_whole and (body < 0 or body % record_bytes):
        problem = (
            f"{path} has {total} bytes, which less a header of {header_bytes} and a footer of "
            f"{footer_bytes} is not a whole number of records of {record_bytes}."
        )
        raise errors.DataLossError(None, None, problem)


def after(batches: Batches, count: int) -> Batches:
    """All but the first `count` records."""
    for batch in batches:
        if count < len(batch):
            yield batch[count:] if count else batch
        count = max(0, count - len(batch))
