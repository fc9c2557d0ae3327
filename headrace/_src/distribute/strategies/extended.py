"""`strategy.extended`: what optimizers and libraries build on."""

from __future__ import annotations

import contextlib
import functools
import weakref
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from headrace._src.core import devices, nest
from headrace._src.distribute.strategies import variables
from headrace._src.distribute.strategies.contexts import ReplicaContext, between_replicas
from headrace._src.distribute.strategies.replicas import Replicas
from headrace._src.distribute.strategies.turns import Turns
from headrace._src.distribute.strategies.values import PerReplica, mirrored, regroup, select
from headrace._src.frontend import autograph, replication, variable_creation
from headrace._src.frontend.function import Function, inside_function
from headrace._src.frontend.variables import Variable
from headrace._src.graph.building import graph_of
from headrace._src.graph.default_graph import eager_context
from headrace._src.graph.operation import Operation
from headrace._src.ops import grouping

Callback = Callable[..., Any]


class StrategyExtended:
    """The lower-level methods of a strategy."""

    experimental_require_static_shapes = False

    def __init__(self, container_strategy: Any) -> None:
        self._strategy = container_strategy
        self._replicas = Replicas((devices.LOCAL_CPU,))
        self._mirrors = False
        """Whether its variables are distributed ones."""
        self._has_servers = False
        """Whether parameter servers keep its variables."""
        self._steps: weakref.WeakKeyDictionary[Function, Function] = weakref.WeakKeyDictionary()

    @property
    def worker_devices(self) -> tuple[str, ...]:
        return self._replicas.devices

    @property
    def parameter_devices(self) -> tuple[str, ...]:
        return self._replicas.devices

    def _in_multi_worker_mode(self) -> bool:
        return self._replicas.workers is not None

    # Scopes

    @contextlib.contextmanager
    def _scope(self) -> Iterator[None]:
        self._require_between_replicas("scope")
        with contextlib.ExitStack() as stack:
            if replication.current.mode.strategy is None:
                stack.enter_context(variable_creation.variable_creator_scope(self._create))
                stack.enter_context(between_replicas(self._strategy))
            yield

    def _require_between_replicas(self, method: str) -> None:
        mode = replication.current.mode
        if mode.strategy not in (None, self._strategy):
            raise RuntimeError(f"Cannot call {method} in the scope of another strategy.")
        if mode.replica is not None:
            raise RuntimeError(f"Cannot call {method} inside strategy.run, except by merge_call.")

    def _create(self, next_creator: Callback, **kwargs: Any) -> Any:
        if self._mirrors and replication.current.mode.strategy is self._strategy:
            return variables.create(self._strategy, next_creator, **kwargs)
        if isinstance(made := next_creator(**kwargs), Variable):
            made._distribute_strategy = replication.current.mode.strategy
        return made

    def colocate_vars_with(self, colocate_with_variable: Any) -> Any:
        """A scope for variables that are to be kept where another is."""
        if not isinstance(colocate_with_variable, Variable):
            raise ValueError(f"Expected a variable, but got {colocate_with_variable!r}.")
        return eager_context().colocate_with(colocate_with_variable)

    def variable_created_in_scope(self, v: Any) -> bool:
        return v._distribute_strategy is self._strategy

    def value_container(self, value: Any) -> Any:
        """The distributed variable that `value` is a copy of, or else `value`."""
        owner = value.handle.owner if isinstance(value, Variable) else None
        container = owner() if owner else None
        return container if isinstance(container, variables.DistributedVariable) else value

    # Running

    def call_for_each_replica(
        self, fn: Callback, args: Sequence[Any] = (), kwargs: Mapping[str, Any] | None = None
    ) -> Any:
        """As `strategy.run`."""
        return self._run(fn, args, kwargs or {})

    def _run(self, fn: Callback, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        with self._scope():
            traced = getattr(fn, "__func__", fn)
            if not isinstance(traced, Function) or not (
                self._has_servers or self._replicas.count > 1
            ):
                return self._in_each_replica(autograph.converted(fn), args, kwargs)
            # Replicas can meet, and a step can be cut among tasks, only within one graph.
            if not inside_function():
                return self._step_for(traced)(*args, **kwargs)
            return self._inline(weakref.ref(traced), *args, **kwargs)

    def _step_for(self, traced: Function) -> Function:
        if traced not in self._steps:
            step = functools.partial(self._inline, weakref.ref(traced))
            step.__name__ = traced._name  # type: ignore[attr-defined]
            self._steps[traced] = Function(step, traced._options._replace(input_signature=None))
        return self._steps[traced]

    def _inline(self, reference: Any, /, *args: Any, **kwargs: Any) -> Any:
        traced = reference()
        with autograph.converting(traced._options.features):
            return self._in_each_replica(autograph.converted(traced.python_function), args, kwargs)

    def _in_each_replica(self, fn: Callback, args: Sequence[Any], kwargs: Any) -> Any:
        for value in nest.flatten((tuple(args), dict(kwargs))):
            if isinstance(value, PerReplica):
                self._replicas.parts_of(value)
        made: dict[Any, list[Any]] = defaultdict(list)

        def work(turns: Turns, index: int) -> Any:
            context = ReplicaContext(self._strategy, self._replicas.ids[index])
            device = self._replicas.devices[index]
            on_gpu = (
                graph_of().device(device) if _is_usable_gpu(device) else contextlib.nullcontext()
            )
            with context._entered(turns), _sharing_variables(made, index), on_gpu:
                return fn(*select(index, tuple(args)), **select(index, dict(kwargs)))

        return Turns(self._replicas.local_count, work).run()

    # Between the replicas

    def reduce_to(self, reduce_op: Any, value: Any, destinations: Any, options: Any = None) -> Any:
        """The replicas' values combined, as a value that every replica has."""
        return self.batch_reduce_to(reduce_op, [(value, destinations)], options)[0]

    def batch_reduce_to(
        self, reduce_op: Any, value_destination_pairs: Iterable[Any], options: Any = None
    ) -> list[Any]:
        """`reduce_to` for each pair, in one exchange."""
        self._require_between_replicas("reduce_to")
        values = [value for value, _ in value_destination_pairs]
        totals = self._replicas.with_options(options).reduce(reduce_op, values)
        return [mirrored(total, self._replicas.local_count) for total in totals]

    def update(
        self,
        var: Any,
        fn: Callback,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
        group: bool = True,
    ) -> Any:
        """Calls `fn(copy, ...)` for each copy of a variable.

        A mirrored one has just one copy, which takes the first replica's part of each argument.
        """
        given = tuple(args), dict(kwargs or {})
        if (replica := replication.current.mode.replica) is not None:
            return replica.merge_call(lambda _, a, k: self.update(var, fn, a, k, group), given)
        copies = var.values if isinstance(var, variables.SyncOnReadVariable) else [var]
        with self._scope():
            results = [
                autograph.converted(fn)(each, *select(n, given[0]), **select(n, given[1]))
                for n, each in enumerate(copies)
            ]
        if not group:
            return nest.map_structure(lambda *each: each, *results)
        if len(results) > 1 and all(isinstance(x, Operation) for x in results):
            return grouping.group(results)
        return regroup(results)


def _sharing_variables(made: dict[Any, list[Any]], index: int) -> Any:
    """A later replica that makes a variable gets the one that the first made under that name."""
    taken: Counter[Any] = Counter()

    def create(next_creator: Callback, **kwargs: Any) -> Any:
        name = kwargs.get("name")
        if replication.current.mode.replica is None:
            return next_creator(**kwargs)
        if not index:
            made[name].append(next_creator(**kwargs))
        elif taken[name] == len(made[name]):
            raise RuntimeError(f"Replica {index} makes a variable {name!r} that the first did not.")
        taken[name] += 1
        return made[name][taken[name] - 1]

    return variable_creation.variable_creator_scope(create)


def _is_usable_gpu(device: str) -> bool:
    return devices.type_of(device) == "GPU" and bool(devices.local.gpus)
