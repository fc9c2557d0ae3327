"""The device function that puts variables on parameter servers, and all else on a worker."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping
from typing import Any

from headrace._src.core import devices
from headrace._src.core.devices import DeviceSpec
from headrace._src.graph.operation import Operation

_PS_OPS = (
    *("Variable", "VariableV2", "VarHandleOp", "ResourceConditionalAccumulator"),
    *("MutableHashTableV2", "MutableHashTableOfTensorsV2", "MutableDenseHashTableV2"),
)


def replica_device_setter(
    ps_tasks: int = 0,
    ps_device: str = "/job:ps",
    worker_device: str = "/job:worker",
    merge_devices: bool = True,
    cluster: Any = None,
    ps_ops: Any = None,
    ps_strategy: Callable[[Operation], int] | None = None,
) -> Callable[[Operation], str] | None:
    """A function for `tf.device`, or None if there is no parameter server.

    Ops whose types are in `ps_ops` go to the task that `ps_strategy` picks, by default each in
    turn. What an inner scope has asked for is kept, and without `merge_devices` not added to.
    """
    server = DeviceSpec.from_string(ps_device or "")
    if cluster is not None:
        ps_tasks = len(_jobs(cluster).get(server.job) or ())
    if not ps_tasks:
        return None
    if ps_strategy is not None and not callable(ps_strategy):
        raise TypeError(f"ps_strategy must be callable, but is {ps_strategy!r}.")
    turns = itertools.cycle(range(ps_tasks))
    pick_task = ps_strategy or (lambda op: next(turns))
    types = frozenset(_PS_OPS if ps_ops is None else ps_ops)

    def device_for(op: Operation) -> str:
        if op.device and not merge_devices:
            return op.device
        if not ps_device or op.type not in types:
            return devices.merge(worker_device or "", op.device)
        stays_in_job = server.job and DeviceSpec.from_string(op.device).job in (None, server.job)
        chosen = server.replace(task=pick_task(op)) if stays_in_job else server
        return devices.merge(chosen.to_string(), op.device)

    return device_for


def _jobs(cluster: Any) -> Mapping[Any, Any]:
    """Each job's tasks, by the job's name."""
    if isinstance(cluster, Mapping):
        return cluster
    if hasattr(cluster, "as_dict"):
        return cluster.as_dict()
    if hasattr(cluster, "job"):
        return {job.name: job.tasks for job in cluster.job}
    raise TypeError(f"cluster must be a ClusterSpec, a ClusterDef or a dict, not {cluster!r}.")
