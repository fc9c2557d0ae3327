"""What the two checkpoint formats share: named tensors, each stored whole or in slices."""

from __future__ import annotations

import abc
import contextlib
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from headrace._src.core import dtypes, errors
from headrace._src.core.dtypes import DType
from headrace._src.formats import tensors
from headrace._src.formats.checkpoints import slices
from headrace._src.formats.checkpoints.slices import Shape, Slice
from headrace._src.formats.checkpoints.source import damage

MAX_SLICES = 1 << 14
"""Of one tensor."""

Allocator = Callable[[Shape, np.dtype[Any]], np.ndarray]

_QUANTIZED = {
    11: dtypes.int8,
    12: dtypes.uint8,
    13: dtypes.int32,
    15: dtypes.int16,
    16: dtypes.uint16,
}
"""The integers that TensorFlow's quantized dtypes are read as."""


class Item(NamedTuple):
    """An array to save: all of the tensor `name`, or with `part`, a slice of it."""

    name: str
    array: np.ndarray
    part: Slice | None = None

    @property
    def place(self) -> Slice:
        return self.part or slices.whole(self.array.shape)


class Piece(NamedTuple):
    """A slice of a tensor, or all of it, and where its format finds the elements."""

    part: Slice
    location: Any


class Stored(NamedTuple):
    """What a checkpoint says of a tensor."""

    dtype_number: int
    shape: Shape
    pieces: list[Piece]
    origin: tuple[str, int]
    """The file and the offset at which it says so."""


def name_bytes(name: str) -> bytes:
    return name.encode(errors="surrogateescape")


def name_text(name: bytes) -> str:
    return name.decode(errors="surrogateescape")


def checked_shape(proto: Any) -> Shape:
    shape: Any = tensors.to_shape(proto)
    if shape is None or None in shape:
        raise ValueError("a tensor's shape is not known")
    if math.prod(filter(None, shape)) > tensors.MAX_TENSOR_BYTES:
        raise ValueError(f"a tensor of shape {list(shape)} is past the limit of 1 TiB")
    return shape


def grouped(items: Iterable[Item]) -> dict[str, list[Item]]:
    """The items of each name. Raises ValueError unless they can be saved together."""
    groups: dict[str, list[Item]] = {}
    for item in items:
        if item.name[:1] in ("", "\0"):
            raise ValueError(f"a tensor cannot be saved under the name {item.name!r}")
        if item.place.shape != item.array.shape:
            raise ValueError(
                f"the slice of {item.name} has shape {list(item.place.shape)}, "
                f"but its value has shape {list(item.array.shape)}"
            )
        groups.setdefault(item.name, []).append(item)
    for name, group in groups.items():
        check_together(name, [x.place for x in group], [x.array.dtype for x in group])
    return groups


def check_together(name: str, parts: Sequence[Slice], part_dtypes: Sequence[Any]) -> None:
    """Raises ValueError unless these are separate parts of one tensor."""
    if len(parts) > MAX_SLICES:
        raise ValueError(f"{name} has {len(parts)} slices, and the limit is {MAX_SLICES}")
    if len({part.whole_shape for part in parts}) > 1 or len(set(part_dtypes)) > 1:
        raise ValueError(f"the parts of {name} differ in its shape or its dtype")
    if len(parts) > 1 and (any(part.is_whole for part in parts) or len(set(parts)) < len(parts)):
        raise ValueError(f"{name} is given more than once")
    slices.check_disjoint(name, parts)


class Reader(abc.ABC):
    """The tensors of a checkpoint. Several threads may read at once.

    A file stays open from its first use until `close`, so it may be deleted or replaced meanwhile.
    """

    def __init__(self, path: str) -> None:
        self.path = path
        self.tensors: dict[str, Stored] = {}

    def find(self, name: str) -> Stored:
        if name not in self.tensors:
            raise errors.NotFoundError(
                None, None, f"Key {name:.1000} not found in checkpoint {self.path}"
            )
        return self.tensors[name]

    def dtype(self, name: str) -> DType:
        number = self.find(name).dtype_number
        try:
            return _QUANTIZED.get(number) or tensors.to_dtype(number)
        except ValueError as error:
            raise errors.UnimplementedError(
                None, None, f"Cannot read {name:.1000}: {error}."
            ) from None

    def shape_as(self, name: str, dtype: DType, part: Slice | None = None) -> Shape:
        """The shape of what `read` would give, which must be of `dtype`."""
        if self.dtype(name) is not dtype:
            problem = (
                f"{name:.1000} is {self.dtype(name).name} in {self.path}, and not {dtype.name}."
            )
            raise errors.InvalidArgumentError(None, None, problem)
        return self._wanted(name, part).shape

    def read(
        self, name: str, part: Slice | None = None, allocate: Allocator = np.empty
    ) -> np.ndarray:
        """A tensor or a part of it, in the C-contiguous memory that `allocate` gives."""
        wanted, dtype = self._wanted(name, part), self.dtype(name).numpy
        pieces = self._pieces(name, wanted)
        array = allocate(wanted.shape, dtype)
        for piece in pieces:
            shared = piece.part.shared_with(wanted)
            place = array[shared.index_in(wanted)]
            if shared.shape == piece.part.shape and place.flags.c_contiguous:
                self._read_piece(name, piece, place)
            else:
                value = np.empty(piece.part.shape, dtype)
                self._read_piece(name, piece, value)
                place[...] = value[shared.index_in(piece.part)]
        return array

    def verify(self, name: str, part: Slice | None = None) -> None:
        """Raises what `read` would, but keeps little in memory."""
        for piece in self._pieces(name, self._wanted(name, part)):
            self._read_piece(name, piece, None)

    def verify_all(self) -> None:
        """Raises if any stored piece is damaged. Those of a dtype that we lack are left out."""
        for name, stored in self.tensors.items():
            with contextlib.suppress(errors.UnimplementedError):
                if self.dtype(name).is_numpy_compatible:
                    self._check_sizes(name, stored.pieces)
                    for piece in stored.pieces:
                        self._read_piece(name, piece, None)

    def _wanted(self, name: str, part: Slice | None) -> Slice:
        shape = self.find(name).shape
        if part is not None and part.whole_shape != shape:
            problem = f"{name:.1000} has shape {list(shape)}, and not {list(part.whole_shape)}."
            raise errors.InvalidArgumentError(None, None, problem)
        return part or slices.whole(shape)

    def _pieces(self, name: str, wanted: Slice) -> list[Piece]:
        """Those that make up `wanted`, once it is known that the files can hold them."""
        stored = self.find(name)
        if not self.dtype(name).is_numpy_compatible:
            problem = f"Cannot read {name:.1000}, which is a {self.dtype(name).name} tensor."
            raise errors.UnimplementedError(None, None, problem)
        counts = [math.prod(piece.part.shared_with(wanted).shape) for piece in stored.pieces]
        if sum(counts) != math.prod(wanted.shape):
            raise damage(*stored.origin, f"some slices of {name} are missing")
        pieces = [piece for piece, count in zip(stored.pieces, counts, strict=True) if count]
        self._check_sizes(name, pieces)
        return pieces

    @abc.abstractmethod
    def _check_sizes(self, name: str, pieces: list[Piece]) -> None:
        """Raises DataLossError if the files are too short to hold these pieces."""

    @abc.abstractmethod
    def _read_piece(self, name: str, piece: Piece, into: np.ndarray | None) -> None:
        """Fills a C-contiguous array. Without one, it only looks for damage."""

    @abc.abstractmethod
    def close(self) -> None:
        """Closes the files. A later read opens them again."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
