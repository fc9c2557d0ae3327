"""The functions of `tf.io.gfile`, and their TF1 forms, whose parameters have other names."""

from __future__ import annotations

import importlib
import importlib.util
import os
from collections.abc import Callable, Iterator
from typing import Any

from headrace._src.core import errors
from headrace._src.formats import files
from headrace._src.formats.file_systems import Status
from headrace._src.formats.files import Path

Walk = Iterator[tuple[str, list[str], list[str]]]


def listdir(path: Path) -> list[str]:
    """The names in a folder, sorted."""
    if not files.isdir(path):
        raise errors.NotFoundError(None, None, f"There is no folder {files.as_path(path)}.")
    return files.listdir(path)


def glob(pattern: Any) -> list[str]:
    """The paths that match a shell pattern, or each of several."""
    patterns = [pattern] if isinstance(pattern, (str, bytes, os.PathLike)) else pattern
    return [path for one in patterns for path in files.glob(_anchored(files.as_path(one)))]


def _anchored(pattern: str) -> str:
    """TensorFlow puts "./" before the names that a wildcard finds in the current folder."""
    first = pattern.partition("/")[0]
    return pattern if files.escape(first) == first else f"./{pattern}"


def join(path: Path, *paths: Path) -> str:
    """Joins the parts of a path. Those of a URL never start it afresh."""
    first, rest = files.as_path(path), map(files.as_path, paths)
    return os.path.join(first, *(part.lstrip("/") if "://" in first else part for part in rest))


def remove(path: Path) -> None:
    """Deletes a file."""
    files.remove(path)


def copy(src: Path, dst: Path, overwrite: bool = False) -> None:
    """Copies a file. `dst` is never seen half written."""
    _check_free(dst, overwrite)
    files.copy(src, dst)


def rename(src: Path, dst: Path, overwrite: bool = False) -> None:
    """Moves a file or folder."""
    _check_free(dst, overwrite)
    files.rename(src, dst)


def _check_free(path: Path, overwrite: bool) -> None:
    if not overwrite and files.exists(path):
        problem = f"{files.as_path(path)} already exists. To replace it, pass overwrite=True."
        raise errors.AlreadyExistsError(None, None, problem)


def walk(top: Path, topdown: bool = True, onerror: Callable[[Any], Any] | None = None) -> Walk:
    """For `top` and each folder under it: its path, its folders' names and its files' names."""
    folder = files.as_path(top)
    try:
        names = listdir(folder)
    except errors.NotFoundError as error:
        if onerror is not None:
            onerror(error)
        return
    folders: list[str] = []
    others: list[str] = []
    for name in names:
        (folders if files.isdir(join(folder, name)) else others).append(name)
    if topdown:
        yield folder, folders, others
    for name in folders:
        yield from walk(join(folder, name), topdown, onerror)
    if not topdown:
        yield folder, folders, others


def get_registered_schemes() -> list[str]:
    """The schemes that a path may start with. Some also need a package of their own."""
    if importlib.util.find_spec("fsspec") is None:
        return ["", "file"]
    return sorted({"", "file", *importlib.import_module("fsspec").available_protocols()})


def exists_v1(filename: Path) -> bool:
    """Whether a file or folder is at this path."""
    return files.exists(filename)


def isdir_v1(dirname: Path) -> bool:
    """Whether a folder is at this path."""
    return files.isdir(dirname)


def listdir_v1(dirname: Path) -> list[str]:
    """The names in a folder, sorted."""
    return listdir(dirname)


def glob_v1(filename: Any) -> list[str]:
    """The paths that match a shell pattern, or each of several."""
    return glob(filename)


def stat_v1(filename: Path) -> Status:
    """The `length`, `mtime_nsec` and `is_directory` of what is at this path."""
    return files.status(filename)


def mkdir_v1(dirname: Path) -> None:
    """Makes a folder in one that exists."""
    files.mkdir(dirname)


def makedirs_v1(dirname: Path) -> None:
    """Makes a folder and its parents."""
    files.makedirs(dirname)


def remove_v1(filename: Path) -> None:
    """Deletes a file."""
    files.remove(filename)


def rmtree_v1(dirname: Path) -> None:
    """Deletes a folder and all that is in it."""
    files.remove_tree(dirname)


def copy_v1(oldpath: Path, newpath: Path, overwrite: bool = False) -> None:
    """Copies a file."""
    copy(oldpath, newpath, overwrite)


def rename_v1(oldname: Path, newname: Path, overwrite: bool = False) -> None:
    """Moves a file or folder."""
    rename(oldname, newname, overwrite)


def walk_v1(top: Path, in_order: bool = True) -> Walk:
    """For `top` and each folder under it: its path, its folders' names and its files' names."""
    return walk(top, in_order)
