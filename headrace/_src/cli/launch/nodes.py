"""The nodes of a Ray cluster as machines. Ray ends their actors when the launcher dies."""

from __future__ import annotations

import contextlib
import functools
import os
from collections.abc import Mapping
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from headrace._src.cli.launch.machines import Machine, MachineLostError
from headrace._src.core import errors
from headrace._src.distribute import ray_cluster, rendezvous


class _MachineActor(Machine):
    def __init__(self, host: str, variables: Mapping[str, str], folder: str) -> None:
        super().__init__(host, variables)
        with contextlib.suppress(OSError):
            os.chdir(folder)


class _Node:
    """It has the methods of a Machine."""

    def __init__(self, node: Mapping[str, Any], variables: Mapping[str, str]) -> None:
        self._host = node["NodeManagerAddress"]
        there = NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)
        options = {"num_cpus": 0, "scheduling_strategy": there, "enable_task_events": False}
        actor = ray.remote(_MachineActor).options(**options)
        self._actor = actor.remote(self._host, variables, os.getcwd())

    def __getattr__(self, method: str) -> Any:
        return functools.partial(self._call, method)

    def _call(self, method: str, *arguments: Any) -> Any:
        try:
            return ray.get(getattr(self._actor, method).remote(*arguments))
        except ray.exceptions.RayError as error:
            reason = str(error).strip().splitlines()[-1].strip()
            raise MachineLostError(f"Lost the node at {self._host}: {reason}") from None


def machines(most: int) -> list[Any]:
    """Those that are alive now. A node that offers no CPU is used only if none does."""
    alive = sorted((x for x in ray.nodes() if x["Alive"]), key=lambda x: x["NodeManagerAddress"])
    chosen = ([node for node in alive if node["Resources"].get("CPU")] or alive)[:most]
    if not chosen:
        raise errors.UnavailableError(None, None, "The Ray cluster has no live node.")
    if not all(rendezvous.is_loopback(f"{node['NodeManagerAddress']}:0") for node in chosen):
        ray_cluster.require_token()
    variables = {name: x for name, x in os.environ.items() if name.startswith("HEADRACE_")}
    variables["RAY_ADDRESS"] = ray.get_runtime_context().gcs_address
    return [_Node(node, variables) for node in chosen]
