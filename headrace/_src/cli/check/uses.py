"""Where a program reads dotted names that may come from an import."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import NamedTuple

from headrace._src.cli import sources
from headrace._src.cli.sources import Name

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
_MISSING = {"AttributeError", "Exception", "ImportError", "ModuleNotFoundError"}


class Use(NamedTuple):
    name: Name
    line: int
    is_import: bool
    has_fallback: bool
    """It is in a `try` that would catch its absence."""


def uses_in(tree: ast.Module) -> Iterator[Use]:
    """Each import, and each longest dotted name that does not start with a plain variable."""
    pending: list[tuple[ast.AST, frozenset[str], bool]] = [(tree, _variables(tree), False)]
    while pending:
        node, hidden, guarded = pending.pop()
        if isinstance(node, (ast.Import, ast.ImportFrom)):
            yield from (Use(name, line, True, guarded) for name, line in _imported(node))
        elif isinstance(node, ast.Attribute) and (name := sources.dotted(node)):
            if name[0] not in hidden and isinstance(node.ctx, ast.Load):
                yield Use(name, node.lineno, False, guarded)
        else:
            if isinstance(node, _FUNCTIONS):
                hidden |= _variables(node)
            tried = node.body if isinstance(node, ast.Try) and _has_fallback(node) else []
            pending += [(x, hidden, guarded or x in tried) for x in ast.iter_child_nodes(node)]


def _imported(node: ast.Import | ast.ImportFrom) -> Iterator[tuple[Name, int]]:
    if not getattr(node, "level", 0):
        base = sources.split(getattr(node, "module", ""))
        yield from ((base + sources.split(x.name.strip("*")), x.lineno) for x in node.names)


def _has_fallback(node: ast.Try) -> bool:
    """Not if the handler is for any error and the block is long: that is not about one name."""
    for handler in node.handlers:
        caught = {getattr(x, "id", "") for x in ast.walk(handler.type or ast.Name("Exception"))}
        if caught & _MISSING - {"Exception"} or (caught & _MISSING and len(node.body) == 1):
            return True
    return False


def _variables(scope: ast.AST) -> frozenset[str]:
    """The names that one scope gives a value which is no dotted name."""
    found, pending = set(), list(ast.iter_child_nodes(scope))
    while pending:
        node = pending.pop()
        if isinstance(node, ast.arg):
            found.add(node.arg)
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            found.add(node.id)
        elif not (isinstance(node, _FUNCTIONS) or _is_alias(node)):
            pending += ast.iter_child_nodes(node)
    return frozenset(found)


def _is_alias(node: ast.AST) -> bool:
    """`tf = None`, as after a failed import, does not make `tf` anything else."""
    if not isinstance(node, ast.Assign):
        return False
    return bool(sources.dotted(node.value)) or getattr(node.value, "value", 0) is None


def assigned_in(tree: ast.Module) -> set[Name]:
    """The attributes that the program sets, and so supplies itself."""
    targets = (x for x in ast.walk(tree) if isinstance(getattr(x, "ctx", None), ast.Store))
    return {name for x in targets if len(name := sources.dotted(x)) > 1}
