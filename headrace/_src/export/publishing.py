"""Putting an export in its place whole, or not at all."""

from __future__ import annotations

import glob
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from headrace._src.export.model import ExportError
from headrace._src.formats import files

_CHECKPOINT_FILES = ("*.meta", "*.index", "*.data-*-of-*")


def check_free(path: Path, force: bool) -> None:
    if os.path.lexists(path) and not force:
        raise ExportError(f"{path} exists already. Use --force (force=True) to replace it.")
    if path.exists() and not (path.is_file() or path.is_dir()):
        raise ExportError(f"{path} is neither a file nor a folder.")
    if not path.parent.is_dir():
        raise ExportError(f"There is no folder {path.parent} to write in.")


def check_spares(path: Path, *needed: Any) -> None:
    """Even by force, an output must not take the place of what it is made from."""
    place = path.parent.resolve() / path.name
    for other in needed:
        is_path = isinstance(other, (str, os.PathLike))
        for part in _parts(Path(other).resolve()) if is_path else ():
            if part.is_relative_to(place):
                raise ExportError(f"Writing {path} would remove {part}.")


def _parts(model: Path) -> Iterator[Path]:
    """It, and the files that it may stand for: a SavedModel's, or a checkpoint's."""
    yield model
    for pattern in ("saved_model.pb*", "variables/*", "assets/*", "checkpoint", *_CHECKPOINT_FILES):
        yield from model.glob(pattern)
    prefix = glob.escape(model.name.removesuffix(".meta"))
    for pattern in _CHECKPOINT_FILES:
        yield from model.parent.glob(pattern.replace("*", prefix, 1))


@contextmanager
def staged(path: Path, force: bool) -> Iterator[Path]:
    """A path of the same name in a new folder, all of which moves beside `path` at the end."""
    with tempfile.TemporaryDirectory(prefix=".export", dir=path.parent) as temporary:
        new, old = Path(temporary, "new"), Path(temporary, "old")
        new.mkdir()
        old.mkdir()
        yield new / path.name
        for file in new.rglob("*"):
            files.sync(file)
        made = sorted(new.iterdir(), key=lambda x: x.name == path.name)
        for each in made:
            check_free(place := path.with_name(each.name), force)
            if place.is_dir() and not each.is_dir():
                raise ExportError(f"{place} is a folder, and the export is a file.")
        for each in made:
            _replace(each, path.with_name(each.name), old / each.name)


def _replace(new: Path, place: Path, aside: Path) -> None:
    """One rename can put a file in place of a file, but a folder only where nothing is."""
    if not (os.path.lexists(place) and new.is_dir()):
        new.replace(place)
        return
    place.rename(aside)
    try:
        new.rename(place)
    except BaseException:
        aside.rename(place)
        raise


def size_of(folder: Path) -> int:
    return sum(x.stat().st_size for x in folder.rglob("*") if x.is_file())
