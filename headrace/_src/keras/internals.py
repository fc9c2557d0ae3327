"""The small private parts of TensorFlow that Keras relies on."""

from __future__ import annotations

from contextlib import AbstractContextManager
from typing import Any

from headrace._src.core import nest
from headrace._src.core.settings import behavior
from headrace._src.graph.default_graph import eager_context


class _CompositeClass(type):
    def __instancecheck__(cls, instance: Any) -> bool:
        return nest.is_composite(instance)


class CompositeTensor(metaclass=_CompositeClass):
    """Its instances are the values that are made of tensors, such as sparse and ragged ones."""


class ListWrapper(list[Any]):
    """A list that can be in a checkpoint, as any list can here."""


class DictWrapper(dict[Any, Any]):
    """A dict that can be in a checkpoint, as any dict can here."""


class Context:
    """The state of eager execution."""

    def clear_kernel_cache(self) -> None:
        """Compiled code is kept by its content, so none of it can be stale."""


def context() -> Context:
    return Context()


def async_wait() -> None:
    """An eager op has always finished by the time that it returns."""


def eager_mode() -> AbstractContextManager[Any]:
    """Makes the ops in a block run at once."""
    return eager_context().as_default()


def tf2_enabled() -> bool:
    """Whether TensorFlow 2's behaviour is on."""
    return behavior.eager and behavior.v2_tensorshape
