"""GIF. Pillow only decompresses: each frame is drawn over the last here, as TensorFlow draws it."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from headrace._src.ops.images.codecs import common

_EXTENSION, _IMAGE, _TRAILER = b"!,;"
_GRAPHIC_CONTROL = 0xF9
_HAS_PALETTE, _INTERLACED = 0x80, 0x40


class _Frame(NamedTuple):
    left: int
    top: int
    width: int
    height: int
    interlaced: bool
    palette: bytes
    transparent: int
    """The index that lets the last frame show, or -1."""
    stream: bytes
    """The size of its first codes, and then its blocks."""


def _palette(data: bytes, at: int, flags: int) -> bytes:
    return data[at : at + (6 << (flags & 7))] if flags & _HAS_PALETTE else b""


def _after_blocks(data: bytes, at: int) -> int:
    while data[at]:
        at += data[at] + 1
    return at + 1


def _frames(data: bytes) -> Iterator[_Frame]:
    shared = _palette(data, 13, data[10])
    at, transparent = 13 + len(shared), -1
    while data[at] != _TRAILER:
        if data[at] == _EXTENSION:
            if data[at + 1] == _GRAPHIC_CONTROL:
                transparent = data[at + 6] if data[at + 3] & 1 else -1
            at = _after_blocks(data, at + 2)
        elif data[at] == _IMAGE:
            left, top, width, height, flags = struct.unpack_from("<4HB", data, at + 1)
            own = _palette(data, at + 10, flags)
            start = at + 10 + len(own)
            at, interlaced = _after_blocks(data, start + 1), bool(flags & _INTERLACED)
            place = left, top, width, height
            yield _Frame(*place, interlaced, own or shared, transparent, data[start:at])
            transparent = -1
        else:
            raise ValueError(f"there is no block at offset {at}")
        if at == len(data):
            return  # Some writers leave the trailer out.


def _draw(frame: _Frame, canvas: np.ndarray) -> None:
    common.check_size(frame.height, frame.width)
    image = common.pillow().new("P", (frame.width, frame.height))
    image.frombytes(frame.stream[1:], "gif", frame.stream[0], frame.interlaced, -1)
    area = canvas[frame.top : frame.top + frame.height, frame.left : frame.left + frame.width]
    indices = np.asarray(image)[: area.shape[0], : area.shape[1]]
    colors = np.frombuffer(frame.palette, np.uint8).reshape(-1, 3)
    shown = indices != frame.transparent
    if np.any(indices[shown] >= len(colors)):
        raise ValueError(f"a pixel is not one of its {len(colors)} colours")
    area[shown] = colors[indices[shown]]


def decode(data: bytes, channels: int, animated: bool) -> np.ndarray:
    """All the frames, or if not `animated` the first, along a first axis."""
    if channels not in (0, 3):
        raise ValueError(f"channels must be 0 or 3, but is {channels}")
    frames = list(_frames(data))
    if not frames:
        raise ValueError("it has no frames")
    height, width = max(f.height for f in frames), max(f.width for f in frames)
    shape = len(frames) if animated else 1, height, width, 3
    common.check_size(*shape)
    result = np.zeros(shape, np.uint8)
    for n in range(len(result)):
        result[n] = result[max(n - 1, 0)]
        _draw(frames[n], result[n])
    return result
