"""The hooks that report on training, to the log, to TensorBoard and as traces."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from headrace._src.formats import files
from headrace._src.formats.config import RunOptions
from headrace._src.formats.events import SessionLog, Summary
from headrace._src.frontend.logs import get_logger
from headrace._src.graph.default_graph import get_default_graph
from headrace._src.graph.operation import Operation
from headrace._src.profiling.timeline import Timeline
from headrace._src.summary.file_writer import FileWriterCache
from headrace._src.training.hooks import (
    SessionRunArgs,
    SessionRunContext,
    SessionRunValues,
)
from headrace._src.training.periods import PacedHook, SecondOrStepTimer, StepHook
from headrace._src.training.scaffold import Scaffold


class LoggingTensorHook(PacedHook):
    """Logs tensors, or a dict of them by label, at level INFO. It counts its own session's runs."""

    _position: int

    def __init__(
        self,
        tensors: Any,
        every_n_iter: int | None = None,
        every_n_secs: float | None = None,
        at_end: bool = False,
        formatter: Callable[[dict[Any, Any]], str] | None = None,
    ) -> None:
        if every_n_iter is not None and every_n_iter <= 0:
            raise ValueError(f"every_n_iter must be positive, but is {every_n_iter}.")
        only_at_end = at_end and every_n_iter is None and every_n_secs is None
        self._timer = None if only_at_end else SecondOrStepTimer(every_n_secs, every_n_iter)
        is_labelled = isinstance(tensors, Mapping)
        self._tensors = dict(sorted(tensors.items())) if is_labelled else {x: x for x in tensors}
        self._at_end, self._formatter = at_end, formatter

    def begin(self) -> None:
        self._fetches = list(map(_tensor_for, self._tensors.values()))
        self._position = 0
        if self._timer:
            self._timer.reset()

    def before_run(self, run_context: SessionRunContext) -> SessionRunArgs | None:
        is_due = self._timer and self._timer.should_trigger_for_step(self._position)
        return SessionRunArgs(self._fetches) if is_due else None

    def _resume_pace(self, position: int | None, last_triggered: int | None) -> None:
        super()._resume_pace(position or 0, last_triggered)

    def after_run(self, run_context: SessionRunContext, run_values: SessionRunValues) -> None:
        if run_values.results is not None:
            self._log(run_values.results)
        self._position += 1

    def end(self, session: Any) -> None:
        if self._at_end:
            self._log(session.run(self._fetches))

    def _log(self, results: list[Any]) -> None:
        seconds = self._timer and self._timer.update_last_triggered_step(self._position)[0]
        values = dict(zip(self._tensors, results, strict=True))
        with np.printoptions(suppress=True):
            if self._formatter:
                line = self._formatter(values)
            else:
                line = ", ".join(f"{label} = {value!s}" for label, value in values.items())
                line += "" if seconds is None else f" ({seconds:.3f} sec)"
        get_logger().info(line)


def _tensor_for(item: Any) -> Any:
    """An op's name stands for its one output."""
    element = get_default_graph().as_graph_element(item)
    if not (isinstance(item, str) and isinstance(element, Operation)):
        return element
    if len(element.outputs) != 1:
        raise ValueError(f"{item!r} has {len(element.outputs)} outputs. Name one, as in 'op:0'.")
    return element.outputs[0]


def _writer_for(writer: Any, folder: Any) -> Any:
    return FileWriterCache.get(folder) if writer is None and folder else writer


class StepCounterHook(StepHook):
    """Reports the global steps per second, to the log and as a summary."""

    def __init__(
        self,
        every_n_steps: int | None = 100,
        every_n_secs: float | None = None,
        output_dir: Any = None,
        summary_writer: Any = None,
    ) -> None:
        self._timer = SecondOrStepTimer(every_n_secs, every_n_steps)
        self._output_dir, self._summary_writer = output_dir, summary_writer

    def begin(self) -> None:
        super().begin()
        self._summary_writer = _writer_for(self._summary_writer, self._output_dir)

    def after_create_session(self, session: Any, coord: Any) -> None:
        self._timer.reset()  # A recovery may have gone back to an earlier step.

    def after_run(self, run_context: SessionRunContext, run_values: SessionRunValues) -> None:
        step = self._step_if_due(self._timer, run_context.session, run_values.results)
        if step is None:
            return
        seconds, steps = self._timer.update_last_triggered_step(step)
        if seconds:
            report_rate(self._global_step_tensor, steps / seconds, step, self._summary_writer)


def report_rate(global_step: Any, rate: float, step: int, writer: Any) -> None:
    tag = f"{global_step.op.name}/sec"
    if writer is not None:
        writer.add_summary(Summary(value=[{"tag": tag, "simple_value": rate}]), step)
    get_logger().info("%s: %g", tag, rate)


class _OccasionalHook(StepHook, PacedHook):
    """Adds to a run now and then, and so must know beforehand which step that run will reach."""

    _timer: SecondOrStepTimer

    def begin(self) -> None:
        super().begin()
        self._position = None
        self._lag: int | None = None

    def _is_due(self) -> bool:
        return self._timer.should_trigger_for_step(self._position)

    def _follow(self, session: Any, fetched: Any, is_exact: bool) -> int:
        """The step that the run has reached."""
        if is_exact or self._lag is None:
            step = self._read_step(session)
            self._lag = min(1, step - int(fetched))
        else:
            step = int(fetched) + self._lag
        self._position = step + 1
        return step


class SummarySaverHook(_OccasionalHook):
    """Writes `summary_op`, or the scaffold's, at the first run and then at a period."""

    def __init__(
        self,
        save_steps: int | None = None,
        save_secs: float | None = None,
        output_dir: Any = None,
        summary_writer: Any = None,
        scaffold: Scaffold | None = None,
        summary_op: Any = None,
    ) -> None:
        if (scaffold is None) == (summary_op is None):
            raise ValueError("Give either scaffold or summary_op.")
        self._timer = SecondOrStepTimer(save_secs, save_steps)
        self._output_dir, self._summary_writer = output_dir, summary_writer
        self._scaffold, self._summary_op = scaffold, summary_op

    def begin(self) -> None:
        super().begin()
        self._summary_writer = _writer_for(self._summary_writer, self._output_dir)

    def after_create_session(self, session: Any, coord: Any) -> None:
        self._position = self._lag = None
        self._timer.reset()

    def before_run(self, run_context: SessionRunContext) -> SessionRunArgs:
        given = self._scaffold.summary_op if self._scaffold else self._summary_op
        if given is None or not self._is_due():
            return self._request
        summaries = given if isinstance(given, list) else [given]
        return SessionRunArgs([self._global_step_tensor, *summaries])

    def after_run(self, run_context: SessionRunContext, run_values: SessionRunValues) -> None:
        results, writer, is_first = run_values.results, self._summary_writer, self._lag is None
        fetched, *summaries = results if isinstance(results, list) else [results]
        step = self._follow(run_context.session, fetched, is_exact=bool(summaries))
        if summaries:
            self._timer.update_last_triggered_step(step)
        if writer is None:
            return
        if is_first:  # TensorBoard then drops what a lost session wrote for later steps.
            writer.add_session_log(SessionLog(status=SessionLog.START), step)
        for summary in summaries:
            writer.add_summary(summary, step)

    def end(self, session: Any = None) -> None:
        if self._summary_writer is not None:
            self._summary_writer.flush()


class ProfilerHook(_OccasionalHook):
    """Traces a run at a period, into `timeline-STEP.json` and for TensorBoard."""

    def __init__(
        self,
        save_steps: int | None = None,
        save_secs: float | None = None,
        output_dir: Any = "",
        show_dataflow: bool = True,
        show_memory: bool = False,
    ) -> None:
        self._timer = SecondOrStepTimer(save_secs, save_steps)
        self._output_dir = files.as_path(output_dir) or "."
        self._shown = show_dataflow, show_memory
        self._traced: set[int] = set()

    def begin(self) -> None:
        super().begin()
        self._summary_writer = FileWriterCache.get(self._output_dir)

    def before_run(self, run_context: SessionRunContext) -> SessionRunArgs:
        self._is_tracing = self._position is not None and self._is_due()
        if not self._is_tracing:
            return self._request
        return self._request._replace(options=RunOptions(trace_level=RunOptions.FULL_TRACE))

    def after_run(self, run_context: SessionRunContext, run_values: SessionRunValues) -> None:
        is_first = self._position is None  # That run is mostly planning, so it is not traced.
        step = self._follow(run_context.session, run_values.results, self._is_tracing)
        if is_first or self._is_tracing:
            self._timer.update_last_triggered_step(step - is_first)
        if self._is_tracing and step not in self._traced:
            self._traced.add(step)
            self._write(run_values.run_metadata, step)

    def _write(self, metadata: Any, step: int) -> None:
        trace = Timeline(metadata.step_stats).generate_chrome_trace_format(*self._shown)
        path = os.path.join(self._output_dir, f"timeline-{step}.json")
        files.write_atomically(path, trace.encode())
        self._summary_writer.add_run_metadata(metadata, f"step_{step}")
        self._summary_writer.flush()
