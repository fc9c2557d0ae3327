"""Evaluating one checkpoint, or each that a training job writes."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from typing import Any

from headrace._src.frontend.logs import get_logger
from headrace._src.library.global_step import get_global_step
from headrace._src.saving.checkpoints.latest import checkpoints_iterator
from headrace._src.saving.checkpoints.saver import Saver
from headrace._src.summary.file_writer import FileWriterCache
from headrace._src.summary.v1 import merge_all
from headrace._src.training.monitored_sessions import MonitoredSession
from headrace._src.training.scaffold import Scaffold
from headrace._src.training.session_creators import ChiefSessionCreator
from headrace._src.training.steering_hooks import FinalOpsHook

_DEFAULT = 0


def _evaluator(given: dict[str, Any]) -> Callable[[str], Any]:
    """A function that evaluates a checkpoint as the arguments say, and gives `final_op`'s value."""
    summary_op = merge_all() if type(given["summary_op"]) is int else given["summary_op"]
    if summary_op is not None and get_global_step() is None and given["logdir"]:
        raise ValueError("Summaries need a global step. Call get_or_create_global_step() first.")
    init_fn, restored = given.get("init_fn"), given["variables_to_restore"]
    scaffold = Scaffold(
        given["initial_op"],
        given["initial_op_feed_dict"],
        init_fn and (lambda scaffold, session: init_fn(session)),
        saver=None if restored is None else Saver(restored),
    )
    summaries = (
        [summary_op, get_global_step()] if summary_op is not None and given["logdir"] else None
    )

    def evaluate(path: str) -> Any:
        get_logger().info("Evaluating %s", path)
        final = FinalOpsHook(given["final_op"], given["final_op_feed_dict"])
        summary = FinalOpsHook(summaries, given["summary_op_feed_dict"])
        creator = ChiefSessionCreator(
            scaffold, given["master"], given["session_config"], None, path
        )
        with MonitoredSession(creator, [summary, *(given["hooks"] or ()), final]) as session:
            left = given["num_evals"] if given["num_evals"] is not None else math.inf
            while given["eval_op"] is not None and left > 0 and not session.should_stop():
                session.run(given["eval_op"], given["eval_op_feed_dict"])
                left -= 1
        if summaries:
            writer = FileWriterCache.get(given["logdir"])
            writer.add_summary(*summary.final_ops_values)
            writer.flush()
        return final.final_ops_values

    return evaluate


def evaluate_once(
    master: str,
    checkpoint_path: str,
    logdir: Any,
    num_evals: int | None = 1,
    initial_op: Any = None,
    initial_op_feed_dict: Any = None,
    eval_op: Any = None,
    eval_op_feed_dict: Any = None,
    final_op: Any = None,
    final_op_feed_dict: Any = None,
    summary_op: Any = _DEFAULT,
    summary_op_feed_dict: Any = None,
    variables_to_restore: Any = None,
    session_config: Any = None,
    hooks: Any = None,
) -> Any:
    """Restores a checkpoint, runs `eval_op` repeatedly, writes summaries, and gives `final_op`."""
    return _evaluator(locals())(checkpoint_path)


def evaluation_loop(
    master: str,
    checkpoint_dir: Any,
    logdir: Any,
    num_evals: int | None = 1,
    initial_op: Any = None,
    initial_op_feed_dict: Any = None,
    init_fn: Any = None,
    eval_op: Any = None,
    eval_op_feed_dict: Any = None,
    final_op: Any = None,
    final_op_feed_dict: Any = None,
    summary_op: Any = _DEFAULT,
    summary_op_feed_dict: Any = None,
    variables_to_restore: Any = None,
    eval_interval_secs: float = 60,
    max_number_of_evaluations: int | None = None,
    session_config: Any = None,
    timeout: float | None = None,
    timeout_fn: Any = None,
    hooks: Any = None,
) -> Any:
    """`evaluate_once` for each new checkpoint in a folder. Gives the last result."""
    evaluate, result = _evaluator(dict(locals())), None
    paths = checkpoints_iterator(checkpoint_dir, eval_interval_secs, timeout, timeout_fn)
    for path in itertools.islice(paths, max_number_of_evaluations):
        result = evaluate(path)
    return result
