"""The hooks that start, feed and stop a training loop."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from headrace._src.frontend.logs import get_logger
from headrace._src.training.hooks import (
    SessionRunArgs,
    SessionRunContext,
    SessionRunHook,
    SessionRunValues,
)
from headrace._src.training.patience import Patience
from headrace._src.training.periods import StepHook


class StopAtStepHook(StepHook):
    """Asks to stop at the global step `last_step`, or `num_steps` after the one it first finds."""

    def __init__(self, num_steps: int | None = None, last_step: int | None = None) -> None:
        if (num_steps is None) == (last_step is None):
            raise ValueError("Give either num_steps or last_step.")
        self._num_steps: Any = num_steps
        self._last_step: Any = last_step

    def after_create_session(self, session: Any, coord: Any) -> None:
        if self._last_step is None:
            self._last_step = self._read_step(session) + self._num_steps

    def after_run(self, run_context: SessionRunContext, run_values: SessionRunValues) -> None:
        is_near = run_values.results + 1 >= self._last_step
        if is_near and self._read_step(run_context.session) >= self._last_step:
            run_context.request_stop()


class GlobalStepWaiterHook(StepHook):
    """Holds the first run back until other workers have reached `wait_until_step`."""

    def __init__(self, wait_until_step: int) -> None:
        self._wait_until_step = wait_until_step

    def begin(self) -> None:
        super().begin()
        self._has_started = self._wait_until_step <= 0

    def before_run(self, run_context: SessionRunContext) -> None:
        if self._has_started:
            return
        patience = Patience()
        while (step := self._read_step(run_context.session)) < self._wait_until_step:
            patience.pause(f"the global step to go from {step} to {self._wait_until_step}")
        self._has_started = True


class NanLossDuringTrainingError(RuntimeError):
    def __str__(self) -> str:
        return "NaN loss during training."


class NanTensorHook(SessionRunHook):
    """When the loss is NaN, raises NanLossDuringTrainingError, or else just asks to stop."""

    def __init__(self, loss_tensor: Any, fail_on_nan_loss: bool = True) -> None:
        self._request, self._fails = SessionRunArgs(loss_tensor), fail_on_nan_loss

    def before_run(self, run_context: SessionRunContext) -> SessionRunArgs:
        return self._request

    def after_run(self, run_context: SessionRunContext, run_values: SessionRunValues) -> None:
        if not np.isnan(run_values.results).any():
            return
        if self._fails:
            raise NanLossDuringTrainingError
        get_logger().warning("Stopping, since the loss is NaN.")
        run_context.request_stop()


class FeedFnHook(SessionRunHook):
    """Feeds each run with what `feed_fn()` gives."""

    def __init__(self, feed_fn: Callable[[], Any]) -> None:
        self.feed_fn = feed_fn

    def before_run(self, run_context: SessionRunContext) -> SessionRunArgs:
        return SessionRunArgs(None, self.feed_fn())


class FinalOpsHook(SessionRunHook):
    """Runs `final_ops` as the session ends, and keeps their values in `final_ops_values`."""

    def __init__(self, final_ops: Any, final_ops_feed_dict: Any = None) -> None:
        self._final_ops, self._feeds = final_ops, final_ops_feed_dict
        self.final_ops_values: Any = None

    def end(self, session: Any) -> None:
        if self._final_ops is not None:
            self.final_ops_values = session.run(self._final_ops, self._feeds)
