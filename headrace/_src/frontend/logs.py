"""The logger that programs adjust in order to quieten TensorFlow."""

from __future__ import annotations

import functools
import logging
import sys


class _Fallback(logging.Handler):
    """Python's own last resort drops INFO, even from a logger whose level lets that through."""

    def emit(self, record: logging.LogRecord) -> None:
        if not logging.root.handlers and get_logger().handlers == [self]:
            print(f"{record.levelname}:{record.name}:{self.format(record)}", file=sys.stderr)


@functools.cache
def get_logger() -> logging.Logger:
    """The logger that has TensorFlow's name. Headrace's own warnings go through `warnings`."""
    logger = logging.getLogger("tensorflow")
    logger.addHandler(_Fallback())
    return logger


def set_verbosity(level: int, alsologtostdout: bool = False) -> None:
    """Sets how much AutoGraph logs. It has nothing to log, at any level."""
