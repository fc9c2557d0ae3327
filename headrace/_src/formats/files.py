"""Files and folders, local or at a URL, for everything that saves or loads.

A path is text, bytes or a path object. Files hold bytes. Failures are TensorFlow's errors.
"""

from __future__ import annotations

import contextlib
import errno
import fnmatch
import os
import re
import shutil
import stat
from collections.abc import Iterator
from typing import IO, Any

from headrace._src.core import confinement, errors, text
from headrace._src.formats.file_systems import DISK, URL_SCHEME, Status, error, locate

Path = str | bytes | os.PathLike

_CODES = {
    errors.NotFoundError: (errno.ENOENT, errno.ENODEV, errno.ENXIO),
    errors.AlreadyExistsError: (errno.EEXIST,),
    errors.PermissionDeniedError: (errno.EACCES, errno.EPERM, errno.EROFS),
    errors.FailedPreconditionError: (errno.EISDIR, errno.ENOTDIR, errno.ENOTEMPTY, errno.EBUSY),
    errors.ResourceExhaustedError: (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EMFILE),
    errors.InvalidArgumentError: (errno.EINVAL, errno.ENAMETOOLONG, errno.ELOOP),
    errors.UnimplementedError: (errno.EXDEV, errno.ENOTSUP),
    errors.DeadlineExceededError: (errno.ETIMEDOUT,),
}
_ERRORS = {code: kind for kind, codes in _CODES.items() for code in codes}
# fsspec raises these with no code.
_IMPLIED_CODES = {
    FileNotFoundError: errno.ENOENT,
    FileExistsError: errno.EEXIST,
    PermissionError: errno.EACCES,
    IsADirectoryError: errno.EISDIR,
    NotADirectoryError: errno.ENOTDIR,
}


def as_path(path: Any) -> str:
    """The path as text."""
    return os.fsdecode(path)


def is_remote(path: Path) -> bool:
    """Whether the path is the URL of something that is not on this machine's disk."""
    scheme = URL_SCHEME.match(as_path(path))
    return scheme is not None and scheme[1] != "file"


def translate(cause: OSError, path: Path) -> errors.OpError:
    """TensorFlow's error for a failure to use `path`."""
    code = cause.errno or _IMPLIED_CODES.get(type(cause), 0)
    reason = os.strerror(code) if code in _ERRORS else str(cause)
    problem = text.shortened(f"{as_path(path)}; {reason}")
    return _ERRORS.get(code, errors.UnknownError)(None, None, problem)


class translating_errors:  # noqa: N801
    """Turns an OSError in the block into TensorFlow's error about `path`.

    From Python 3.12, a generator would tie the error and all its callers' frames in a cycle.
    """

    def __init__(self, path: Path) -> None:
        self._path = path

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: Any, cause: BaseException | None, traceback: Any) -> None:
        if isinstance(cause, OSError):
            raise translate(cause, self._path) from None


def _call(method: str, path: Path, *arguments: Any) -> Any:
    with translating_errors(path):
        system, name = locate(as_path(path))
        return getattr(system, method)(name, *arguments)


def open_file(path: Path, mode: str = "rb") -> IO[bytes]:
    """A binary file object. Its own methods raise OSError: see `opened`."""
    return _call("open", path, mode)


@contextlib.contextmanager
def opened(path: Path, mode: str = "rb") -> Iterator[IO[bytes]]:
    """A binary file that is open for the block, whose failures are all translated."""
    with translating_errors(path), open_file(path, mode) as file:
        yield file


def read(path: Path) -> bytes:
    """All of a file."""
    with opened(path) as file:
        return file.read()


def status(path: Path) -> Status:
    """The `length`, `mtime_nsec` and `is_directory` of what is at `path`."""
    return _call("status", path)


def _status_or_none(path: Path) -> Status | None:
    try:
        return status(path)
    except (errors.NotFoundError, errors.FailedPreconditionError, errors.InvalidArgumentError):
        return None


def exists(path: Path) -> bool:
    """Whether a file or folder is at `path`."""
    return _status_or_none(path) is not None


def isdir(path: Path) -> bool:
    """Whether a folder is at `path`."""
    found = _status_or_none(path)
    return found is not None and found.is_directory


def listdir(path: Path) -> list[str]:
    """The names in a folder, sorted. An empty path is the current folder."""
    return sorted(_call("listdir", as_path(path) or "."))


def glob(pattern: Path) -> list[str]:
    """The paths that match a shell pattern, sorted. A wildcard also matches a leading dot."""
    pattern = as_path(pattern)
    wildcard = re.search(r"[*?[\\]", pattern)
    if wildcard is None:
        return [pattern] if exists(pattern) else []
    start = pattern.rfind("/", 0, wildcard.start()) + 1
    confinement.check_reading(pattern[:start])  # Or a sealed thread would just find nothing.
    paths = [pattern[:start]]
    for part in filter(None, pattern[start:].split("/")):
        paths = [os.path.join(folder, name) for folder in paths for name in _matches(folder, part)]
    return paths


def _matches(folder: str, part: str) -> list[str]:
    try:
        names = listdir(folder)
    except (errors.NotFoundError, errors.FailedPreconditionError, errors.PermissionDeniedError):
        return []
    if part in (".", ".."):
        return [part]
    # fnmatch has no backslash escapes, and negates a set only with "!".
    part = re.sub(r"\\(.)|\[\^", lambda found: f"[{found[1]}]" if found[1] else "[!", part)
    return [name for name in names if fnmatch.fnmatchcase(name, part.replace("[!]", "!"))]


def escape(path: Path) -> str:
    """A pattern for `glob` that matches just this path."""
    return re.sub(r"[*?[\\]", r"\\\g<0>", as_path(path))


def mkdir(path: Path) -> None:
    """Makes a folder in one that exists, unless it is there already."""
    if not isdir(path):
        _call("mkdir", path)


def makedirs(path: Path) -> None:
    """Makes a folder and its parents, unless they are there already."""
    _call("makedirs", as_path(path) or ".")


def remove(path: Path, *, missing_ok: bool = False) -> None:
    """Deletes a file."""
    try:
        _call("remove", path)
    except errors.NotFoundError:
        if not missing_ok:
            raise


def remove_tree(path: Path) -> None:
    """Deletes a file, or a folder and all that is in it. Links are not followed."""
    _call("remove_tree", path)


def rename(source: Path, target: Path) -> None:
    """Moves a file or folder within its file system, in place of any file at `target`."""
    with translating_errors(source):
        if _store_of(source) != _store_of(target):
            raise error(errno.EXDEV)
        _call("rename", source, locate(as_path(target))[1])


def _store_of(path: Path) -> str:
    return as_path(path).partition("://")[0] if is_remote(path) else ""


def copy(source: Path, target: Path) -> None:
    """Copies a file, atomically and between any two file systems."""
    with opened(source) as reader, atomic_writer(target) as writer:
        shutil.copyfileobj(reader, writer, 1 << 20)


def sync(path: Path) -> None:
    """Waits until a file's bytes, or a folder's list of names, would survive a loss of power."""
    _call("sync", as_path(path) or ".")


def temporary_name(path: Path) -> str:
    """A name beside `path` that nothing else has."""
    return f"{as_path(path)}.tmp{os.urandom(6).hex()}"


@contextlib.contextmanager
def atomic_writer(path: Path) -> Iterator[IO[bytes]]:
    """A file that takes the place of `path`, whole and synced, if the block ends with no error."""
    target = _without_links(as_path(path))
    mode = _local_mode(target)
    if mode is not None and not stat.S_ISREG(mode):  # A pipe or a device must stay what it is.
        with opened(path, "wb") as file:
            yield file
        return
    temporary = temporary_name(target)
    with translating_errors(path):
        system, name = locate(temporary)
        try:
            with system.open(name, "wb") as file:
                if mode is not None:
                    with contextlib.suppress(OSError):  # Some mounts have no permissions.
                        os.chmod(name, stat.S_IMODE(mode))
                yield file
            system.sync(name)
            system.rename(name, locate(target)[1])
        except BaseException:
            with contextlib.suppress(OSError):
                system.remove(name)
            raise
        if system is DISK:
            with contextlib.suppress(PermissionError):  # A folder may be for writing only.
                system.sync(os.path.dirname(name) or ".")


def write_atomically(path: Path, data: Any) -> None:
    """Makes `data`, which is a buffer or text, the whole of a file. See `atomic_writer`."""
    with atomic_writer(path) as file:
        file.write(data.encode() if isinstance(data, str) else data)


def _without_links(path: str) -> str:
    local = path.removeprefix("file://")
    return os.path.realpath(local) if os.path.islink(local) and os.path.isfile(local) else local


def _local_mode(path: str) -> int | None:
    return os.stat(path).st_mode if not is_remote(path) and os.path.exists(path) else None
