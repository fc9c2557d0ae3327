"""The one monitor of contrib.learn that has no hook to stand for it."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from headrace._src.frontend.logs import get_logger
from headrace._src.saving.checkpoints.latest import latest_checkpoint
from headrace._src.training.hooks import SessionRunContext, SessionRunValues
from headrace._src.training.periods import SecondOrStepTimer, StepHook


class ValidationMonitor(StepHook):
    """Every `every_n_steps`, evaluates the latest checkpoint if it is new, and may stop early."""

    def __init__(
        self,
        x: Any = None,
        y: Any = None,
        input_fn: Any = None,
        batch_size: int | None = None,
        eval_steps: int | None = None,
        every_n_steps: int = 100,
        metrics: Any = None,
        hooks: Any = None,
        early_stopping_rounds: int | None = None,
        early_stopping_metric: str = "loss",
        early_stopping_metric_minimize: bool = True,
        name: str | None = None,
    ) -> None:
        if (x is None) == (input_fn is None):
            raise ValueError("Give either x or input_fn.")
        given = {"x": x, "y": y, "input_fn": input_fn, "batch_size": batch_size}
        given |= {"steps": eval_steps, "metrics": metrics, "hooks": hooks, "name": name}
        self._arguments = {key: value for key, value in given.items() if value is not None}
        self._timer = SecondOrStepTimer(every_steps=every_n_steps)
        self._patience, self._metric = early_stopping_rounds, early_stopping_metric
        self._sign = 1 if early_stopping_metric_minimize else -1
        self._estimator: Any = None
        self._checkpoint: str | None = None
        self.early_stopped = False
        self.best_step: Any = None
        self.best_value: Any = None
        self.best_metrics: Any = None

    def set_estimator(self, estimator: Any) -> None:
        self._estimator = estimator

    def after_run(self, run_context: SessionRunContext, run_values: SessionRunValues) -> None:
        if self._estimator is None:
            raise ValueError("Pass a monitor through replace_monitors_with_hooks, or to `fit`.")
        step = self._step_if_due(self._timer, run_context.session, run_values.results)
        if step is None:
            return
        self._timer.update_last_triggered_step(step)
        checkpoint = latest_checkpoint(self._estimator.model_dir)
        if checkpoint in (None, self._checkpoint):
            return
        self._checkpoint, results = checkpoint, self._estimator.evaluate(**self._arguments)
        get_logger().info("Validation (step %d): %s", step, results)
        if self._patience is None:
            return
        value = results[self._metric]
        if self.best_value is None or self._sign * value < self._sign * self.best_value:
            self.best_step, self.best_value, self.best_metrics = step, value, results
        if step - self.best_step >= self._patience:
            self.early_stopped = True
            run_context.request_stop()


def replace_monitors_with_hooks(
    monitors_or_hooks: Iterable[Any] | None, estimator: Any
) -> list[Any]:
    """The same list, whose monitors now watch `estimator`."""
    hooks = list(monitors_or_hooks or ())
    for hook in hooks:
        if isinstance(hook, ValidationMonitor):
            hook.set_estimator(estimator)
    return hooks
