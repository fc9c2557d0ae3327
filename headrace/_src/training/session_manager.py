"""Getting a session whose variables have values: restored, initialised, or left to the chief."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from headrace._src.core import errors, text
from headrace._src.frontend.logs import get_logger
from headrace._src.frontend.session import Session
from headrace._src.graph.default_graph import get_default_graph
from headrace._src.graph.graph import Graph
from headrace._src.saving.checkpoints import latest, state
from headrace._src.training.patience import Patience

_NAMED = 5


class SessionManager:
    """`ready_op` and `ready_for_local_init_op` give the names of what is not initialised yet.

    `recovery_wait_secs` only caps the pause between two looks, which is brief in any case.
    """

    def __init__(
        self,
        local_init_op: Any = None,
        ready_op: Any = None,
        ready_for_local_init_op: Any = None,
        graph: Graph | None = None,
        recovery_wait_secs: float = 30,
        local_init_run_options: Any = None,
        local_init_feed_dict: Any = None,
    ) -> None:
        if ready_for_local_init_op is not None and local_init_op is None:
            raise ValueError("A ready_for_local_init_op needs a local_init_op.")
        self._local_init = local_init_op, local_init_feed_dict, local_init_run_options
        self._ready_op, self._ready_for_local_init_op = ready_op, ready_for_local_init_op
        self._graph = graph or get_default_graph()
        self._longest_pause = recovery_wait_secs

    def prepare_session(
        self,
        master: str,
        init_op: Any = None,
        saver: Any = None,
        checkpoint_dir: Any = None,
        checkpoint_filename_with_path: Any = None,
        wait_for_checkpoint: bool = False,
        max_wait_secs: float = 7200,
        config: Any = None,
        init_feed_dict: Any = None,
        init_fn: Callable[[Session], Any] | None = None,
    ) -> Session:
        """The chief's session. With no checkpoint to restore, it runs `init_op` and `init_fn`."""
        source = checkpoint_dir, checkpoint_filename_with_path, wait_for_checkpoint, max_wait_secs
        with self._opening(master, config) as session:
            if not self._restore(session, saver, *source):
                if init_op is None and not init_fn and self._local_init[0] is None:
                    raise RuntimeError("There is no checkpoint, init_op, init_fn or local_init_op.")
                if init_op is not None:
                    session.run(init_op, init_feed_dict)
                if init_fn:
                    init_fn(session)
            if missing := self._finish_initializing(session):
                raise RuntimeError(f"Init operations did not make the model ready: {missing}.")
            return session

    def recover_session(
        self,
        master: str,
        saver: Any = None,
        checkpoint_dir: Any = None,
        checkpoint_filename_with_path: Any = None,
        wait_for_checkpoint: bool = False,
        max_wait_secs: float = 7200,
        config: Any = None,
    ) -> tuple[Session, bool]:
        """A session, and whether a checkpoint was restored and has made it ready."""
        source = checkpoint_dir, checkpoint_filename_with_path, wait_for_checkpoint, max_wait_secs
        with self._opening(master, config) as session:
            restored = self._restore(session, saver, *source)
            return session, not self._finish_initializing(session) and restored

    def wait_for_session(
        self, master: str, config: Any = None, max_wait_secs: float | None = float("inf")
    ) -> Session:
        """A worker's session, once another task has initialised the model."""
        patience = Patience(max_wait_secs, self._longest_pause)
        with self._opening(master, config) as session:
            while missing := self._finish_initializing(session):
                if not patience.pause(f"the chief: {missing}"):
                    problem = f"The session was not ready after {max_wait_secs} s: {missing}."
                    raise errors.DeadlineExceededError(None, None, problem)
            return session

    @contextmanager
    def _opening(self, master: str, config: Any) -> Iterator[Session]:
        """A new session, which is closed if the block fails."""
        session = Session(master, self._graph, config)
        try:
            yield session
        except BaseException:
            session.close()
            raise

    def _restore(
        self, session: Session, saver: Any, folder: Any, path: Any, waits: bool, max_wait: float
    ) -> bool:
        if folder and path:
            raise ValueError("Pass checkpoint_dir or checkpoint_filename_with_path, but not both.")
        if saver is None or not (folder or path):
            return False
        patience = Patience(max_wait if waits else 0, self._longest_pause)
        while not (found := path or latest.latest_checkpoint(folder)):
            if not patience.pause(f"a checkpoint in {folder}"):
                return False
        get_logger().info("Restoring parameters from %s", found)
        saver.restore(session, found)
        if listing := folder and state.read_listing(folder):
            saver.recover_last_checkpoints(listing.all_model_checkpoint_paths)
        return True

    def _finish_initializing(self, session: Session) -> str:
        """Runs the local initializer if that can be run. Gives what is missing, if anything is."""
        op, feeds, options = self._local_init
        if op is not None:
            if missing := _missing(session, self._ready_for_local_init_op):
                return missing
            session.run(op, feeds, options)
        return _missing(session, self._ready_op)


def _missing(session: Session, ready_op: Any) -> str:
    if ready_op is None:
        return ""
    try:
        result = session.run(ready_op)
    except errors.FailedPreconditionError as error:
        if "uninitialized" not in error.message:
            raise
        return error.message
    if result is None or result.dtype != object or not result.size:
        return ""  # `assert_variables_initialized` gives numbers, and fails if it must.
    names = ", ".join(map(text.as_text, result.ravel()[:_NAMED]))
    more = f" and {result.size - _NAMED} more" if result.size > _NAMED else ""
    return f"Variables not initialized: {names}{more}"
