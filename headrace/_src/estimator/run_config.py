"""An Estimator's settings, and its task's place in the cluster that TF_CONFIG describes."""

from __future__ import annotations

import copy
import inspect
import json
import os
from typing import Any, Self

from headrace._src.distribute.cluster_spec import ClusterSpec
from headrace._src.formats import files
from headrace._src.formats.config import ConfigProto

UNSET: Any = object()
_CHIEFS = ("chief", "master")
_NOT_NEGATIVE = (
    "save_summary_steps",
    "save_checkpoints_steps",
    "save_checkpoints_secs",
    "keep_checkpoint_max",
)


class RunConfig:
    """Checkpoints are saved every 600 seconds, unless a period is given. None switches them off."""

    def __init__(
        self,
        model_dir: Any = None,
        tf_random_seed: int | None = None,
        save_summary_steps: int | None = 100,
        save_checkpoints_steps: int | None = UNSET,
        save_checkpoints_secs: float | None = UNSET,
        session_config: Any = None,
        keep_checkpoint_max: int | None = 5,
        keep_checkpoint_every_n_hours: float = 10000,
        log_step_count_steps: int | None = 100,
        train_distribute: Any = None,
        device_fn: Any = None,
        protocol: str | None = None,
        eval_distribute: Any = None,
        experimental_distribute: Any = None,
        experimental_max_worker_delay_secs: float | None = None,
        session_creation_timeout_secs: float = 7200,
        checkpoint_save_graph_def: bool = True,
    ) -> None:
        environment = _tf_config()
        if save_checkpoints_secs is UNSET:
            save_checkpoints_secs = 600 if save_checkpoints_steps is UNSET else None
        if save_checkpoints_steps is UNSET:
            save_checkpoints_steps = None
        self.model_dir = agreed_model_dir(model_dir, environment.get("model_dir"), "TF_CONFIG")
        self.tf_random_seed = tf_random_seed
        self.save_summary_steps = save_summary_steps
        self.save_checkpoints_steps = save_checkpoints_steps
        self.save_checkpoints_secs = save_checkpoints_secs
        self.session_config = session_config
        self.keep_checkpoint_max = keep_checkpoint_max
        self.keep_checkpoint_every_n_hours = keep_checkpoint_every_n_hours
        self.log_step_count_steps = log_step_count_steps
        self.train_distribute, self.eval_distribute = train_distribute, eval_distribute
        self.experimental_distribute = experimental_distribute
        self.device_fn = device_fn
        self.protocol = protocol
        self.experimental_max_worker_delay_secs = experimental_max_worker_delay_secs
        self.session_creation_timeout_secs = session_creation_timeout_secs
        self.checkpoint_save_graph_def = checkpoint_save_graph_def
        self.service = environment.get("service")
        self._take_place(environment)
        self._check()

    def _take_place(self, environment: dict[str, Any]) -> None:
        cluster, task = ClusterSpec(environment.get("cluster", {})), environment.get("task", {})
        self.task_type, self.task_id = task.get("type", "worker"), int(task.get("index", 0))
        self.master = environment.get("session_master", "")
        self.evaluation_master = environment.get("eval_session_master", "")
        self.cluster_spec, self.is_chief = ClusterSpec({}), True
        self.num_ps_replicas, self.num_worker_replicas = 0, 1
        self.global_id_in_cluster: int | None = 0
        if not cluster.jobs:
            if (self.task_type, self.task_id) != ("worker", 0):
                raise ValueError(f"TF_CONFIG has no cluster, so its task cannot be {task!s:.200}.")
        elif self.task_type == "evaluator":
            self.is_chief, self.num_worker_replicas, self.global_id_in_cluster = False, 0, None
        else:
            self._join(cluster, task)

    def _join(self, cluster: ClusterSpec, task: dict[str, Any]) -> None:
        sizes = {job: cluster.num_tasks(job) for job in cluster.jobs}
        if sum(sizes.get(job, 0) for job in _CHIEFS) != 1:
            raise ValueError("The cluster in TF_CONFIG must have exactly one chief (or master).")
        if not {"type", "index"} <= task.keys() or self.task_id not in range(
            sizes.get(self.task_type, 0)
        ):
            problem = f"The task {task!s:.200} of TF_CONFIG is not in its cluster, {sizes!s:.200}."
            raise ValueError(problem)
        order = sorted(sizes, key=lambda job: (job not in _CHIEFS, job == "ps", job))
        earlier = order[: order.index(self.task_type)]
        self.global_id_in_cluster = sum(sizes[job] for job in earlier) + self.task_id
        self.cluster_spec, self.is_chief = cluster, self.task_type in _CHIEFS
        self.master = self.master or f"grpc://{cluster.task_address(self.task_type, self.task_id)}"
        self.num_ps_replicas = sizes.get("ps", 0)
        self.num_worker_replicas = 1 + sizes.get("worker", 0)

    def _check(self) -> None:
        for name in _NOT_NEGATIVE:
            if (value := getattr(self, name)) is not None and value < 0:
                raise ValueError(f"{name} must not be negative, but is {value}.")
        if self.save_checkpoints_steps is not None and self.save_checkpoints_secs is not None:
            raise ValueError("Give save_checkpoints_steps or save_checkpoints_secs, but not both.")
        if not isinstance(self.session_config, (ConfigProto, type(None))):
            raise ValueError(f"session_config must be a ConfigProto, not {self.session_config!r}.")
        strategies = self.train_distribute, self.eval_distribute
        # One replica computes just what no strategy would.
        if self.experimental_distribute or any(
            x is not None and x.num_replicas_in_sync != 1 for x in strategies
        ):
            raise NotImplementedError(
                "headrace's Estimator does not run a tf.distribute strategy of several replicas. "
                "It trains on a cluster through parameter servers, named in TF_CONFIG."
            )

    def replace(self, **kwargs: Any) -> Self:
        """A copy with other values for some of the constructor's arguments."""
        settings = (inspect.signature(kind).parameters for kind in (RunConfig, type(self)))
        if unknown := kwargs.keys() - (vars(self).keys() & set().union(*settings)):
            raise ValueError(f"A RunConfig cannot replace {sorted(unknown)}.")
        changed = copy.copy(self)
        if any(kwargs.get(f"save_checkpoints_{unit}") is not None for unit in ("steps", "secs")):
            changed.save_checkpoints_steps = changed.save_checkpoints_secs = None
        vars(changed).update(kwargs)
        changed.model_dir = changed.model_dir and files.as_path(changed.model_dir)
        changed._check()
        return changed


def _tf_config() -> dict[str, Any]:
    try:
        return dict(json.loads(os.environ.get("TF_CONFIG") or "{}"))
    except (RecursionError, ValueError, TypeError) as error:
        raise ValueError(f"TF_CONFIG is not a JSON object: {error}") from None


def agreed_model_dir(given: Any, other: Any, source: str) -> Any:
    """The folder that either names, or None."""
    folders = {files.as_path(folder) for folder in (given, other) if folder is not None}
    if len(folders) > 1:
        raise ValueError(f"model_dir is {given!r}, but {source} says {other!r}.")
    if "" in folders:
        raise ValueError("model_dir must not be empty.")
    return folders.pop() if folders else None
