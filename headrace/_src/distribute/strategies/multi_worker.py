"""`MultiWorkerMirroredStrategy`: a replica in each of several processes."""

from __future__ import annotations

from typing import Any

from headrace._src.core import devices
from headrace._src.distribute import rendezvous
from headrace._src.distribute.cluster_spec import ClusterSpec
from headrace._src.distribute.strategies.extended import StrategyExtended
from headrace._src.distribute.strategies.options import (
    CommunicationImplementation,
    CommunicationOptions,
)
from headrace._src.distribute.strategies.peers import Peers
from headrace._src.distribute.strategies.replicas import Replicas
from headrace._src.distribute.strategies.resolvers import ClusterResolver, TFConfigClusterResolver
from headrace._src.distribute.strategies.strategy import Strategy

_JOBS = ("chief", "worker")


class MultiWorkerMirroredStrategy(Strategy):
    """Every worker runs the same program. Making this waits until they all have started."""

    def __init__(self, cluster_resolver: Any = None, communication_options: Any = None) -> None:
        resolver = TFConfigClusterResolver() if cluster_resolver is None else cluster_resolver
        if not isinstance(resolver, ClusterResolver):
            raise ValueError(f"Expected a ClusterResolver, but got {resolver!r}.")
        if not isinstance(communication_options, (CommunicationOptions, type(None))):
            raise ValueError(f"Expected a CommunicationOptions, but got {communication_options!r}.")
        super().__init__(StrategyExtended(self))
        self.cluster_resolver = resolver
        self.extended._replicas = _replicas(resolver).with_options(communication_options)
        self.extended._mirrors = True


class ExperimentalStrategy(MultiWorkerMirroredStrategy):
    """The same strategy, with its older arguments."""

    def __init__(
        self, communication: Any = CommunicationImplementation.AUTO, cluster_resolver: Any = None
    ) -> None:
        super().__init__(cluster_resolver, CommunicationOptions(implementation=communication))


def _replicas(resolver: ClusterResolver) -> Replicas:
    cluster, job, index = ClusterSpec(resolver.cluster_spec()), resolver.task_type, resolver.task_id
    if not cluster or job == "evaluator":
        return Replicas((devices.LOCAL_CPU,))
    if job not in _JOBS or index is None:
        raise ValueError(
            f"The task must be a chief, a worker or an evaluator, with an index, but its type is "
            f"{job!r} and its index {index!r}."
        )
    cluster.task_address(job, index)
    tasks = [
        (name, n) for name in _JOBS if name in cluster.jobs for n in cluster.task_indices(name)
    ]
    if sum(name == "chief" for name, _ in tasks) > 1:
        raise ValueError("A cluster can have only one chief.")
    addresses = [rendezvous.split(cluster.task_address(*task)) for task in tasks]
    if len(set(addresses)) < len(addresses):
        raise ValueError(f"Each worker needs an address of its own, but the cluster is {cluster}.")
    own = tuple(devices.cpus_of(devices.task_name(job, index), 1))
    return Replicas(own, Peers.of(cluster, tasks, (job, index)) if len(tasks) > 1 else None)
