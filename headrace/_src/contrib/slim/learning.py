"""A training op from a loss, and a loop that runs it with checkpoints and summaries."""

from __future__ import annotations

import math
import os
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from headrace._src.contrib.layers.optimizers import Pairs, times, with_values
from headrace._src.core import errors, nest
from headrace._src.formats import files
from headrace._src.formats.config import RunMetadata, RunOptions
from headrace._src.frontend.logs import get_logger
from headrace._src.frontend.variable_functions import trainable_variables
from headrace._src.graph.default_graph import get_default_graph
from headrace._src.graph.graph import Graph
from headrace._src.graph.scopes import GraphKeys, add_to_collection, get_collection, name_scope_v1
from headrace._src.graph.tensor import Tensor
from headrace._src.library.clipping import clip_by_norm, global_norm
from headrace._src.library.global_step import get_or_create_global_step
from headrace._src.ops import unary
from headrace._src.ops.grouping import group
from headrace._src.ops.joining import concat
from headrace._src.ops.logic import equal
from headrace._src.ops.sources import constant
from headrace._src.profiling.timeline import Timeline
from headrace._src.summary.v1 import histogram, scalar
from headrace._src.tf1.internals.branches import with_dependencies
from headrace._src.training.scaffold import default_piece
from headrace._src.training.supervisor import Supervisor
from headrace._src.training.sync_replicas import SyncReplicasOptimizer

_DEFAULT = Supervisor.USE_DEFAULT


def _is_default(value: Any) -> bool:
    return type(value) is int and value == _DEFAULT


def clip_gradient_norms(gradients_to_variables: Pairs, max_norm: Any) -> Pairs:
    """Clips each gradient's own norm."""
    clip = partial(clip_by_norm, clip_norm=max_norm)
    return [(with_values(gradient, clip), target) for gradient, target in gradients_to_variables]


def clip_gradient_norms_fn(max_norm: Any) -> Callable[[Pairs], Pairs]:
    return partial(clip_gradient_norms, max_norm=max_norm)


def multiply_gradients(grads_and_vars: Pairs, gradient_multipliers: dict[Any, Any]) -> Pairs:
    """Multiplies the gradients of the variables that are keys, as objects or by name."""
    if not isinstance(gradient_multipliers, dict) or not gradient_multipliers:
        raise ValueError(
            f"gradient_multipliers must be a dict with items, but is {gradient_multipliers!r}."
        )
    pairs = []
    for gradient, target in grads_and_vars:
        factor = gradient_multipliers.get(target, gradient_multipliers.get(target.op.name))
        if factor is not None and gradient is None:
            raise ValueError(f"Variable {target.name} has a multiplier, but no gradient.")
        pairs.append((gradient if factor is None else times(gradient, factor), target))
    return pairs


def add_gradients_summaries(grads_and_vars: Pairs) -> list[Tensor]:
    """A histogram of each gradient, and its norm."""
    made = []
    for gradient, target in grads_and_vars:
        if (values := getattr(gradient, "values", gradient)) is not None:
            made.append(histogram(f"{target.op.name}/gradient", values))
            made.append(scalar(f"{target.op.name}/gradient_norm", global_norm([values])))
    return made


def create_train_op(
    total_loss: Any,
    optimizer: Any,
    global_step: Any = _DEFAULT,
    update_ops: Any = None,
    variables_to_train: Any = None,
    clip_gradient_norm: float = 0,
    summarize_gradients: bool = False,
    gate_gradients: int = 1,
    aggregation_method: Any = None,
    colocate_gradients_with_ops: bool = False,
    gradient_multipliers: dict[Any, Any] | None = None,
    check_numerics: bool = True,
) -> Tensor:
    """The loss, as a tensor that takes a training step when it is run."""

    def transform(pairs: Pairs) -> Pairs:
        pairs = multiply_gradients(pairs, gradient_multipliers) if gradient_multipliers else pairs
        return clip_gradient_norms(pairs, clip_gradient_norm) if clip_gradient_norm > 0 else pairs

    given = total_loss, optimizer, global_step, update_ops, variables_to_train, transform
    options = summarize_gradients, gate_gradients, aggregation_method, colocate_gradients_with_ops
    return transformed_train_op(*given, *options, check_numerics)


def transformed_train_op(
    total_loss: Any,
    optimizer: Any,
    global_step: Any = _DEFAULT,
    update_ops: Any = None,
    variables_to_train: Any = None,
    transform_grads_fn: Callable[[Pairs], Pairs] | None = None,
    summarize_gradients: bool = False,
    gate_gradients: int = 1,
    aggregation_method: Any = None,
    colocate_gradients_with_ops: bool = False,
    check_numerics: bool = True,
) -> Tensor:
    """The same, with any change to the pairs of gradients and variables."""
    global_step = get_or_create_global_step() if _is_default(global_step) else global_step
    if updates := get_collection(GraphKeys.UPDATE_OPS) if update_ops is None else update_ops:
        total_loss = with_dependencies(list(updates), total_loss)
    pairs = optimizer.compute_gradients(
        total_loss,
        trainable_variables() if variables_to_train is None else variables_to_train,
        gate_gradients=gate_gradients,
        aggregation_method=aggregation_method,
        colocate_gradients_with_ops=colocate_gradients_with_ops,
    )
    if transform_grads_fn is not None:
        pairs = transform_grads_fn(pairs)
    if summarize_gradients:
        with name_scope_v1("summarize_grads"):
            add_gradients_summaries(pairs)
    step = optimizer.apply_gradients(pairs, global_step=global_step)
    with name_scope_v1("train_op"):
        if check_numerics:
            total_loss = unary.check_numerics(total_loss, "LossTensor is inf or nan")
        add_to_collection(GraphKeys.TRAIN_OP, train_op := with_dependencies([step], total_loss))
    return train_op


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
    train_step_kwargs: Any = _DEFAULT,
    log_every_n_steps: int = 1,
    graph: Graph | None = None,
    master: str = "",
    is_chief: bool = True,
    global_step: Any = None,
    number_of_steps: int | None = None,
    init_op: Any = _DEFAULT,
    init_feed_dict: Any = None,
    local_init_op: Any = _DEFAULT,
    init_fn: Any = None,
    ready_op: Any = _DEFAULT,
    summary_op: Any = _DEFAULT,
    save_summaries_secs: float = 600,
    summary_writer: Any = _DEFAULT,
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
        if _is_default(train_step_kwargs):
            train_step_kwargs = _step_options(
                step, number_of_steps, log_every_n_steps, trace_every_n_steps
            )
            train_step_kwargs["logdir"] = logdir
        if synced:
            own = [each.chief_init_op if is_chief else each.local_step_init_op for each in synced]
            local_init_op = group(
                default_piece("local_init_op") if _is_default(local_init_op) else local_init_op, own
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
            saver or _DEFAULT,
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
    wanted = {
        "summary_op": not _is_default(given["summary_op"]) and given["summary_op"] is not None
    }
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
