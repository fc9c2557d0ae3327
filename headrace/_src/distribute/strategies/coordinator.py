"""`ClusterCoordinator`: it gives each scheduled function to whichever worker is free."""

from __future__ import annotations

import atexit
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, NoReturn

from headrace._src.core import errors, nest
from headrace._src.data.datasets import Dataset
from headrace._src.distribute import rendezvous
from headrace._src.distribute.master import Master
from headrace._src.distribute.strategies.dispatching import Dispatcher, RemoteValue, WorkerLostError
from headrace._src.distribute.strategies.inputs import DistributedDataset
from headrace._src.distribute.strategies.parameter_server import ParameterServerStrategy
from headrace._src.frontend import replication
from headrace._src.frontend.concrete_function import ConcreteFunction
from headrace._src.frontend.function import Function
from headrace._src.frontend.function_calls import TracedGraph

_EXIT_SECONDS = 5


class PerWorkerValues:
    """As an argument of `schedule`, it stands for the value of the worker that is chosen."""

    def __init__(self, values: Sequence[Any]) -> None:
        self._values = tuple(values)

    def __next__(self) -> NoReturn:
        raise NotImplementedError("Pass this to `schedule`, and call next() in the function.")


class _PerWorkerDataset:
    def __init__(self, datasets: Sequence[Any]) -> None:
        self._datasets, self.element_spec = datasets, datasets[0].element_spec

    def __iter__(self) -> Any:
        return PerWorkerValues(list(map(iter, self._datasets)))


class _Call(NamedTuple):
    concrete: ConcreteFunction
    arguments: Any


def _for_worker(index: int, arguments: Any) -> Any:
    def own(value: Any) -> Any:
        if isinstance(value, RemoteValue):
            raise ValueError("A RemoteValue cannot be an argument. Fetch it first.")
        return value._values[index] if isinstance(value, PerWorkerValues) else value

    return nest.map_leaves(own, arguments)


class _Worker:
    """One worker's task, through whichever process is that task now."""

    def __init__(self, extended: Any, index: int) -> None:
        self._extended, self._index, self.name = extended, index, extended._workers[index]
        self._address = extended._addresses[self.name]
        self._master: Master | None = None
        self._runners: dict[TracedGraph, tuple[weakref.ref[ConcreteFunction], Any]] = {}

    def connect(self) -> bool:
        status = None if self._master else rendezvous.ask(self._address, rendezvous.WAKE)
        if status and status["actor"]:
            master = self._extended._master(self.name)
            try:
                master.connect(self.name)
            except (errors.OpError, ConnectionError):
                return False
            self._master, self._runners = master, {}
        return self._master is not None

    def run(self, call: _Call) -> Any:
        concrete = call.concrete
        tensors = concrete._tensors_of(*_for_worker(self._index, call.arguments))
        try:
            return concrete._pack(self._runner_of(concrete).run(tensors))
        except errors.UnavailableError as error:
            if f"{self.name} " not in error.message:
                raise
            master, self._master = self._master, None
            if master is not None:
                master.close()  # If the worker was only frozen, the servers refuse what it sends.
            raise WorkerLostError(self.name) from None

    def _runner_of(self, concrete: ConcreteFunction) -> Any:
        if concrete.graph not in self._runners:
            self._drop_unused_runners()
            runner = concrete._callee.runner(concrete._callee.results, self._master)
            self._runners[concrete.graph] = weakref.ref(concrete), runner
        return self._runners[concrete.graph][1]

    def _drop_unused_runners(self) -> None:
        assert self._master is not None
        for graph, (function, _) in list(self._runners.items()):
            if function() is None:
                del self._runners[graph]
                self._master.forget({op.graph for op in graph.nested_operations()})


class ClusterCoordinator:
    """A function runs at least once: if its worker dies, another starts it again."""

    def __init__(self, strategy: Any) -> None:
        if not isinstance(strategy, ParameterServerStrategy):
            raise ValueError(f"Expected a ParameterServerStrategy, but got {strategy!r}.")
        self.strategy = strategy
        extended: Any = strategy.extended
        extended._connection(extended._servers[0])  # Ray is joined here, where a fault is seen.
        self._count = len(extended._workers)
        self._dispatcher = Dispatcher([_Worker(extended, n) for n in range(self._count)])
        weakref.finalize(self, self._dispatcher.close, 0).atexit = False
        atexit.register(self._dispatcher.close, _EXIT_SECONDS)  # Before Ray shuts down.

    def schedule(
        self, fn: Any, args: Sequence[Any] | None = None, kwargs: Mapping[str, Any] | None = None
    ) -> RemoteValue:
        """Queues a call of a tf.function and returns at once, or raises an earlier call's error."""
        arguments = tuple(args or ()), dict(kwargs or {})
        given, keywords = _for_worker(0, arguments)
        if isinstance(fn, ConcreteFunction):
            fn._tensors_of(given, keywords)
            return self._dispatcher.add(_Call(fn, arguments))
        if not isinstance(function := getattr(fn, "__func__", fn), Function):
            raise TypeError(f"Only a tf.function can be scheduled, but got {fn!r}.")
        with replication.entered(replication.OUTSIDE), self.strategy.scope():
            concrete, _ = function._resolve(given, keywords)
        return self._dispatcher.add(_Call(concrete, arguments))

    def join(self) -> None:
        """Waits for all that has been scheduled, and raises the first error."""
        self._dispatcher.join()

    def done(self) -> bool:
        """Whether all that has been scheduled has run. It raises the first error."""
        return self._dispatcher.done()

    def fetch(self, val: Any) -> Any:
        """A nest, with the NumPy result of each RemoteValue in its place."""
        return nest.map_structure(lambda x: x.fetch() if isinstance(x, RemoteValue) else x, val)

    def create_per_worker_dataset(self, dataset_fn: Callable[[], Any] | Dataset) -> Any:
        """A dataset for each worker. Pass its iterator to `schedule`."""
        is_made = isinstance(dataset_fn, (Dataset, DistributedDataset))
        make: Any = getattr(dataset_fn, "python_function", dataset_fn)
        datasets = [dataset_fn if is_made else make() for _ in range(self._count)]
        if not isinstance(datasets[0], (Dataset, DistributedDataset)):
            raise TypeError(f"dataset_fn must return a dataset, but returns {datasets[0]!r:.60}.")
        return _PerWorkerDataset(datasets)
