"""`tf.test.main`, and what tests set up around themselves."""

from __future__ import annotations

import os
import re
import socket
import sys
from contextlib import ExitStack
from typing import Any, Self
from unittest import mock as mock

from absl.testing import absltest

from headrace._src.core.namespaces import deferred
from headrace._src.tf1 import flags
from headrace._src.tf1.testing import benchmarks

_BENCHMARK_FLAG = re.compile(r"--benchmark(?:s|_filter)=(.*)")


def main(argv: Any = None) -> None:
    """Runs the tests of `__main__`, or with `--benchmarks=PATTERN` its benchmarks."""
    for argument in argv or sys.argv:
        if found := _BENCHMARK_FLAG.fullmatch(argument):
            return flags.run(lambda _: benchmarks.run_matching(found[1]), argv)
    absltest.main(argv=argv)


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
