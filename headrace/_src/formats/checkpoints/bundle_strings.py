"""A string tensor in a bundle: each length as a varint, the lengths' checksum, then the bytes."""

from __future__ import annotations

import itertools
import struct

import numpy as np

from headrace._src.formats import crc32c, varints

_CHECKSUM_BYTES = 4


def least_size(count: int) -> int:
    return count + _CHECKSUM_BYTES


def encode(array: np.ndarray) -> tuple[bytes, int]:
    """The bytes, and the checksum that their entry has."""
    strings = array.ravel().tolist()
    lengths = list(map(len, strings))
    crc = _crc_of_lengths(lengths)
    rest = b"".join([struct.pack("<I", crc32c.mask(crc)), *strings])
    return b"".join([*map(varints.encode, lengths), rest]), crc32c.mask(crc32c.extend(crc, rest))


def decode(data: bytearray, count: int) -> tuple[list[bytes], int]:
    """The strings, and the checksum that their entry should have."""
    lengths, start = varints.decode(data, 0, count)
    rest = memoryview(data)[start:]
    if _CHECKSUM_BYTES + sum(lengths) != len(rest):
        raise ValueError("the lengths of a tensor's strings do not add up to its size")
    bounds = itertools.pairwise(itertools.accumulate(lengths, initial=_CHECKSUM_BYTES))
    checksum = crc32c.mask(crc32c.extend(_crc_of_lengths(lengths), rest))
    return [bytes(rest[start:stop]) for start, stop in bounds], checksum


def _crc_of_lengths(lengths: list[int]) -> int:
    """It is not of the varints, but of the lengths as four bytes each, or eight if they need it."""
    fixed = (length.to_bytes(8 if length >> 32 else 4, "little") for length in lengths)
    return crc32c.extend(0, b"".join(fixed))
