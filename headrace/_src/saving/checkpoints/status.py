"""What `Checkpoint.restore` returns."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Self

from headrace._src.frontend import tracking
from headrace._src.frontend.variables import Variable
from headrace._src.graph import defaults
from headrace._src.graph.default_graph import executing_eagerly_outside_functions
from headrace._src.saving.checkpoints import restoration, session_restore
from headrace._src.saving.checkpoints.object_graph import Node
from headrace._src.saving.checkpoints.restoration import Restoration


def session_or_default(session: Any) -> Any:
    session = session or defaults.sessions.top()
    if session is None:
        raise RuntimeError("In a graph, a checkpoint needs a session. Make one the default.")
    return session


class LoadStatus:
    """How far a restore has come, as of each call. With no checkpoint, it can only initialise."""

    def __init__(self, restore: Restoration | None, nodes: Callable[[], list[Node]]) -> None:
        self._restore = restore
        self._nodes = nodes

    def _checked(self) -> Restoration:
        if self._restore is None:
            raise AssertionError("No checkpoint was given (save_path=None), so none is restored.")
        return self._restore

    def _unrestored(self) -> list[Node]:
        restored = self._restore.restored if self._restore else {}
        with_tensors = [node for node in self._nodes() if tracking.has_own_tensors(node.value)]
        return [node for node in with_tensors if id(node.value) not in restored]

    def assert_consumed(self) -> Self:
        """Raises AssertionError unless the checkpoint's values and the objects match both ways."""
        self.assert_existing_objects_matched()
        if unused := self._checked().unused:
            names = restoration.summary(unused)
            raise AssertionError(f"Unresolved objects in the checkpoint: {names}.")
        return self

    def assert_existing_objects_matched(self) -> Self:
        """Raises AssertionError if a variable that exists now has no value in the checkpoint."""
        needs_value = self._checked().needs_value
        if paths := [node.path for node in self._unrestored() if needs_value(node.path)]:
            raise AssertionError(
                f"Found {len(paths)} Python objects that were not bound to checkpointed values: "
                f"{restoration.summary(paths)}."
            )
        return self

    def assert_nontrivial_match(self) -> Self:
        """Raises AssertionError if only the root has matched."""
        if len(self._checked().objects) <= 1 and not self._checked().restored:
            raise AssertionError("Nothing except the root object matched a checkpointed value.")
        return self

    def expect_partial(self) -> Self:
        """Silences the warning about values that are never restored."""
        if self._restore is not None:
            self._restore.expect_partial()
        return self

    def run_restore_ops(self, session: Any = None) -> None:
        """In a graph, restores the objects that have matched so far."""
        restore = self._checked()
        if restore.ops:
            session = session_or_default(session)
            with session.graph.as_default():
                filename = restoration.filename_tensor()
            session_restore.run_restore(session, restore.ops, filename, restore.reader.path)

    def initialize_or_restore(self, session: Any = None) -> None:
        """In a graph, restores what the checkpoint has, and initialises the other variables."""
        if executing_eagerly_outside_functions():
            return
        if self._restore is not None:
            self.run_restore_ops(session)
        fresh = [node.value for node in self._unrestored() if isinstance(node.value, Variable)]
        if fresh:
            session_or_default(session).run([variable.initializer for variable in fresh])
