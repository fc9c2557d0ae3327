"""Where a session keeps its variables and random streams."""

from __future__ import annotations

import ctypes
import itertools
import math
import sys
from collections.abc import Callable, Iterable, Sequence
from operator import attrgetter
from typing import Any

import numpy as np

from headrace._src.core import errors, locks, shapes
from headrace._src.core.device_arrays import DeviceArray
from headrace._src.graph.operation import Operation
from headrace._src.graph.registry import Effect, Spec
from headrace._src.ir import primitives

CACHE_LINE = 64

_ranks = itertools.count()


def aligned_empty(shape: tuple[int, ...], dtype: np.dtype[Any]) -> np.ndarray:
    """An array that starts on a cache line, so that no vector load straddles two."""
    size = math.prod(shape) * dtype.itemsize
    block = np.empty(size + CACHE_LINE, np.uint8)
    address = ctypes.addressof(ctypes.c_char.from_buffer(block.data))  # `block.ctypes` is slower.
    return np.ndarray(shape, dtype, block, -address % CACHE_LINE)


def allocate(shape: tuple[int, ...], dtype: np.dtype[Any]) -> np.ndarray:
    """Memory of the kind that a Cell keeps a value in."""
    return np.empty(shape, dtype)[...] if dtype.hasobject else aligned_empty(shape, dtype)


class Cell:
    """One piece of state. Hold `lock` to use it, and take several locks in order of `rank`.

    Reading shares the array, and writing in place first copies it if anyone still shares it. So a
    value once read never changes, and a reader holds the lock only for an instant.

    The value may have a copy on a GPU. Once that is written, it is the only one, and whoever asks
    for the value gets a download.
    """

    __slots__ = (
        "__weakref__",
        "_declared_shape",
        "_on_host",
        "_uncounted",
        "device",
        "dtype",
        "is_served",
        "layout",
        "lock",
        "name",
        "rank",
        "recipe",
        "resident",
    )

    def __init__(self, name: str, dtype: np.dtype[Any], shape: shapes.Shape, device: str) -> None:
        self.name = name
        self.dtype = dtype
        self.device = device
        self._on_host: Any = None
        self.resident: DeviceArray | None = None
        """The value on a GPU, if it is there."""
        self.layout: tuple[int, ...] | None = None
        """The value's shape, or None while there is no value."""
        self.lock = locks.new_lock()
        self.rank = next(_ranks)
        self.is_served = False
        """Whether a task keeps it for other processes, whose steps may race for it."""
        self.recipe: dict[str, Any] | None = None
        """What another op must match to share it: see sharing.py."""
        self._declared_shape = shape
        self._uncounted: np.ndarray | None = None

    @property
    def value(self) -> Any:
        """On the host, or None if there is none."""
        if self._on_host is None and self.resident:
            return self.resident.on_host()
        return self._on_host

    @classmethod
    def for_op(cls, op: Operation, device: str) -> Cell:
        if op.definition.new_state is None:
            spec: Spec = op.outputs[0].spec.held or op.outputs[0].spec
            return cls(op.name, spec.dtype.numpy, spec.shape, device)
        inputs = op.inputs if op.definition.effect is Effect.VARIABLE else ()
        state = op.definition.new_state(*(x.spec.constant for x in inputs), **op.attrs)
        return cls.holding(op.name, state, device)

    @classmethod
    def holding(cls, name: str, state: np.ndarray, device: str) -> Cell:
        cell = cls(name, state.dtype, state.shape, device)
        cell.write(state)
        return cell

    @property
    def initialized(self) -> bool:
        return self.layout is not None

    @property
    def shape(self) -> shapes.Shape:
        return self._declared_shape if self.layout is None else self.layout

    def read(self) -> np.ndarray:
        if (value := self.value) is None:
            problem = (
                f"Attempting to use uninitialized value {self.name}. Run its initializer first"
            )
            raise errors.FailedPreconditionError(None, None, problem)
        return value

    def write(self, value: Any) -> None:
        if self.dtype.hasobject:
            copy = np.array(value, self.dtype)[...]
        else:
            copy = aligned_empty(np.shape(value), self.dtype)
            np.copyto(copy, value, casting="unsafe")
        self.adopt(copy)

    def adopt(self, array: np.ndarray) -> None:
        """Takes for its value, with no copy, an array from `allocate` that no one else writes."""
        self._on_host, self.resident, self.layout, self._uncounted = array, None, array.shape, None

    def adopt_resident(self, array: DeviceArray) -> None:
        """The same, for an array on a GPU."""
        self.resident, self._on_host, self.layout, self._uncounted = array, None, array.shape, None

    def clear(self) -> None:
        self.layout = self._on_host = self.resident = self._uncounted = None

    def shared_with(self, gpu: Any) -> DeviceArray:
        """The value on a GPU, to read."""
        if self.resident is None:
            self.resident = gpu.put(self.read())
        return self.resident.on(gpu)

    def writable_on(self, gpu: Any) -> DeviceArray:
        """The value on a GPU, in memory that nothing else refers to."""
        self.resident = self.shared_with(gpu)
        is_shared = sys.getrefcount(self.resident) > _UNSHARED_RESIDENT
        self.adopt_resident(self.resident.copy_to(gpu) if is_shared else self.resident)
        self.resident.forget_copies()
        return self.resident

    def writable(self) -> np.ndarray:
        """The value, in memory that nothing else refers to."""
        if self.resident or self._on_host is None or self._references() > _UNSHARED:
            self.write(self.read())
        return self._on_host

    def uncounted(self) -> np.ndarray:
        """The value's memory, which a write changes even while this is held."""
        if self.resident:
            self.write(self.read())
        if self._uncounted is None:
            self._uncounted = self._on_host[...]
        return self._uncounted

    def scatter(self, function: str, indices: Any, updates: Any) -> None:
        primitives.scatter_in_place(function, self.writable(), indices, updates)

    def _references(self) -> int:
        # A view of the value refers to the block that owns its memory, and not to the value.
        count = sys.getrefcount(self._on_host) + sys.getrefcount(self._on_host.base)
        return count - (self._uncounted is not None)


def call_locked(values: Iterable[Any], function: Callable[..., Any], *arguments: Any) -> Any:
    """Calls `function` while holding the lock of each Cell among `values`."""
    cells = {value for value in values if type(value) is Cell}
    if len(cells) == 1:
        with cells.pop().lock:
            return function(*arguments)
    return _call_holding(sorted(cells, key=attrgetter("rank")), function, arguments)


def _call_holding(cells: Sequence[Cell], function: Callable[..., Any], arguments: Any) -> Any:
    if not cells:
        return function(*arguments)
    with cells[0].lock:
        return _call_holding(cells[1:], function, arguments)


def _count_unshared() -> tuple[int, int]:
    cell = Cell("", np.dtype(np.uint8), (), "")
    cell.write(0)
    cell.resident = DeviceArray.__new__(DeviceArray)
    return cell._references(), sys.getrefcount(cell.resident)


_UNSHARED, _UNSHARED_RESIDENT = _count_unshared()
