"""Distributed datasets: each element has a part for each of this process's replicas."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import itertools
from collections.abc import Callable, Hashable, Sequence
from typing import Any, Self

from headrace._src.core import dtypes, errors, nest
from headrace._src.core.namespaces import known_from
from headrace._src.data import structure
from headrace._src.data.cursors import INFINITE, UNKNOWN
from headrace._src.data.datasets import Dataset
from headrace._src.data.iterators import Iterator, Optional
from headrace._src.data.options import AutoShardPolicy
from headrace._src.distribute.strategies import batches, sharding
from headrace._src.distribute.strategies.options import (
    InputContext,
    InputOptions,
    InputReplicationMode,
    ReduceOp,
)
from headrace._src.distribute.strategies.replicas import Replicas
from headrace._src.distribute.strategies.values import PerReplica, PerReplicaSpec
from headrace._src.frontend import control_flow
from headrace._src.frontend.tracking import Trackable
from headrace._src.graph.building import convert
from headrace._src.graph.defaults import executing_eagerly
from headrace._src.graph.eager_tensor import EagerTensor
from headrace._src.graph.scopes import control_dependencies
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import assertions, casts


@dataclasses.dataclass(frozen=True)
class _Dealing:
    """How a step's elements are taken from a worker's dataset, and given to its replicas."""

    replicas: Replicas
    cuts: bool
    """Whether one element is cut into rows, or else each replica has an element of its own."""
    size: int | None = None
    """The length of the batches that are cut, if all have the same."""
    may_run_dry: bool = False
    """Whether some replicas may have run out of elements while others have not."""
    pads: bool = False
    """Whether those then get empty batches. If not, the dataset ends for all."""

    @property
    def taken(self) -> int:
        return 1 if self.cuts else self.replicas.local_count

    def element_spec(self, spec: Any) -> Any:
        count, length = self.replicas.local_count, batches.known_length(spec)
        if self.pads:
            spec = batches.with_length(spec, None)
        elif self.cuts and count > 1:
            is_even = length is not None and length % count == 0
            spec = batches.with_length(spec, length // count if length and is_even else None)
        return _per_replica([spec] * count, lambda specs: PerReplicaSpec(*specs))

    def deal(self, elements: Sequence[Any]) -> Any:
        count = self.replicas.local_count
        if self.cuts and count > 1:
            if self.size is None:
                elements = [batches.part(elements[0], index, count) for index in range(count)]
            else:
                ends = itertools.accumulate(_shares(self.size, count), initial=0)
                elements = [batches.rows(elements[0], *pair) for pair in itertools.pairwise(ends)]
        return _per_replica(elements, PerReplica)

    def has_element(self, optionals: Sequence[Optional]) -> Tensor:
        """The workers agree on this, so that none is left waiting for one that has stopped."""
        found = optionals[0 if self.pads else -1].has_value()
        if not (self.may_run_dry and self.replicas.workers):
            return found
        (count,) = self.replicas.reduce(ReduceOp.SUM, [casts.cast(found, dtypes.int32)])
        return count > 0 if self.pads else count >= self.replicas.count

    def value_of(self, optional: Optional) -> Any:
        if not self.pads:
            return optional.get_value()
        spec = optional.element_spec
        return control_flow.cond(
            optional.has_value(), optional.get_value, lambda: batches.empty(spec)
        )


def _shares(total: int, count: int) -> list[int]:
    return [len(range(index, total, count)) for index in range(count)]


def _per_replica(elements: Sequence[Any], join: Callable[[Any], Any]) -> Any:
    def leaf(*parts: Any) -> Any:
        is_none = parts[0] is None or isinstance(parts[0], structure.NoneTensorSpec)
        return parts[0] if is_none else join(parts)

    return elements[0] if len(elements) == 1 else nest.map_structure(leaf, *elements)


class _Dealt:
    """A composite of a dealing and the datasets, iterators or optionals that it works on."""

    def __init__(self, dealing: _Dealing, *parts: Any) -> None:
        self._dealing, self._parts = dealing, parts

    @property
    def element_spec(self) -> Any:
        """The type of each element, with PerReplicaSpecs if this process has several replicas."""
        return self._dealing.element_spec(self._parts[-1].element_spec)

    def _components(self) -> list[Tensor]:
        return nest.flatten(self._parts, expand_composites=True)

    def _rebuild(self, tensors: Sequence[Tensor]) -> Self:
        return type(self)(self._dealing, *nest.pack_from(self._parts, iter(tensors), True))

    def _static_key(self) -> Hashable:
        return self._dealing, self._parts[-1]._type_spec


class DistributedOptional(_Dealt):
    """An element of a distributed dataset, or none."""

    def has_value(self, name: str | None = None) -> Tensor:
        return self._parts[0]

    def get_value(self, name: str | None = None) -> Any:
        """The element. With none, InvalidArgumentError."""
        assertions.require(self._parts[0], ["The optional has no value."])
        return self._dealing.deal([self._dealing.value_of(x) for x in self._parts[1:]])


class DistributedIterator(_Dealt, Trackable):
    """One pass over a distributed dataset. A Checkpoint saves where this worker has got to."""

    @property
    def _iterator(self) -> Iterator:
        return self._parts[0]

    def get_next(self, name: str | None = None) -> Any:
        """The next element. After the last, OutOfRangeError."""
        dealing = self._dealing
        if not dealing.may_run_dry:
            return dealing.deal([self._iterator.get_next() for _ in range(dealing.taken)])
        optional = self.get_next_as_optional()
        one_or_none = Dataset.range(casts.cast(optional.has_value(), dtypes.int64))
        with control_dependencies([iter(one_or_none).get_next()]):
            return optional.get_value()

    def get_next_as_optional(self) -> DistributedOptional:
        """The next element, or after the last an empty optional."""
        taken = [self._iterator.get_next_as_optional() for _ in range(self._dealing.taken)]
        return DistributedOptional(self._dealing, self._dealing.has_element(taken), *taken)

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        if not executing_eagerly():
            return self.get_next()
        with contextlib.suppress(errors.OutOfRangeError):
            return self.get_next()
        raise StopIteration

    next = __next__

    def _graph_iterator(self) -> Self:
        return self

    def _no_element(self) -> DistributedOptional:
        nothing = [self._iterator._no_element()] * self._dealing.taken
        return DistributedOptional(self._dealing, convert(False), *nothing)

    def _serialize_to_tensors(self) -> dict[str, Any]:
        return self._iterator._serialize_to_tensors()

    def _restore_from_tensors(self, restored_tensors: dict[str, Any]) -> Any:
        return self._iterator._restore_from_tensors(restored_tensors)


@known_from("distribute.input_lib")
class DistributedDataset(_Dealt):
    """What a strategy makes of a dataset. Pass its elements to `strategy.run`."""

    def __iter__(self) -> DistributedIterator:
        return DistributedIterator(self._dealing, iter(self._parts[0]))

    _graph_iterator = __iter__

    @property
    def cardinality(self) -> int:
        """The number of steps, or a negative code as a dataset's. Workers may not agree on one."""
        count, dealing = int(self._parts[0].cardinality()), self._dealing
        if count < 0:
            return count
        if dealing.may_run_dry and dealing.replicas.workers:
            return UNKNOWN
        return -(-count // dealing.taken) if dealing.pads else count // dealing.taken


def of_global_batches(
    replicas: Replicas, dataset: Any, options: InputOptions | None
) -> DistributedDataset:
    _check(dataset, options)
    if replicas.count == 1:
        return DistributedDataset(_Dealing(replicas, cuts=True), dataset)
    if not batches.has_rows(dataset.element_spec):
        raise ValueError(f"Batch the dataset first: its elements are {dataset.element_spec}.")
    if replicas.workers is None:
        size = batches.known_length(dataset.element_spec)
        return DistributedDataset(_Dealing(replicas, cuts=True, size=size), dataset)
    count, index = replicas.worker_count, replicas.worker_index
    own = _own_shard(dataset, count, index)
    if own is None:
        sharding.shuffle_alike(dataset, replicas.workers.seeds)
        own_rows = dataset.map(lambda *x: batches.part(_element(dataset, x), index, count))
        return DistributedDataset(_Dealing(replicas, cuts=True), own_rows)
    may_run_dry = not _is_endless(own)
    dealing = _Dealing(replicas, cuts=True, may_run_dry=may_run_dry, pads=may_run_dry)
    return DistributedDataset(dealing, _in_parts(own, count, index))


def of_function(
    replicas: Replicas, dataset_fn: Callable[..., Any], options: InputOptions | None
) -> DistributedDataset:
    dataset = dataset_fn(InputContext(replicas.worker_count, replicas.worker_index, replicas.count))
    _check(dataset, options)
    spec, may_run_dry = dataset.element_spec, replicas.count > 1 and not _is_endless(dataset)
    keeps_length = replicas.workers is None and batches.known_length(spec) is not None
    pads = may_run_dry and batches.has_rows(spec) and not keeps_length
    return DistributedDataset(_Dealing(replicas, False, None, may_run_dry, pads), dataset)


def _check(dataset: Any, options: InputOptions | None) -> None:
    if not isinstance(dataset, Dataset):
        raise TypeError(f"Expected a tf.data.Dataset, but got {dataset!r:.60}.")
    if options and options.experimental_replication_mode is InputReplicationMode.PER_REPLICA:
        raise NotImplementedError("InputReplicationMode.PER_REPLICA is not implemented.")


def _is_endless(dataset: Dataset) -> bool:
    count = dataset.cardinality()
    return isinstance(count, EagerTensor) and int(count) == INFINITE


def _element(dataset: Dataset, arguments: tuple[Any, ...]) -> Any:
    """The element that a dataset's function was given as `arguments`."""
    return arguments if type(dataset.element_spec) is tuple else arguments[0]


def _own_shard(dataset: Dataset, count: int, index: int) -> Dataset | None:
    """What this worker reads, or None if it takes its rows of batches that all workers read."""
    policy = dataset.options().experimental_distribute.auto_shard_policy
    if policy == AutoShardPolicy.HINT:
        raise NotImplementedError("AutoShardPolicy.HINT is not implemented.")
    if policy in (AutoShardPolicy.OFF, AutoShardPolicy.DATA):
        return dataset if policy == AutoShardPolicy.OFF else None
    own = sharding.by_file(dataset, count, index)
    if own is None and policy == AutoShardPolicy.FILE:
        problem = "AutoShardPolicy.FILE needs a dataset that is made eagerly, and reads files."
        raise errors.NotFoundError(None, None, problem)
    return own


def _in_parts(dataset: Dataset, count: int, index: int) -> Dataset:
    """Each batch in up to `count` parts. Workers start at different sizes, so those add up."""
    size = batches.known_length(dataset.element_spec)
    if size is not None and size >= count:
        shares = _shares(size, count)
        return dataset.rebatch(shares[index:] + shares[:index])

    def parts(*arguments: Any) -> Dataset:
        batch = _element(dataset, arguments)
        pieces = (Dataset.from_tensors(batches.part(batch, n, count)) for n in range(count))
        return functools.reduce(Dataset.concatenate, pieces)

    return dataset.flat_map(parts).filter(lambda *x: batches.length_of(x) > 0)
