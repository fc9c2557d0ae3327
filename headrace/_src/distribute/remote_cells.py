"""The cell of an eager variable whose value another task keeps."""

from __future__ import annotations

import itertools
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np

from headrace._src.distribute.links import CLIENT
from headrace._src.graph.cells import Cell
from headrace._src.graph.sharing import SharedName
from headrace._src.ir import primitives

_numbers = itertools.count()


class RemoteCell(Cell):
    """An eager op fetches the whole value, and sends it back. A traced step goes to the task."""

    __slots__ = ("_connection", "key", "new_executor")

    def __init__(
        self, local: Cell, device: str, connection: Any, new_executor: Callable[[], Any]
    ) -> None:
        """Takes over from `local`."""
        super().__init__(local.name, local.dtype, local._declared_shape, device)
        self.key = SharedName(CLIENT, str(next(_numbers)))
        self.new_executor = new_executor
        """What makes the executor for a function that uses it."""
        self._connection = connection
        weakref.finalize(self, connection.tell_later, "discard", self.key).atexit = False
        self.write(local.read())

    @property
    def initialized(self) -> bool:
        return True

    def read(self) -> np.ndarray:
        value = np.array(self._connection.ask("read", self.key))
        self.layout = value.shape
        return value

    def write(self, value: Any) -> None:
        array = np.asarray(value, self.dtype)
        self._connection.ask("write", self.key, self.name, self.device, array)
        self.layout = array.shape

    def adopt(self, array: np.ndarray) -> None:
        self.write(array)

    def writable(self) -> np.ndarray:
        """A copy, which must be given to `adopt` afterwards."""
        return self.read()

    def scatter(self, function: str, indices: Any, updates: Any) -> None:
        value = self.read()
        primitives.scatter_in_place(function, value, indices, updates)
        self.write(value)
