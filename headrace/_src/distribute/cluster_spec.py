"""`tf.train.ClusterSpec`: the address of each task of each job."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from headrace._src.core import devices, text
from headrace._src.formats.config import ClusterDef


class ClusterSpec:
    """Made from a dict of jobs, each with a list of addresses or a dict of them by index."""

    def __init__(self, cluster: Any) -> None:
        if isinstance(cluster, ClusterSpec):
            cluster = cluster.as_dict()
        elif isinstance(cluster, ClusterDef):
            cluster = {job.name: dict(job.tasks) for job in cluster.job}
        if not isinstance(cluster, Mapping):
            kind = type(cluster).__name__
            raise TypeError(f"A cluster must be a dict of jobs or a ClusterDef, but is a {kind}.")
        self._jobs = {_text(job, "job's name"): _tasks(job, x) for job, x in cluster.items()}

    @property
    def jobs(self) -> list[str]:
        return list(self._jobs)

    def as_dict(self) -> dict[str, Any]:
        """A job with no gaps among its tasks has a list, and any other a dict."""
        return {
            job: list(tasks.values()) if tasks and max(tasks) < len(tasks) else dict(tasks)
            for job, tasks in self._jobs.items()
        }

    def as_cluster_def(self) -> Any:
        return ClusterDef(job=[{"name": job, "tasks": x} for job, x in sorted(self._jobs.items())])

    def num_tasks(self, job_name: str) -> int:
        return len(self._job(job_name))

    def task_indices(self, job_name: str) -> list[int]:
        return list(self._job(job_name))

    def task_address(self, job_name: str, task_index: int) -> str:
        if task_index not in self._job(job_name):
            indices = self.task_indices(job_name)
            raise ValueError(f"The job {job_name!r} has no task {task_index!r}, only {indices}.")
        return self._jobs[job_name][task_index]

    def job_tasks(self, job_name: str) -> list[str | None]:
        """The addresses by index, with None in the gaps."""
        tasks = self._job(job_name)
        return [tasks.get(index) for index in range(max(tasks, default=-1) + 1)]

    def _job(self, name: str) -> dict[int, str]:
        if name not in self._jobs:
            raise ValueError(f"The cluster has no job {name!r}, only {self.jobs}.")
        return self._jobs[name]

    def __bool__(self) -> bool:
        return bool(self._jobs)

    def __eq__(self, other: object) -> bool:
        return self._jobs == (other._jobs if isinstance(other, ClusterSpec) else other)

    def __repr__(self) -> str:
        return f"ClusterSpec({dict(sorted(self.as_dict().items()))})"


def addresses_of(cluster: ClusterSpec) -> dict[str, str]:
    """Each task's address by its name, in the order of jobs and indices."""
    return {
        devices.task_name(job, index): cluster.task_address(job, index)
        for job in sorted(cluster.jobs)
        for index in cluster.task_indices(job)
    }


def _text(value: Any, what: str) -> str:
    if not isinstance(value, (str, bytes)):
        raise TypeError(f"A {what} must be a string, but is {value!r}.")
    return text.as_text(value)


def _tasks(job: str, tasks: Any) -> dict[int, str]:
    if not isinstance(tasks, (list, tuple, Mapping)):
        raise TypeError(f"The tasks of {job!r} must be a list or a dict, but are {tasks!r}.")
    pairs = tasks.items() if isinstance(tasks, Mapping) else enumerate(tasks)
    return dict(sorted((int(n), _text(address, "task's address")) for n, address in pairs))
