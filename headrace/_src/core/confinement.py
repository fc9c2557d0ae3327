"""Where the ops of a model file may write: only at paths that the caller gave.

A path that is granted also covers what a checkpoint makes of it: names in the same folder that go
on from it with ".", "_" or "-", and anything in a folder of such a name.

A thread that runs a served model is also sealed: it may read only under the seal's folders.
"""

from __future__ import annotations

import os
import posixpath
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from headrace._src.core import errors


class _Granted(threading.local):
    paths: tuple[Any, ...] = ()
    is_forbidden = False


_granted = _Granted()


class Seal:
    """The folders that a thread may read, and the paths in them that it has used."""

    def __init__(self, *folders: str, link_targets: Iterable[str] = ()) -> None:
        """A link in `folders` may also lead to anywhere under `link_targets`."""
        self.folders = folders
        self.link_targets = [os.path.join(os.path.realpath(x), "") for x in link_targets]
        self.used: set[str] = set()


class _Sealed(threading.local):
    seal: Seal | None = None


sealed = _Sealed()
"""A thread that is started to do part of a step must take its starter's seal."""


def call_sealed(seal: Seal | None, function: Callable[..., Any], *arguments: Any) -> Any:
    previous, sealed.seal = sealed.seal, seal
    try:
        return function(*arguments)
    finally:
        sealed.seal = previous


def check_reading(path: str) -> None:
    """Raises PermissionDeniedError if this thread is sealed off from `path`, links and all."""
    if (seal := sealed.seal) is None:
        return
    if not any(_is_under(folder, path) for folder in seal.folders):
        problem = f"a served model may not use {path!r:.200}"
        if not _is_named_under(seal.folders, path):
            problem += ". It may only read its assets and variables, while it loads"
            raise errors.PermissionDeniedError(None, None, problem)
        target = os.path.realpath(path.removeprefix("file://"))
        if not f"{target}/".startswith(tuple(seal.link_targets)):
            problem += ", a link that leaves its folders, without --follow_model_links"
            raise errors.PermissionDeniedError(None, None, problem)
    seal.used.add(path)


def _is_named_under(folders: Iterable[str], path: str) -> bool:
    """Whether a local path is spelled as one in a folder, wherever its links lead."""
    inner = [path[len(x) :] for x in folders if f"{path}/".startswith(f"{x}/")]
    is_local = "://" not in path.removeprefix("file://")
    return is_local and any(".." not in rest.split("/") for rest in inner)


def _is_under(folder: str, path: str) -> bool:
    """`folder` is in a model's own, which may be a link, while `folder` may not."""
    folder, path = _resolved(folder), path.removeprefix("file://")
    if "://" not in path:
        path = os.path.realpath(path)
    elif "::" in path or ".." in path.split("/"):  # To fsspec, "::" chains stores.
        return False
    else:
        path = posixpath.normpath(path)
    return f"{path}/".startswith(f"{folder}/")


@contextmanager
def granting(paths: Iterable[Any]) -> Iterator[None]:
    previous = _granted.paths
    _granted.paths = (*previous, *paths)
    try:
        yield
    finally:
        _granted.paths = previous


def granted() -> tuple[Any, ...]:
    """What another process may be granted, to run part of this thread's step."""
    return () if _granted.is_forbidden else _granted.paths


@contextmanager
def forbidding() -> Iterator[None]:
    """Nothing is granted in the block, whose runs are fed paths that are only to be read."""
    previous, _granted.is_forbidden = _granted.is_forbidden, True
    try:
        yield
    finally:
        _granted.is_forbidden = previous


def check(path: Any) -> None:
    """Raises PermissionDeniedError unless this thread's caller has granted `path`."""
    if sealed.seal is not None:
        problem = f"a served model may not write to {os.fsdecode(path)!r:.200}"
        raise errors.PermissionDeniedError(None, None, problem)
    if _granted.is_forbidden:
        problem = f"an op from a model file may not write to {os.fsdecode(path)!r} while it loads"
        raise errors.PermissionDeniedError(None, None, problem)
    if not any(_covers(os.fsdecode(given), os.fsdecode(path)) for given in _granted.paths):
        problem = (
            f"an op from a model file may not write to {os.fsdecode(path)!r}. "
            "It may write only at a path that is fed, passed to a function, or given to Saver.save"
        )
        raise errors.PermissionDeniedError(None, None, problem)


def _covers(given: str, path: str) -> bool:
    if os.path.basename(given) in ("", ".", "..") or "\0" in given + path:
        return False
    if path.count("..") > given.count(".."):  # Making its folders would stray, wherever it ends.
        return False
    given, path = _resolved(given), _resolved(path)
    if path != given and os.path.islink(path):  # The caller did not choose where this leads.
        path = os.path.realpath(path)
    return path.startswith(given) and path[len(given) :][:1] in ("", ".", "_", "-")


def _resolved(path: str) -> str:
    path = path.removeprefix("file://")
    if "://" in path and not path.startswith("/"):
        return posixpath.normpath(path)
    folder, name = os.path.split(path)
    return os.path.normpath(os.path.join(os.path.realpath(folder), name))
