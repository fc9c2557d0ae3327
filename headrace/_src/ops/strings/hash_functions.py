"""64-bit hashes of bytes: FarmHash's Fingerprint64, SipHash-2-4 and MurmurHash64A.

Each is written once over `read(offset, size)`, which gives a little-endian word. That is a Python
int for one string, and a uint64 vector for many strings of one length.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

Word = Any
Reader = Callable[[int, int], Word]
Hash = Callable[[Reader, int], Word]

MASK = 2**64 - 1
_K0, _K1, _K2 = 0xC3A5C85C97CB3127, 0xB492B66FBE98F273, 0x9AE16A3B2F90404F
_MURMUR = 0xC6A4A7935BD1E995
_WORTH_VECTORS = 12
"""From this many strings of one length, NumPy is faster than Python's integers."""


def hash_all(function: Hash, strings: Sequence[bytes]) -> np.ndarray:
    """The hash of each string, as uint64."""
    by_length: dict[int, list[int]] = {}
    for position, text in enumerate(strings):
        by_length.setdefault(len(text), []).append(position)
    hashes = np.empty(len(strings), np.uint64)
    for length, positions in by_length.items():
        group = [strings[position] for position in positions]
        if len(group) < _WORTH_VECTORS:
            found = [function(functools.partial(_word, text), length) for text in group]
            hashes[positions] = np.array(found, np.uint64)
        else:
            rows = np.frombuffer(b"".join(group), np.uint8).reshape(len(group), length)
            hashes[positions] = function(functools.partial(_words, rows), length)
    return hashes


def _word(text: bytes, offset: int, size: int) -> int:
    return int.from_bytes(text[offset : offset + size], "little")


def _words(rows: np.ndarray, offset: int, size: int) -> np.ndarray:
    padded = np.zeros((len(rows), 8), np.uint8)
    padded[:, :size] = rows[:, offset : offset + size]
    return padded.view("<u8")[:, 0]


def _rotate(x: Word, bits: int) -> Word:
    """The low 64 bits of `x`, rotated to the right."""
    x = x & MASK
    return (x >> bits | x << (64 - bits)) & MASK


def _fold(x: Word) -> Word:
    x = x & MASK
    return x ^ x >> 47


def _mix(u: Word, v: Word, factor: Word) -> Word:
    return _fold((v ^ _fold((u ^ v) * factor)) * factor) * factor & MASK


def farm_hash(read: Reader, length: int) -> Word:
    if length <= 16:
        return _farm_short(read, length)
    return _farm_medium(read, length) if length <= 64 else _farm_long(read, length)


def _farm_short(read: Reader, length: int) -> Word:
    factor = _K2 + 2 * length
    if length >= 8:
        a, b = read(0, 8) + _K2, read(length - 8, 8)
        return _mix(_rotate(b, 37) * factor + a, (_rotate(a, 25) + b) * factor, factor)
    if length >= 4:
        return _mix(length + (read(0, 4) << 3), read(length - 4, 4), factor)
    if length:
        y, z = read(0, 1) + (read(length // 2, 1) << 8), length + (read(length - 1, 1) << 2)
        return _fold(y * _K2 ^ z * _K0) * _K2 & MASK
    return _K2


def _farm_medium(read: Reader, length: int) -> Word:
    factor = _K2 + 2 * length
    a, b = read(0, 8) * (_K1 if length <= 32 else _K2), read(8, 8)
    c, d = read(length - 8, 8) * factor, read(length - 16, 8) * _K2
    y = _rotate(a + b, 43) + _rotate(c, 30) + d
    z = _mix(y, a + _rotate(b + _K2, 18) + c, factor)
    if length <= 32:
        return z
    e, f = read(16, 8) * factor, read(24, 8)
    g, h = (y + read(length - 32, 8)) * factor, (z + read(length - 24, 8)) * factor
    return _mix(_rotate(e + f, 43) + _rotate(g, 30) + h, e + _rotate(f + a, 18) + g, factor)


def _farm_half_block(words: Sequence[Word], a: Word, b: Word) -> tuple[Word, Word]:
    first = a + words[0]
    total = first + words[1] + words[2]
    mixed = _rotate(b + first + words[3], 21) + _rotate(total, 44) + first
    return (total + words[3]) & MASK, mixed & MASK


def _farm_block(
    state: Sequence[Word], read: Reader, offset: int, factor: Word, weight: int
) -> list[Word]:
    x, y, z, v0, v1, w0, w1 = state
    words = [read(offset + at, 8) for at in range(0, 64, 8)]
    x = (_rotate(x + y + v0 + words[1], 37) * factor ^ w1 * weight) & MASK
    y = (_rotate(y + v1 + words[6], 42) * factor + v0 * weight + words[5]) & MASK
    z = _rotate(z + w0, 33) * factor & MASK
    v = _farm_half_block(words[:4], v1 * factor, x + w0)
    return [z, y, x, *v, *_farm_half_block(words[4:], z + w1, y + words[2])]


def _farm_long(read: Reader, length: int) -> Word:
    seed, zero = 81, read(0, 0)
    y = zero + ((seed * _K1 + 113) & MASK)
    state = [read(0, 8) + (seed * _K2 & MASK), y, _fold(y * _K2 + 113) * _K2, *[zero] * 4]
    for offset in range(0, length - 64, 64):
        state = _farm_block(state, read, offset, _K1, 1)
    x, y, z, v0, v1, w0, w1 = state
    factor = _K1 + ((z & 0xFF) << 1)
    w0 = w0 + ((length - 1) & 63)
    v0 = v0 + w0
    state = _farm_block([x, y, z, v0, v1, w0 + v0, w1], read, length - 64, factor, 9)
    x, y, z, v0, v1, w0, w1 = state
    return _mix(_mix(v0, w0, factor) + _fold(y) * _K0 + z, _mix(v1, w1, factor) + x, factor)


def concatenated(first: Word, second: Word) -> Word:
    """One fingerprint for a pair of them, as feature crosses combine theirs."""
    mixed = (first ^ _MURMUR ^ _fold(second * _MURMUR) * _MURMUR) * _MURMUR
    return _fold(_fold(mixed) * _MURMUR)


def murmur_hash(read: Reader, length: int) -> Word:
    state = read(0, 0) + ((0xDECAFCAFFE ^ length * _MURMUR) & MASK)
    rest = length % 8
    for offset in range(0, length - rest, 8):
        state = (state ^ _fold(read(offset, 8) * _MURMUR) * _MURMUR) * _MURMUR & MASK
    if rest:
        state = (state ^ read(length - rest, rest)) * _MURMUR
    return _fold(_fold(state) * _MURMUR)


def _sip_rounds(count: int, a: Word, b: Word, c: Word, d: Word) -> list[Word]:
    for _ in range(count):
        a, c = (a + b) & MASK, (c + d) & MASK
        b, d = _rotate(b, 51) ^ a, _rotate(d, 48) ^ c
        a, c = (_rotate(a, 32) + d) & MASK, (c + b) & MASK
        b, d = _rotate(b, 47) ^ c, _rotate(d, 43) ^ a
        c = _rotate(c, 32)
    return [a, b, c, d]


def sip_hash(key: Sequence[int], read: Reader, length: int) -> Word:
    seeds = (0x736F6D6570736575, 0x646F72616E646F6D, 0x6C7967656E657261, 0x7465646279746573)
    a, b, c, d = (read(0, 0) + (seed ^ key[n % 2] & MASK) for n, seed in enumerate(seeds))
    rest = length % 8
    words = [read(offset, 8) for offset in range(0, length - rest, 8)]
    for word in [*words, read(length - rest, rest) | (length & 0xFF) << 56]:
        a, b, c, d = _sip_rounds(2, a, b, c, d ^ word)
        a = a ^ word
    a, b, c, d = _sip_rounds(4, a, b, c ^ 0xFF, d)
    return a ^ b ^ c ^ d
