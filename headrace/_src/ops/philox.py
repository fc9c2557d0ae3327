"""The Philox4x32-10 generator (Salmon et al., 2011), and numbers made from its words.

A stream is three uint64s: the low and high halves of the next counter, and the key. Each counter
gives four words, which stay four arrays until the end so that all the work fuses into one loop.
"""

from __future__ import annotations

import itertools
import math
import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import ml_dtypes
import numpy as np

from headrace._src.graph.registry import State
from headrace._src.ir import primitives
from headrace._src.ir.primitives import Array
from headrace._src.ir.tracer import is_traced

_ROUNDS = 10
_MULTIPLIERS = (0xD2511F53, 0xCD9E8D57)
_KEY_OFFSETS = [(n * 0x9E3779B9 % 2**32, n * 0xBB67AE85 % 2**32) for n in range(_ROUNDS)]
_FEW_COUNTERS = 160
"""Up to this many, the calls to NumPy would take longer than the arithmetic."""
_SMALLEST_UNIFORM = 1e-7
"""Keeps the logarithm in the Box-Muller transform finite."""

COUNTERS_PER_ELEMENT = 256
"""What TensorFlow sets aside for each number drawn. The same gaps give the same later draws."""


def new_stream(seed: int, seed2: int, **other_attrs: Any) -> np.ndarray:
    """The stream for a pair of seeds. Two zeros mean that the op is unseeded."""
    if seed == 0 and seed2 == 0:
        seed, seed2 = (int.from_bytes(os.urandom(8)) for _ in range(2))
    return np.array([0, seed2 % 2**64, seed % 2**64], np.uint64)


def reserve(state: State, counters: int) -> Array:
    """The stream as it stands. The next run starts `counters` further on."""
    stream = state.read()
    state.write(stream + np.array([counters, 0, 0], np.uint64))
    return stream


def _with_high_half(x: Array) -> tuple[Array, Array]:
    return x, x >> 32


def words_at(stream: Array, offsets: Array) -> list[Array]:
    """The four words of each counter that is `offsets` past the stream's next."""
    if not is_traced(stream, offsets):
        return (_packed_words_at if len(offsets) <= _FEW_COUNTERS else _paired)(stream, offsets)
    # Words stay in the low halves of 64-bit lanes, where a vector multiplies them with no shuffles.
    low, high, key = stream[0:1] + offsets.astype(np.uint64), stream[1:2], stream[2:3]
    keys = [(key + i, (key >> 32) + j) for i, j in _KEY_OFFSETS]
    counter = *_with_high_half(low), *_with_high_half(high)
    wide = _rounds(counter, keys, lambda x, factor: _with_high_half((x & (2**32 - 1)) * factor))
    return [word.astype(np.uint32) for word in wide]


def _packed_words_at(stream: np.ndarray, offsets: np.ndarray) -> list[Array]:
    """The same, with each vector as one Python integer that has 64 bits for each element."""
    ones = int.from_bytes((1).to_bytes(8, "little") * len(offsets), "little")
    mask = ones * (2**32 - 1)

    def halves(x: int) -> tuple[int, int]:
        return x & mask, x >> 32 & mask

    low = int.from_bytes((stream[0:1] + offsets).astype("<u8").tobytes(), "little")
    _, high, key = stream.tolist()
    keys = [((key + i) % 2**32 * ones, ((key >> 32) + j) % 2**32 * ones) for i, j in _KEY_OFFSETS]
    words = _rounds((*halves(low), *halves(high * ones)), keys, lambda x, by: halves(x * by))
    return [np.frombuffer(x.to_bytes(8 * len(offsets), "little"), "<u4")[::2] for x in words]


def _paired(stream: np.ndarray, offsets: np.ndarray) -> list[Array]:
    """The same in few calls to NumPy: the two words that a round multiplies share an array."""

    def halves(x: np.ndarray) -> np.ndarray:
        return x.astype("<u8", copy=False).view("<u4").reshape(*x.shape, 2)

    counter = np.empty((2, len(offsets)), "<u8")
    counter[0], counter[1] = stream[0:1] + offsets, stream[1]
    multiplied, others = np.moveaxis(halves(counter), 2, 0)
    factors = np.array(_MULTIPLIERS, np.uint64)[:, None]
    for keys in (np.array(_KEY_OFFSETS, np.uint32) + halves(stream[2:3]))[:, :, None]:
        products = halves(multiplied * factors)[::-1]
        multiplied, others = products[..., 1] ^ others ^ keys, products[..., 0]
    return [multiplied[0], others[0], multiplied[1], others[1]]


def _rounds(counter: Sequence[Any], keys: Sequence[Any], times: Callable[..., Any]) -> list[Any]:
    """`times` gives the low and high halves of a product."""
    a, b, c, d = counter
    for first, second in keys:
        low_a, high_a = times(a, _MULTIPLIERS[0])
        low_c, high_c = times(c, _MULTIPLIERS[1])
        a, b, c, d = high_c ^ b ^ first, low_c, high_a ^ d ^ second, low_a
    return [a, b, c, d]


def per_counter(dtype: np.dtype[Any]) -> int:
    """How many numbers of a dtype one counter gives."""
    return 2 if dtype.itemsize == 8 else 4


def words(stream: Array, count: int, dtype: np.dtype[Any]) -> list[Array]:
    """Enough words for `count` numbers of `dtype`."""
    counters = -(-count // per_counter(dtype))
    return words_at(stream, primitives.iota(counters, np.uint64, like=stream))


def interleaved(columns: Sequence[Array], shape: Sequence[int]) -> Array:
    """Each counter's numbers in turn, as many as fill `shape`."""
    return np.stack(columns, -1).reshape(-1)[: math.prod(shape)].reshape(shape)


def each_word(stream: np.ndarray, counters_at_once: int) -> Iterator[int]:
    """The stream's words, without end."""

    def block(first: int) -> list[int]:
        offsets = np.arange(first, first + counters_at_once, dtype=np.uint64)
        return np.stack(words_at(stream, offsets), -1).ravel().tolist()

    # A generator would be finished for good by Ctrl-C.
    return itertools.chain.from_iterable(map(block, itertools.count(0, counters_at_once)))


def unsigned(words: Sequence[Array], dtype: np.dtype[Any]) -> Sequence[Array]:
    """Unsigned integers as wide as `dtype`."""
    if dtype.itemsize < 8:
        return words
    wide = [word.astype(np.uint64) for word in words]
    return [wide[0] | (wide[1] << 32), wide[2] | (wide[3] << 32)]


def uniform(words: Sequence[Array], dtype: np.dtype[Any]) -> list[Array]:
    """Floats in [0, 1) that `dtype` holds exactly: random mantissas, under the exponent of 1."""
    if dtype == np.float64:
        pairs = unsigned([words[1], words[0], words[3], words[2]], dtype)
        return [((bits & (2**52 - 1)) | (1023 << 52)).view(np.float64) - 1 for bits in pairs]
    width = ml_dtypes.finfo(dtype).nmant
    mantissas = [word & (2**width - 1) for word in words]
    if width < 23:
        mantissas = [mantissa << (23 - width) for mantissa in mantissas]
    return [(mantissa | (127 << 23)).view(np.float32) - 1 for mantissa in mantissas]


def normal(words: Sequence[Array], dtype: np.dtype[Any]) -> list[Array]:
    """Standard normal floats, by the Box-Muller transform."""
    fractions = uniform(words, dtype if dtype == np.float64 else np.dtype(np.float32))
    columns = []
    for first, second in zip(fractions[::2], fractions[1::2], strict=True):
        radius = np.sqrt(-2 * np.log(np.maximum(first, _SMALLEST_UNIFORM)))
        angle = 2 * math.pi * second
        columns += [radius * np.sin(angle), radius * np.cos(angle)]
    return columns
