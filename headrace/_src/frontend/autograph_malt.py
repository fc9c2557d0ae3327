"""The adapter to diastatic-malt, whose passes turn control flow into calls of operators.

Only its passes are used. Its loader would write temporary files and lose the user's line numbers.
"""

from __future__ import annotations

import ast
import importlib.util  # noqa: F401  (malt uses it without importing it)
from types import FunctionType
from typing import Any, NamedTuple

from malt.converters import (
    break_statements,
    conditional_expressions,
    continue_statements,
    control_flow,
    functions,
    logical_expressions,
    return_statements,
    variables,
)
from malt.core import converter
from malt.impl import api
from malt.lang import directives
from malt.pyct import anno, naming, transformer

from headrace._src.frontend.autograph_source import OPERATORS, NotConvertibleError, call_operator

_PASSES = (
    functions,
    break_statements,
    continue_statements,
    return_statements,
    control_flow,
    conditional_expressions,
    logical_expressions,
    variables,
)
_LOOP_OPTIONS = ("parallel_iterations", "swap_memory", "maximum_iterations", "shape_invariants")


class _Place(NamedTuple):
    lineno: int
    col_offset: int
    end_lineno: int
    end_col_offset: int


def rewrite_control_flow(tree: ast.FunctionDef, function: FunctionType) -> ast.FunctionDef:
    for node in ast.walk(tree):
        _check_supported(node)
    tree = ast.fix_missing_locations(_Preparation().visit(tree))
    for node in ast.walk(tree):
        if isinstance(node, (ast.stmt, ast.expr)):
            anno.setanno(node, anno.Basic.ORIGIN, _place(node))
    start = _place(tree)
    names = dict.fromkeys((*function.__globals__, *function.__code__.co_freevars))
    entity = transformer.EntityInfo(tree.name, "", function.__code__.co_filename, (), names)
    options = converter.ProgramContext(converter.STANDARD_OPTIONS)
    context = transformer.Context(entity, naming.Namer(names), options)
    try:
        tree = api.PyToPy().initial_analysis(tree, context)
        for step in _PASSES:
            tree = step.transform(tree, context)
        _share_globals(tree, [])
        # The passes leave a tree that can be printed, but that is too loose to compile.
        strict: Any = ast.parse(ast.unparse(ast.fix_missing_locations(tree))).body[0]
    except Exception as error:
        raise NotConvertibleError(f"rewriting it failed with {error!r}") from error
    _copy_places(tree, strict, start)
    return strict


def _check_supported(node: ast.AST) -> None:
    if isinstance(node, (ast.For, ast.While)) and node.orelse:
        raise NotConvertibleError(f"the loop at line {node.lineno} has an else")
    if isinstance(node, (ast.Match, ast.TryStar, ast.AsyncFunctionDef)):
        raise NotConvertibleError(f"line {node.lineno} has a match, an except* or an async def")
    # These parts become functions of their own, which would keep an assignment to themselves.
    part = node.test if isinstance(node, ast.While) else node
    if part is not node or isinstance(node, (ast.BoolOp, ast.IfExp, ast.Compare)):
        simple = isinstance(node, ast.Compare) and len(node.ops) == 1
        for inner in () if simple else ast.walk(part):
            if isinstance(inner, ast.NamedExpr):
                raise NotConvertibleError(f"line {inner.lineno} has := in a condition")


class _Preparation(ast.NodeTransformer):
    """Restates what the passes mishandle."""

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        """Makes falling off the end a return, so that it is checked against the other returns."""
        last = node.body[-1]
        endless = isinstance(last, ast.While) and isinstance(last.test, ast.Constant)
        if not (endless or isinstance(last, (ast.Return, ast.Raise))):
            node.body.append(ast.copy_location(ast.Return(None), last))
        return self.generic_visit(node)

    def visit_ExceptHandler(self, node: ast.ExceptHandler) -> ast.AST:
        if node.name is not None:
            binding = ast.Assign([ast.Name(node.name, ast.Store())], call_operator("exception"))
            node.name, node.body = None, [binding, *node.body]
        return self.generic_visit(node)

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.AST:
        """An annotated name cannot be nonlocal."""
        plain = ast.Assign([node.target], node.value) if node.value else ast.Pass()
        return ast.copy_location(plain, node)

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        """Names the operands of a chain, of which the passes would evaluate the inner twice."""
        self.generic_visit(node)
        if all(isinstance(x, (ast.Name, ast.Constant)) for x in node.comparators[:-1]):
            return node
        return ast.copy_location(_chain(node.left, node.ops, node.comparators), node)

    def visit_While(self, node: ast.While | ast.For) -> ast.AST:
        """Hands the arguments of a leading `set_loop_options` to the loop's operator."""
        first = node.body[0]
        call = first.value if isinstance(first, ast.Expr) else None
        if isinstance(call, ast.Call) and ast.unparse(call.func).endswith("set_loop_options)"):
            options = dict(zip(_LOOP_OPTIONS, call.args, strict=False))
            options |= {str(keyword.arg): keyword.value for keyword in call.keywords}
            if options:
                anno.setanno(node, anno.Basic.DIRECTIVES, {directives.set_loop_options: options})
            node.body[0] = ast.copy_location(ast.Pass(), first)
        return self.generic_visit(node)

    visit_For = visit_While  # noqa: N815


def _chain(left: ast.expr, ops: list[ast.cmpop], rest: list[ast.expr]) -> ast.expr:
    """`a < b < c` as `(lambda x, y: x < y and y < c)(a, b)`."""
    if len(ops) == 1:
        return ast.Compare(left, ops, rest)
    x, y = f"{OPERATORS}left", f"{OPERATORS}right"
    call: Any = ast.parse(f"(lambda {x}, {y}: {x} < {y} and ...)()", mode="eval").body
    both = call.func.body.values
    both[0].ops, both[1] = ops[:1], _chain(ast.Name(y, ast.Load()), ops[1:], rest[1:])
    for part in (call, call.func, call.func.body, *ast.walk(both[0])):
        ast.copy_location(part, rest[0])
    call.args = [left, rest[0]]
    return call


def _share_globals(node: ast.AST, names: list[str]) -> None:
    """Repeats a function's `global` statements in the functions that were made of its blocks."""
    if isinstance(node, ast.FunctionDef) and anno.hasanno(node, "function_context_name"):
        names = _declared_globals(node)
    elif isinstance(node, ast.FunctionDef) and names:
        node.body.insert(0, ast.Global(names))
    for child in ast.iter_child_nodes(node):
        _share_globals(child, names)


def _declared_globals(node: ast.AST) -> list[str]:
    if isinstance(node, ast.Global):
        return node.names
    inner = (x for x in ast.iter_child_nodes(node) if not anno.hasanno(x, "function_context_name"))
    return [name for child in inner for name in _declared_globals(child)]


def _place(node: Any) -> _Place:
    """Where a node is. One that spans lines counts as being at its start."""
    if node.lineno != node.end_lineno:
        return _Place(node.lineno, node.col_offset, node.lineno, node.col_offset)
    return _Place(node.lineno, node.col_offset, node.end_lineno, node.end_col_offset)


def _copy_places(loose: Any, strict: ast.AST, place: _Place) -> None:
    """Puts each node of `strict` where its twin came from, or else where its parent is."""
    if type(loose) is not type(strict):
        loose = None
    elif anno.hasanno(loose, anno.Basic.ORIGIN):
        place = anno.getanno(loose, anno.Basic.ORIGIN)
    if "lineno" in strict._attributes:
        vars(strict).update(place._asdict())
    for field, value in ast.iter_fields(strict):
        twin = getattr(loose, field, None)
        children = value if isinstance(value, list) else [value]
        twins = twin if isinstance(twin, (list, tuple)) else [twin]
        for position, child in enumerate(children):
            if isinstance(child, ast.AST):
                _copy_places(twins[position] if len(twins) == len(children) else None, child, place)
