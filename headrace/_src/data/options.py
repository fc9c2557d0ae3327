"""tf.data.Options. They tune TensorFlow's runtime, and none changes a dataset's elements here."""

from __future__ import annotations

import copy
import dataclasses
import enum
from dataclasses import dataclass, field
from typing import Any, Self


class AutoShardPolicy(enum.IntEnum):
    OFF, AUTO, FILE, DATA, HINT = range(-1, 4)


class AutotuneAlgorithm(enum.Enum):
    DEFAULT, HILL_CLIMB, GRADIENT_DESCENT, MAX_PARALLELISM, STAGE_BASED = range(5)


class ExternalStatePolicy(enum.Enum):
    WARN, IGNORE, FAIL = range(3)


class _Group:
    """It has only the options that its class lists, and takes none as arguments."""

    __slots__ = ()

    def __init__(self) -> None:
        for each in dataclasses.fields(self):  # type: ignore[arg-type]
            make: Any = each.default_factory
            setattr(self, each.name, each.default if make is dataclasses.MISSING else make())

    def merge(self, options: Self) -> Self:
        """These options, but with those that are set in `options` in their place."""
        merged, blank = copy.deepcopy(self), type(self)()
        for name in self.__slots__:  # type: ignore[var-annotated]
            value = getattr(options, name)
            if isinstance(value, _Group):
                setattr(merged, name, getattr(self, name).merge(value))
            elif value != getattr(blank, name):
                setattr(merged, name, value)
        return merged


@dataclass(init=False, slots=True)
class AutotuneOptions(_Group):
    autotune_algorithm: AutotuneAlgorithm | None = None
    cpu_budget: int | None = None
    enabled: bool | None = None
    initial_parallelism: int | None = None
    min_parallelism: int | None = None
    ram_budget: int | None = None


@dataclass(init=False, slots=True)
class DistributeOptions(_Group):
    auto_shard_policy: AutoShardPolicy = AutoShardPolicy.AUTO
    num_devices: int | None = None


@dataclass(init=False, slots=True)
class OptimizationOptions(_Group):
    apply_default_optimizations: bool | None = None
    filter_fusion: bool | None = None
    filter_parallelization: bool | None = None
    inject_prefetch: bool | None = None
    map_and_batch_fusion: bool | None = None
    map_and_filter_fusion: bool | None = None
    map_fusion: bool | None = None
    map_parallelization: bool | None = None
    noop_elimination: bool | None = None
    parallel_batch: bool | None = None
    seq_interleave_prefetch: bool | None = None
    shuffle_and_repeat_fusion: bool | None = None


@dataclass(init=False, slots=True)
class ThreadingOptions(_Group):
    max_intra_op_parallelism: int | None = None
    private_threadpool_size: int | None = None


def _alias(name: str) -> Any:
    return property(lambda self: getattr(self, name), lambda self, x: setattr(self, name, x))


@dataclass(init=False, slots=True)
class Options(_Group):
    """Settings that a dataset passes on to those that are made from it."""

    autotune: AutotuneOptions = field(default_factory=AutotuneOptions)
    dataset_name: str | None = None
    deterministic: bool | None = None
    experimental_distribute: DistributeOptions = field(default_factory=DistributeOptions)
    experimental_external_state_policy: ExternalStatePolicy | None = None
    experimental_optimization: OptimizationOptions = field(default_factory=OptimizationOptions)
    experimental_slack: bool | None = None
    experimental_symbolic_checkpoint: bool | None = None
    experimental_warm_start: bool | None = None
    framework_type: list[str] | None = None
    threading: ThreadingOptions = field(default_factory=ThreadingOptions)

    experimental_deterministic = _alias("deterministic")
    experimental_threading = _alias("threading")
