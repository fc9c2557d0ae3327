"""The ops that training needs around a model, with a default for each."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, Self

from headrace._src.frontend import variable_functions
from headrace._src.graph.default_graph import get_default_graph
from headrace._src.graph.operation import Operation
from headrace._src.graph.scopes import GraphKeys, add_to_collection, get_collection
from headrace._src.graph.tensor import Tensor
from headrace._src.library.lookup.initializers import tables_initializer
from headrace._src.ops import grouping
from headrace._src.saving.checkpoints.saver import Saver
from headrace._src.summary import v1 as summaries


def _globals_not_ready() -> Tensor:
    return variable_functions.report_uninitialized_variables(variable_functions.global_variables())


def _local_init_op() -> Operation:
    return grouping.group(variable_functions.local_variables_initializer(), tables_initializer())


_DEFAULTS: dict[str, tuple[str, Callable[[], Any]]] = {
    "init_op": (GraphKeys.INIT_OP, variable_functions.global_variables_initializer),
    "ready_op": (GraphKeys.READY_OP, variable_functions.report_uninitialized_variables),
    "ready_for_local_init_op": (GraphKeys.READY_FOR_LOCAL_INIT_OP, _globals_not_ready),
    "local_init_op": (GraphKeys.LOCAL_INIT_OP, _local_init_op),
    "summary_op": (GraphKeys.SUMMARY_OP, summaries.merge_all),
    "saver": (GraphKeys.SAVERS, partial(Saver, sharded=True, allow_empty=True)),
}


def default_piece(name: str) -> Any:
    """The default graph's `init_op`, say: the one in its collection, or else a new one."""
    return Scaffold.get_or_default(name, *_DEFAULTS[name])


class Scaffold:
    """What is not given comes from `copy_from_scaffold`, a collection, or `finalize`.

    `init_fn(scaffold, session)` is called after `init_op`, unless a checkpoint is restored.
    """

    def __init__(
        self,
        init_op: Any = None,
        init_feed_dict: Any = None,
        init_fn: Callable[[Scaffold, Any], Any] | None = None,
        ready_op: Any = None,
        ready_for_local_init_op: Any = None,
        local_init_op: Any = None,
        summary_op: Any = None,
        saver: Any = None,
        copy_from_scaffold: Scaffold | None = None,
        local_init_feed_dict: Any = None,
    ) -> None:
        if not isinstance(copy_from_scaffold, (Scaffold, type(None))):
            raise TypeError(f"copy_from_scaffold must be a Scaffold, not {copy_from_scaffold!r}.")
        self.init_op, self.init_feed_dict, self._user_init_fn = init_op, init_feed_dict, init_fn
        self.ready_op, self.ready_for_local_init_op = ready_op, ready_for_local_init_op
        self.local_init_op, self.local_init_feed_dict = local_init_op, local_init_feed_dict
        self.summary_op, self.saver = summary_op, saver
        for name, value in vars(self).items():
            if value is None:
                setattr(self, name, getattr(copy_from_scaffold, name, None))

    @property
    def init_fn(self) -> Callable[[Any], Any] | None:
        """The function that was given, as one of the session alone."""
        return self._user_init_fn and partial(self._user_init_fn, self)

    def finalize(self) -> Self:
        """Makes the ops that are still missing, and then makes the graph read-only."""
        for name in _DEFAULTS:
            if getattr(self, name) is None:
                setattr(self, name, default_piece(name))
        self.saver.build()
        get_default_graph().finalize()
        return self

    @staticmethod
    def get_or_default(
        arg_name: str, collection_key: str, default_constructor: Callable[[], Any]
    ) -> Any:
        """The one item of a collection. If that is empty, it is given a new one."""
        found = get_collection(collection_key)
        if len(found) > 1:
            raise RuntimeError(
                f"The collection {collection_key!r} has {len(found)} items. "
                f"Pass the one to use as {arg_name}."
            )
        if found:
            return found[0]
        if (made := default_constructor()) is not None:
            add_to_collection(collection_key, made)
        return made

    default_local_init_op = staticmethod(_local_init_op)
