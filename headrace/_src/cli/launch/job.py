"""Watching over a job's tasks: what is started again, when the job is over, and how it ended."""

from __future__ import annotations

import signal
import sys
import time
from collections.abc import Callable, Iterable, Mapping, Sequence

from headrace._src.cli.launch.cluster import Cluster
from headrace._src.cli.launch.machines import Line, MachineLostError, TaskName

_POLL_SECONDS = 0.05
_SETTLING_SECONDS = 60
"""A task that crashes sooner than this, twice in a row, will not get better."""
_KILLS = (-signal.SIGKILL, -signal.SIGTERM, -signal.SIGINT, -signal.SIGHUP)
"""The statuses that are not a task's own fault."""


class JobFailedError(Exception):
    def __init__(self, problem: str, status: int = 1) -> None:
        super().__init__(problem)
        self.exit_status = status if status > 0 else 128 - status


def say(message: str) -> None:
    print(f"headrace: {message}", file=sys.stderr, flush=True)


class Job:
    def __init__(self, tasks: Sequence[TaskName], max_restarts: int) -> None:
        """The first of `tasks` is the chief."""
        self._tasks, self._max_restarts, self._restarts = tasks, max_restarts, 0
        self._awaited = {task for task in tasks if task.job == tasks[0].job}
        self._has_servers = any(task.job == "ps" for task in tasks)
        self._width = max(len(str(task)) for task in tasks)
        self._started_at: dict[TaskName, float] = {}
        self._finished: set[TaskName] = set()
        self._crashed_early: set[TaskName] = set()
        self._new_servers: set[TaskName] = set()
        """Those that were started again, and that the chief may not have filled."""

    def run(self, new_cluster: Callable[[], Cluster]) -> None:
        """Returns when the job has ended well. A lost machine takes its tasks' addresses along."""
        while True:
            try:
                return self._run_on(new_cluster())
            except MachineLostError as error:
                self._count_restart(str(error).rstrip("."), "every task", 1)

    def _run_on(self, cluster: Cluster) -> None:
        try:
            self._start(cluster, self._tasks)
            while not self._awaited <= self._finished:
                time.sleep(_POLL_SECONDS)
                lines, ended = cluster.news()
                self._show(lines)
                self._finished.update(task for task, status in ended.items() if not status)
                deaths = {task: status for task, status in ended.items() if status}
                if deaths and not self._awaited <= self._finished:
                    self._recover(cluster, deaths)
                if self._tasks[0] in self._finished and not self._awaited <= self._finished:
                    self._have_servers_filled(cluster)
        finally:
            self._show(cluster.stop(self._tasks))

    def _start(self, cluster: Cluster, tasks: Iterable[TaskName]) -> None:
        for task in tasks:
            self._finished.discard(task)
            self._started_at[task] = time.monotonic()
            cluster.start(task)

    def _recover(self, cluster: Cluster, deaths: Mapping[TaskName, int]) -> None:
        # Those that fail along with one that was killed have most likely failed because of it.
        culprit = min(deaths, key=lambda task: deaths[task] not in _KILLS)
        status = deaths[culprit]
        what = f"{culprit} {_ending(status)}"
        self._judge(culprit, status, what)
        tasks = self._to_restart(deaths)
        self._count_restart(what, ", ".join(map(str, tasks)), status)
        self._show(cluster.stop(tasks))
        self._start(cluster, tasks)
        self._new_servers.update(task for task in tasks if task.job == "ps")

    def _have_servers_filled(self, cluster: Cluster) -> None:
        """A chief that was done with its session as a server died has finished none the wiser."""
        answers = {server: cluster.is_filled(server) for server in sorted(self._new_servers)}
        self._new_servers = {server for server, answer in answers.items() if answer is None}
        if empty := [server for server, answer in answers.items() if answer is False]:
            self._count_restart(f"{empty[0]} has lost its variables", str(self._tasks[0]), 1)
            self._start(cluster, self._tasks[:1])

    def _judge(self, task: TaskName, status: int, what: str) -> None:
        if status in _KILLS:
            self._crashed_early.clear()
        elif time.monotonic() - self._started_at[task] > _SETTLING_SECONDS:
            self._crashed_early.discard(task)
        elif task in self._crashed_early:
            problem = f"{what}. It has crashed early twice in a row, so the job stops."
            raise JobFailedError(problem, status)
        else:
            self._crashed_early.add(task)

    def _to_restart(self, dead: Iterable[TaskName]) -> list[TaskName]:
        """Workers without servers are in lockstep. A new server needs the chief to fill it."""
        if not self._has_servers:
            return list(self._tasks)
        chosen = set(dead)
        if any(task.job == "ps" for task in chosen):
            chosen |= self._finished & {self._tasks[0]}
        return [task for task in self._tasks if task in chosen]

    def _count_restart(self, what: str, whom: str, status: int) -> None:
        if self._restarts == self._max_restarts:
            problem = f"{what}. The job stops, since --max-restarts is {self._max_restarts}."
            raise JobFailedError(problem, status)
        self._restarts += 1
        say(f"{what}. Restarting {whom} ({self._restarts} of at most {self._max_restarts}).")

    def _show(self, lines: Iterable[Line]) -> None:
        """A task's text is passed on byte for byte."""
        for task, stream, text in lines:
            file = sys.stdout.buffer if stream == 1 else sys.stderr.buffer
            file.write(f"{task!s:{self._width}} | ".encode() + text + b"\n")
            file.flush()


def _ending(status: int) -> str:
    if status > 0:
        return f"exited with status {status}"
    names = {-known.value: known.name for known in signal.Signals}
    return f"was killed by {names.get(status, f'signal {-status}')}"
