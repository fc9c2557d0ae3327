"""Decompressing Snappy's raw format, in which a table may keep its blocks."""

from __future__ import annotations

from headrace._src.formats import varints

_GREATEST_GROWTH = 22
"""The densest element is a copy of 64 bytes, which takes 3."""
_LITERAL, _SHORT_COPY = 0, 1


def decompress(data: bytes | bytearray) -> bytearray:
    """Raises ValueError if `data` is not a whole stream."""
    (size,), at = varints.decode(data, 0, 1)
    if size > len(data) * _GREATEST_GROWTH:
        raise ValueError(f"{len(data)} compressed bytes cannot hold {size}")
    output = bytearray()
    while at < len(data) and len(output) <= size:
        at = _append_element(output, data, at)
    if at != len(data) or len(output) != size:
        raise ValueError(f"the compressed bytes do not give the {size} that they declare")
    return output


def _append_element(output: bytearray, data: bytes | bytearray, at: int) -> int:
    high, kind = divmod(data[at], 4)
    extra_bytes = (max(high - 59, 0), 1, 2, 4)[kind]
    start = at + 1 + extra_bytes
    extra = int.from_bytes(data[at + 1 : start], "little")
    if kind == _LITERAL:
        end = start + (extra if extra_bytes else high) + 1
        output += data[start:end]
        return end
    if kind == _SHORT_COPY:
        length, distance = high % 8 + 4, high // 8 * 256 + extra
    else:
        length, distance = high + 1, extra
    if not 0 < distance <= len(output):
        raise ValueError("a compressed copy starts before the block does")
    pattern = output[-distance : length - distance if length < distance else None]
    output += (pattern * -(-length // len(pattern)))[:length]
    return start
