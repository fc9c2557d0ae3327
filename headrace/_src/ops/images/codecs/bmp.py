"""Uncompressed BMP. As in TensorFlow, a pixel of one byte is a gray level, whatever the palette."""

from __future__ import annotations

import struct

import numpy as np

from headrace._src.ops.images.codecs import common

_HEADER = struct.Struct("<10xI4xii2xHI")
_UNCOMPRESSED = (0, 3)
_ORDERS = {8: [0], 24: [2, 1, 0], 32: [2, 1, 0, 3]}
"""By the bits of a pixel, which of its bytes each channel is."""


def decode(data: bytes, channels: int) -> np.ndarray:
    start, width, height, bits, compression = _HEADER.unpack_from(data)
    if bits not in _ORDERS or compression not in _UNCOMPRESSED:
        raise ValueError("it must be uncompressed, with 8, 24 or 32 bits a pixel")
    rows, depth = abs(height), bits // 8
    common.check_size(rows, width, max(depth, channels))
    stride = -(-width * depth // 4) * 4
    if start + (rows - 1) * stride + width * depth > len(data):
        raise EOFError
    pixels = np.ndarray((rows, width, depth), np.uint8, data, start, (stride, depth, 1))
    upright = pixels[::-1] if height > 0 else pixels
    return common.with_channels(np.take(upright, _ORDERS[bits], 2), channels)
