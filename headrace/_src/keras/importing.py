"""Importing Keras, which must see TensorFlow 2's API even in a program written for TF1's."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import ModuleType

from headrace._src.core import module_aliases, module_paths


def load(module: ModuleType, execute: Callable[[ModuleType], None]) -> None:
    """Runs the code of the top-level `keras` module."""
    if module_aliases.ALIASES["tensorflow"] == module_paths.APIS["v2"]:
        execute(module)
    else:
        with _tensorflow_2():
            execute(module)
            # Much of Keras reaches TensorFlow through this object, which imports it on first use.
            sys.modules["keras.src.utils.module_utils"].tensorflow.initialize()
    _restore_loss_names(module)


def _restore_loss_names(keras: ModuleType) -> None:
    """Keras 3 has `losses.mean_squared_error` and its like, but leaves them out of `tf.keras`."""
    for name in dir(keras.losses):
        for namespace in (keras._tf_keras.keras.losses, keras._tf_keras.keras.metrics):
            if name.islower() and not name.startswith("_"):
                vars(namespace).setdefault(name, getattr(keras.losses, name))


@contextmanager
def _tensorflow_2() -> Iterator[None]:
    meaning, modules = module_aliases.ALIASES["tensorflow"], _forget_tensorflow()
    module_aliases.ALIASES["tensorflow"] = module_paths.APIS["v2"]
    try:
        yield
    finally:
        _forget_tensorflow()
        module_aliases.ALIASES["tensorflow"] = meaning
        sys.modules.update(modules)


def _forget_tensorflow() -> dict[str, ModuleType]:
    names = [name for name in sys.modules if name.partition(".")[0] == "tensorflow"]
    return {name: sys.modules.pop(name) for name in names}
