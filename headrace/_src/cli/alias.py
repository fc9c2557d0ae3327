"""Making `import tensorflow` mean headrace, in this process and in those that it starts."""

from __future__ import annotations

import importlib
import sys
from typing import Any

from headrace._src.cli import children, foreign_imports, old_names
from headrace._src.core import module_aliases
from headrace._src.frontend import behavior


def install_as_tensorflow(v1: bool = False) -> None:
    """Makes `tensorflow` and its submodules mean headrace, until this process ends.

    With `v1`, top-level `tensorflow` is the TF1 API, and TF1 behaviour is switched on.
    """
    target = "headrace.compat.v1" if v1 else "headrace"
    installed = module_aliases.ALIASES.get("tensorflow")
    if installed == target:
        return
    if installed is not None:
        raise RuntimeError(
            f"`tensorflow` already means {installed}. Restart Python to install it with v1={v1}."
        )
    if sys.modules.get("tensorflow") is not None:
        raise RuntimeError(
            "A real TensorFlow is already imported. Restart Python, and call "
            "install_as_tensorflow() before anything imports tensorflow."
        )
    if v1:
        _become_tensorflow_1()
    module_aliases.ALIASES["tensorflow"] = target
    foreign_imports.adapt()
    module_aliases.register()
    children.adapt_imported()


def _become_tensorflow_1() -> None:
    behavior.disable_v2_behavior()
    old_names.restore()
    api: Any = importlib.import_module("headrace.compat.v1")
    api.__version__ = api.VERSION = api.version.VERSION = behavior.V1_VERSION
