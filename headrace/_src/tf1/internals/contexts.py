"""`tensorflow.python.eager.context`: switching between eager mode and graphs for a block."""

from __future__ import annotations

from contextlib import AbstractContextManager
from typing import Any

from headrace._src.frontend import hardware
from headrace._src.graph.default_graph import eager_context, get_default_graph


def eager_mode() -> AbstractContextManager[Any]:
    """Runs the ops of a block at once."""
    return eager_context().as_default()


def graph_mode() -> AbstractContextManager[Any]:
    """Adds the ops of a block to the default graph."""
    return get_default_graph().as_default()


def num_gpus() -> int:
    """How many GPUs ops can be placed on."""
    return len(hardware.list_logical_devices("GPU"))


def list_devices() -> list[str]:
    """The full names of the devices that ops can be placed on."""
    return [f"/job:localhost/replica:0/task:0{x.name}" for x in hardware.list_logical_devices()]


def async_wait() -> None:
    """Waits for the eager ops that are still running. None is: each ends before it returns."""
