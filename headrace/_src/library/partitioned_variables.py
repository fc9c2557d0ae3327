"""One variable that is kept as several, split along one axis, so that devices can share it out."""

from __future__ import annotations

import operator
from collections.abc import Iterator, Sequence, ValuesView
from typing import Any

import numpy as np

from headrace._src.core import nest, shapes
from headrace._src.core.dtypes import DType
from headrace._src.core.tensor_shape import TensorShape
from headrace._src.frontend.variable_protos import SaveSliceInfo
from headrace._src.frontend.variables import Variable
from headrace._src.graph.building import convert, graph_of, is_tensor
from headrace._src.graph.graph import Graph
from headrace._src.graph.operand import unwrapped
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import joining


class PartitionedVariable:
    """Iterating gives the parts. As a tensor it is their concatenation."""

    def __init__(
        self,
        name: str,
        shape: Any,
        dtype: DType,
        variable_list: Sequence[Variable],
        partitions: Sequence[int],
    ) -> None:
        self.name, self.shape, self.dtype = name, TensorShape(shape), dtype
        self._variable_list, self._partitions = list(variable_list), list(partitions)
        self.axis = _split_axis(partitions)

    def __iter__(self) -> Iterator[Variable]:
        return iter(self._variable_list)

    def __len__(self) -> int:
        return len(self._variable_list)

    def __repr__(self) -> str:
        return f"<PartitionedVariable {self.name!r} shape={self.shape} in {len(self)} parts>"

    @property
    def graph(self) -> Graph:
        return self._variable_list[0].graph

    def get_shape(self) -> TensorShape:
        return self.shape

    def _get_variable_list(self) -> list[Variable]:
        return self._variable_list

    def _get_partitions(self) -> list[int]:
        return self._partitions

    def as_tensor(self) -> Tensor:
        """The whole value, which is made on the current device."""
        graph = graph_of(self._variable_list)
        with graph.control_dependencies(None), graph.name_scope(None):
            return joining.concat(self._variable_list, self.axis, name=self.name)

    _as_tensor = as_tensor

    def assign(
        self,
        value: Any,
        use_locking: bool = False,
        name: str | None = None,
        read_value: bool = True,
    ) -> list[Any]:
        """Assigns to each part. `value` is the whole, a list of parts, or split as this is."""
        return self._write("assign", value, name, read_value)

    def assign_add(
        self,
        value: Any,
        use_locking: bool = False,
        name: str | None = None,
        read_value: bool = True,
    ) -> list[Any]:
        return self._write("assign_add", value, name, read_value)

    def assign_sub(
        self,
        value: Any,
        use_locking: bool = False,
        name: str | None = None,
        read_value: bool = True,
    ) -> list[Any]:
        return self._write("assign_sub", value, name, read_value)

    def _write(self, method: str, value: Any, name: str | None, read_value: bool) -> list[Any]:
        if not isinstance(value, (list, PartitionedVariable)):
            sizes = [part.shape.as_list()[self.axis] for part in self]
            value = joining.split(convert(value, self.dtype), sizes, self.axis)
        if len(value) != len(self):
            raise ValueError(f"{self.name} has {len(self)} parts, but got {len(value)} values.")
        return [
            getattr(part, method)(piece, name=name and f"{name}_{number}", read_value=read_value)
            for number, (part, piece) in enumerate(zip(self, value, strict=True))
        ]


def parts_in(structure: Any) -> list[Any]:
    """The leaves of a nest, with each partitioned variable replaced by its parts."""
    leaves = nest.leaves(list(structure) if isinstance(structure, ValuesView) else structure)
    leaves = list(map(unwrapped, leaves))
    return [part for x in leaves for part in (x if isinstance(x, PartitionedVariable) else [x])]


def _split_axis(counts: Sequence[int]) -> int:
    return next((axis for axis, count in enumerate(counts) if count > 1), 0)


def partition_counts(name: str, dims: Any, dtype: DType, partitioner: Any) -> list[int]:
    """The number of parts that `partitioner` wants along each axis."""
    if not callable(partitioner):
        raise ValueError(f"The partitioner of {name} must be callable, but is {partitioner!r}.")
    if not shapes.is_known(dims):
        raise ValueError(
            f"To partition {name} its shape must be known, not {shapes.describe(dims)}."
        )
    counts = partitioner(shape=TensorShape(dims), dtype=dtype)
    if not isinstance(counts, Sequence) or len(counts) != len(dims):
        raise ValueError(
            f"The partitioner must give {len(dims)} counts for {name}, not {counts!r}."
        )
    counts = list(map(operator.index, counts))
    if not all(1 <= count <= max(dim, 1) for count, dim in zip(counts, dims, strict=True)):
        raise ValueError(f"Cannot split {name}, of shape {list(dims)}, into {counts} parts.")
    if sum(count > 1 for count in counts) > 1:
        raise ValueError(f"Cannot split {name} into {counts} parts: only one axis can be split.")
    return counts


def boxes(name: str, dims: Any, counts: Sequence[int]) -> Iterator[SaveSliceInfo]:
    """Where each part lies. If they cannot be equal, the first ones are one longer."""
    axis = _split_axis(counts)
    short, extras = divmod(dims[axis], counts[axis])
    for number in range(counts[axis]):
        offset, shape = [0] * len(dims), list(dims)
        offset[axis], shape[axis] = number * short + min(number, extras), short + (number < extras)
        yield SaveSliceInfo(name, list(dims), offset, shape)


def cut(whole: Any, dtype: DType, box: SaveSliceInfo) -> Tensor:
    """One part of a value."""
    index = tuple(slice(at, at + n) for at, n in zip(box.var_offset, box.var_shape, strict=True))
    if is_tensor(whole):
        return convert(whole, dtype)[index]
    return convert(np.asarray(whole, dtype.numpy)[index], dtype)
