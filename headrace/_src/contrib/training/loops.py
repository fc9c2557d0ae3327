"""Loops that train, or that evaluate checkpoints, until a hook stops them."""

from __future__ import annotations

import itertools
from typing import Any

from headrace._src.core import dtypes
from headrace._src.frontend.logs import get_logger
from headrace._src.graph.scopes import GraphKeys, get_collection
from headrace._src.library import initializers
from headrace._src.library.global_step import get_or_create_global_step
from headrace._src.library.shared_variables import get_local_variable
from headrace._src.saving.checkpoints.latest import checkpoints_iterator
from headrace._src.summary.file_writer import FileWriterCache
from headrace._src.summary.v1 import merge_all
from headrace._src.training.hooks import SessionRunHook
from headrace._src.training.monitored_sessions import MonitoredSession
from headrace._src.training.session_creators import ChiefSessionCreator
from headrace._src.training.steering_hooks import FinalOpsHook
from headrace._src.training.training_session import MonitoredTrainingSession


def train(
    train_op: Any,
    logdir: Any,
    master: str = "",
    is_chief: bool = True,
    scaffold: Any = None,
    hooks: Any = None,
    chief_only_hooks: Any = None,
    save_checkpoint_secs: float | None = 600,
    save_summaries_steps: int | None = 100,
    config: Any = None,
    max_wait_secs: float = 7200,
    run_metadata: Any = None,
) -> Any:
    """Runs `train_op` in a MonitoredTrainingSession, and gives its last value."""
    periods = save_checkpoint_secs, save_summaries_steps
    if logdir is None and is_chief and any(periods):
        raise ValueError("With no logdir, save_checkpoint_secs and save_summaries_steps are None.")
    given, loss = (master, is_chief, logdir, scaffold, hooks, chief_only_hooks, *periods), None
    with MonitoredTrainingSession(*given, config=config, max_wait_secs=max_wait_secs) as session:
        while not session.should_stop():
            loss = session.run(train_op, run_metadata=run_metadata)
    return loss


def get_or_create_eval_step() -> Any:
    """The local variable that counts the steps of an evaluation."""
    if found := get_collection(GraphKeys.EVAL_STEP):
        return found[0]
    keys = [GraphKeys.EVAL_STEP]
    return get_local_variable("eval_step", [], dtypes.int64, initializers.Zeros(), collections=keys)


class StopAfterNEvalsHook(SessionRunHook):
    """Stops each session after `num_evals` runs, or for None, never."""

    def __init__(self, num_evals: int | None, log_progress: bool = True) -> None:
        self._num_evals, self._log_progress, self._done = num_evals, log_progress, 0

    def begin(self) -> None:
        self._done = 0

    def after_run(self, run_context: Any, run_values: Any) -> None:
        self._done += 1
        if self._log_progress:
            get_logger().info("Evaluation [%d/%s]", self._done, self._num_evals or "?")
        if self._num_evals is not None and self._done >= self._num_evals:
            run_context.request_stop()


class SummaryAtEndHook(SessionRunHook):
    """Writes a summary, by default all of them, as the session ends."""

    def __init__(
        self,
        log_dir: Any = None,
        summary_writer: Any = None,
        summary_op: Any = None,
        feed_dict: Any = None,
    ) -> None:
        if log_dir is None and summary_writer is None:
            raise ValueError("A SummaryAtEndHook needs a log_dir or a summary_writer.")
        self._log_dir, self._writer = log_dir, summary_writer
        self._summary_op, self._feed_dict = summary_op, feed_dict

    def begin(self) -> None:
        summary = merge_all() if self._summary_op is None else self._summary_op
        self._fetches = summary, get_or_create_global_step()

    def end(self, session: Any) -> None:
        if self._fetches[0] is not None:
            writer = self._writer or FileWriterCache.get(self._log_dir)
            writer.add_summary(*session.run(self._fetches, self._feed_dict))
            writer.flush()


def _counted(eval_ops: Any) -> Any:
    """The ops, and one that counts the step."""
    return None if eval_ops is None else (eval_ops, get_or_create_eval_step().assign_add(1))


def _evaluate(creator: Any, ops: Any, feed_dict: Any, final: FinalOpsHook, hooks: Any) -> Any:
    with MonitoredSession(creator, [*(hooks or ()), final]) as session:
        while ops is not None and not session.should_stop():
            session.run(ops, feed_dict)
    return final.final_ops_values


def evaluate_once(
    checkpoint_path: str,
    master: str = "",
    scaffold: Any = None,
    eval_ops: Any = None,
    feed_dict: Any = None,
    final_ops: Any = None,
    final_ops_feed_dict: Any = None,
    hooks: Any = None,
    config: Any = None,
) -> Any:
    """Restores a checkpoint, runs `eval_ops` until something stops it, and gives `final_ops`."""
    creator = ChiefSessionCreator(scaffold, master, config, None, checkpoint_path)
    final = FinalOpsHook(final_ops, final_ops_feed_dict)
    return _evaluate(creator, _counted(eval_ops), feed_dict, final, hooks)


def evaluate_repeatedly(
    checkpoint_dir: Any,
    master: str = "",
    scaffold: Any = None,
    eval_ops: Any = None,
    feed_dict: Any = None,
    final_ops: Any = None,
    final_ops_feed_dict: Any = None,
    eval_interval_secs: float = 60,
    hooks: Any = None,
    config: Any = None,
    max_number_of_evaluations: int | None = None,
    timeout: float | None = None,
    timeout_fn: Any = None,
) -> Any:
    """`evaluate_once` for each new checkpoint in a folder. Gives the last result."""
    ops, final, result = _counted(eval_ops), FinalOpsHook(final_ops, final_ops_feed_dict), None
    paths = checkpoints_iterator(checkpoint_dir, eval_interval_secs, timeout, timeout_fn)
    for path in itertools.islice(paths, max_number_of_evaluations):
        creator = ChiefSessionCreator(scaffold, master, config, None, path)
        result = _evaluate(creator, ops, feed_dict, final, hooks)
    return result
