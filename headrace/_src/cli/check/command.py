"""Listing the TensorFlow names in a program that headrace lacks. The program is never run."""

from __future__ import annotations

import ast
import functools
import importlib
import os
from collections.abc import Iterator, Mapping
from types import ModuleType
from typing import NamedTuple

from headrace._src.cli import layout, sources, style
from headrace._src.cli.check import files, uses
from headrace._src.cli.sources import Name, Source
from headrace._src.core import module_aliases, module_paths

ALL_FOUND, SOME_MISSING, SOME_UNREADABLE = 0, 1, 2


class _Finding(NamedTuple):
    place: str
    name: str
    has_fallback: bool


def check(paths: list[str], v1: bool | None) -> int:
    """Prints a line for each use of a missing name, and then a summary. Gives the exit status."""
    missing, unreadable, count = set(), 0, 0
    for path in _program_files(paths):
        count += 1
        pieces = []
        for piece in files.read(path):
            if isinstance(piece, files.Piece):
                pieces.append(piece)
            else:
                unreadable += 1
                print(piece)
        for place, name, has_fallback in _findings(path, pieces, v1):
            print(f"{place}: {name}" + " (the program has a fallback)" * has_fallback)
            missing |= set() if has_fallback else {name}
    lacking = layout.count(len(missing), "name")
    problems = f"headrace lacks {lacking}" if missing else "nothing is missing"
    problems += f", and {unreadable} could not be read" if unreadable else ""
    print(f"Checked {layout.count(count, 'file')}: {problems}.")
    if any("keras" in name for name in missing) and not module_aliases.has_keras():
        print("Keras is not installed. It comes with headrace's `keras` extra.")
    return SOME_MISSING if missing else SOME_UNREADABLE if unreadable or not count else ALL_FOUND


def _program_files(paths: list[str]) -> list[str]:
    """A folder's files, or a file and the local modules that it imports."""
    found: dict[str, str] = {}
    for path in paths:
        if os.path.isdir(path):
            listed = list(files.files_in(path))
        else:
            pieces = [x for x in files.read(path) if isinstance(x, files.Piece)]
            modules = _local_modules(path, _source(pieces)).values()
            listed = [path, *sorted(os.path.relpath(x.path) for x in modules if x.path)]
        for each in listed:
            found.setdefault(os.path.realpath(each), each)
    return list(found.values())


def _source(pieces: list[files.Piece]) -> Source:
    return Source(ast.Module([line for piece in pieces for line in piece.tree.body], []))


def _local_modules(path: str, source: Source) -> dict[Name, Source]:
    folders = style.local_folders(os.path.dirname(os.path.realpath(path)))
    return sources.read_local_modules(source.imports, folders)


def _findings(path: str, pieces: list[files.Piece], v1: bool | None) -> Iterator[_Finding]:
    source = _source(pieces)
    modules = _local_modules(path, source)
    if v1 is None:
        v1 = style.is_v1({**modules, ("__main__",): source})
    assigned = {name for piece in pieces for name in uses.assigned_in(piece.tree)}
    for place, tree in pieces:
        found = {
            (use.line, name, use.has_fallback)
            for use in uses.uses_in(tree)
            if not any(use.name[: len(own)] == own for own in assigned)
            and (name := _missing(use, source, modules, v1))
        }
        yield from (_Finding(f"{place}:{line}", *rest) for line, *rest in sorted(found))  # type: ignore[arg-type]


def _missing(use: uses.Use, source: Source, modules: Mapping[Name, Source], v1: bool) -> str | None:
    """The full name, unless one of the things that it may stand for exists."""
    if use.is_import:
        meanings = {use.name}
    elif use.name[0] in source.bindings:
        meanings = source.meanings(use.name)
    else:
        return None  # It may come from a star import, or from anywhere else.
    names = [x for x in style.followed(meanings, modules) if x[0] == "tensorflow"]
    others = [x for x in meanings if x[0] != "tensorflow" and x[:1] not in modules]
    if others or not names or any(_exists(name[1:], v1) for name in names):
        return None
    return ".".join(("tf", *min(names)[1:]))


@functools.cache
def _exists(name: Name, v1: bool) -> bool:
    """Only modules and classes are looked into. What other objects have shows when they run."""
    value = importlib.import_module(module_paths.APIS["v1" if v1 else "v2"])
    for part in name:
        if not isinstance(value, (ModuleType, type)):
            break
        try:
            value = getattr(value, part)
        except (AttributeError, ImportError):
            return False
    return True
