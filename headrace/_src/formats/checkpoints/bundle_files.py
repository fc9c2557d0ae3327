"""Putting a bundle's files in place, so that its prefix always holds a whole checkpoint.

Replacing the index is the one step that changes which checkpoint that is, and comes after the data
is synced. But a checkpoint that is overwritten has data files of the very names that the new ones
need. Those names have the number of shards in them, so the new checkpoint first goes in under a
higher number, with the same files linked twice. Then the old names are free, and it moves to them.
TensorFlow can read every state on the way.
"""

from __future__ import annotations

import contextlib
import os
import re
import time
from collections.abc import Iterator, Sequence
from typing import Any

from headrace._src.core import errors
from headrace._src.formats import files
from headrace._src.formats.checkpoints import bundle_index
from headrace._src.formats.checkpoints.bundle_index import data_path, index_path
from headrace._src.formats.folder_locks import taking_turns_in

_SHARD = re.compile(r"\.data-\d{5}-of-\d{5}")
_TEMPORARY = re.compile(rf"(\.index|{_SHARD.pattern})(\.tmp[0-9a-f]+)+")
_ABANDONED_SECONDS = 600
"""A temporary file that is younger may belong to another process that is saving."""
_LOCK_SECONDS = 5
"""A lock that is held for longer is not another saver's, but one such as `flock FOLDER` takes."""


def staging(prefix: str) -> contextlib.AbstractContextManager[str]:
    """A temporary name for a data file, which is removed unless the block has moved it."""
    files.makedirs(os.path.dirname(prefix))
    for path in _files_of(prefix, _TEMPORARY):
        with contextlib.suppress(errors.OpError):
            if time.time() - files.status(path).mtime_nsec / 1e9 > _ABANDONED_SECONDS:
                files.remove(path)
    return _temporary(data_path(prefix, 0, 1))


@contextlib.contextmanager
def _temporary(path: str) -> Iterator[str]:
    staged = files.temporary_name(path)
    try:
        yield staged
    finally:
        with contextlib.suppress(errors.OpError):
            files.remove(staged)


def publish(prefix: str, data_files: Sequence[str], entries: dict[bytes, Any]) -> None:
    """Makes `prefix` the checkpoint that has these entries, and these synced files for shards."""
    files.makedirs(os.path.dirname(prefix))
    with taking_turns_in(os.path.dirname(prefix), _LOCK_SECONDS):
        _replace(prefix, data_files, entries)


def _replace(prefix: str, data_files: Sequence[str], entries: dict[bytes, Any]) -> None:
    count = len(data_files)
    names = [data_path(prefix, shard, count) for shard in range(count)]
    if _may_use(prefix, names):
        with _replacing_index(prefix, count + 1, entries):
            for shard, path in enumerate(data_files):
                _link(path, data_path(prefix, shard, count + 1))
    with _replacing_index(prefix, count, entries):
        for path, name in zip(data_files, names, strict=True):
            files.rename(path, name)
    for path in set(data_files_of(prefix)) - set(names):
        files.remove(path, missing_ok=True)


def _may_use(prefix: str, names: Sequence[str]) -> bool:
    """Whether the checkpoint that is at `prefix` now has data files of these names."""
    if not any(map(files.exists, names)):
        return False
    try:
        return bundle_index.read(prefix).shard_count == len(names)
    except (errors.NotFoundError, errors.DataLossError, errors.UnimplementedError):
        return False


def _link(source: str, target: str) -> None:
    files.remove(target, missing_ok=True)
    if not files.is_remote(source):
        with contextlib.suppress(OSError):  # Some file systems have no links.
            return os.link(source, target)
    files.copy(source, target)


@contextlib.contextmanager
def _replacing_index(prefix: str, shard_count: int, entries: dict[bytes, Any]) -> Iterator[None]:
    """The block names the data files. It starts only once the disk has had room for the index.

    An index that is a link is replaced and not followed, since its target has data of its own.
    """
    with _temporary(index_path(prefix)) as staged:
        with files.opened(staged, "wb") as file:
            bundle_index.write(file, shard_count, entries)
        files.sync(staged)
        yield
        _sync_folder(prefix)
        files.rename(staged, index_path(prefix))
    _sync_folder(prefix)


def _sync_folder(prefix: str) -> None:
    with contextlib.suppress(errors.PermissionDeniedError):  # A folder may be for writing only.
        files.sync(os.path.dirname(prefix))


def delete(prefix: str) -> None:
    """The index goes first, so that no checkpoint is left that lacks its data."""
    files.remove(index_path(prefix), missing_ok=True)
    for path in data_files_of(prefix) + _files_of(prefix, _TEMPORARY):
        files.remove(path, missing_ok=True)


def is_same(first: str, second: str) -> bool:
    """Whether two prefixes are spellings of one."""
    if files.is_remote(first) or files.is_remote(second):
        return first == second
    paths = {os.path.realpath(index_path(x.removeprefix("file://"))) for x in (first, second)}
    return len(paths) == 1


def data_files_of(prefix: str) -> list[str]:
    return _files_of(prefix, _SHARD)


def _files_of(prefix: str, suffix: re.Pattern[str]) -> list[str]:
    folder, start = os.path.split(prefix)
    try:
        names = files.listdir(folder)
    except (errors.NotFoundError, errors.PermissionDeniedError):
        return []
    endings = [name[len(start) :] for name in names if name.startswith(start)]
    return [prefix + ending for ending in endings if suffix.fullmatch(ending)]
