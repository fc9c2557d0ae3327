"""Second names for the public modules, such as `headrace.compat.v2` and `tensorflow`.

Importing an alias gives the very module that it stands for, never a copy.
"""

from __future__ import annotations

import importlib
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

from headrace._src.core import module_paths

ALIASES = {
    "headrace.compat.v2": "headrace",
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
        if real.partition(".")[0] != "headrace" or name.startswith("headrace._"):
            return None
        alias = None if real == name else ModuleSpec(name, cls, is_package=True)  # type: ignore[arg-type]
        if real in sys.modules or real in module_paths.APIS.values():
            return alias
        if PathFinder.find_spec(real, path):
            return alias
        if real in module_paths.entries():
            return alias or ModuleSpec(name, cls.table_loader, is_package=True)
        # A program that only asks whether the module exists must get None, not an error.
        if sys._getframe(2).f_code.co_name == "_find_and_load_unlocked":
            _refuse(real)
        return None

    @staticmethod
    def create_module(spec: ModuleSpec) -> None:
        return None

    @staticmethod
    def exec_module(module: ModuleType) -> None:
        sys.modules[module.__name__] = importlib.import_module(real_name(module.__name__))


def _refuse(name: str) -> None:
    parent, _, child = name.rpartition(".")
    try:
        getattr(sys.modules[parent], child)
    except AttributeError as error:
        # `from parent import child` would swallow an error that bore the module's own name.
        missing = "tensorflow" + name.removeprefix(ALIASES.get("tensorflow", "headrace"))
        raise ModuleNotFoundError(str(error), name=missing) from None


def register(table_loader: Any = None) -> None:
    """Puts the importer first, or the usual one would load an alias's submodules again."""
    _Importer.table_loader = table_loader or _Importer.table_loader
    if _Importer in sys.meta_path:
        sys.meta_path.remove(_Importer)
    sys.meta_path.insert(0, _Importer)
