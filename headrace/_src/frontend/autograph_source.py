"""AutoGraph's rewriting of one function: from its source to code that calls the operators.

The new code keeps the user's file name and line numbers, so tracebacks, debuggers and the
"Made at" lines of errors need no translation.
"""

from __future__ import annotations
import __future__

import ast
import copy
import functools
import importlib
import itertools
import linecache
from types import CodeType, FunctionType
from typing import Any

OPERATORS = "ag__"
"""The name by which rewritten code reaches the operators."""

_BRANCHING = (ast.If, ast.While, ast.For, ast.IfExp, ast.BoolOp, ast.Not)


class NotConvertibleError(Exception):
    """Why a function must run as it is."""


def rewritten_tree(function: FunctionType) -> ast.FunctionDef:
    """The function's definition, with operators in place of its calls and control flow."""
    tree = _definition(function)
    if any(isinstance(node, (ast.Yield, ast.YieldFrom, ast.Await)) for node in ast.walk(tree)):
        raise NotConvertibleError("it is a generator or a coroutine, or defines one")
    tree = _Calls(function.__code__).visit(tree)
    if any(map(_branches, ast.walk(ast.fix_missing_locations(tree)))):
        adapter = importlib.import_module(f"{__package__}.autograph_malt")  # It is slow to load.
        tree = adapter.rewrite_control_flow(tree, function)
    return tree


def rewritten_code(function: FunctionType) -> CodeType:
    """The code of `rewritten_tree`. Its free variables are the function's, and the operators."""
    original, tree = function.__code__, rewritten_tree(function)
    tree.name = f"{OPERATORS}function"  # So that its own name still means what it did.
    module: Any = ast.parse(f"def scope({', '.join((OPERATORS, *original.co_freevars))}): pass")
    module.body[0].body = [tree]
    flags = original.co_flags & __future__.annotations.compiler_flag
    try:
        code = compile(module, original.co_filename, "exec", flags, dont_inherit=True)
    except SyntaxError as error:
        raise NotConvertibleError(f"its rewritten form is not valid: {error.msg}") from None
    return _inner(_inner(code)).replace(co_name=original.co_name, co_qualname=original.co_qualname)


def _inner(code: CodeType) -> CodeType:
    return next(constant for constant in code.co_consts if isinstance(constant, CodeType))


def _branches(node: ast.AST) -> bool:
    return isinstance(node, _BRANCHING) or (isinstance(node, ast.Compare) and len(node.ops) > 1)


# Finding the source


@functools.lru_cache(maxsize=16)
def _definitions(source: str) -> list[ast.FunctionDef | ast.Lambda]:
    try:
        nodes = ast.walk(ast.parse(source))
    except SyntaxError:
        return []
    return [node for node in nodes if isinstance(node, (ast.FunctionDef, ast.Lambda))]


def _definition(function: FunctionType) -> ast.FunctionDef:
    """A copy of the function's syntax tree, without what was evaluated when it was defined."""
    code = function.__code__
    source = "".join(linecache.getlines(code.co_filename, function.__globals__))
    found = [node for node in _definitions(source) if _defines(node, code)]
    if not found:
        raise NotConvertibleError("its source code is not available")
    node: Any = copy.deepcopy(found[-1])  # Of lambdas within each other, the innermost.
    tree: Any = ast.parse("def function(): pass").body[0]
    tree.args = node.args
    tree.args.defaults, tree.args.kw_defaults = [], [None] * len(tree.args.kwonlyargs)
    for parameter in ast.walk(tree.args):
        if isinstance(parameter, ast.arg):
            parameter.annotation = None
    if isinstance(node, ast.Lambda):
        tree.body = [ast.copy_location(ast.Return(node.body), node.body)]
    else:
        tree.name, tree.body = node.name, node.body
    return ast.copy_location(tree, node)


def _defines(node: ast.FunctionDef | ast.Lambda, code: CodeType) -> bool:
    if isinstance(node, ast.FunctionDef):
        first_line = (node.decorator_list[0] if node.decorator_list else node).lineno
        return (node.name, first_line) == (code.co_name, code.co_firstlineno)
    if ("<lambda>", node.lineno) != (code.co_name, code.co_firstlineno):
        return False
    # Several lambdas can share a line. Instructions say which columns they came from.
    body: Any = node.body
    start, end = (body.lineno, body.col_offset), (body.end_lineno, body.end_col_offset)
    spans = [((a, x), (b, y)) for a, b, x, y in code.co_positions() if y]
    return bool(spans) and all(start <= first and last <= end for first, last in spans)


# Calls


def call_operator(name: str, *arguments: ast.expr) -> ast.Call:
    operator = ast.Attribute(ast.Name(OPERATORS, ast.Load()), name, ast.Load())
    return ast.Call(operator, list(arguments), [])


class _Calls(ast.NodeTransformer):
    """Makes `f(x)` into `ag__.converted(f)(x)`, which puts no frame between the two functions."""

    def __init__(self, code: CodeType) -> None:
        self._self = code.co_varnames[0] if code.co_argcount else None
        scopes = code.co_qualname.split(".")
        owners = [a for a, b in itertools.pairwise(scopes) if "<locals>" not in (a, b)]
        self._class = owners[-1].lstrip("_") if owners else ""

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        if ast.unparse(node) == "super()" and self._self:
            # It may end up in a function of its own, as the body of an `if` does.
            node.args = [ast.Name(name, ast.Load()) for name in ("__class__", self._self)]
        else:
            node.func = _at_start_of(node, call_operator("converted", node.func))
        return node

    def visit_Assert(self, node: ast.Assert) -> ast.AST:
        self.generic_visit(node)
        message: Any = ast.parse("lambda: ()", mode="eval").body
        message.body.elts = [node.msg] if node.msg else []
        call = _at_start_of(node, call_operator("assert_stmt", node.test, message))
        return _at_start_of(node, ast.Expr(call))

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        """Spells out private names, since the new code is not inside the class."""
        if self._class and node.attr.startswith("__") and not node.attr.endswith("__"):
            node.attr = f"_{self._class}{node.attr}"
        return self.generic_visit(node)

    def visit_ClassDef(self, node: ast.ClassDef) -> ast.AST:
        raise NotConvertibleError("it defines a class")


def _at_start_of(original: Any, node: Any) -> Any:
    node.lineno = node.end_lineno = original.lineno
    node.col_offset = node.end_col_offset = original.col_offset
    return node
