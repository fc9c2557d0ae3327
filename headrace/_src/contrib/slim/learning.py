"""A loop that runs a training op, with checkpoints and summaries."""

from __future__ import annotations

import math
import os
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from headrace._src.contrib.slim.train_ops import DEFAULT, is_default
from headrace._src.core import errors, nest
from headrace._src.formats import files
from headrace._src.formats.config import RunMetadata, RunOptions
from headrace._src.frontend.logs import get_logger
from headrace._src.graph.default_graph import get_default_graph
from headrace._src.graph.graph import Graph
from headrace._src.graph.scopes import name_scope_v1
from headrace._src.library.global_step import get_or_create_global_step
from headrace._src.ops.grouping import group
from headrace._src.ops.joining import concat
from headrace._src.ops.logic import equal
from headrace._src.ops.sources import constant
from headrace._src.profiling.timeline import Timeline
from headrace._src.training.scaffold import default_piece
from headrace._src.training.supervisor import Supervisor
from headrace._src.training.sync_replicas import SyncReplicasOptimizer


def train_step(
    sess: Any, train_op: Any, global_step: Any, train_step_kwargs: dict[str, Any]
) -> tuple[Any, bool]:
    """Takes one step. Gives the loss, and whether to stop."""

    def should(what: str) -> bool:
        return f"should_{what}" in train_step_kwargs and sess.run(
            train_step_kwargs[f"should_{what}"]
        )

    start, tracing = time.time(), {}
    if should("trace"):
        tracing = {
            "options": RunOptions(trace_level=RunOptions.FULL_TRACE),
            "run_metadata": RunMetadata(),
        }
    loss, step = sess.run([train_op, global_step], **tracing)
    seconds = time.time() - start
    if tracing:
        _write_trace(tracing["run_metadata"], step, train_step_kwargs)
    if should("log"):
        get_logger().info("global step %d: loss = %.4f (%.3f sec/step)", step, loss, seconds)
    return loss, should("stop")


def _write_trace(metadata: Any, step: int, options: dict[str, Any]) -> None:
    if not options.get("logdir"):
        raise ValueError("A step can be traced only if there is a logdir.")
    trace = Timeline(metadata.step_stats).generate_chrome_trace_format()
    files.write_atomically(os.path.join(options["logdir"], f"tf_trace-{step}.json"), trace.encode())
    if "summary_writer" in options:
        options["summary_writer"].add_run_metadata(metadata, f"run_metadata-{step}")


def _step_options(
    step: Any, last: int | None, log_every: int, trace_every: int | None
) -> dict[str, Any]:
    with name_scope_v1("train_step"):
        periods = {"should_log": log_every, "should_trace": trace_every}
        options = {key: equal(step % every, 0) for key, every in periods.items() if every}
        return options | {"should_stop": step >= last if last else constant(False)}


def train(
    train_op: Any,
    logdir: Any,
    train_step_fn: Any = train_step,
    train_step_kwargs: Any = DEFAULT,
    log_every_n_steps: int = 1,
    graph: Graph | None = None,
    master: str = "",
    is_chief: bool = True,
    global_step: Any = None,
    number_of_steps: int | None = None,
    init_op: Any = DEFAULT,
    init_feed_dict: Any = None,
    local_init_op: Any = DEFAULT,
    init_fn: Any = None,
    ready_op: Any = DEFAULT,
    summary_op: Any = DEFAULT,
    save_summaries_secs: float = 600,
    summary_writer: Any = DEFAULT,
    startup_delay_steps: int = 0,
    saver: Any = None,
    save_interval_secs: float = 600,
    sync_optimizer: Any = None,
    session_config: Any = None,
    session_wrapper: Any = None,
    trace_every_n_steps: int | None = None,
    ignore_live_threads: bool = False,
) -> Any:
    """Trains until the global step is `number_of_steps` or the data ends. Gives the last loss.

    It resumes from the checkpoint in `logdir` if there is one, and leaves one there.
    """
    synced = nest.flatten(sync_optimizer or [])
    _check(locals())
    with (graph or get_default_graph()).as_default() as graph:
        step = get_or_create_global_step() if global_step is None else global_step
        if is_default(train_step_kwargs):
            train_step_kwargs = _step_options(
                step, number_of_steps, log_every_n_steps, trace_every_n_steps
            )
            train_step_kwargs["logdir"] = logdir
        if synced:
            own = [each.chief_init_op if is_chief else each.local_step_init_op for each in synced]
            local_init_op = group(
                default_piece("local_init_op") if is_default(local_init_op) else local_init_op, own
            )
        tokens = [each.get_init_tokens_op() for each in synced if is_chief]
        runners = [each.get_chief_queue_runner() for each in synced if is_chief]
        ready_for_local = (
            concat([each.ready_for_local_init_op for each in synced], 0) if synced else None
        )
        supervisor = Supervisor(
            graph,
            ready_op,
            ready_for_local,
            is_chief,
            init_op,
            init_feed_dict,
            local_init_op,
            logdir,
            summary_op if logdir else None,
            saver or DEFAULT,
            step,
            save_summaries_secs,
            save_interval_secs,
            summary_writer=summary_writer,
            init_fn=init_fn,
        )
    if supervisor.summary_writer is not None:
        train_step_kwargs["summary_writer"] = supervisor.summary_writer

    def attempt() -> Any:
        with supervisor.managed_session(
            master, session_config, start_standard_services=False
        ) as session:
            session = session if session_wrapper is None else session_wrapper(session)
            if is_chief and logdir:
                supervisor.start_standard_services(session)
            while not is_chief and session.run(step) < min(
                startup_delay_steps, number_of_steps or math.inf
            ):
                time.sleep(1)
            threads = supervisor.start_queue_runners(session)
            if runners:
                supervisor.start_queue_runners(session, runners)
                session.run(tokens)
            loss = _steps(
                supervisor, partial(train_step_fn, session, train_op, step, train_step_kwargs)
            )
            # The timed saver stops first, or its older checkpoint could become the latest.
            supervisor.stop(threads, ignore_live_threads=ignore_live_threads)
            if is_chief and logdir:
                supervisor.saver.save(session, supervisor.save_path, step)
            return loss

    while True:
        try:
            return attempt()
        except errors.AbortedError:
            get_logger().info("A task has restarted, so training starts again from the checkpoint.")


def _check(given: dict[str, Any]) -> None:
    if given["train_op"] is None:
        raise ValueError("train_op cannot be None.")
    wanted = {"summary_op": not is_default(given["summary_op"]) and given["summary_op"] is not None}
    wanted |= {key: given[key] is not None for key in ("saver", "trace_every_n_steps")}
    if given["logdir"] is None and any(wanted.values()):
        raise ValueError(f"{[key for key in wanted if wanted[key]]} need a logdir.")
    if given["number_of_steps"] is not None and given["number_of_steps"] <= 0:
        raise ValueError(f"number_of_steps must be positive, but is {given['number_of_steps']}.")
    if not all(isinstance(each, SyncReplicasOptimizer) for each in given["synced"]):
        raise ValueError("sync_optimizer must be a SyncReplicasOptimizer, or a list of those.")
    if given["synced"] and given["startup_delay_steps"]:
        raise ValueError("Synchronous replicas cannot have startup_delay_steps.")


def _steps(supervisor: Supervisor, take_step: Callable[[], tuple[Any, bool]]) -> Any:
    loss, is_done = None, False
    with suppress(errors.OutOfRangeError):
        while not (is_done or supervisor.should_stop()):
            loss, is_done = take_step()
    return loss
