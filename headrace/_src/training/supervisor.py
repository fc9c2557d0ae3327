"""The older way to run a training loop, in which threads save checkpoints and summaries."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from threading import Thread
from typing import Any

from headrace._src.core import errors
from headrace._src.formats import files
from headrace._src.formats.events import SessionLog
from headrace._src.frontend.logs import get_logger
from headrace._src.frontend.session import Session
from headrace._src.graph.default_graph import get_default_graph
from headrace._src.graph.defaults import executing_eagerly
from headrace._src.graph.graph import Graph
from headrace._src.graph.scopes import GraphKeys
from headrace._src.library.global_step import get_global_step
from headrace._src.library.queues.coordinator import Coordinator, LooperThread
from headrace._src.saving.checkpoints.saver import holding
from headrace._src.saving.exporting import sizes
from headrace._src.saving.graph_io import write_graph
from headrace._src.summary.file_writer import FileWriter
from headrace._src.training.patience import Patience
from headrace._src.training.periods import SecondOrStepTimer
from headrace._src.training.reporting_hooks import report_rate
from headrace._src.training.scaffold import default_piece
from headrace._src.training.session_manager import SessionManager

_USE_DEFAULT = 0


def _is_default(value: Any) -> bool:
    return type(value) is int and value == _USE_DEFAULT


class Supervisor:
    """Prepares a session, and on the chief saves checkpoints and summaries in `logdir`.

    An op that is left at USE_DEFAULT is taken from its collection or made, and None goes without.
    The graph is finalized.
    """

    USE_DEFAULT = _USE_DEFAULT

    def __init__(
        self,
        graph: Graph | None = None,
        ready_op: Any = USE_DEFAULT,
        ready_for_local_init_op: Any = USE_DEFAULT,
        is_chief: bool = True,
        init_op: Any = USE_DEFAULT,
        init_feed_dict: Any = None,
        local_init_op: Any = USE_DEFAULT,
        logdir: Any = None,
        summary_op: Any = USE_DEFAULT,
        saver: Any = USE_DEFAULT,
        global_step: Any = USE_DEFAULT,
        save_summaries_secs: float = 120,
        save_model_secs: float = 600,
        recovery_wait_secs: float = 30,
        stop_grace_secs: float = 120,
        checkpoint_basename: str = "model.ckpt",
        session_manager: SessionManager | None = None,
        summary_writer: Any = USE_DEFAULT,
        init_fn: Callable[[Session], Any] | None = None,
        local_init_run_options: Any = None,
    ) -> None:
        if executing_eagerly():
            raise RuntimeError("A Supervisor needs a graph. Call disable_eager_execution() first.")
        self._graph = graph or get_default_graph()
        self.is_chief, self.init_feed_dict, self._init_fn = is_chief, init_feed_dict, init_fn
        self.ready_op = self._piece("ready_op", ready_op)
        self.ready_for_local_init_op = self._piece(
            "ready_for_local_init_op", ready_for_local_init_op
        )
        self.init_op = self._piece("init_op", init_op)
        local_init_op = self._piece("local_init_op", local_init_op)
        self.summary_op = self._piece("summary_op", summary_op)
        self.saver = self._piece("saver", saver)
        self.global_step = get_global_step(self._graph) if _is_default(global_step) else global_step
        self.coord, self._stop_grace_secs = Coordinator(), stop_grace_secs
        self._logdir = files.as_path(logdir) if is_chief and logdir else None
        self.save_path = self._logdir and os.path.join(self._logdir, checkpoint_basename)
        self.save_summaries_secs = save_summaries_secs if is_chief else None
        self.save_model_secs = save_model_secs if is_chief else None
        if _is_default(summary_writer):
            summary_writer = FileWriter(self._logdir) if self._logdir else None
        self.summary_writer = summary_writer if is_chief else None
        self._is_writing = self.summary_writer is not None
        self.session_manager = session_manager or SessionManager(
            local_init_op,
            self.ready_op,
            self.ready_for_local_init_op,
            self._graph,
            recovery_wait_secs,
            local_init_run_options,
        )
        self._graph.finalize()

    def _piece(self, name: str, given: Any) -> Any:
        if not _is_default(given):
            return given
        key = GraphKeys.SAVERS if name == "saver" else name
        if (found := self._graph.get_collection(key)) or name == "ready_for_local_init_op":
            return found[0] if found else None
        with self._graph.as_default():
            return default_piece(name)

    def prepare_or_wait_for_session(
        self,
        master: str = "",
        config: Any = None,
        wait_for_checkpoint: bool = False,
        max_wait_secs: float = 7200,
        start_standard_services: bool = True,
    ) -> Session:
        """A session that is ready. The services are the queue runners and the chief's threads."""
        self.coord.clear_stop()
        if self.summary_writer:
            self.summary_writer.reopen()
            self._is_writing = True
        if self.is_chief:
            session = self.session_manager.prepare_session(
                master,
                self.init_op,
                self.saver,
                self._logdir,
                wait_for_checkpoint=wait_for_checkpoint,
                max_wait_secs=max_wait_secs,
                config=config,
                init_feed_dict=self.init_feed_dict,
                init_fn=self._init_fn,
            )
            self._write_graph()
        else:
            session = self.session_manager.wait_for_session(master, config, max_wait_secs)
        if start_standard_services:
            if self.is_chief:
                self.start_standard_services(session)
            self.start_queue_runners(session)
        return session

    def _write_graph(self) -> None:
        if sizes.is_left_out(self._graph):
            return
        if self._logdir:
            write_graph(self._graph.as_graph_def(add_shapes=True), self._logdir, "graph.pbtxt")
        if self.summary_writer:
            self.summary_writer.add_graph(self._graph)

    @contextmanager
    def managed_session(
        self,
        master: str = "",
        config: Any = None,
        start_standard_services: bool = True,
        close_summary_writer: bool = True,
    ) -> Iterator[Session]:
        """Stops the threads and closes the session at the end, and raises what any of them did."""
        try:
            session = self.prepare_or_wait_for_session(
                master, config, start_standard_services=start_standard_services
            )
        except BaseException as error:
            self.request_stop(error)
            self.stop(close_summary_writer=close_summary_writer)
            raise
        try:
            yield session
        except Exception as error:
            self.request_stop(error)
        finally:
            try:
                self.stop(close_summary_writer=close_summary_writer)
            finally:
                session.close()

    def start_standard_services(self, sess: Session) -> list[Thread]:
        """Starts the threads that save summaries, the rate of steps, and checkpoints."""
        if not self.is_chief:
            raise RuntimeError("Only the chief can start the standard services.")
        if not self._logdir:
            return []
        self._log_event(SessionLog(status=SessionLog.START), self._step(sess))
        threads: list[Thread] = []
        if self.save_summaries_secs and self.summary_writer:
            if self.summary_op is not None:
                threads.append(self.loop(self.save_summaries_secs, self._save_summaries, [sess]))
            if self.global_step is not None:
                timer = SecondOrStepTimer(self.save_summaries_secs)
                threads.append(self.loop(self.save_summaries_secs, self._count, [sess, timer]))
        if self.saver and self.save_model_secs:
            threads.append(self.loop(self.save_model_secs, self._save_model, [sess]))
        return threads

    def _step(self, sess: Session) -> Any:
        return None if self.global_step is None else int(sess.run(self.global_step))

    def _log_event(self, log: Any, step: int | None) -> None:
        if self.summary_writer and (step is not None or log.status == SessionLog.STOP):
            self.summary_writer.add_session_log(log, step)

    def _save_summaries(self, sess: Session) -> None:
        self.summary_computed(sess, sess.run(self.summary_op))

    def _count(self, sess: Session, timer: SecondOrStepTimer) -> None:
        seconds, steps = timer.update_last_triggered_step(step := self._step(sess))
        if seconds:
            report_rate(self.global_step, steps / seconds, step, self.summary_writer)

    def _save_model(self, sess: Session) -> None:
        get_logger().info("Saving checkpoint to path %s", self.save_path)
        with holding(self.saver, sess):
            self.saver.save(sess, self.save_path, step := self._step(sess))
        self._log_event(
            SessionLog(status=SessionLog.CHECKPOINT, checkpoint_path=self.save_path), step
        )

    def summary_computed(self, sess: Session, summary: Any, global_step: Any = None) -> None:
        """Writes a summary that the program has computed itself."""
        if not self.summary_writer:
            raise RuntimeError("This Supervisor has no summary writer.")
        step = self._step(sess) if global_step is None else global_step
        self.summary_writer.add_summary(summary, step)

    def start_queue_runners(self, sess: Session, queue_runners: Any = None) -> list[Thread]:
        """Starts the given runners, or else the graph's."""
        if queue_runners is None:
            queue_runners = self._graph.get_collection(GraphKeys.QUEUE_RUNNERS)
        started = (
            x.create_threads(sess, self.coord, daemon=True, start=True) for x in queue_runners
        )
        return [thread for threads in started for thread in threads]

    def loop(
        self,
        timer_interval_secs: float | None,
        target: Callable[..., Any],
        args: Any = None,
        kwargs: Any = None,
    ) -> LooperThread:
        """Starts a thread that calls `target` at an interval, until the supervisor stops."""
        return LooperThread.loop(self.coord, timer_interval_secs, target, args, kwargs)

    def stop(
        self,
        threads: Any = None,
        close_summary_writer: bool = True,
        ignore_live_threads: bool = False,
    ) -> None:
        """Stops and joins the threads, and raises what any of them did. The session stays open."""
        self.coord.request_stop()
        try:
            self.coord.join(threads, self._stop_grace_secs, ignore_live_threads)
        finally:
            if close_summary_writer and self.summary_writer and self._is_writing:
                self._log_event(SessionLog(status=SessionLog.STOP), None)
                self.summary_writer.close()
                self._is_writing = False

    def request_stop(self, ex: Any = None) -> None:
        self.coord.request_stop(ex)

    def should_stop(self) -> bool:
        return self.coord.should_stop()

    def stop_on_exception(self) -> AbstractContextManager[None]:
        return self.coord.stop_on_exception()

    def wait_for_stop(self) -> None:
        self.coord.wait_for_stop()

    Loop, PrepareSession, RequestStop = loop, prepare_or_wait_for_session, request_stop
    ShouldStop, Stop, StopOnException = should_stop, stop, stop_on_exception
    StartQueueRunners, StartStandardServices = start_queue_runners, start_standard_services
    SummaryComputed, WaitForStop = summary_computed, wait_for_stop


def basic_train_loop(
    supervisor: Supervisor,
    train_step_fn: Callable[..., Any],
    args: Any = None,
    kwargs: Any = None,
    master: str = "",
) -> None:
    """Calls `train_step_fn(session, *args, **kwargs)` until the supervisor stops.

    On AbortedError it starts again with a new session.
    """
    patience = Patience()
    while True:
        try:
            with supervisor.managed_session(master) as session:
                while not supervisor.should_stop():
                    train_step_fn(session, *(args or ()), **(kwargs or {}))
            return
        except errors.AbortedError as error:
            patience.pause(f"the cluster: {error}")
