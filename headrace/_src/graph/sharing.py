"""Which ops mean one piece of state: the same rule for a lone session and for a cluster's task."""

from __future__ import annotations

from collections.abc import Hashable, MutableMapping
from typing import Any, NamedTuple

from headrace._src.core import errors, text
from headrace._src.graph.cells import Cell
from headrace._src.graph.operation import Operation
from headrace._src.graph.registry import Effect

_NAMING = ("container", "shared_name", "use_node_name_sharing")


class SharedName(NamedTuple):
    container: str
    name: str


def shared_name(op: Operation, across_sessions: bool) -> SharedName | None:
    """State is shared if it asks to be. Across sessions a variable is too, by its op's name."""
    if op.definition.effect is not Effect.VARIABLE:
        return None
    container, name, by_op_name = map(op.attrs.get, _NAMING)
    if by_op_name or (across_sessions and op.definition.new_state is None):
        name = name or op.name
    return SharedName(text.as_text(container or ""), text.as_text(name)) if name else None


def cell_in(cells: MutableMapping[Any, Cell], key: Hashable, op: Operation, device: str) -> Cell:
    """The first op to ask for `key` makes the cell, and later ones must be like it."""
    if (cell := cells.get(key)) is None:
        cell = cells[key] = Cell.for_op(op, device)
        cell.recipe = _recipe(op)
    elif cell.recipe is not None and cell.recipe != _recipe(op):
        raise errors.InvalidArgumentError(None, op, _difference(cell, key, op))
    return cell


def _recipe(op: Operation) -> dict[str, Any]:
    """A variable may change its shape, and either kind of op can stand for it."""
    if op.definition.new_state is None:
        return {"dtype": op.outputs[0].spec.content.dtype.name}
    if op.definition.effect is not Effect.VARIABLE:
        return {}
    return {"type": op.type} | {name: x for name, x in op.attrs.items() if name not in _NAMING}


def _difference(cell: Cell, key: Any, op: Operation) -> str:
    old, new = cell.recipe or {}, _recipe(op)
    what = next(name for name in (*new, *old) if old.get(name) != new.get(name))
    if op.definition.new_state is None:
        return f"{op.name!r} has {what} {new.get(what)}, but {cell.device} has it as {cell.dtype}."
    return (
        f"{op.name!r} and {cell.name!r} have the shared_name {key[1]!r}, but differ in {what}: "
        f"{new.get(what)} and {old.get(what)}."
    )
