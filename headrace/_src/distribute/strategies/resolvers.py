"""Cluster resolvers: they say what the cluster is, and which of its tasks this process is."""

from __future__ import annotations

import json
import os
from typing import Any

from headrace._src.distribute.cluster_spec import ClusterSpec

_EXAMPLE = '{"cluster": {"worker": ["host:port", ...]}, "task": {"type": "worker", "index": 0}}'


class ClusterResolver:
    """A subclass defines `cluster_spec`, and sets `task_type` and `task_id`."""

    task_type: Any = None
    task_id: Any = None
    rpc_layer: Any = None
    environment: Any = ""

    def cluster_spec(self) -> ClusterSpec:
        raise NotImplementedError(f"{type(self).__name__} does not define cluster_spec.")

    def master(self, task_type: Any = None, task_id: Any = None, rpc_layer: Any = None) -> str:
        """The address of a task, for a Session's target."""
        address = self._master(task_type, task_id)
        layer = rpc_layer or self.rpc_layer
        return f"{layer}://{address}" if layer and address else address

    def _master(self, task_type: Any, task_id: Any) -> str:
        raise NotImplementedError(f"{type(self).__name__} does not define master.")

    def num_accelerators(
        self, task_type: Any = None, task_id: Any = None, config_proto: Any = None
    ) -> dict[str, int]:
        """By type, how many devices other than CPUs a task has."""
        return {}


class SimpleClusterResolver(ClusterResolver):
    """It says what it was given."""

    def __init__(
        self,
        cluster_spec: ClusterSpec,
        master: str = "",
        task_type: Any = None,
        task_id: Any = None,
        environment: str = "",
        num_accelerators: Any = None,
        rpc_layer: Any = None,
    ) -> None:
        if not isinstance(cluster_spec, ClusterSpec):
            raise TypeError(f"cluster_spec must be a tf.train.ClusterSpec, not {cluster_spec!r}.")
        if not isinstance(master, str):
            raise TypeError(f"master must be a string, but is {master!r}.")
        self._cluster, self._address, self._accelerators = cluster_spec, master, num_accelerators
        self.task_type, self.task_id = task_type, task_id
        self.environment, self.rpc_layer = environment, rpc_layer

    def cluster_spec(self) -> ClusterSpec:
        return self._cluster

    def _master(self, task_type: Any, task_id: Any) -> str:
        if task_type is None or task_id is None:
            return self._address
        return self._cluster.task_address(task_type, task_id)

    def num_accelerators(
        self, task_type: Any = None, task_id: Any = None, config_proto: Any = None
    ) -> dict[str, int]:
        return self._accelerators or {}


class TFConfigClusterResolver(ClusterResolver):
    """It says what the TF_CONFIG environment variable does, except where it is given otherwise."""

    def __init__(
        self,
        task_type: Any = None,
        task_id: Any = None,
        rpc_layer: Any = None,
        environment: Any = None,
    ) -> None:
        self._config = config = _read_tf_config()
        task = config.get("task", {})
        self.task_type = task.get("type") if task_type is None else task_type
        index = task.get("index") if task_id is None else task_id
        self.task_id = None if index is None else int(index)
        self.rpc_layer, self.environment = rpc_layer or config.get("rpc_layer"), environment

    def cluster_spec(self) -> ClusterSpec:
        return ClusterSpec(self._config.get("cluster", {}))

    def _master(self, task_type: Any, task_id: Any) -> str:
        if "session_master" in self._config:
            return self._config["session_master"]
        cluster = self.cluster_spec()
        if sum(map(cluster.num_tasks, cluster.jobs)) <= 1:
            return ""
        return cluster.task_address(
            self.task_type if task_type is None else task_type,
            self.task_id if task_id is None else task_id,
        )


def _read_tf_config() -> dict[str, Any]:
    try:
        config = json.loads(os.environ.get("TF_CONFIG") or "{}")
        _check(config)
    except (RecursionError, TypeError, ValueError) as error:
        problem = (
            "it is too deep" if type(error) is RecursionError else f"{error!s:.200}".rstrip(".")
        )
        raise ValueError(f"TF_CONFIG is malformed: {problem}. It is JSON: {_EXAMPLE}") from None
    return config


def _check(config: Any) -> None:
    if not isinstance(config, dict) or not isinstance(task := config.get("task", {}), dict):
        raise TypeError("it and its task must be objects")
    ClusterSpec(config.get("cluster", {}))
    if not isinstance(task.get("type", ""), str):
        raise TypeError(f"the task's type must be a string, but is {task['type']!r}")
    if not str(task.get("index", 0)).isdecimal():
        raise ValueError(f"the task's index must be a whole number, but is {task['index']!r}")


class _NoTPUError(ValueError, NotImplementedError):
    """Programs that look for a TPU catch ValueError, and go on without one."""


class TPUClusterResolver(ClusterResolver):
    """None can be made, since there is no TPU to find."""

    def __init__(
        self,
        tpu: Any = None,
        zone: Any = None,
        project: Any = None,
        job_name: Any = "worker",
        coordinator_name: Any = None,
        coordinator_address: Any = None,
        credentials: Any = "default",
        service: Any = None,
        discovery_url: Any = None,
    ) -> None:
        raise _NoTPUError("headrace does not run on TPUs, which TPUClusterResolver asks for.")

    @staticmethod
    def connect(tpu: Any = None, zone: Any = None, project: Any = None) -> TPUClusterResolver:
        return TPUClusterResolver(tpu, zone, project)
