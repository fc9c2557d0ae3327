"""Doing something every so many steps or seconds."""

from __future__ import annotations

import time
from typing import Any

from headrace._src.library.global_step import get_global_step
from headrace._src.training.hooks import SessionRunArgs, SessionRunContext, SessionRunHook


class SecondOrStepTimer:
    """Is due at first, and then every `every_secs` seconds or `every_steps` steps."""

    def __init__(self, every_secs: float | None = None, every_steps: int | None = None) -> None:
        if (every_secs is None) == (every_steps is None):
            raise ValueError("Give a period either in seconds or in steps.")
        self._every_secs, self._every_steps = every_secs, every_steps
        self.reset()

    def reset(self) -> None:
        self._last_step: int | None = None
        self._last_time = 0.0

    def should_trigger_for_step(self, step: Any) -> bool:
        if self._last_step is None:
            return True
        if step == self._last_step:
            return False
        if self._every_secs is not None:
            return time.time() >= self._last_time + self._every_secs
        return bool(step >= self._last_step + (self._every_steps or 0))

    def update_last_triggered_step(self, step: Any) -> tuple[Any, Any]:
        """Gives the seconds and the steps since the last time, or two Nones."""
        now, last = time.time(), self._last_step
        elapsed = (None, None) if last is None else (now - self._last_time, step - last)
        self._last_step, self._last_time = step, now
        return elapsed

    def last_triggered_step(self) -> int | None:
        return self._last_step


class PacedHook(SessionRunHook):
    """A hook that adds to a run now and then.

    A step with other fetches may round otherwise, so a job that goes back to a checkpoint takes
    these hooks back with it.
    """

    _timer: Any
    _position: int | None
    """What the timer will be asked about at the next run."""

    def _pace(self) -> list[int | None]:
        return [self._position, self._timer and self._timer.last_triggered_step()]

    def _resume_pace(self, position: int | None, last_triggered: int | None) -> None:
        self._position = position
        if self._timer:
            self._timer.reset()
            if last_triggered is not None:
                self._timer.update_last_triggered_step(last_triggered)


class StepHook(SessionRunHook):
    """A hook that follows the global step.

    Each run fetches the step too, which may be its value from before the run. The exact value takes
    a run of its own, so it is read only when the hook may have something to do.
    """

    def begin(self) -> None:
        self._global_step_tensor = get_global_step()
        if self._global_step_tensor is None:
            raise RuntimeError(
                f"{type(self).__name__} needs a global step. "
                "Make one with tf.train.get_or_create_global_step()."
            )
        self._request = SessionRunArgs(self._global_step_tensor)

    def before_run(self, run_context: SessionRunContext) -> SessionRunArgs | None:
        return self._request

    def _read_step(self, session: Any) -> int:
        return int(session.run(self._global_step_tensor))

    def _step_if_due(self, timer: SecondOrStepTimer, session: Any, fetched: Any) -> int | None:
        if not timer.should_trigger_for_step(int(fetched) + 1):
            return None
        step = self._read_step(session)
        return step if timer.should_trigger_for_step(step) else None
