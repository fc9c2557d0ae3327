"""Finding a program's files, and reading scripts and notebooks alike as Python."""

from __future__ import annotations

import ast
import json
import os
import re
import textwrap
from collections.abc import Iterator
from typing import Any, NamedTuple

from headrace._src.cli import sources

_NOT_THE_PROGRAM = {"__pycache__", "node_modules", "site-packages"}
_MAGIC = re.compile(r"^([ \t]*)(?:(?:\w+ *= *)?[%!]|\?|[\w.]+\?+$).*", re.MULTILINE)
_PYTHON_CELL_MAGICS = ("%%time", "%%capture", "%%prun", "%%writefile")


class Piece(NamedTuple):
    """A script, or one cell of a notebook."""

    place: str
    tree: ast.Module


class UnreadableError(Exception):
    """Its message starts with the place."""


def files_in(folder: str) -> Iterator[str]:
    """Scripts and notebooks, but for those in hidden folders and virtual environments."""
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(
            name
            for name in folders
            if not (name.startswith(".") or name in _NOT_THE_PROGRAM)
            and not os.path.exists(os.path.join(parent, name, "pyvenv.cfg"))
        )
        yield from (os.path.join(parent, x) for x in sorted(names) if x.endswith((".py", ".ipynb")))


def read(path: str) -> Iterator[Piece | UnreadableError]:
    """One bad cell does not hide the rest of its notebook."""
    try:
        with open(path, "rb") as file:
            content = file.read()
    except OSError as error:
        yield UnreadableError(f"{path}: cannot be read: {error.strerror}")
        return
    if not path.endswith(".ipynb"):
        yield _parsed(path, content)
        return
    try:
        cells = _code_cells(json.loads(content))
    except (AttributeError, KeyError, RecursionError, TypeError, ValueError):
        yield UnreadableError(f"{path}: cannot be read: it is not a Jupyter notebook")
        return
    for number, text in cells:
        if text.lstrip().startswith(_PYTHON_CELL_MAGICS) or not text.lstrip().startswith("%%"):
            place = f"{path}:cell {number}"
            plain = _parsed(place, text)
            yield plain if isinstance(plain, Piece) else _parsed(place, _without_magics(text))


def _code_cells(notebook: dict[str, Any]) -> list[tuple[int, str]]:
    cells = notebook["cells"] if "cells" in notebook else notebook["worksheets"][0]["cells"]
    return [
        (number, "".join(cell.get("source", cell.get("input", ""))))
        for number, cell in enumerate(cells, 1)
        if cell["cell_type"] == "code"
    ]


def _without_magics(text: str) -> str:
    return _MAGIC.sub(r"\1pass", textwrap.dedent(text))


def _parsed(place: str, text: str | bytes) -> Piece | UnreadableError:
    try:
        return Piece(place, sources.parse(text))
    except SyntaxError as error:
        return UnreadableError(f"{place}:{error.lineno or 1}: is not Python 3: {error.msg}")
    except ValueError as error:
        return UnreadableError(f"{place}: is not Python 3: {error}")
