"""The dotted names that a program uses, read from its syntax trees without running it."""

from __future__ import annotations

import ast
import functools
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from importlib.machinery import ModuleSpec, PathFinder

Name = tuple[str, ...]
Folders = Callable[[Name], Sequence[str]]
"""Where to look for a module's top-level package."""

_LONGEST_NAME = 32
"""A longer one says no more than its start, which is a use as well."""
_MOST_MEANINGS = 64
"""Of one variable. Each line such as `x = x.next` would double them."""
_UNREADABLE = (ImportError, OSError, RecursionError, SyntaxError, ValueError)
"""Such a module is passed over. If it matters, running it gives the proper error."""


class Source:
    """What one module imports, and what it takes from that."""

    def __init__(self, text: bytes | ast.Module, package: Name = (), path: str = "") -> None:
        self.path = path
        self.imports: set[Name] = set()
        self.bindings: dict[str, set[Name]] = defaultdict(set)
        """What each variable may stand for, in any scope. "*" has the modules imported whole."""
        self._package = package
        nodes = list(ast.walk(_tree(text) if isinstance(text, bytes) else text))
        self.uses = {name for node in nodes if 0 < len(name := dotted(node)) <= _LONGEST_NAME}
        for node in nodes:
            if isinstance(node, (ast.Import, ast.ImportFrom)):
                self._add_import(node)
        for node in nodes:
            if isinstance(node, ast.Assign):
                self._add_assignment(node)

    def meanings(self, use: Name) -> set[Name]:
        """The full names that `use` may stand for."""
        if use[0] in self.bindings:
            return {bound + use[1:] for bound in self.bindings[use[0]]}
        return {module + use for module in self.bindings.get("*", ())}

    def _add_import(self, node: ast.Import | ast.ImportFrom) -> None:
        base: Name = ()
        if isinstance(node, ast.ImportFrom):
            if node.level:
                base = self._package[: len(self._package) + 1 - node.level]
            base += split(node.module or "")
        for alias in node.names:
            name = base if alias.name == "*" else base + split(alias.name)
            self.imports.add(name)
            if alias.asname or isinstance(node, ast.ImportFrom):
                self.bindings[alias.asname or alias.name].add(name)
            else:
                self.bindings[name[0]].add(name[:1])

    def _add_assignment(self, node: ast.Assign) -> None:
        value = dotted(node.value)
        for target in node.targets:
            if isinstance(target, ast.Name) and value and value[0] in self.bindings:
                known, new = self.bindings[target.id], sorted(self.meanings(value))
                known.update(new[: max(0, _MOST_MEANINGS - len(known))])


def split(name: str) -> Name:
    return tuple(filter(None, name.split(".")))


def parse(text: str | bytes) -> ast.Module:
    """The syntax tree, with none of Python's warnings about old escapes."""
    with warnings.catch_warnings(action="ignore"):
        try:
            return ast.parse(text)
        except (MemoryError, RecursionError):  # The first is how the parser says it.
            raise ValueError("it is nested too deeply") from None


def _tree(text: bytes) -> ast.Module:
    try:
        return parse(text)
    except _UNREADABLE:
        return ast.Module([], [])


def dotted(node: ast.AST) -> Name:
    """The parts of an expression like `a.b.c`, or nothing for any other."""
    parts: list[str] = []
    while isinstance(node, ast.Attribute):
        parts.append(node.attr)
        node = node.value
    return (node.id, *reversed(parts)) if isinstance(node, ast.Name) else ()


def read_local_modules(names: set[Name], folders_for: Folders) -> dict[Name, Source]:
    """The modules that importing `names` would load, directly or not, as far as they are local."""
    found: dict[Name, Source] = {}
    waiting, seen = set(names), set(names)
    while waiting:
        for name, spec in _along(waiting.pop(), folders_for):
            if name not in found:
                is_package = spec.submodule_search_locations is not None
                package = name if is_package else name[:-1]
                found[name] = _source(_text(spec), package, spec.origin or "")
                waiting |= found[name].imports - seen
                seen |= found[name].imports
    return found


@functools.lru_cache(256)
def _source(text: bytes, package: Name, origin: str) -> Source:
    """Each script of a folder may import the same modules."""
    return Source(text, package, origin if origin.endswith(".py") else "")


def _along(name: Name, folders_for: Folders) -> Iterator[tuple[Name, ModuleSpec]]:
    """Each package on the way to `name`, and the module itself, as far as they exist."""
    folders = folders_for(name)
    for length, part in enumerate(name, 1):
        spec = _find(part, folders)
        if spec is None:
            return
        folders = list(spec.submodule_search_locations or ())
        yield name[:length], spec


def _find(name: str, folders: Sequence[str]) -> ModuleSpec | None:
    try:
        with warnings.catch_warnings(action="ignore"):  # Looking in a zip compiles what is found.
            return PathFinder.find_spec(name, folders)
    except _UNREADABLE:
        return None


def _text(spec: ModuleSpec) -> bytes:
    """Bytes, since a zip's loader would decode them with no regard to a BOM or a coding line."""
    if not (spec.origin or "").endswith(".py"):
        return b""
    try:
        return spec.loader.get_data(spec.origin)  # type: ignore[union-attr]
    except _UNREADABLE:
        return b""
