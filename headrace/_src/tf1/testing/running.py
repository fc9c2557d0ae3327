"""`tf.test.main`, and what tests and benchmarks set up around themselves."""

from __future__ import annotations

import inspect
import os
import re
import socket
import statistics
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack
from typing import Any, Self
from unittest import mock as mock

from absl.testing import absltest

from headrace._src.core.namespaces import deferred
from headrace._src.formats.config import ConfigProto
from headrace._src.tf1 import flags

_BENCHMARK_FLAG = re.compile(r"--benchmark(?:s|_filter)=(.*)")


def main(argv: Any = None) -> None:
    """Runs the tests of `__main__`, or with `--benchmarks=PATTERN` its benchmarks."""
    for argument in argv or sys.argv:
        if found := _BENCHMARK_FLAG.fullmatch(argument):
            return flags.run(lambda _: _run_benchmarks(found[1]), argv)
    absltest.main(argv=argv)


def _run_benchmarks(pattern: str) -> None:
    for kind in _subclasses(Benchmark):
        for name in dir(kind):
            full_name = f"{kind.__module__}.{kind.__name__}.{name}"
            if name.startswith("benchmark") and (pattern == "all" or re.search(pattern, full_name)):
                getattr(kind(), name)()


def _subclasses(kind: Any) -> Iterator[type]:
    for subclass in kind.__subclasses__():
        yield subclass
        yield from _subclasses(subclass)


def benchmark_config() -> Any:
    """A ConfigProto for a benchmark's session."""
    return ConfigProto()


class Benchmark:
    """`main` runs the methods of subclasses whose names start with "benchmark"."""

    def __init__(self) -> None:
        pass

    def report_benchmark(
        self,
        iters: int | None = None,
        cpu_time: float | None = None,
        wall_time: float | None = None,
        throughput: float | None = None,
        extras: Any = None,
        name: str | None = None,
        metrics: Any = None,
    ) -> None:
        """Prints one line of results."""
        callers = (frame.function for frame in inspect.stack(0))
        name = name or next((x for x in callers if x.startswith("benchmark")), "unnamed")
        fields = {"iters": iters, "cpu_time": cpu_time, "wall_time": wall_time}
        fields |= {"throughput": throughput, "extras": extras, "metrics": metrics}
        given = " ".join(f"{key}={value}" for key, value in fields.items() if value is not None)
        print(f"Benchmark [{type(self).__name__}.{name}] {given}")

    def run_op_benchmark(
        self,
        sess: Any,
        op_or_tensor: Any,
        feed_dict: Any = None,
        burn_iters: int = 2,
        min_iters: int = 10,
        store_trace: bool = False,
        store_memory_usage: bool = True,
        name: str | None = None,
        extras: Any = None,
        mbs: float = 0,
    ) -> dict[str, Any]:
        """Reports, and returns, the median time of a step. Memory is not measured."""
        if store_trace:
            raise NotImplementedError("store_trace is not supported. Use `headrace profile`.")
        times = []
        for _ in range(burn_iters + min_iters):
            start = time.perf_counter()
            sess.run(op_or_tensor, feed_dict)
            times.append(time.perf_counter() - start)
        median = statistics.median(times[burn_iters:])
        results: dict[str, Any] = {"iters": min_iters, "wall_time": median, "name": name}
        results |= {"throughput": mbs / median, "extras": extras or {}}
        self.report_benchmark(**results)
        return results


class StubOutForTesting:
    """Replaces attributes, until it is cleaned up or its block ends."""

    def __init__(self) -> None:
        self._patches = ExitStack()

    def Set(self, parent: Any, child_name: str, new_child: Any) -> None:  # noqa: N802
        self._patches.enter_context(mock.patch.object(parent, child_name, new_child))

    def CleanUp(self) -> None:  # noqa: N802
        self._patches.close()

    SmartSet = Set
    UnsetAll = SmartUnsetAll = CleanUp

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.CleanUp()


def src_dir_path(relative_path: str) -> str:
    """Where Bazel puts one of TensorFlow's own test files."""
    return os.path.join(os.environ["TEST_SRCDIR"], "org_tensorflow/tensorflow", relative_path)


def create_local_cluster(
    num_workers: int,
    num_ps: int,
    protocol: str = "grpc",
    worker_config: Any = None,
    ps_config: Any = None,
) -> tuple[list[Any], list[Any]]:
    """The started servers of a cluster in this process: its workers, and its parameter servers."""
    with ExitStack() as held:  # Until all are chosen, so that they differ.
        listeners = [socket.create_server(("127.0.0.1", 0)) for _ in range(num_workers + num_ps)]
        addresses = [f"localhost:{held.enter_context(x).getsockname()[1]}" for x in listeners]
    jobs = {"worker": addresses[:num_workers], "ps": addresses[num_workers:]}
    cluster = {job: tasks for job, tasks in jobs.items() if tasks}
    server = deferred("distribute.server:Server")
    workers, parameter_servers = (
        [server(cluster, job, index, protocol, config) for index in range(len(jobs[job]))]
        for job, config in (("worker", worker_config), ("ps", ps_config))
    )
    return workers, parameter_servers
