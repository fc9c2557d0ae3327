"""The logger that programs adjust in order to quieten TensorFlow."""

from __future__ import annotations

import logging


def get_logger() -> logging.Logger:
    """The logger that has TensorFlow's name. Headrace's own warnings go through `warnings`."""
    return logging.getLogger("tensorflow")


def set_verbosity(level: int, alsologtostdout: bool = False) -> None:
    """Sets how much AutoGraph logs. It has nothing to log, at any level."""
