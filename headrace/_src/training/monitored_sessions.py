"""Sessions that call hooks, run the queue runners, and outlive the loss of a task."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, NoReturn, Self, TypeVar

from headrace._src.core import errors
from headrace._src.frontend.logs import get_logger
from headrace._src.frontend.session import Session
from headrace._src.graph.default_graph import get_default_graph
from headrace._src.graph.defaults import executing_eagerly
from headrace._src.library.queues.coordinator import Coordinator
from headrace._src.library.queues.runners import start_queue_runners
from headrace._src.training.hooks import (
    SessionRunArgs,
    SessionRunContext,
    SessionRunHook,
    run_with_hooks,
)
from headrace._src.training.patience import Patience
from headrace._src.training.scaffold import Scaffold
from headrace._src.training.session_creators import ChiefSessionCreator, SessionCreator

T = TypeVar("T")

_LOST_TASK = (errors.AbortedError, errors.UnavailableError)
_ENDS = (errors.OutOfRangeError, StopIteration)


class StepContext:
    """What the function of `run_step_fn` is given. Runs of its `session` call no hooks."""

    def __init__(self, session: Session, run_with_hooks_fn: Callable[..., Any]) -> None:
        self.session = session
        self.run_with_hooks = run_with_hooks_fn

    def request_stop(self) -> NoReturn:
        """Leaves the step, and the monitored session's `with` block."""
        raise StopIteration("The step function asked to stop.")


class _Monitored:
    StepContext = StepContext
    _recovers_from: tuple[type[errors.OpError], ...] = ()

    def __init__(
        self, creator: SessionCreator, hooks: Iterable[SessionRunHook] | None, grace_secs: float
    ) -> None:
        if executing_eagerly():
            raise RuntimeError(
                "A monitored session needs a graph. Use `with tf.Graph().as_default():`, "
                "or call tf.compat.v1.disable_eager_execution() first."
            )
        self._creator, self._hooks, self._grace_secs = creator, list(hooks or ()), grace_secs
        self._graph = get_default_graph()
        self._was_finalized = self._graph.finalized
        self._session: Session | None = None
        self._stop_requested = False
        for hook in self._hooks:
            hook.begin()
        try:
            self._open()
        except BaseException:
            self._graph._finalized = self._was_finalized
            raise

    @property
    def graph(self) -> Any:
        return None if self._session is None else self._session.graph

    def run(
        self, fetches: Any, feed_dict: Any = None, options: Any = None, run_metadata: Any = None
    ) -> Any:
        """`Session.run`, with the hooks."""
        return self._persist(self._run_hooked, fetches, feed_dict, options, run_metadata)

    def run_step_fn(self, step_fn: Callable[[Any], T]) -> T:
        """Calls `step_fn(step_context)`. After a recovery all of it is called again."""
        return self._persist(lambda: step_fn(StepContext(self._live_session(), self._run_hooked)))

    def should_stop(self) -> bool:
        """Whether a hook or a thread has asked to stop. Raises the error that stopped a thread."""
        return self._session is None or self._stop_requested or self._persist(self._threads_stopped)

    def close(self) -> None:
        self._close(calls_end=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: Any, error: BaseException | None, traceback: Any) -> bool:
        is_clean = error is None or isinstance(error, _ENDS)
        self._close(calls_end=is_clean)
        return is_clean

    def _live_session(self) -> Session:
        if self._session is None:
            raise RuntimeError("The session is closed.")
        return self._session

    # Programs reach for these two, to give the inner session to a Saver.
    _tf_sess = _live_session
    _sess = property(_live_session)

    def _holding(self, save: Any, filename: Any) -> Any:
        return self._live_session()._holding(save, filename)

    def _threads_stopped(self) -> bool:
        if not self._coord.should_stop():
            return False
        self._coord.raise_requested_exception()
        return True

    def _run_hooked(
        self, fetches: Any, feed_dict: Any = None, options: Any = None, run_metadata: Any = None
    ) -> Any:
        context = SessionRunContext(
            SessionRunArgs(fetches, feed_dict, options), self._live_session()
        )
        if self._stop_requested:
            raise RuntimeError("run was called after should_stop became true.")
        try:
            return run_with_hooks(self._hooks, context, run_metadata)
        except errors.OpError:
            self._coord.raise_requested_exception()  # A thread's failure is what closed its queue.
            raise
        finally:
            self._stop_requested = context.stop_requested

    def _persist(self, action: Callable[..., T], *arguments: Any) -> T:
        """Calls `action` until no task is lost during it."""
        while True:
            try:
                return action(*arguments)
            except self._recovers_from as error:
                get_logger().warning("Making a new session, since this one failed: %s", error)
            self._discard()
            self._open()

    def _open(self) -> None:
        patience = Patience()
        while True:
            try:
                return self._open_once()
            except self._recovers_from as error:
                patience.pause(f"the cluster: {error}")

    def _open_once(self) -> None:
        self._coord, self._stop_requested = Coordinator(clean_stop_exception_types=()), False
        with self._graph.as_default():
            self._session = session = self._creator.create_session()
            try:
                start_queue_runners(session, self._coord)
                for hook in self._hooks:
                    hook.after_create_session(session, self._coord)
            except BaseException:
                self._discard()
                raise

    def _discard(self) -> None:
        """Stops the threads, raises any other failure of theirs, and closes the session."""
        session, self._session = self._live_session(), None
        try:
            self._coord.request_stop()
            self._coord.join(stop_grace_period_secs=self._grace_secs, ignore_live_threads=True)
        except self._recovers_from:
            pass
        finally:
            session.close()

    def _close(self, calls_end: bool) -> None:
        try:
            for hook in self._hooks if calls_end else ():
                hook.end(self._live_session())
        finally:
            self._graph._finalized = self._was_finalized
            if self._session is not None:
                self._discard()


class MonitoredSession(_Monitored):
    """A session that is ready to train, and calls `hooks` around each run.

    On AbortedError or UnavailableError it makes a new session, and runs again.
    """

    _recovers_from = _LOST_TASK

    def __init__(
        self,
        session_creator: SessionCreator | None = None,
        hooks: Iterable[SessionRunHook] | None = None,
        stop_grace_period_secs: float = 120,
    ) -> None:
        super().__init__(session_creator or ChiefSessionCreator(), hooks, stop_grace_period_secs)


class SingularMonitoredSession(_Monitored):
    """A chief's monitored session that does not recover."""

    def __init__(
        self,
        hooks: Iterable[SessionRunHook] | None = None,
        scaffold: Scaffold | None = None,
        master: str = "",
        config: Any = None,
        checkpoint_dir: Any = None,
        stop_grace_period_secs: float = 120,
        checkpoint_filename_with_path: Any = None,
    ) -> None:
        creator = ChiefSessionCreator(
            scaffold, master, config, checkpoint_dir, checkpoint_filename_with_path
        )
        super().__init__(creator, hooks, stop_grace_period_secs)

    def raw_session(self) -> Session | None:
        """The session inside, whose runs call no hooks."""
        return self._session
