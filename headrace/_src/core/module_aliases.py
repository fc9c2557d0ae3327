"""Second names for the public modules, such as `headrace.compat.v2` and `tensorflow`.

Importing an alias gives the very module that it stands for, never a copy.
"""

from __future__ import annotations

import importlib
import importlib.util
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

from headrace._src.core import module_paths

_KERAS = "keras._tf_keras.keras"
KERAS_MODULES = {
    "headrace.keras": _KERAS,
    "headrace.compat.v1.keras": _KERAS,
    **{
        f"headrace.{x}": f"{_KERAS}.{x}"
        for x in ("initializers", "losses", "metrics", "optimizers")
    },
}

ALIASES = {
    **KERAS_MODULES,
    "headrace.compat.v2": "headrace",
    "headrace._tensorflow": "headrace",  # See namespaces.known_from.
    "headrace.compat.v1.compat.v1": "headrace.compat.v1",
    "headrace.compat.v1.compat.v2": "headrace",
    **{f"headrace.compat.v1.{top}": f"headrace.{top}" for top in module_paths.IN_BOTH_APIS},
}


def real_name(name: str) -> str:
    """The module name `name` with no alias left in it."""
    parent, _, child = name.rpartition(".")
    name = f"{real_name(parent)}.{child}" if parent else child
    return ALIASES.get(name, name)


class _Importer:
    """Imports aliases and the table's modules, and refuses a missing module in plain words."""

    table_loader: Any = None

    @classmethod
    def find_spec(
        cls, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        real = real_name(name)
        alias = None if real == name else ModuleSpec(name, cls, is_package=True)  # type: ignore[arg-type]
        if alias is None and not _is_public(name):
            return None
        if real in KERAS_MODULES.values() and has_keras():
            return alias
        if real in sys.modules or real in module_paths.APIS.values():
            return alias
        if getattr(PathFinder.find_spec(real, path), "loader", None):  # A bare folder has none.
            return alias
        if real in module_paths.entries():
            return alias or ModuleSpec(name, cls.table_loader, is_package=True)
        # A program that only asks whether the module exists must get None, not an error.
        if sys._getframe(2).f_code.co_name == "_find_and_load_unlocked":
            _refuse(name)
        return None

    @staticmethod
    def create_module(spec: ModuleSpec) -> None:
        return None

    @staticmethod
    def exec_module(module: ModuleType) -> None:
        real = real_name(module.__name__)
        if real.startswith(_KERAS) and "tensorflow" not in ALIASES:
            sys.modules["headrace"].install_as_tensorflow()  # Keras imports us by that name.
        sys.modules[module.__name__] = importlib.import_module(real)


def _is_public(name: str) -> bool:
    return name.partition(".")[0] == "headrace" and not name.startswith("headrace._src")


def has_keras() -> bool:
    return importlib.util.find_spec("keras") is not None


def _refuse(name: str) -> None:
    parent, _, child = name.rpartition(".")
    try:
        getattr(sys.modules[parent], child)
    except AttributeError as error:
        # `from parent import child` would swallow an error that bore the module's own name.
        root = ALIASES.get("tensorflow", "headrace")
        missing = "tensorflow" + f"{real_name(parent)}.{child}".removeprefix(root)
        raise ModuleNotFoundError(str(error), name=missing) from None


def register(table_loader: Any = None) -> None:
    """Puts the importer first, or the usual one would load an alias's submodules again."""
    _Importer.table_loader = table_loader or _Importer.table_loader
    if _Importer in sys.meta_path:
        sys.meta_path.remove(_Importer)
    sys.meta_path.insert(0, _Importer)
