"""PNG. Pillow only undoes the filters, since its own reader keeps 8 bits of colour."""

from __future__ import annotations

import struct
import zlib
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from headrace._src.ops.images.codecs import common

_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_HEADER = struct.Struct(">IIBBBBB")
_PALETTE = 3
_SAMPLES = {0: 1, 4: 2, 2: 3, 6: 4, _PALETTE: 1}
"""By colour type, the numbers that a pixel has."""
_COLOR_TYPES = {1: 0, 2: 4, 3: 2, 4: 6}
_BYTE_MODES = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}
_ADAM7 = (
    (0, 8, 0, 8),
    (4, 8, 0, 8),
    (0, 4, 4, 8),
    (2, 4, 0, 4),
    (0, 2, 2, 4),
    (1, 2, 0, 2),
    (0, 1, 1, 2),
)
"""For each pass of an interlaced image, the first column and its step, and the same for rows."""
_LUMA = np.array([9797, 19234, 3737], np.uint32)
"""The shares of red, green and blue in gray, out of 2**15."""
_HALF = 1 << 14
_SRGB_GAMMA = 0.45455


class _Header(NamedTuple):
    width: int
    height: int
    depth: int
    color_type: int
    compression: int = 0
    filtering: int = 0
    interlaced: int = 0

    def check(self) -> None:
        depths = {0: (1, 2, 4, 8, 16), _PALETTE: (1, 2, 4, 8)}.get(self.color_type, (8, 16))
        is_known = self.color_type in _SAMPLES and self.depth in depths and self.interlaced < 2
        if not is_known or self.compression or self.filtering:
            raise ValueError("its header is not valid")

    def filtered_length(self) -> int:
        total, bits = 0, self.depth * _SAMPLES[self.color_type]
        for left, across, top, down in _ADAM7 if self.interlaced else [(0, 1, 0, 1)]:
            if columns := len(range(left, self.width, across)):
                total += len(range(top, self.height, down)) * (1 + -(-columns * bits // 8))
        return total


def _chunks(data: bytes) -> dict[bytes, bytes]:
    """The contents of each kind of chunk, joined. A damaged one is dropped if it is optional."""
    found = defaultdict(list)
    at, kind, view = len(_SIGNATURE), b"", memoryview(data)
    while kind != b"IEND":
        length, kind = struct.unpack_from(">I4s", data, at)
        end = at + 8 + length
        if struct.unpack_from(">I", data, end)[0] == zlib.crc32(view[at + 4 : end]):
            found[kind].append(view[at + 8 : end])
        elif kind[:1].isupper():
            raise ValueError(f"the chunk at offset {at} fails its checksum")
        at = end + 4
    return defaultdict(bytes, {kind: b"".join(parts) for kind, parts in found.items()})


def _samples(header: _Header, stream: bytes) -> np.ndarray:
    # Pillow would take a stream that ends early, so it gets one that is checked and uncompressed.
    rows = zlib.decompressobj().decompress(stream, header.filtered_length())
    if len(rows) < header.filtered_length():
        raise EOFError
    stream = zlib.compress(rows, 0)

    def read(mode: str, layout: str) -> np.ndarray:
        image = common.pillow().new(mode, header[:2])
        image.frombytes(stream, "zip", layout, header.interlaced)
        return common.with_channel_axis(image)

    count = _SAMPLES[header.color_type]
    if header.depth < 8:
        return read("P", f"P;{header.depth}")
    if mode := _BYTE_MODES.get(count * header.depth // 8):
        stored = read(mode, mode)
        return stored if header.depth == 8 else stored.view(">u2").astype(np.uint16)
    # Each of these layouts picks one byte of every sample.
    high, low = (read(_BYTE_MODES[count], f"{_BYTE_MODES[count]};16{order}") for order in "BL")
    return high.astype(np.uint16) << 8 | low


def _looked_up(indices: np.ndarray, palette: bytes, alphas: bytes) -> np.ndarray:
    if not palette:
        raise ValueError("it has no palette")
    table = np.frombuffer(palette.ljust(768, b"\0"), np.uint8, 768).reshape(256, 3)
    if alphas:
        table = np.column_stack([table, np.frombuffer(alphas.ljust(256, b"\xff"), np.uint8, 256)])
    return np.take(table, indices[..., 0], 0)


def _with_transparent_color(pixels: np.ndarray, samples: np.ndarray, color: bytes) -> np.ndarray:
    if len(color) != 2 * samples.shape[2] or samples.shape[2] % 2 == 0:
        return pixels
    opaque = (samples != np.frombuffer(color, ">u2")).any(2, keepdims=True)
    return np.concatenate([pixels, opaque * pixels.dtype.type(np.iinfo(pixels.dtype).max)], 2)


def _gamma(chunks: dict[bytes, bytes]) -> float:
    """The power to which light was raised for storing. One that is nearly 1 counts as 1."""
    gamma = _SRGB_GAMMA if chunks[b"sRGB"] else int.from_bytes(chunks[b"gAMA"][:4]) / 100000
    return gamma if gamma and abs(gamma - 1) > 0.05 else 1


def _gray(pixels: np.ndarray, gamma: float) -> np.ndarray:
    """Mixed as libpng mixes it: in linear light, if the file says how to get that."""
    color, white = pixels[..., :3], np.iinfo(pixels.dtype).max
    if gamma == 1:
        return ((color @ _LUMA + (_HALF if white > 255 else 0)) >> 15).astype(pixels.dtype)
    levels = np.arange(white + 1) / white
    linear, stored = (np.rint(white * levels**p).astype(pixels.dtype) for p in (1 / gamma, gamma))
    mixed = stored[(linear[color] @ _LUMA + _HALF) >> 15]
    return np.where((color == color[..., :1]).all(-1), color[..., 0], mixed)


def decode(data: bytes, channels: int) -> np.ndarray:
    """The pixels as uint16 if the file has 16 bits, and otherwise as uint8."""
    chunks = _chunks(data)
    header = _Header(*_HEADER.unpack(chunks[b"IHDR"]))
    header.check()
    count = 4 if header.color_type == _PALETTE else _SAMPLES[header.color_type]
    common.check_size(header.height, header.width, max(count, channels))
    pixels = samples = _samples(header, chunks[b"IDAT"])
    if header.color_type == _PALETTE:
        pixels = _looked_up(samples, chunks[b"PLTE"], chunks[b"tRNS"])
    else:
        if header.depth < 8:
            pixels = samples * np.uint8(255 // (2**header.depth - 1))
        if channels == 4:
            pixels = _with_transparent_color(pixels, samples, chunks[b"tRNS"])
    if channels == 1 and pixels.shape[2] >= 3:
        return _gray(pixels, _gamma(chunks))[..., None]
    return common.with_channels(pixels, channels)


def _filtered(rows: np.ndarray, pixel_bytes: int) -> np.ndarray:
    """Each row after the number of a filter, as its difference from what that filter predicts.

    The filter is the one that leaves the smallest differences, as the specification suggests.
    """
    padded = np.pad(rows, [(1, 0), (pixel_bytes, 0)]).astype(np.int16)
    left, above = padded[1:, :-pixel_bytes], padded[:-1, pixel_bytes:]
    corner = padded[:-1, :-pixel_bytes]
    by_left, by_above, by_corner = (
        np.abs(left + above - corner - x) for x in (left, above, corner)
    )
    paeth = np.where(by_above <= by_corner, above, corner)
    paeth = np.where(by_left <= np.minimum(by_above, by_corner), left, paeth)
    guesses = left, above, (left + above) >> 1, paeth
    options = np.stack([rows, *(rows - guess.astype(np.uint8) for guess in guesses)])
    best = np.minimum(options, -options).sum(2).argmin(0)
    return np.column_stack([best.astype(np.uint8), options[best, np.arange(len(rows))]])


def _chunk(kind: bytes, contents: bytes) -> bytes:
    body = kind + contents
    return struct.pack(">I", len(contents)) + body + struct.pack(">I", zlib.crc32(body))


def encode(pixels: np.ndarray, compression: int) -> bytes:
    height, width, channels = pixels.shape
    common.check_size(height, width, channels)
    header = _Header(width, height, 8 * pixels.itemsize, _COLOR_TYPES[channels])
    stored = np.ascontiguousarray(pixels, pixels.dtype.newbyteorder(">"))
    rows = _filtered(stored.reshape(height, -1).view(np.uint8), channels * pixels.itemsize)
    deflater = zlib.compressobj(compression, strategy=zlib.Z_FILTERED)
    stream = deflater.compress(rows.tobytes()) + deflater.flush()
    chunks = (b"IHDR", _HEADER.pack(*header)), (b"IDAT", stream), (b"IEND", b"")
    return _SIGNATURE + b"".join(_chunk(*chunk) for chunk in chunks)
