"""A monitored session with the usual hooks for its task's role."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from headrace._src.training.checkpoint_hook import CheckpointSaverHook
from headrace._src.training.cuts import with_cuts
from headrace._src.training.hooks import SessionRunHook
from headrace._src.training.monitored_sessions import MonitoredSession
from headrace._src.training.reporting_hooks import StepCounterHook, SummarySaverHook
from headrace._src.training.scaffold import Scaffold
from headrace._src.training.session_creators import ChiefSessionCreator, WorkerSessionCreator

USE_DEFAULT: Any = object()


def MonitoredTrainingSession(  # noqa: N802
    master: str = "",
    is_chief: bool = True,
    checkpoint_dir: Any = None,
    scaffold: Scaffold | None = None,
    hooks: Iterable[SessionRunHook] | None = None,
    chief_only_hooks: Iterable[SessionRunHook] | None = None,
    save_checkpoint_secs: float | None = USE_DEFAULT,
    save_summaries_steps: int | None = USE_DEFAULT,
    save_summaries_secs: float | None = USE_DEFAULT,
    config: Any = None,
    stop_grace_period_secs: float = 120,
    log_step_count_steps: int | None = 100,
    max_wait_secs: float = 7200,
    save_checkpoint_steps: int | None = USE_DEFAULT,
    summary_dir: Any = None,
    save_graph_def: bool = True,
) -> MonitoredSession:
    """The chief restores or initialises the model, and the other workers wait for that.

    Given a folder, the chief saves a checkpoint every 600 seconds and summaries every 100 steps,
    unless it is given other periods. None switches either off.
    """
    scaffold, hooks = scaffold or Scaffold(), list(hooks or ())
    if not is_chief:
        waiter = WorkerSessionCreator(scaffold, master, config, max_wait_secs)
        return MonitoredSession(waiter, with_cuts(hooks, False, None), stop_grace_period_secs)
    own = list(chief_only_hooks or ())
    if folder := summary_dir or checkpoint_dir:
        if log_step_count_steps and log_step_count_steps > 0:
            own.append(StepCounterHook(log_step_count_steps, output_dir=folder))
        if any(period := _period(save_summaries_steps, save_summaries_secs, 100)):
            own.append(SummarySaverHook(*period, output_dir=folder, scaffold=scaffold))
    if checkpoint_dir and any(period := _period(save_checkpoint_secs, save_checkpoint_steps, 600)):
        options: dict[str, Any] = {"scaffold": scaffold, "save_graph_def": save_graph_def}
        own.append(CheckpointSaverHook(checkpoint_dir, *period, **options))
    creator = ChiefSessionCreator(scaffold, master, config, checkpoint_dir)
    every = with_cuts([*own, *hooks], True, checkpoint_dir)
    return MonitoredSession(creator, every, stop_grace_period_secs)


def _period(usual: Any, other: Any, default: int) -> tuple[Any, Any]:
    """A period in its usual unit and in the other, with None for one that does not apply."""
    if usual is USE_DEFAULT and other is USE_DEFAULT:
        return default, None
    usual, other = (x if x is not USE_DEFAULT and x and x > 0 else None for x in (usual, other))
    return usual, other
