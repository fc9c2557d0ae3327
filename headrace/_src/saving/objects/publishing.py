"""Putting a SavedModel's files in place, so that a kill leaves the old model or the new one.

A model is several files, and a rename replaces one. So each old file first becomes a symbolic link
that reaches it by way of one more link, `current`. Replacing `current` changes them all at once.
Then each link is replaced by its file. Any reader can load every state on the way.
"""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator

from headrace._src.core import errors
from headrace._src.formats import files
from headrace._src.formats.folder_locks import taking_turns_in
from headrace._src.saving.saved_models import constants, folders

_WORK = ".saving"
_MAIN_FILES = constants.SAVED_MODEL_FILENAME_PB, constants.SAVED_MODEL_FILENAME_PBTXT
_FOLDERS = "", constants.VARIABLES_DIRECTORY, constants.ASSETS_DIRECTORY, constants.DEBUG_DIRECTORY
_DEBUG_INFO = f"{constants.DEBUG_DIRECTORY}/{constants.DEBUG_INFO_FILENAME_PB}"
_DESCRIPTIONS = "fingerprint.pb", "keras_metadata.pb", _DEBUG_INFO
"""Files about the old model, which would be wrong for the new one."""
_CHECKPOINT = f"{constants.VARIABLES_DIRECTORY}/{constants.VARIABLES_FILENAME}."


@contextlib.contextmanager
def replacing(folder: str) -> Iterator[str]:
    """A folder to write a model in, which becomes the one in `folder` if the block ends well."""
    folder = folder.removeprefix("file://") or "."
    files.makedirs(folder)
    staged = os.path.join(folder, _WORK, "new")
    with files.translating_errors(folder), taking_turns_in(folder):
        _settle(folder)
        try:
            files.makedirs(staged)
            yield staged
            for name in (constants.VARIABLES_DIRECTORY, constants.ASSETS_DIRECTORY):
                files.makedirs(os.path.join(folder, name))
            if not (folders.contains_saved_model(folder) and _replace_by_links(folder, staged)):
                _move_in(folder, staged)
            _settle(folder)
        except BaseException:
            with contextlib.suppress(OSError, errors.OpError):
                _settle(folder)
            raise


def _entries(folder: str) -> list[str]:
    """The paths from `folder` of all that is where a model has its files."""
    present = [x for x in _FOLDERS if files.isdir(os.path.join(folder, x))]
    paths = (os.path.join(x, name) for x in present for name in files.listdir(f"{folder}/{x}"))
    return [path for path in paths if path not in (*_FOLDERS, _WORK)]


def _obsolete(folder: str) -> list[str]:
    """The old model's files. Its assets stay, as a loaded model may be using them."""
    own = (*_MAIN_FILES, *_DESCRIPTIONS)
    return [x for x in _entries(folder) if x in own or x.startswith(_CHECKPOINT)]


def _sync(folder: str) -> None:
    for name in reversed(_FOLDERS):
        if files.isdir(path := os.path.join(folder, name)):
            files.sync(path)


def _move_in(folder: str, staged: str) -> None:
    """Without its main file, which goes first and comes last, the folder is plainly no model."""
    for name in sorted(_obsolete(folder), key=lambda name: name not in _MAIN_FILES):
        files.remove(os.path.join(folder, name))
    for name in sorted(_entries(staged), key=lambda name: name in _MAIN_FILES):
        if name in _MAIN_FILES:
            _sync(folder)
        files.rename(os.path.join(staged, name), os.path.join(folder, name))
    files.sync(folder)


def _replace_by_links(folder: str, staged: str) -> bool:
    """False, with nothing changed, where there are no symbolic links."""
    work = os.path.realpath(os.path.join(folder, _WORK))
    current, old = os.path.join(work, "current"), os.path.join(work, "old")
    if files.is_remote(folder):
        return False
    try:
        os.symlink("old", current)
    except OSError as error:
        if isinstance(files.translate(error, current), errors.ResourceExhaustedError):
            raise
        return False
    paths = {name: os.path.join(folder, name) for name in (*_obsolete(folder), *_entries(staged))}
    for name, path in paths.items():
        if os.path.exists(path):
            os.makedirs(os.path.dirname(os.path.join(old, name)), exist_ok=True)
            _duplicate(path, os.path.join(old, name))
    for each in (old, staged, work, folder):
        _sync(each)
    for name, path in paths.items():
        start = os.path.realpath(os.path.dirname(path))
        _link(os.path.relpath(os.path.join(current, name), start), path, work)
    _sync(folder)
    _link(os.path.basename(staged), current, work)
    files.sync(work)
    return True


def _link(target: str, path: str, work: str) -> None:
    os.symlink(target, spare := os.path.join(work, "link"))
    os.replace(spare, path)


def _duplicate(source: str, target: str) -> None:
    try:
        os.link(os.path.realpath(source), target)
    except OSError:  # Some file systems have no hard links.
        files.copy(source, target)


def _settle(folder: str) -> None:
    """Replaces each link by its file, which also finishes or undoes an interrupted save.

    It only renames and removes, so it needs no room on the disk.
    """
    work = os.path.join(folder, _WORK)
    if not files.exists(work):
        return
    for path in (os.path.join(folder, name) for name in _entries(folder)):
        if os.path.islink(path) and f"{_WORK}/current/" in os.readlink(path):
            if os.path.exists(path):
                os.replace(os.path.realpath(path), path)
            else:
                os.remove(path)
    _sync(folder)
    files.remove_tree(work)
