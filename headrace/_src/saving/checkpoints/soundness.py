"""Whether a checkpoint can be restored, and keeping one that cannot from being destroyed."""

from __future__ import annotations

import contextlib
import functools
import itertools
import os
from collections.abc import Callable

from headrace._src.core import errors
from headrace._src.formats import files
from headrace._src.formats.checkpoints import locations
from headrace._src.frontend.logs import get_logger

Stamp = tuple[tuple[str, int, int], ...]
"""The name, the length and the time of each of a checkpoint's files."""

_found_damaged: dict[str, Stamp] = {}


class ChangedError(Exception):
    """A save replaced or deleted the checkpoint while it was being read."""


def gap_in(path: str) -> str | None:
    """What is missing or cut short, if anything. No tensor is read."""
    return _complaint(locations.check_complete, path)


def fault_in(path: str) -> str | None:
    """That, or what fails its checksum. The same files are read only once, and remote ones never.

    Raises ChangedError.
    """
    stamp = _stamp(path)
    if (fault := _read_through(path, stamp)) and stamp:
        _found_damaged[os.path.abspath(path)] = stamp
    return fault


@functools.lru_cache(64)
def _read_through(path: str, stamp: Stamp) -> str | None:
    fault = gap_in(path)
    if fault is None and not files.is_remote(path):
        fault = _complaint(_verify, path)
    if _stamp(path) != stamp:
        raise ChangedError
    return fault


def _verify(path: str) -> None:
    with locations.open_reader(path) as reader:
        reader.verify_all()


def _complaint(check: Callable[[str], None], path: str) -> str | None:
    try:
        check(path)
    except (errors.NotFoundError, errors.DataLossError) as error:
        return error.message
    return None


def _stamp(path: str) -> Stamp:
    stamp = []
    for file in locations.files_of(path):
        with contextlib.suppress(errors.NotFoundError):  # Its saver may be deleting it.
            status = files.status(file)
            stamp.append((os.path.abspath(file), status.length, status.mtime_nsec))
    return tuple(sorted(stamp))


def set_aside_if_damaged(path: str) -> None:
    """Comes before a save overwrites or deletes `path`, whose sound tensors may yet be wanted."""
    stamp = _found_damaged.get(os.path.abspath(path))
    if stamp is None or stamp != _stamp(path):
        return
    choices = (os.path.join(os.path.dirname(path), f"damaged-{n}") for n in itertools.count(1))
    folder = next(itertools.filterfalse(files.exists, choices))
    files.makedirs(folder)
    for file in locations.files_of(path):
        files.rename(file, os.path.join(folder, os.path.basename(file)))
    get_logger().warning("The damaged checkpoint %s has been moved to %s.", path, folder)
