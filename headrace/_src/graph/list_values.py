"""The values of list tensors. A list never changes: setting an item gives a new list.

The interpreter keeps items in a tree that versions share. Compiled code keeps them in one array,
which the compiler updates in place. An item that was never set is None, and stands for zeros.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from headrace._src.ir import primitives
from headrace._src.ir.primitives import Array
from headrace._src.ir.scalar_functions import NotTraceableError

_BITS = 7
_Tree = dict[int, Any]


class TensorList:
    shape = ()
    ndim = 0
    length: int

    def __getitem__(self, key: tuple[()]) -> TensorList:
        """To a Session it is a scalar, which is fetched as itself."""
        return self

    def get(self, index: Array) -> Any:
        raise NotImplementedError

    def set(self, index: Array, item: Any, function: str = "replace") -> TensorList:
        """`function` may be "add" where the item is zero, which lets the compiler merge sums."""
        raise NotImplementedError

    def stack(self, blank: np.ndarray | None) -> Array:
        """The items along a new first axis, with `blank` for those never set, if any was."""
        raise NotImplementedError

    def zeros(self) -> TensorList:
        raise NotImplementedError

    def plus(self, other: Any) -> TensorList:
        raise NotImplementedError


def reserve(length: int) -> TensorList:
    return DenseList(length, None) if primitives.is_tracing() else TreeList(length)


def unstack(array: Array) -> TensorList:
    if primitives.is_tracing():
        return DenseList(len(array), array)
    return TreeList.of([array[position, ...] for position in range(len(array))])


def zeros_like(value: Any) -> Any:
    if isinstance(value, TensorList):
        return value.zeros()
    return np.broadcast_to(np.zeros((), value.dtype), value.shape)


def _path(index: int) -> tuple[int, int, int]:
    return index >> 2 * _BITS, (index >> _BITS) % (1 << _BITS), index % (1 << _BITS)


def _before(tree: _Tree, end: int) -> _Tree:
    return {key: value for key, value in tree.items() if key < end}


class TreeList(TensorList):
    def __init__(self, length: int, tree: _Tree | None = None, count: int = 0) -> None:
        self.length = length
        self._tree = tree or {}
        self._count = count
        """No fewer than the items that are set."""

    @staticmethod
    def of(items: Sequence[Any]) -> TreeList:
        tree: _Tree = {}
        for index, item in enumerate(items):
            top, middle, leaf = _path(index)
            tree.setdefault(top, {}).setdefault(middle, {})[leaf] = item
        return TreeList(len(items), tree, len(items))

    def get(self, index: Array) -> Any:
        top, middle, leaf = _path(int(index))
        return self._tree.get(top, {}).get(middle, {}).get(leaf)

    def set(self, index: Array, item: Any, function: str = "replace") -> TreeList:
        """Past the end, the list grows."""
        top, middle, leaf = _path(int(index))
        branch = self._tree.get(top, {})
        tree = {**self._tree, top: {**branch, middle: {**branch.get(middle, {}), leaf: item}}}
        return TreeList(max(self.length, int(index) + 1), tree, self._count + 1)

    def items(self) -> Iterator[tuple[int, Any]]:
        for top, branch in self._tree.items():
            for middle, leaves in branch.items():
                start = (top << 2 * _BITS) + (middle << _BITS)
                yield from ((start + leaf, item) for leaf, item in leaves.items())

    def stack(self, blank: np.ndarray | None) -> Array:
        items = dict(self.items())
        like = next(iter(items.values()), blank)
        if like is None:
            return None
        if odd := [item.shape for item in items.values() if item.shape != like.shape]:
            raise ValueError(f"its items have shapes {list(like.shape)} and {list(odd[0])}")
        result = np.full((self.length, *like.shape), b"" if like.dtype == object else 0, like.dtype)
        for index, item in items.items():
            result[index, ...] = item
        return result

    def resized(self, length: int) -> TreeList:
        if length >= self.length:
            return TreeList(length, self._tree, self._count)
        top, middle, leaf = _path(length)
        branch = self._tree.get(top, {})
        leaves = _before(branch.get(middle, {}), leaf)
        tree = {**_before(self._tree, top), top: {**_before(branch, middle), middle: leaves}}
        return TreeList(length, tree, min(self._count, length))

    def any_item(self) -> Any:
        return next((item for _, item in self.items()), None)

    def zeros(self) -> TreeList:
        return TreeList(self.length)

    def plus(self, other: TreeList) -> TreeList:
        few, result = sorted((self, other), key=lambda operand: operand._count)
        for index, item in few.items():
            known = result.get(index)
            if known is not None:
                item = (
                    known.plus(item) if isinstance(known, TensorList) else np.asarray(known + item)
                )
            result = result.set(index, item)
        return TreeList(max(self.length, other.length), result._tree, result._count)


class DenseList(TensorList):
    """A list as it is traced. `array` is None until an item shows what shape they have."""

    def __init__(self, length: int, array: Array, depth: int = 1, same: Any = None) -> None:
        self.length = length
        self.array = array
        self.depth = depth
        """How many of the array's axes are lists: more than one for a list of lists."""
        self._same = same

    @staticmethod
    def repeating(length: int, item: Any) -> DenseList:
        """A list whose items are all `item`. If that is a constant, they still are when read."""
        array, depth = contents(item)
        array = None if array is None else np.broadcast_to(array, (length, *array.shape))
        return DenseList(length, array, depth + 1, item)

    def get(self, index: Array) -> Any:
        if self._same is not None or self.array is None:
            return self._same
        item = primitives.gather(self.array, index)
        return item if self.depth == 1 else DenseList(len(item), item, self.depth - 1)

    def set(self, index: Array, item: Any, function: str = "replace") -> DenseList:
        row, depth = contents(item)
        if row is None and self.array is None:
            return self
        row = zeros_like(self.array[0]) if row is None else row
        array = zeros_like(np.broadcast_to(row, (self.length, *row.shape)))
        if self.array is not None:
            array, depth = self.array, self.depth - 1
        if array.shape[1:] != row.shape:
            raise NotTraceableError("a list whose items differ in shape")
        return DenseList(self.length, primitives.scatter(function, array, index, row), depth + 1)

    def stack(self, blank: np.ndarray | None) -> Array:
        if self.array is None and blank is not None:
            return np.broadcast_to(blank, (self.length, *blank.shape))
        return self.array

    def zeros(self) -> DenseList:
        array = None if self.array is None else zeros_like(self.array)
        return DenseList(self.length, array, self.depth)

    def plus(self, other: DenseList) -> DenseList:
        if self.array is None or other.array is None:
            return other if self.array is None else self
        return DenseList(self.length, self.array + other.array, self.depth)


def contents(value: Any) -> tuple[Array, int]:
    """A traced value's array, and how many of its axes are lists."""
    return (value.array, value.depth) if isinstance(value, DenseList) else (value, 0)
