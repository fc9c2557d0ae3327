"""Keeping, saving and restoring eager variables by their names."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from headrace._src.frontend.variable_creation import variable_creator_scope
from headrace._src.frontend.variable_scope import (
    AUTO_REUSE,
    get_variable_scope,
    graph_store,
    variable_scope,
)
from headrace._src.frontend.variables import Variable
from headrace._src.graph.defaults import executing_eagerly
from headrace._src.library.slots import base_name
from headrace._src.saving.checkpoints import reading, saver


class EagerVariableStore:
    """Holds what `get_variable` and the functional layers make, so that they find it again."""

    def __init__(self) -> None:
        self._by_name: dict[str, Variable] = {}

    @contextmanager
    def as_default(self) -> Iterator[None]:
        shared = graph_store("variables_by_name", dict)
        outer = dict(shared)
        shared.clear()
        shared.update(self._by_name)
        try:
            with variable_scope(get_variable_scope(), reuse=AUTO_REUSE, auxiliary_name_scope=False):
                yield
        finally:
            self._by_name = dict(shared)
            shared.clear()
            shared.update(outer)

    def variables(self) -> list[Variable]:
        return [self._by_name[name] for name in sorted(self._by_name)]

    def trainable_variables(self) -> list[Variable]:
        return [variable for variable in self.variables() if variable.trainable]

    def non_trainable_variables(self) -> list[Variable]:
        return [variable for variable in self.variables() if not variable.trainable]


class Saver:
    """`tf.train.Saver`, without the session."""

    def __init__(self, var_list: Any) -> None:
        if not executing_eagerly():
            raise RuntimeError("tfe.Saver needs eager mode. Use tf.train.Saver in a graph.")
        self._saver = saver.Saver(var_list)

    def save(self, file_prefix: Any, global_step: Any = None) -> Any:
        return self._saver.save(None, file_prefix, global_step)

    def restore(self, file_prefix: Any) -> None:
        self._saver.restore(None, file_prefix)


def get_optimizer_variables(optimizer: Any) -> list[Variable]:
    """The variables of an optimizer's state."""
    return optimizer.variables()


def restore_variables_on_create(
    save_path: Any, map_func: Callable[[str], str] | None = None
) -> AbstractContextManager[Any]:
    """Gives each variable that is made in a block its value in a checkpoint, if it has one."""
    if not executing_eagerly():
        raise ValueError("restore_variables_on_create needs eager mode.")
    reader = reading.load_checkpoint(save_path) if save_path else None

    def create(next_creator: Callable[..., Variable], **arguments: Any) -> Variable:
        variable = next_creator(**arguments)
        name = (map_func or str)(base_name(variable))
        if reader and reader.has_tensor(name):
            variable.assign(reader.get_tensor(name))
        return variable

    return variable_creator_scope(create)
