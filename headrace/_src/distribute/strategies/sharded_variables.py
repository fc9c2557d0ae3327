"""Variables that are cut by rows among parameter servers, and the partitioners that choose how."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from headrace._src.frontend import initial_values
from headrace._src.frontend.tracking import VARIABLE_VALUE, Trackable
from headrace._src.frontend.variables import Variable
from headrace._src.graph.operand import Operand
from headrace._src.graph.scopes import init_scope
from headrace._src.library import partitioned_variables, partitioners
from headrace._src.library.partitioned_variables import PartitionedVariable
from headrace._src.ops import joining


class Partitioner:
    """Gives the number of shards along each axis of a variable."""

    def __call__(self, shape: Any, dtype: Any, axis: int = 0) -> list[int]:
        return self._along(axis)(shape, dtype)

    def _along(self, axis: int) -> partitioners.Partitioner:
        raise NotImplementedError(f"{type(self).__name__} does not define __call__.")


class _Standard(Partitioner):
    def __init__(self, along: Callable[[int], partitioners.Partitioner]) -> None:
        along(0)  # It checks the arguments.
        self._make = along

    def _along(self, axis: int) -> partitioners.Partitioner:
        return self._make(axis)


class FixedShardsPartitioner(_Standard):
    """`num_shards` shards, or one for each row of a variable that has fewer."""

    def __init__(self, num_shards: int) -> None:
        super().__init__(lambda axis: partitioners.fixed_size_partitioner(num_shards, axis))


class MinSizePartitioner(_Standard):
    """A shard for each `min_shard_bytes`, up to `max_shards`."""

    def __init__(
        self, min_shard_bytes: int = 256 << 10, max_shards: int = 1, bytes_per_string: int = 16
    ) -> None:
        make = partitioners.min_max_variable_partitioner
        super().__init__(lambda axis: make(max_shards, axis, min_shard_bytes, bytes_per_string))


class MaxSizePartitioner(_Standard):
    """As few shards as keep each within `max_shard_bytes`, but at most `max_shards`."""

    def __init__(
        self, max_shard_bytes: int, max_shards: int | None = None, bytes_per_string: int = 16
    ) -> None:
        make = partitioners.variable_axis_size_partitioner
        super().__init__(lambda axis: make(max_shard_bytes, axis, bytes_per_string, max_shards))


class ShardedVariable(PartitionedVariable, Operand, Trackable):
    """As a tensor, and in a checkpoint, it is the whole. Gradients are those of its `variables`."""

    @property
    def variables(self) -> list[Variable]:
        return list(self._variable_list)

    _shards = variables

    def as_tensor(self) -> Any:
        return joining.concat(self._variable_list, 0)

    _as_tensor = as_tensor

    def numpy(self) -> Any:
        return self.as_tensor().numpy()

    def _trackable_children(self, save_type: str = "checkpoint", **kwargs: Any) -> dict[str, Any]:
        """A model's functions use the shards themselves."""
        return {"variables": self.variables} if save_type == "savedmodel" else {}

    def _serialize_to_tensors(self) -> dict[str, Any]:
        return {VARIABLE_VALUE: self.as_tensor()}

    def _restore_from_tensors(self, restored_tensors: dict[str, Any]) -> Any:
        return self.assign(restored_tensors[VARIABLE_VALUE], read_value=False)


def create(partitioner: Any, create_shard: Callable[..., Any], **kwargs: Any) -> Any:
    """A ShardedVariable, or a plain one if `partitioner` wants only one shard."""
    lifted = initial_values.lifted(kwargs["initial_value"], kwargs["dtype"])
    with init_scope():
        whole = initial_values.as_tensor(lifted, kwargs["dtype"], use_resource=True)
        name, dims = kwargs["name"] or "Variable", whole.spec.shape
        counts: Sequence[int] = [1]
        if dims and initial_values.declared_shape(whole, kwargs["shape"], True, True) == dims:
            counts = partitioned_variables.partition_counts(name, dims, whole.dtype, partitioner)
        if max(counts) == 1:
            return create_shard(**kwargs | {"initial_value": whole})
        if counts[0] == 1:
            raise ValueError(f"{name} can be cut only along its first axis, not into {counts}.")
        boxes = partitioned_variables.boxes(name, dims, counts)
        parts = [partitioned_variables.cut(whole, whole.dtype, box) for box in boxes]
        shards = [
            create_shard(**kwargs | {"initial_value": x, "name": f"{name}/part_{n}", "shape": None})
            for n, x in enumerate(parts)
        ]
    return ShardedVariable(name, dims, whole.dtype, shards, counts)
