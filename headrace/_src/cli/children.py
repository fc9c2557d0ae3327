"""Passing the meaning of `tensorflow` on to the processes that pools start."""

from __future__ import annotations

import multiprocessing.spawn
import sys
from typing import Any

from headrace._src.core import module_aliases, module_paths
from headrace._src.core.namespaces import deferred

SPAWNERS = "multiprocessing.spawn", "loky.backend.spawn", "joblib.externals.loky.backend.spawn"
"""The modules that prepare a child. The last is behind scikit-learn's `n_jobs`."""


class _InstallWhenUnpickled:
    def __reduce__(self) -> tuple[Any, ...]:
        is_v1 = module_aliases.ALIASES["tensorflow"] == module_paths.APIS["v1"]
        return deferred("cli.alias:install_as_tensorflow"), (is_v1,)


def adapt(spawner: Any) -> None:
    """A child unpickles its preparation data before it imports the main module or gets a job."""
    prepare = spawner.get_preparation_data

    def prepare_with_alias(*args: Any, **kwargs: Any) -> dict[str, Any]:
        return {**prepare(*args, **kwargs), "headrace": _InstallWhenUnpickled()}

    spawner.get_preparation_data = prepare_with_alias


def adapt_imported() -> None:
    for name in sys.modules.keys() & SPAWNERS:
        adapt(sys.modules[name])
    # A fork server gets no such data, so it must leave the main module to its children.
    multiprocessing.set_forkserver_preload([])
