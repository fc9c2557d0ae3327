"""Giving variables the values in a checkpoint or in arrays."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from headrace._src.contrib.framework.model_variables import get_variable_full_name, get_variables
from headrace._src.frontend.logs import get_logger
from headrace._src.frontend.variables import Variable
from headrace._src.graph.operation import Operation
from headrace._src.graph.tensor import Tensor
from headrace._src.ops.grouping import group
from headrace._src.ops.sources import placeholder
from headrace._src.saving.checkpoints.reading import CheckpointReader
from headrace._src.saving.checkpoints.saver import Saver

Assignment = tuple[Operation, dict[Tensor, Any]]
"""An op, and what it must be fed."""


def _assignment(pairs: Iterable[tuple[Variable, Any]]) -> Assignment:
    writes, feeds = [], {}
    for target, value in pairs:
        fed = placeholder(target.dtype, target.shape, f"placeholder/{target.op.name}")
        feeds[fed] = np.reshape(value, tuple(map(int, target.shape)))
        writes.append(target.assign(fed))
    return group(*writes), feeds


def assign_from_values(var_names_to_values: dict[str, Any]) -> Assignment:
    """The op that gives the variables of these names their values, and its feeds."""
    pairs = []
    for name, value in var_names_to_values.items():
        found = [v for v in get_variables() if name in (v.name, v.op.name)] or get_variables(name)
        if len(found) != 1:
            raise ValueError(f"{name!r} must name one variable, but names {len(found)}.")
        pairs.append((found[0], value))
    return _assignment(pairs)


def assign_from_values_fn(var_names_to_values: dict[str, Any]) -> Callable[[Any], Any]:
    """A function of a session that gives the variables of these names their values."""
    op, feeds = assign_from_values(var_names_to_values)
    return lambda session: session.run(op, feeds)


def _by_saved_name(var_list: Any) -> dict[str, list[Variable]]:
    if isinstance(var_list, dict):
        return {key: [x] if isinstance(x, Variable) else list(x) for key, x in var_list.items()}
    grouped: dict[str, list[Variable]] = {}
    for target in var_list:
        grouped.setdefault(get_variable_full_name(target), []).append(target)
    return grouped


def _present(reader: CheckpointReader, var_list: Any, ignore_missing: bool) -> dict[str, Any]:
    found = _by_saved_name(var_list)
    for name in [name for name in found if not reader.has_tensor(name)]:
        if not ignore_missing:
            raise ValueError(f"The checkpoint has no variable {name!r}.")
        get_logger().warning("The checkpoint has no variable %r, so it is left as it is.", name)
        del found[name]
    return found


def assign_from_checkpoint(
    model_path: Any, var_list: Any, ignore_missing_vars: bool = False
) -> Assignment:
    """The op that restores variables, given in a list or by saved name, and its feeds."""
    reader, pairs = CheckpointReader(model_path), []
    for name, targets in _present(reader, var_list, ignore_missing_vars).items():
        whole = reader.get_tensor(name)
        for target in targets:
            value = whole
            if box := target._save_slice_info:
                spans = zip(box.var_offset, box.var_shape, strict=True)
                value = whole[tuple(slice(start, start + size) for start, size in spans)]
            if not target.shape.is_compatible_with(np.shape(value)):
                raise ValueError(
                    f"Variable {target.name} has shape {target.shape}, but {name!r} in the "
                    f"checkpoint has shape {np.shape(value)}."
                )
            pairs.append((target, value))
    return _assignment(pairs)


def assign_from_checkpoint_fn(
    model_path: Any,
    var_list: Any,
    ignore_missing_vars: bool = False,
    reshape_variables: bool = False,
) -> Callable[[Any], None] | None:
    """A function of a session that restores the variables. None if the checkpoint has none."""
    if not var_list:
        raise ValueError("var_list is empty.")
    if ignore_missing_vars:
        found = _present(CheckpointReader(model_path), var_list, True)
        var_list = {key: x if x[0]._save_slice_info else x[0] for key, x in found.items()}
        if not var_list:
            return None
    saver = Saver(var_list, reshape=reshape_variables)
    return lambda session: saver.restore(session, model_path)
