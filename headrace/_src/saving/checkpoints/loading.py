"""Reading a checkpoint straight into variables' memory, all of it or none.

Holding every value before any is assigned would double the memory. So large values are read twice:
once to find any fault while the variables are untouched, and then into place.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from headrace._src.backends.cpu.cores import usable_cores
from headrace._src.core import confinement, dtypes, shapes, threads
from headrace._src.formats.checkpoints.slices import Slice
from headrace._src.formats.checkpoints.stored import Reader
from headrace._src.graph import cells
from headrace._src.graph.cells import Cell

_HELD_BYTES = 1 << 24
"""How much is kept from the first reading, though it could be read into place."""
_SHARED_BYTES = 1 << 18
"""A tensor of this size is worth handing to another thread."""
_THREADS = 4


class Target(NamedTuple):
    """A variable, and the tensor or slice that it is to get."""

    cell: Cell
    name: str
    part: Slice | None
    shape: shapes.Shape
    """What the value's shape must fit."""


class _Transfer:
    def __init__(self, reader: Reader, target: Target) -> None:
        self._reader, self._target = reader, target
        cell = target.cell
        shape = reader.shape_as(target.name, dtypes.as_dtype(cell.dtype), target.part)
        if not shapes.compatible(shape, target.shape):
            raise ValueError(
                f"Cannot restore {target.name}, of shape {list(shape)}, into the variable "
                f"{cell.name!r}, of shape {shapes.describe(target.shape)}."
            )
        self.size = math.prod(shape) * cell.dtype.itemsize
        self.in_place = cell.layout == shape and not cell.dtype.hasobject
        self._value: np.ndarray | None = None

    def prepare(self) -> None:
        if self.in_place:
            self._reader.verify(self._target.name, self._target.part)
        else:
            self._value = self._read(cells.allocate)

    def finish(self) -> None:
        cell = self._target.cell
        with cell.lock:
            cell.adopt(self._read(self._own_memory) if self._value is None else self._value)
        self._value = None

    def _own_memory(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> np.ndarray:
        cell = self._target.cell
        return cell.writable() if cell.layout == shape else cells.allocate(shape, dtype)

    def _read(self, allocate: Any) -> np.ndarray:
        return self._reader.read(self._target.name, self._target.part, allocate)


@contextmanager
def loading(reader: Reader, targets: Sequence[Target]) -> Iterator[None]:
    """Checks every value before the block, and assigns them after it, unless it fails.

    A shape that does not fit raises ValueError.
    """
    transfers = [_Transfer(reader, target) for target in targets]
    held = 0
    for transfer in sorted(transfers, key=lambda transfer: transfer.size):
        held += transfer.size
        transfer.in_place &= held > _HELD_BYTES
    _run_all(_Transfer.prepare, transfers)
    yield
    _run_all(_Transfer.finish, transfers)


def _run_all(step: Callable[[_Transfer], None], transfers: Sequence[_Transfer]) -> None:
    is_served = confinement.sealed.seal is not None  # If so, requests need half of the cores.
    count = min(max(usable_cores() // 2, 1), _THREADS) if is_served else _THREADS
    large = [x for x in transfers if x.size >= _SHARED_BYTES]
    untaken = iter(large)
    with threads.meanwhile([lambda: list(map(step, untaken))] * min(count, len(large))):
        for transfer in transfers:
            if transfer.size < _SHARED_BYTES:
                step(transfer)
