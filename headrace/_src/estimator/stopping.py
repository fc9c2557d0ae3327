"""Hooks that watch evaluations and checkpoints, and stop training early."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import headrace.compat.v1 as tf
from headrace._src.estimator.estimator import Estimator
from headrace._src.estimator.evaluations import read_eval_metrics
from headrace._src.frontend.logs import get_logger
from headrace._src.training.hooks import (
    SessionRunArgs,
    SessionRunContext,
    SessionRunHook,
    SessionRunValues,
)
from headrace._src.training.patience import Patience
from headrace._src.training.periods import SecondOrStepTimer, StepHook


def _stop_signal() -> Any:
    """The variable by which the chief tells the other workers."""
    with tf.variable_scope("signal_early_stopping", reuse=tf.AUTO_REUSE):
        return tf.get_variable("STOP", dtype=tf.bool, initializer=False, trainable=False)


class _StopWhen(StepHook):
    def __init__(self, should_stop: Callable[[], bool], timer: SecondOrStepTimer) -> None:
        self._should_stop, self._timer = should_stop, timer

    def begin(self) -> None:
        super().begin()
        self._tell_workers = tf.assign(_stop_signal(), True)
        self._withdraw = tf.assign(_stop_signal(), False)

    def after_create_session(self, session: Any, coord: Any) -> None:
        session.run(self._withdraw)  # The checkpoint may be of a run that stopped early.

    def after_run(self, run_context: SessionRunContext, run_values: SessionRunValues) -> None:
        step = self._step_if_due(self._timer, run_context.session, run_values.results)
        if step is None:
            return
        self._timer.update_last_triggered_step(step)
        if self._should_stop():
            get_logger().info("Requesting early stopping at global step %d", step)
            run_context.session.run(self._tell_workers)
            run_context.request_stop()


class _StopWithChief(SessionRunHook):
    def begin(self) -> None:
        self._request = SessionRunArgs(_stop_signal())

    def before_run(self, run_context: SessionRunContext) -> SessionRunArgs:
        return self._request

    def after_run(self, run_context: SessionRunContext, run_values: SessionRunValues) -> None:
        if run_values.results:
            run_context.request_stop()


def make_early_stopping_hook(
    estimator: Estimator,
    should_stop_fn: Callable[[], bool],
    run_every_secs: float | None = 60,
    run_every_steps: int | None = None,
) -> SessionRunHook:
    """Stops every worker once `should_stop_fn()`, which the chief calls at a period, is true."""
    if run_every_secs is not None and run_every_steps is not None:
        raise ValueError("With run_every_steps, run_every_secs must be None.")
    timer = SecondOrStepTimer(run_every_secs, run_every_steps)
    return _StopWhen(should_stop_fn, timer) if estimator.config.is_chief else _StopWithChief()


def _history(estimator: Estimator, folder: Any, metric: str, first_step: int) -> dict[int, float]:
    results = read_eval_metrics(folder or estimator.eval_dir())
    return {step: values[metric] for step, values in results.items() if step >= first_step}


def _threshold_hook(passes: Callable[[float, float], bool]) -> Callable[..., SessionRunHook]:
    def make(
        estimator: Estimator,
        metric_name: str,
        threshold: float,
        eval_dir: Any = None,
        min_steps: int = 0,
        run_every_secs: float | None = 60,
        run_every_steps: int | None = None,
    ) -> SessionRunHook:
        """Stops once an evaluation at or after `min_steps` has passed `threshold`."""

        def should_stop() -> bool:
            values = _history(estimator, eval_dir, metric_name, min_steps).values()
            return any(passes(value, threshold) for value in values)

        return make_early_stopping_hook(estimator, should_stop, run_every_secs, run_every_steps)

    return make


stop_if_higher_hook = _threshold_hook(operator.gt)
stop_if_lower_hook = _threshold_hook(operator.lt)


def _has_stalled(history: dict[int, float], sign: int, patience: int) -> bool:
    best = None
    for step, value in history.items():
        if best is None or sign * value > sign * history[best]:
            best = step
        if step - best >= patience:
            return True
    return False


def stop_if_no_increase_hook(
    estimator: Estimator,
    metric_name: str,
    max_steps_without_increase: int,
    eval_dir: Any = None,
    min_steps: int = 0,
    run_every_secs: float | None = 60,
    run_every_steps: int | None = None,
) -> SessionRunHook:
    """Stops once the metric's highest value is that many steps old."""

    def should_stop() -> bool:
        history = _history(estimator, eval_dir, metric_name, min_steps)
        return _has_stalled(history, 1, max_steps_without_increase)

    return make_early_stopping_hook(estimator, should_stop, run_every_secs, run_every_steps)


def stop_if_no_decrease_hook(
    estimator: Estimator,
    metric_name: str,
    max_steps_without_decrease: int,
    eval_dir: Any = None,
    min_steps: int = 0,
    run_every_secs: float | None = 60,
    run_every_steps: int | None = None,
) -> SessionRunHook:
    """Stops once the metric's lowest value is that many steps old."""

    def should_stop() -> bool:
        history = _history(estimator, eval_dir, metric_name, min_steps)
        return _has_stalled(history, -1, max_steps_without_decrease)

    return make_early_stopping_hook(estimator, should_stop, run_every_secs, run_every_steps)


class _StopAtCheckpoint(StepHook):
    def __init__(self, estimator: Estimator, last_step: int, longest_pause: float) -> None:
        self._estimator, self._last_step, self._longest_pause = estimator, last_step, longest_pause

    def after_run(self, run_context: SessionRunContext, run_values: SessionRunValues) -> None:
        if run_values.results + 1 < self._last_step:
            return
        if self._read_step(run_context.session) >= self._last_step:
            patience = Patience(None, self._longest_pause)
            while self._estimator._saved_step() < self._last_step:
                patience.pause("the chief's last checkpoint")
            run_context.request_stop()


def make_stop_at_checkpoint_step_hook(
    estimator: Estimator, last_step: int, wait_after_file_check_secs: float = 30
) -> SessionRunHook:
    """Stops at `last_step`, but keeps a worker up until the chief has saved that step."""
    if estimator.config.is_chief:
        return tf.train.StopAtStepHook(last_step=last_step)
    return _StopAtCheckpoint(estimator, last_step, wait_after_file_check_secs)
