"""Adapting the import of Keras, and of modules of TensorBoard and joblib, to our `tensorflow`."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType
from typing import Any, NoReturn

from headrace._src.cli import children
from headrace._src.core.namespaces import deferred
from headrace._src.keras import importing

Execute = Callable[[ModuleType], None]


def _load_projector(module: Any, execute: Execute) -> None:
    """Its own function leaves the vectors in a checkpoint, which only TensorFlow can show."""
    execute(module)
    module.visualize_embeddings = deferred("summary.embeddings:visualize_embeddings")


class _MissingCallback:
    def __init__(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise NotImplementedError("hp.KerasCallback needs tf.keras. Call hp.hparams instead.")


def _load_keras_callback(module: Any, execute: Execute) -> None:
    """All of hparams imports this subclass of one of Keras's, though little of it needs Keras."""
    if hasattr(importlib.import_module("tensorflow"), "keras"):
        execute(module)
    else:
        module.Callback = _MissingCallback


def _load_spawner(module: ModuleType, execute: Execute) -> None:
    execute(module)
    children.adapt(module)


_LOADS = {
    **dict.fromkeys(children.SPAWNERS, _load_spawner),
    "keras": importing.load,
    "tensorboard.plugins.projector": _load_projector,
    "tensorboard.plugins.hparams._keras": _load_keras_callback,
}


class _Loader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        _LOADS[self.name](module, super().exec_module)


class _Finder:
    @staticmethod
    def find_spec(
        name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name in _LOADS else None
        if spec is None or not isinstance(spec.loader, SourceFileLoader):
            return None
        spec.loader = _Loader(name, spec.loader.path)
        return spec


def adapt() -> None:
    sys.meta_path.insert(0, _Finder)
