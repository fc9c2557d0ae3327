"""`ParameterServerStrategy`: variables on some tasks, and steps that others run on their own."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable
from typing import Any

from headrace._src.core import devices
from headrace._src.distribute.cluster_spec import ClusterSpec, addresses_of
from headrace._src.distribute.links import Link
from headrace._src.distribute.master import NO_TASK, Master
from headrace._src.distribute.remote_cells import RemoteCell
from headrace._src.distribute.server import Home
from headrace._src.distribute.strategies import sharded_variables
from headrace._src.distribute.strategies.extended import StrategyExtended
from headrace._src.distribute.strategies.resolvers import ClusterResolver
from headrace._src.distribute.strategies.strategy import Strategy
from headrace._src.formats.config import ConfigProto
from headrace._src.frontend import replication
from headrace._src.frontend.variables import Variable
from headrace._src.graph.default_graph import eager_context, executing_eagerly_outside_functions


class _Extended(StrategyExtended):
    def __init__(self, strategy: Strategy, cluster: ClusterSpec, partitioner: Any) -> None:
        super().__init__(strategy)
        self._has_servers, self._partitioner = True, partitioner
        self._addresses = addresses_of(cluster)
        self._workers, self._servers = (
            [devices.task_name(job, index) for index in cluster.task_indices(job)]
            for job in ("worker", "ps")
        )
        self._turns = itertools.cycle(self.parameter_devices)
        self._connections: dict[str, Any] = {}

    @property
    def parameter_devices(self) -> tuple[str, ...]:
        return tuple(devices.cpus_of(task, 1)[0] for task in self._servers)

    def _master(self, task: str = NO_TASK) -> Master:
        """One that computes on `task`, by default in this process, and uses no other worker."""
        addresses = {x: at for x, at in self._addresses.items() if x == task or x in self._servers}
        return Master(Home(task, addresses, ConfigProto(allow_soft_placement=True), None), None)

    def _create(self, next_creator: Callable[..., Any], **kwargs: Any) -> Any:
        if replication.current.mode.strategy is not self._strategy:
            return next_creator(**kwargs)
        if not executing_eagerly_outside_functions():
            raise RuntimeError("ParameterServerStrategy needs eager mode, and not a tf.Graph.")
        beside = getattr(eager_context()._scopes.beside, "device", None)
        create = functools.partial(self._create_on, beside, next_creator)
        if self._partitioner is None or beside or kwargs["initial_value"] is None:
            return create(**kwargs)
        return sharded_variables.create(self._partitioner, create, **kwargs)

    def _create_on(
        self, device: str | None, next_creator: Callable[..., Any], **kwargs: Any
    ) -> Any:
        made = super()._create(next_creator, **kwargs)
        if isinstance(made, Variable) and device in (None, *self.parameter_devices):
            handle: Any = made.handle
            handle.device = device = device or next(self._turns)
            connection = self._connection(devices.task_of(device))
            handle.value = RemoteCell(handle.value, device, connection, self._master)
        return made

    def _connection(self, task: str) -> Any:
        if task not in self._connections:
            self._connections[task] = Link.to(task, self._addresses[task]).connection()
        return self._connections[task]


class ParameterServerStrategy(Strategy):
    """The program is the coordinator. Each worker and parameter server is a Server that joins."""

    def __init__(self, cluster_resolver: Any, variable_partitioner: Any = None) -> None:
        if not isinstance(cluster_resolver, ClusterResolver):
            raise ValueError(f"Expected a ClusterResolver, but got {cluster_resolver!r}.")
        cluster = ClusterSpec(cluster_resolver.cluster_spec())
        if not all(job in cluster.jobs and cluster.num_tasks(job) for job in ("worker", "ps")):
            raise ValueError(f"The cluster needs a 'worker' job and a 'ps' job, but is {cluster}.")
        super().__init__(_Extended(self, cluster, variable_partitioner))
        self.cluster_resolver = cluster_resolver
