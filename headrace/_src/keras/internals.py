"""The small private parts of TensorFlow that Keras relies on."""

from __future__ import annotations

from typing import Any

from headrace._src.core import devices, nest
from headrace._src.core.settings import behavior
from headrace._src.frontend import options
from headrace._src.graph import seeds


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


def reset_context() -> None:
    """Forgets eager mode's seed, and what `tf.config` has said of devices, threads and the JIT."""
    vars(devices.local).update(vars(devices.Local()))
    options.reset()
    seeds.set_eager_seed(None)


def tf2_enabled() -> bool:
    """Whether TensorFlow 2's behaviour is on."""
    return behavior.eager and behavior.v2_tensorshape
