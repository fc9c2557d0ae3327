"""Slices: the boxes that a partitioned variable is stored in. Bad ones raise ValueError."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from headrace._src.core.text import shortened

Shape = tuple[int, ...]

_WHOLE_AXIS = (0, -1)
_SPEC = re.compile(r"((?:N +)+)((?:-|N,N)(?::(?:-|N,N))*)".replace("N", "[0-9]{1,19}"))


class Slice(NamedTuple):
    """A part of a tensor."""

    whole_shape: Shape
    extents: tuple[tuple[int, int], ...]
    """A start and a length for each axis. The length -1 stands for all of the axis."""

    @property
    def bounds(self) -> list[tuple[int, int]]:
        pairs = zip(self.extents, self.whole_shape, strict=True)
        return [(start, size if length < 0 else start + length) for (start, length), size in pairs]

    @property
    def shape(self) -> Shape:
        return tuple(stop - start for start, stop in self.bounds)

    @property
    def is_whole(self) -> bool:
        return self.shape == self.whole_shape

    def shared_with(self, other: Slice) -> Slice:
        """The elements that are in both."""
        pairs = zip(self.bounds, other.bounds, strict=True)
        bounds = [(max(a, c), min(b, d)) for (a, b), (c, d) in pairs]
        return Slice(self.whole_shape, tuple((a, max(b - a, 0)) for a, b in bounds))

    def index_in(self, outer: Slice) -> tuple[Any, ...]:
        """What picks this part out of an array that holds `outer`."""
        pairs = zip(self.bounds, outer.bounds, strict=True)
        return (*(slice(start - base, stop - base) for (start, stop), (base, _) in pairs), ...)

    def key(self, name: bytes) -> bytes:
        """Its key in a table. Such keys sort by name, before any plain name."""
        escaped = re.sub(rb"[\0\xff]", lambda byte: byte[0] + bytes([255 - byte[0][0]]), name)
        rank = bytes([1, len(self.extents)] if self.extents else [0])
        numbers = (_ordered(number) for extent in self.extents for number in extent)
        return b"".join([b"\0", escaped, b"\0\1", rank, *numbers])

    def fill(self, proto: Any) -> None:
        """Writes it into a TensorSliceProto."""
        proto.SetInParent()
        for start, length in self.extents:
            proto.extent.add(start=start, length=None if length < 0 else length)


def _ordered(number: int) -> bytes:
    """Two's complement, with as many of the top bits flipped as it has bytes."""
    size = max(number, ~number).bit_length() // 7 + 1
    return (number % 256**size ^ (2**size - 1) << 7 * size).to_bytes(size, "big")


def whole(shape: Shape) -> Slice:
    return Slice(shape, (_WHOLE_AXIS,) * len(shape))


def _checked(shape: Shape, extents: Sequence[tuple[int, int]]) -> Slice:
    if len(extents) != len(shape) or not all(
        extent == _WHOLE_AXIS or (min(extent) >= 0 and sum(extent) <= size)
        for extent, size in zip(extents, shape, strict=True)
    ):
        raise ValueError(
            shortened(f"the slice {list(extents)} does not fit the shape {list(shape)}")
        )
    return Slice(shape, tuple(extents))


def from_proto(shape: Shape, proto: Any) -> Slice:
    return _checked(
        shape, [(x.start, x.length if x.HasField("length") else -1) for x in proto.extent]
    )


def parse(spec: str) -> Slice | None:
    """The slice of a text such as "4 5 0,2:-": two rows of a 4 by 5 tensor. "" gives None."""
    if not spec:
        return None
    if (match := _SPEC.fullmatch(spec)) is None:
        raise ValueError(f'a slice is written as in "4 5 0,2:-", and not {spec!r:.200}')
    pairs = (part.partition(",")[::2] for part in match[2].split(":"))
    extents = [(int(start), int(length)) if length else _WHOLE_AXIS for start, length in pairs]
    return _checked(tuple(map(int, match[1].split())), extents)


def check_disjoint(name: str, parts: Sequence[Slice]) -> None:
    filled = [part.bounds for part in parts if math.prod(part.shape)]
    if len(filled) < 2:
        return
    starts, stops = np.array(filled, np.int64).reshape(len(filled), -1, 2).transpose(2, 0, 1)
    for at in range(1, len(filled)):
        if ((starts[:at] < stops[at]) & (starts[at] < stops[:at])).all(axis=1).any():
            raise ValueError(f"two slices of {name} overlap")
