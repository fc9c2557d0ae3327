"""Sessions: running parts of a graph, and keeping its variables between runs."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from functools import partial
from typing import Any, Self

from headrace._src.core import (
    activity,
    confinement,
    devices,
    dtypes,
    errors,
    locks,
    nest,
    text,
    tracebacks,
    waiting,
)
from headrace._src.core.namespaces import deferred
from headrace._src.frontend.fetches import Feed, Fetches, flatten_feeds, is_compound
from headrace._src.frontend.hardware import SessionDevice, gpus_for
from headrace._src.frontend.idle_runners import IdleRunnerWatch
from headrace._src.graph import defaults
from headrace._src.graph.cells import Cell
from headrace._src.graph.default_graph import get_default_graph
from headrace._src.graph.graph import Graph
from headrace._src.graph.operand import unwrapped
from headrace._src.graph.operation import Operation
from headrace._src.runtime.plan import Executor

_KEPT_CALLS = 512
"""A program that makes a new op for every run would otherwise keep a plan for each."""


class _Call:
    """One flat list of fetches and one of feed keys, planned."""

    def __init__(
        self, graph: Graph, executor: Executor, fetches: Sequence[Any], keys: Sequence[Any]
    ) -> None:
        self._fetches = Fetches(graph, fetches)
        self._feeds = [Feed(graph, key) for key in keys]
        fed = self.fed = [feed.tensor for feed in self._feeds]
        self.fetched = [*self._fetches.tensors, *self._fetches.targets]
        self.plan = executor.plan(fed, list(self._fetches.tensors), self._fetches.targets)
        self.placed = executor.placed
        self.run_plan: Callable[..., list[Any]] = self.plan.run
        self._texts = [n for n, tensor in enumerate(fed) if tensor.dtype is dtypes.string]

    def run(self, values: Any, deadline: float | None) -> list[Any]:
        try:
            arrays = list(map(Feed.array, self._feeds, values))
            if not self._texts:
                return self._fetches.results(self.run_plan(arrays, deadline))
            with confinement.granting(arrays[n][()] for n in self._texts if not arrays[n].ndim):
                return self._fetches.results(self.run_plan(arrays, deadline))
        except MemoryError as error:  # Outside any op: in copying a feed or a result, say.
            raise errors.ResourceExhaustedError(None, None, f"Out of memory. {error}") from None
        except errors.OpError as error:
            tracebacks.hide_library_frames(error)
            raise


def _check_arguments(target: Any, graph: Any, config: Any) -> None:
    if not isinstance(target, (str, bytes, type(None))):
        advice = " Pass it as `graph=`." if isinstance(target, Graph) else ""
        raise TypeError(f"target must be a string, but is a {type(target).__name__}.{advice}")
    if graph is not None and not isinstance(graph, Graph):
        raise TypeError(f"graph must be a tf.Graph, but is a {type(graph).__name__}.")
    if config is not None and not hasattr(config, "allow_soft_placement"):
        raise TypeError(f"config must be a tf.ConfigProto, but is a {type(config).__name__}.")
    if (threads := getattr(config, "intra_op_parallelism_threads", 0)) < 0:
        raise ValueError(f"intra_op_parallelism_threads must not be negative, but is {threads}.")


def _with_cpus(config: Any, count: int) -> Any:
    made = deferred("formats.config:ConfigProto")(device_count={"CPU": count})
    made.MergeFromString(b"" if config is None else config.SerializeToString())
    return made


def _executor_for(target: Any, config: Any) -> Any:
    address = "" if target in (None, "local", b"local") else text.as_text(target)
    has_count = address or "CPU" in getattr(config, "device_count", {})
    if len(devices.local.cpu_names) > 1 and not has_count:
        config = _with_cpus(config, len(devices.local.cpu_names))
    if address or getattr(config, "device_count", {}).get("CPU", 1) > 1:
        return deferred("distribute.master:Master")(address, config)
    return Executor(
        threads=getattr(config, "intra_op_parallelism_threads", 0),
        soft_placement=getattr(config, "allow_soft_placement", False),
        log_placement=getattr(config, "log_device_placement", False),
        gpus=gpus_for(config),
    )


class Session:
    """Runs ops of one graph. Several threads may run it at once."""

    def __init__(self, target: str = "", graph: Graph | None = None, config: Any = None) -> None:
        self._executor: Executor | None = None
        self._calls: dict[Any, _Call] = {}
        self._lock = locks.new_lock()
        _check_arguments(target, graph, config)
        self.graph = graph or get_default_graph()
        self.sess_str = target
        self._timeout_ms = getattr(config, "operation_timeout_in_ms", 0)
        self._executor = _executor_for(target, config)
        self._devices = self._executor.devices

    @staticmethod
    def reset(target: Any, containers: Any = None, config: Any = None) -> None:
        """Closes every session of a cluster, and clears its variables and queues."""
        deferred("distribute.master:reset")(text.as_text(target), containers, config)

    def run(
        self, fetches: Any, feed_dict: Any = None, options: Any = None, run_metadata: Any = None
    ) -> Any:
        """Computes `fetches`: a tensor, an op, a name, or lists, tuples and dicts of those.

        The result has the same structure, with arrays for tensors and None for ops. `feed_dict`
        replaces the value of any tensor. Only the ops that are needed run.
        """
        feeds = feed_dict or {}
        is_plain = options is run_metadata is None and not (self._timeout_ms or activity.listeners)
        if is_plain:  # A small step takes less time than walking a structure does.
            is_list = type(fetches) is list
            if call := self._cached_call(fetches if is_list else (fetches,), feeds):
                results = call.run(feeds.values(), None)
                return results if is_list else results[0]
        with tracebacks.hiding:
            return self._run(fetches, feeds, options, run_metadata, is_plain)

    def _run(
        self, fetches: Any, feeds: Any, options: Any, run_metadata: Any, is_plain: bool
    ) -> Any:
        flat = nest.leaves(fetches)
        call = self._cached_call(flat, feeds)
        if call is None:
            if not isinstance(feeds, Mapping):
                raise TypeError(f"feed_dict must be a dict, but is a {type(feeds).__name__}.")
            if any(map(is_compound, feeds)):
                return self.run(fetches, flatten_feeds(feeds), options, run_metadata)
            if any(unwrapped(x) is not x for x in flat):
                return self.run(nest.map_leaves(unwrapped, fetches), feeds, options, run_metadata)
            call = self._new_call(flat, feeds)
        if is_plain:
            results = call.run(feeds.values(), None)
        else:
            results = self._run_watched(call, feeds.values(), options, run_metadata)
        remaining = iter(results)
        return nest.map_leaves(lambda _: next(remaining), fetches)

    def _run_watched(self, call: _Call, values: Any, options: Any, run_metadata: Any) -> list[Any]:
        deadline = self._deadline(options)

        def run() -> list[Any]:
            with activity.call(activity.Kind.STEP, "Session.run"):
                return call.run(values, deadline)

        if run_metadata is None:
            return run()
        describe = deferred("profiling.run_metadata:run_and_describe")
        step = self.graph, call.fed, call.fetched, call.placed
        return describe(run, *step, options, run_metadata)

    def _cached_call(self, fetches: Sequence[Any], feeds: Any) -> _Call | None:
        try:
            return self._calls.get((*fetches, None, *feeds))
        except TypeError:  # Something unhashable, which planning will refuse in better words.
            return None

    def _new_call(self, fetches: list[Any], feeds: Any) -> _Call:
        if self._executor is None:
            raise RuntimeError("Attempted to use a closed Session.")
        if not self.graph.version:
            raise RuntimeError("The Session graph is empty. Add ops to it before calling run().")
        call = _Call(self.graph, self._executor, fetches, list(feeds))
        if (watch := IdleRunnerWatch(self, call.plan)).runners:
            call.run_plan = partial(waiting.call_limited, call.plan.run, on_stall=watch.on_stall)
        with self._lock:
            if len(self._calls) >= _KEPT_CALLS:
                del self._calls[next(iter(self._calls))]
            return self._calls.setdefault((*fetches, None, *feeds), call)

    def _cell(self, variable: Operation) -> Cell | None:
        """Where a variable is kept, for a checkpoint to be read into, if that is this process."""
        if self._executor is None:
            raise RuntimeError("Attempted to use a closed Session.")
        return self._executor.cell(variable)

    def _holding(self, save: Any, filename: Any) -> AbstractContextManager[None]:
        """A block in which what `save` reads from a cluster is a cut between its updates."""
        call = self._cached_call([save], [filename]) or self._new_call([save], [filename])
        assert self._executor is not None
        return self._executor.holding(call.plan)

    def _deadline(self, options: Any) -> float | None:
        if options is not None and not hasattr(options, "trace_level"):
            raise TypeError(f"options must be a tf.RunOptions, but is a {type(options).__name__}.")
        timeout_ms = getattr(options, "timeout_in_ms", 0) or self._timeout_ms
        return time.monotonic() + timeout_ms / 1000 if timeout_ms > 0 else None

    def make_callable(
        self, fetches: Any, feed_list: Any = None, accept_options: bool = False
    ) -> Callable[..., Any]:
        """A function that runs `fetches`, and takes one argument for each of `feed_list`."""
        if not isinstance(feed_list, (list, tuple, type(None))):
            raise TypeError(f"feed_list must be a list, but is a {type(feed_list).__name__}.")
        keys = list(feed_list or ())
        Fetches(self.graph, nest.leaves(fetches))  # A bad fetch is refused now, not at the call.

        def call(*values: Any, **run_arguments: Any) -> Any:
            if len(values) != len(keys):
                raise TypeError(f"Expected {len(keys)} values to feed, but got {len(values)}.")
            if run_arguments and not accept_options:
                raise TypeError("Pass accept_options=True to make_callable to use options.")
            return self.run(fetches, dict(zip(keys, values, strict=True)), **run_arguments)

        return call

    def partial_run_setup(self, fetches: Any, feeds: Any = None) -> Any:
        """A handle for `partial_run`, which may fetch and feed each of these once."""
        return deferred("frontend.partial_runs:PartialRun")(self.graph, fetches, feeds)

    def partial_run(self, handle: Any, fetches: Any, feed_dict: Any = None) -> Any:
        """Continues a step. What it has computed so far is not computed again."""
        return handle.run(self.run, fetches, feed_dict or {})

    @property
    def _closed(self) -> bool:
        return self._executor is None

    @property
    def graph_def(self) -> Any:
        return self.graph.as_graph_def()

    def list_devices(self) -> list[SessionDevice]:
        """The devices that this session runs on."""
        return [SessionDevice(x, devices.type_of(x) or "") for x in self._devices.every(ask=True)]

    def as_default(self) -> AbstractContextManager[Self]:
        """Makes `eval` and `run` use this session. Leaving the block does not close it."""
        return defaults.sessions.pushed(self)

    def close(self) -> None:
        """Frees the variables and the compiled code, and cancels the runs that wait or loop."""
        if executor := self._executor:
            executor.close()
        self._executor = None
        self._calls = {}

    def __enter__(self) -> Self:
        defaults.graphs.items.append(self.graph)
        defaults.sessions.items.append(self)
        return self

    def __exit__(self, *exception: object) -> None:
        defaults.sessions.remove(self)
        defaults.graphs.remove(self.graph)
        self.close()


class InteractiveSession(Session):
    """A session that is the default from when it is made until it is closed."""

    def __init__(self, target: str = "", graph: Graph | None = None, config: Any = None) -> None:
        super().__init__(target, graph, config)
        self._sets_graph = graph is not None
        defaults.sessions.items.append(self)
        if self._sets_graph:
            defaults.graphs.items.append(graph)

    def close(self) -> None:
        if self._executor is not None:
            defaults.sessions.remove(self)
            if self._sets_graph:
                defaults.graphs.remove(self.graph)
        super().close()
