"""How a monitored session gets each of its sessions."""

from __future__ import annotations

import abc
from typing import Any

from headrace._src.frontend.session import Session
from headrace._src.training.scaffold import Scaffold
from headrace._src.training.session_manager import SessionManager


class SessionCreator(abc.ABC):
    @abc.abstractmethod
    def create_session(self) -> Session:
        """A session that is ready to train."""


def _manager_for(scaffold: Scaffold) -> SessionManager:
    scaffold.finalize()
    return SessionManager(
        scaffold.local_init_op,
        scaffold.ready_op,
        scaffold.ready_for_local_init_op,
        local_init_feed_dict=scaffold.local_init_feed_dict,
    )


class ChiefSessionCreator(SessionCreator):
    """Restores the model from a checkpoint if there is one, and else initialises it."""

    def __init__(
        self,
        scaffold: Scaffold | None = None,
        master: str = "",
        config: Any = None,
        checkpoint_dir: Any = None,
        checkpoint_filename_with_path: Any = None,
    ) -> None:
        self._scaffold, self._master, self._config = scaffold or Scaffold(), master, config
        self._checkpoint = checkpoint_dir, checkpoint_filename_with_path

    def create_session(self) -> Session:
        scaffold = self._scaffold
        return _manager_for(scaffold).prepare_session(
            self._master,
            scaffold.init_op,
            scaffold.saver,
            *self._checkpoint,
            config=self._config,
            init_feed_dict=scaffold.init_feed_dict,
            init_fn=scaffold.init_fn,
        )


class WorkerSessionCreator(SessionCreator):
    """Waits until the chief has given the model its values."""

    def __init__(
        self,
        scaffold: Scaffold | None = None,
        master: str = "",
        config: Any = None,
        max_wait_secs: float = 30 * 60,
    ) -> None:
        self._scaffold, self._master, self._config = scaffold or Scaffold(), master, config
        self._max_wait_secs = max_wait_secs

    def create_session(self) -> Session:
        manager = _manager_for(self._scaffold)
        return manager.wait_for_session(self._master, self._config, self._max_wait_secs)
