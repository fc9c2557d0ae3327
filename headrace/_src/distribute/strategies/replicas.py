"""All of a strategy's replicas, here and on other workers, and how their values are combined."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from headrace._src.core import nest, shapes
from headrace._src.distribute.strategies import exchange
from headrace._src.distribute.strategies.exchange import How, Request, Workers
from headrace._src.distribute.strategies.options import CommunicationOptions, ReduceOp
from headrace._src.distribute.strategies.values import DistributedValues
from headrace._src.graph.building import convert, convert_all
from headrace._src.graph.indexed_slices import IndexedSlices
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import binary, joining


@dataclass(frozen=True)
class Replicas:
    """Each method takes a list of values, and makes at most one exchange for them all."""

    devices: tuple[str, ...]
    """Those of this process's replicas."""
    workers: Workers | None = None
    timeout: float = math.inf

    @property
    def local_count(self) -> int:
        return len(self.devices)

    @property
    def worker_count(self) -> int:
        return self.workers.count if self.workers else 1

    @property
    def worker_index(self) -> int:
        return self.workers.index if self.workers else 0

    @property
    def count(self) -> int:
        return self.local_count * self.worker_count

    @property
    def ids(self) -> range:
        """Those of this process's replicas."""
        return range(self.count)[self.worker_index * self.local_count :][: self.local_count]

    def with_options(self, options: CommunicationOptions | None) -> Replicas:
        if options is None or not options.timeout_seconds:
            return self
        return Replicas(self.devices, self.workers, options.timeout_seconds)

    def parts_of(self, value: Any) -> Sequence[Any]:
        """Each local replica's part. A plain value is one that they all have."""
        if not isinstance(value, DistributedValues):
            return [value] * self.local_count
        if len(value.values) != self.local_count:
            count = len(value.values)
            raise ValueError(f"Expected values for {self.local_count} replicas, but got {count}.")
        return value.values

    def reduce(self, reduce_op: Any, values: Sequence[Any]) -> list[Any]:
        """Sums are in the order of the replicas. IndexedSlices stay sparse."""
        is_mean = ReduceOp(reduce_op) is ReduceOp.MEAN and self.count > 1
        sums = [_added(self.parts_of(value)) for value in values]
        flat = nest.flatten(sums, expand_composites=True)
        hows = [how for x in sums for how in _ways_to_add(x)]
        totals = nest.pack_from(sums, iter(self._exchange(flat, hows)), expand_composites=True)
        return [_divided(total, self.count) for total in totals] if is_mean else totals

    def gather(self, values: Sequence[Any], axis: int) -> list[Tensor]:
        joined = [_joined(self.parts_of(value), axis) for value in values]
        return self._exchange(joined, [How.CONCAT] * len(joined), axis)

    def first(self, values: Sequence[Any]) -> list[Tensor]:
        firsts = [convert(self.parts_of(value)[0]) for value in values]
        return self._exchange(firsts, [How.FIRST] * len(firsts))

    def _exchange(self, tensors: list[Any], hows: Sequence[How], axis: int = 0) -> list[Tensor]:
        if self.workers is None:
            return tensors
        requests = [Request(self.workers, how, axis, self.timeout) for how in hows]
        return exchange.exchange([convert(x) for x in tensors], requests)


def _added(parts: Sequence[Any]) -> Any:
    if any(part is None for part in parts):
        raise ValueError("Cannot reduce None. Leave out the gradients that do not exist.")
    if not all(isinstance(part, IndexedSlices) for part in parts):
        tensors = convert_all(*parts)
        if tensors[0].dtype.is_bool or not tensors[0].dtype.is_numpy_compatible:
            raise TypeError(f"Cannot add the replicas' values, of {tensors[0].dtype.name}.")
        return binary.add_n(tensors) if len(tensors) > 1 else tensors[0]
    values, indices = _joined([x.values for x in parts], 0), _joined([x.indices for x in parts], 0)
    return IndexedSlices(values, indices, parts[0].dense_shape)


def _ways_to_add(value: Any) -> list[How]:
    if isinstance(value, IndexedSlices):
        return [How.CONCAT, How.CONCAT, How.FIRST][: len(value._components())]
    return [How.SUM]


def _divided(total: Any, count: int) -> Any:
    if isinstance(total, IndexedSlices):
        return IndexedSlices(total.values / count, total.indices, total.dense_shape)
    return total / count


def _joined(parts: Sequence[Any], axis: int) -> Tensor:
    tensors = convert_all(*parts)
    if axis < 0:
        raise ValueError(f"The axis to gather along must not be negative, but is {axis}.")
    shapes.with_rank_at_least(tensors[0].spec.shape, axis + 1, "A value to gather")
    return joining.concat(tensors, axis) if len(tensors) > 1 else tensors[0]
