"""From the options of `headrace launch` to its exit status."""

from __future__ import annotations

import argparse
import contextlib
import os
import signal
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

from headrace._src.cli.launch.cluster import Cluster
from headrace._src.cli.launch.job import Job, JobFailedError, say
from headrace._src.cli.launch.machines import Machine, TaskName
from headrace._src.core import errors, namespaces
from headrace._src.distribute import ray_cluster


def launch(options: argparse.Namespace, program_arguments: list[str]) -> int:
    sizes = {"chief": int(options.chief), "worker": options.workers, "ps": options.ps}
    tasks = [TaskName(job, number) for job, size in sizes.items() for number in range(size)]
    flags = {"--v1": options.v1, "--v2": options.v1 is False, "-m": options.module}
    arguments = [*filter(flags.get, flags), options.program, *program_arguments]
    try:
        with _machines_for(len(tasks)) as machines:
            Job(tasks, options.max_restarts).run(lambda: Cluster(tasks, machines(), arguments))
    except JobFailedError as error:
        say(str(error))
        return error.exit_status
    except errors.OpError as error:
        say(error.message)
        return 1
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # Python flushes once more as it exits.
        return 128 + signal.SIGPIPE
    return 0


@contextlib.contextmanager
def _machines_for(task_count: int) -> Iterator[Callable[[], list[Machine]]]:
    """What gives the machines that are there now."""
    _stop_on_signals()
    if (given := ray_cluster.current()) is not None:
        ray_cluster.join(given)
        ray_cluster.end_with_node("The launcher")
        _stop_on_signals()  # Ray has put a handler of its own in place.
        yield lambda: namespaces.deferred("cli.launch.nodes:machines")(task_count)
    elif task_count == 1:
        yield lambda: [Machine(ray_cluster.LOOPBACK, {})]
    else:
        with ray_cluster.kept_head() as variables:
            yield lambda: [Machine(ray_cluster.LOOPBACK, variables)]


def _stop_on_signals() -> None:
    def stop(number: int, frame: Any) -> NoReturn:
        raise JobFailedError(f"Stopped by {signal.Signals(number).name}.", -number)

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) is not signal.SIG_IGN:  # As under nohup.
            signal.signal(number, stop)
