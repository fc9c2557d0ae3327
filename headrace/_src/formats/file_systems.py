"""The local disk and remote stores, behind the same few methods. These raise OSError."""

from __future__ import annotations

import errno
import importlib
import os
import re
import shutil
import stat
from typing import IO, Any, NamedTuple

from headrace._src.core import confinement, errors
from headrace._src.formats.positioned_file import open_for_reading

URL_SCHEME = re.compile(r"([A-Za-z][A-Za-z0-9+.]+)://")


class Status(NamedTuple):
    """What is known of a file or folder."""

    length: int
    mtime_nsec: int
    is_directory: bool


def error(code: int) -> OSError:
    """The OSError for an `errno` code."""
    return OSError(code, os.strerror(code))


def locate(path: str) -> tuple[Disk | Remote, str]:
    """The file system that has `path`, and the path as that system spells it."""
    if "\0" in path:
        raise error(errno.EINVAL)
    confinement.check_reading(path)
    scheme = URL_SCHEME.match(path)
    if scheme is None or scheme[1] == "file":
        return DISK, path.removeprefix("file://")
    try:
        fsspec = importlib.import_module("fsspec")
    except ImportError:
        advice = 'In headrace\'s folder, run: pip install ".[remote]"'
        raise errors.UnimplementedError(None, None, f"{path} needs fsspec. {advice}") from None
    try:
        store, name = fsspec.url_to_fs(path)
    except (ImportError, ValueError) as cause:
        raise errors.UnimplementedError(None, None, f"Cannot reach {path}: {cause}") from None
    return Remote(store), name


class Disk:
    """The files of this machine."""

    def open(self, path: str, mode: str) -> IO[bytes]:
        return open_for_reading(path) if mode == "rb" else open(path, mode)

    def status(self, path: str) -> Status:
        found = os.stat(path)
        return Status(found.st_size, found.st_mtime_ns, stat.S_ISDIR(found.st_mode))

    def listdir(self, path: str) -> list[str]:
        return os.listdir(path)

    def mkdir(self, path: str) -> None:
        os.mkdir(path)

    def makedirs(self, path: str) -> None:
        try:
            os.makedirs(path, exist_ok=True)
        except FileExistsError:
            raise error(errno.ENOTDIR) from None

    def remove(self, path: str) -> None:
        os.remove(path)

    def remove_tree(self, path: str) -> None:
        if os.path.isdir(path) and not os.path.islink(path):
            shutil.rmtree(path)
        else:
            os.remove(path)

    def rename(self, source: str, target: str) -> None:
        os.replace(source, target)

    def sync(self, path: str) -> None:
        is_windows = os.name == "nt"  # It cannot open a folder, or sync what is open for reading.
        if is_windows and os.path.isdir(path):
            return
        descriptor = os.open(path, os.O_RDWR if is_windows else os.O_RDONLY)
        try:
            os.fsync(descriptor)
        except OSError as cause:
            if cause.errno not in (errno.EINVAL, errno.ENOTSUP):  # Some mounts cannot sync.
                raise
        finally:
            os.close(descriptor)


class Remote:
    """An fsspec file system. Its `rm` and `mv` take a name such as "a[1]" as a pattern."""

    def __init__(self, store: Any) -> None:
        self._store = store

    def open(self, path: str, mode: str) -> IO[bytes]:
        return self._store.open(path, mode)

    def status(self, path: str) -> Status:
        info = self._store.info(path)
        if info["type"] == "directory":
            return Status(0, 0, True)
        try:
            seconds = self._store.modified(path).timestamp()
        except NotImplementedError:
            seconds = 0
        return Status(info["size"], int(seconds * 1e9), False)

    def listdir(self, path: str) -> list[str]:
        if not self._store.isdir(path):
            raise error(errno.ENOTDIR if self._store.exists(path) else errno.ENOENT)
        self._store.invalidate_cache(path)
        entries = [entry.rstrip("/") for entry in self._store.ls(path, detail=False)]
        return [entry.rpartition("/")[2] for entry in entries if entry != path.rstrip("/")]

    def mkdir(self, path: str) -> None:
        self._store.mkdir(path)

    def makedirs(self, path: str) -> None:
        self._store.makedirs(path, exist_ok=True)

    def remove(self, path: str) -> None:
        self._store.rm_file(path)

    def remove_tree(self, path: str) -> None:
        if not self.status(path).is_directory:
            return self.remove(path)
        for name in self.listdir(path):
            self.remove_tree(f"{path}/{name}")
        if self._store.exists(path):  # In an object store, a folder goes with its last file.
            self._store.rmdir(path)

    def rename(self, source: str, target: str) -> None:
        is_directory = self.status(source).is_directory
        if source == target:
            return
        if is_directory:
            self.makedirs(target)
            for name in self.listdir(source):
                self.rename(f"{source}/{name}", f"{target}/{name}")
            if self._store.exists(source):
                self._store.rmdir(source)
        elif re.search(r"[*?[]", source):
            self._store.cp_file(source, target)
            self.remove(source)
        else:
            self._store.mv(source, target)

    def sync(self, path: str) -> None:
        """A store has made a file durable by the time it is closed."""


DISK = Disk()
