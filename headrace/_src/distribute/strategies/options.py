"""The plain records of `tf.distribute`: what a strategy is asked, and what it tells callbacks."""

from __future__ import annotations

import enum
from dataclasses import dataclass
from typing import Any, NamedTuple


class ReduceOp(enum.Enum):
    """How the replicas' values are combined."""

    SUM = "SUM"
    MEAN = "MEAN"

    @classmethod
    def _missing_(cls, value: object) -> ReduceOp:
        if isinstance(value, str) and value.upper() in cls.__members__:
            return cls[value.upper()]
        raise ValueError(f"reduce_op must be SUM or MEAN, but is {value!r}.")


@dataclass
class InputContext:
    """Which share of the input a function is to make."""

    num_input_pipelines: int = 1
    input_pipeline_id: int = 0
    num_replicas_in_sync: int = 1

    def get_per_replica_batch_size(self, global_batch_size: int) -> int:
        size, rest = divmod(global_batch_size, self.num_replicas_in_sync)
        if rest:
            count = self.num_replicas_in_sync
            raise ValueError(f"A batch of {global_batch_size} does not divide by {count} replicas.")
        return size


@dataclass
class ValueContext:
    """Which replica a function is to make a value for."""

    replica_id_in_sync_group: int = 0
    num_replicas_in_sync: int = 1


class InputReplicationMode(enum.Enum):
    """Whether a function makes a dataset for each worker or for each replica."""

    PER_WORKER = "PER_WORKER"
    PER_REPLICA = "PER_REPLICA"


class InputOptions(NamedTuple):
    """Only the mode matters where all devices share one memory."""

    experimental_fetch_to_device: bool | None = None
    experimental_replication_mode: InputReplicationMode = InputReplicationMode.PER_WORKER
    experimental_place_dataset_on_device: bool = False
    experimental_per_replica_buffer_size: int = 1


class RunOptions(NamedTuple):
    """Hints for TPUs, which change no result."""

    experimental_enable_dynamic_batch_size: bool = True
    experimental_bucketizing_dynamic_shape: bool = False
    experimental_xla_options: Any = None


class CommunicationImplementation(enum.Enum):
    """Each of these gives the same sums here."""

    AUTO = "AUTO"
    RING = "RING"
    NCCL = "NCCL"


@dataclass
class CommunicationOptions:
    """An exchange that outlasts `timeout_seconds` gives DeadlineExceededError."""

    bytes_per_pack: int = 0
    timeout_seconds: float | None = None
    implementation: CommunicationImplementation = CommunicationImplementation.AUTO

    def __post_init__(self) -> None:
        if self.bytes_per_pack < 0 or (self.timeout_seconds or 0) < 0:
            raise ValueError("bytes_per_pack and timeout_seconds must not be negative.")


class CrossDeviceOps:
    """A way to move values between devices. Those of one process share memory, and need none."""


class ReductionToOneDevice(CrossDeviceOps):
    def __init__(self, reduce_to_device: Any = None, accumulation_fn: Any = None) -> None:
        if accumulation_fn is not None:
            raise NotImplementedError("accumulation_fn is not implemented: values are added.")


class NcclAllReduce(CrossDeviceOps):
    def __init__(self, num_packs: int = 1) -> None:
        if num_packs < 0:
            raise ValueError(f"num_packs must not be negative, but is {num_packs}.")


class HierarchicalCopyAllReduce(NcclAllReduce):
    pass
