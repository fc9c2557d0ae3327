"""Saving checkpoints as training goes on."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import Any

from headrace._src.formats import files
from headrace._src.formats.events import SessionLog
from headrace._src.frontend.logs import get_logger
from headrace._src.saving.checkpoints.saver import holding
from headrace._src.saving.exporting import sizes
from headrace._src.saving.graph_io import write_graph
from headrace._src.summary.file_writer import FileWriterCache
from headrace._src.training.hooks import SessionRunContext, SessionRunValues
from headrace._src.training.periods import SecondOrStepTimer, StepHook
from headrace._src.training.scaffold import Scaffold, default_piece


class CheckpointSaverListener:
    """Is told of each checkpoint that a CheckpointSaverHook saves."""

    def begin(self) -> None:
        """Called while ops can still be added to the graph."""

    def before_save(self, session: Any, global_step_value: int) -> None:
        """Called before each save."""

    def after_save(self, session: Any, global_step_value: int) -> bool | None:
        """May give True to stop training."""
        return None

    def end(self, session: Any, global_step_value: int) -> None:
        """Called after the last save."""


class CheckpointSaverHook(StepHook):
    """Saves as a session starts and ends, and every `save_secs` seconds or `save_steps` steps."""

    def __init__(
        self,
        checkpoint_dir: Any,
        save_secs: float | None = None,
        save_steps: int | None = None,
        saver: Any = None,
        checkpoint_basename: str = "model.ckpt",
        scaffold: Scaffold | None = None,
        listeners: Iterable[CheckpointSaverListener] | None = None,
        save_graph_def: bool = True,
    ) -> None:
        if saver is not None and scaffold is not None:
            raise ValueError("Pass saver or scaffold, but not both.")
        self._checkpoint_dir = files.as_path(checkpoint_dir)
        self._save_path = os.path.join(self._checkpoint_dir, checkpoint_basename)
        self._timer = SecondOrStepTimer(save_secs, save_steps)
        self._saver, self._scaffold = saver, scaffold
        self._listeners = list(listeners or ())
        self._save_graph_def = save_graph_def
        self.is_driven = False
        """Whether its periodic saves are left to the hook that takes a synchronous job's cuts."""

    def begin(self) -> None:
        super().begin()
        self._summary_writer = FileWriterCache.get(self._checkpoint_dir)
        for listener in self._listeners:
            listener.begin()

    def after_create_session(self, session: Any, coord: Any) -> None:
        if not sizes.is_left_out(session.graph):
            self._write_graph()
        self._save(session)

    def _write_graph(self) -> None:
        meta = self._get_saver().export_meta_graph()
        if self._save_graph_def:
            write_graph(meta.graph_def, self._checkpoint_dir, "graph.pbtxt")
        self._summary_writer.add_graph(meta.graph_def)
        self._summary_writer.add_meta_graph(meta)

    def after_run(self, run_context: SessionRunContext, run_values: SessionRunValues) -> None:
        if self.is_driven:
            return
        step = self._step_if_due(self._timer, run_context.session, run_values.results)
        if step is not None and self._save(run_context.session):
            run_context.request_stop()

    def end(self, session: Any) -> None:
        step = self._read_step(session)
        if step != self._timer.last_triggered_step():
            self._save(session)
        for listener in self._listeners:
            listener.end(session, step)

    def _get_saver(self) -> Any:
        if self._saver is None:
            self._saver = self._scaffold.saver if self._scaffold else default_piece("saver")
        return self._saver

    def _save(self, session: Any) -> bool:
        """Gives whether a listener asks to stop."""
        with holding(self._get_saver(), session):
            step = self._read_step(session)
            self._write(session, step)
        answers = [listener.after_save(session, step) for listener in self._listeners]
        return any(answers)

    def _write(self, session: Any, step: int) -> None:
        self._timer.update_last_triggered_step(step)
        for listener in self._listeners:
            listener.before_save(session, step)
        get_logger().info("Saving checkpoints for %d into %s.", step, self._save_path)
        saver = self._get_saver()
        saver.save(session, self._save_path, step, write_meta_graph=self._save_graph_def)
        log = SessionLog(status=SessionLog.CHECKPOINT, checkpoint_path=self._save_path)
        self._summary_writer.add_session_log(log, step)
        self._summary_writer.flush()
