"""`tf.distribute.Strategy`, the strategies of one process, and which strategy is current."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Self

from headrace._src.core import devices as device_names, dtypes, nest, shapes
from headrace._src.distribute.strategies import inputs
from headrace._src.distribute.strategies.contexts import ReplicaContext
from headrace._src.distribute.strategies.extended import StrategyExtended
from headrace._src.distribute.strategies.options import (
    CrossDeviceOps,
    InputContext,
    ReduceOp,
    ValueContext,
)
from headrace._src.distribute.strategies.replicas import Replicas
from headrace._src.distribute.strategies.values import DistributedValues, PerReplica, regroup
from headrace._src.frontend import autograph, replication
from headrace._src.graph.building import convert
from headrace._src.ops import casts, reductions, shaping


class Strategy:
    """A way to run one function as several replicas, each on its share of the input."""

    cluster_resolver: Any = None

    def __init__(self, extended: StrategyExtended) -> None:
        self.extended = extended

    def __deepcopy__(self, memo: Any) -> Self:
        return self  # A copy of a model belongs to the same replicas.

    @property
    def num_replicas_in_sync(self) -> int:
        return self.extended._replicas.count

    @contextlib.contextmanager
    def scope(self) -> Iterator[Self]:
        """Makes this the current strategy, which the variables that are made then belong to."""
        with self.extended._scope():
            yield self

    def run(
        self,
        fn: Callable[..., Any],
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
        options: Any = None,
    ) -> Any:
        """Calls `fn` in each replica, with its part of each PerReplica among the arguments."""
        if not isinstance(args, (list, tuple)):
            raise ValueError(f"args must be a list or a tuple, but is a {type(args).__name__}.")
        return self.extended._run(fn, args, kwargs or {})

    def reduce(self, reduce_op: Any, value: Any, axis: Any) -> Any:
        """Combines the replicas' values, and unless `axis` is None, their elements along it."""
        self.extended._require_between_replicas("reduce")
        reduce_op, replicas = ReduceOp(reduce_op), self.extended._replicas
        flat = nest.flatten(value)
        if axis == 0 and all(map(_is_scalar, flat)):
            axis = None  # Keras reduces its workers' metrics along an axis that they lack.
        if axis is not None:
            return nest.pack_sequence_as(value, _reduce_along(replicas, reduce_op, flat, axis))
        is_plain = not all(isinstance(x, DistributedValues) for x in flat)
        if is_plain and reduce_op is ReduceOp.SUM and replicas.local_count > 1:
            raise ValueError("A SUM needs a value for each replica, as strategy.run returns.")
        return nest.pack_sequence_as(value, replicas.reduce(reduce_op, flat))

    def gather(self, value: Any, axis: int) -> Any:
        """The replicas' values, joined along `axis` in the order of the replicas."""
        self.extended._require_between_replicas("gather")
        replicas, flat = self.extended._replicas, nest.flatten(value)
        if replicas.workers is None and not any(isinstance(x, DistributedValues) for x in flat):
            return value
        return nest.pack_sequence_as(value, replicas.gather(flat, axis))

    def experimental_local_results(self, value: Any) -> tuple[Any, ...]:
        """The value of each of this process's replicas. A plain value is given once."""
        flat = nest.flatten(value)
        if not any(isinstance(x, DistributedValues) for x in flat):
            return (value,)
        rows = zip(*map(self.extended._replicas.parts_of, flat), strict=True)
        return tuple(nest.pack_from(value, iter(row)) for row in rows)

    def experimental_distribute_values_from_function(self, value_fn: Callable[..., Any]) -> Any:
        """What `value_fn(ValueContext)` gives for each of this process's replicas."""
        replicas, make = self.extended._replicas, autograph.converted(value_fn)
        return regroup([make(ValueContext(id_, replicas.count)) for id_ in replicas.ids])

    def experimental_distribute_dataset(self, dataset: Any, options: Any = None) -> Any:
        """Shares out each batch of `dataset` among all the replicas."""
        return inputs.of_global_batches(self.extended._replicas, dataset, options)

    def distribute_datasets_from_function(
        self, dataset_fn: Callable[..., Any], options: Any = None
    ) -> Any:
        """Gives each replica an element of the dataset that `dataset_fn(InputContext)` makes."""
        return inputs.of_function(self.extended._replicas, dataset_fn, options)

    experimental_distribute_datasets_from_function = distribute_datasets_from_function


def _is_scalar(value: Any) -> bool:
    first = value.values[0] if isinstance(value, PerReplica) else value
    return convert(first).spec.shape == ()


def _reduce_along(replicas: Replicas, reduce_op: ReduceOp, flat: list[Any], axis: Any) -> list[Any]:
    """The replicas may have different numbers of elements, so a mean counts them."""

    def each(function: Callable[[Any, Any], Any]) -> list[Any]:
        parts = map(replicas.parts_of, flat)
        return [PerReplica([function(convert(x), axis) for x in own]) for own in parts]

    if reduce_op is ReduceOp.SUM:
        return replicas.reduce(ReduceOp.SUM, each(reductions.reduce_sum))
    totals = replicas.reduce(ReduceOp.SUM, each(reductions.reduce_sum) + each(_count_along))
    pairs = zip(totals[: len(flat)], totals[len(flat) :], strict=True)
    return [total / casts.cast(count, total.dtype) for total, count in pairs]


def _count_along(tensor: Any, axis: Any) -> Any:
    rank, dims = tensor.spec.rank, shaping.shape(tensor, out_type=dtypes.int64)
    axes = [x if rank is None else shapes.normalize_axis(x, rank) for x in nest.flatten(axis)]
    return math.prod((dims[x] for x in axes), start=convert(1, dtypes.int64))


def _on_devices(strategy: Strategy, names: Sequence[Any]) -> StrategyExtended:
    """As `tf.device` does, it lets the CPU stand in for a device that does not exist."""
    texts = [getattr(name, "name", name) for name in names]
    if not texts or not all(isinstance(text, str) for text in texts):
        raise ValueError(f"A strategy needs one or more devices' names, but got {names!r}.")
    whole = [_whole_name(text) for text in texts]
    if len(set(whole)) < len(whole):
        raise ValueError(f"A strategy's devices must differ, but are {whole}.")
    extended = StrategyExtended(strategy)
    extended._replicas = Replicas(tuple(whole))
    return extended


def _whole_name(name: str) -> str:
    spec = f"/{name.lstrip('/')}"
    whole = device_names.merge(device_names.LOCAL_CPU, spec)
    if device_names.task_of(whole) != device_names.LOCAL_TASK:
        raise ValueError(f"{name} is in another task. Use MultiWorkerMirroredStrategy.")
    device_names.local.check(whole)
    return whole


class OneDeviceStrategy(Strategy):
    """One replica."""

    def __init__(self, device: Any) -> None:
        super().__init__(_on_devices(self, [device]))


class MirroredStrategy(Strategy):
    """A replica for each of `devices`, by default for each GPU, or else each logical CPU."""

    def __init__(self, devices: Any = None, cross_device_ops: Any = None) -> None:
        if not isinstance(cross_device_ops, (CrossDeviceOps, type(None))):
            raise TypeError(f"Expected a CrossDeviceOps, but got {cross_device_ops!r}.")
        if isinstance(devices, str):
            raise TypeError(f"devices must be a list of names, but is {devices!r}.")
        local = device_names.local
        super().__init__(_on_devices(self, devices or local.gpu_names or local.cpu_names))
        self.extended._mirrors = True


class CentralStorageStrategy(Strategy):
    """Replicas that share one copy of each variable, as a MirroredStrategy's do here.

    `parameter_device` must be a device of this process, and has no say in where that copy is.
    """

    def __init__(self, compute_devices: Any = None, parameter_device: Any = None) -> None:
        given = compute_devices or device_names.local.gpu_names
        super().__init__(_on_devices(self, given or [device_names.LOCAL_CPU]))
        _whole_name(parameter_device or device_names.LOCAL_CPU)
        self.extended._mirrors = self.num_replicas_in_sync > 1


class TPUStrategy(Strategy):
    """Libraries ask whether a strategy is one of these. None can be made."""

    def __init__(
        self,
        tpu_cluster_resolver: Any = None,
        experimental_device_assignment: Any = None,
        experimental_spmd_xla_partitioning: bool = False,
    ) -> None:
        raise NotImplementedError("headrace does not run on TPUs. Use MirroredStrategy.")


class _DefaultExtended(StrategyExtended):
    def _scope(self) -> Any:
        self._require_between_replicas("scope")
        return contextlib.nullcontext()

    def _run(self, fn: Callable[..., Any], args: Sequence[Any], kwargs: Any) -> Any:
        with self._scope(), replication.entered(replication.OUTSIDE):
            return autograph.converted(fn)(*args, **kwargs)

    def variable_created_in_scope(self, v: Any) -> bool:
        return v._distribute_strategy is None


class _DefaultStrategy(Strategy):
    """With no strategy, the program itself is the one replica."""

    def __init__(self) -> None:
        super().__init__(_DefaultExtended(self))

    def experimental_distribute_dataset(self, dataset: Any, options: Any = None) -> Any:
        return dataset

    def distribute_datasets_from_function(
        self, dataset_fn: Callable[..., Any], options: Any = None
    ) -> Any:
        return dataset_fn(InputContext())

    experimental_distribute_datasets_from_function = distribute_datasets_from_function


_DEFAULT = _DefaultStrategy()
_DEFAULT_REPLICA = ReplicaContext(_DEFAULT, 0)


def get_strategy() -> Strategy:
    """The strategy whose scope this is, or the default one."""
    return replication.current.mode.strategy or _DEFAULT


def has_strategy() -> bool:
    """Whether this is in the scope of a strategy other than the default."""
    return get_strategy() is not _DEFAULT


def get_replica_context() -> ReplicaContext | None:
    """That of the replica that is running, or None between the replicas."""
    mode = replication.current.mode
    return _DEFAULT_REPLICA if mode.strategy is None else mode.replica


def in_cross_replica_context() -> bool:
    """Whether this is in a strategy's scope, but in none of its replicas."""
    return get_replica_context() is None


def strategy_supports_no_merge_call() -> bool:
    """Whether a replica can update variables without waiting for this process's others."""
    return get_strategy().extended._replicas.local_count == 1


def maybe_merge_call(fn: Callable[..., Any], strategy: Strategy, *args: Any, **kwargs: Any) -> Any:
    """Calls `fn(strategy, ...)` once for all of this process's replicas."""
    replica = get_replica_context()
    if replica is None or not has_strategy():
        return fn(strategy, *args, **kwargs)
    return replica.merge_call(fn, args, kwargs)
