"""What a Saver saves, and the ops that it adds to a graph, under TensorFlow's names."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from headrace._src.formats.meta_graph import SaverDef
from headrace._src.frontend import tracking
from headrace._src.frontend.variables import Variable
from headrace._src.graph.building import apply, convert
from headrace._src.graph.registry import Effect
from headrace._src.graph.scopes import control_dependencies
from headrace._src.graph.tensor import Tensor
from headrace._src.library.partitioned_variables import parts_in
from headrace._src.ops import grouping, sources
from headrace._src.ops.checkpoints import files
from headrace._src.saving.checkpoints import saveables
from headrace._src.saving.checkpoints.saveables import Saveable


def name_of(value: Any) -> str:
    """The name that a variable or a table is saved under, unless it is given another."""
    if part := getattr(value, "_save_slice_info", None):
        return part.full_name
    _check_saveable(value)
    return value.name.removesuffix(":0")


def _check_saveable(value: Any) -> None:
    is_handle = isinstance(value, Tensor) and hasattr(value, "op")
    if is_handle and value.op.definition.effect is Effect.VARIABLE:
        return
    if not tracking.has_own_tensors(value):
        raise TypeError(f"A Saver saves variables and tables, but was given {value!r}.")


def saveable(name: str, value: Any) -> Saveable:
    _check_saveable(value)
    if isinstance(value, (Variable, Tensor)):
        part = getattr(value, "_save_slice_info", None)
        return saveables.of_variable(value, name, part.spec if part else "")
    own = value._serialize_to_tensors()
    # The endings of a table's tensors start with a dash, and a wrapped variable has one tensor.
    endings = {x: "" if x == tracking.VARIABLE_VALUE else x for x in own}
    return Saveable(value, {x: name + ending for x, ending in endings.items()})


def collect(var_list: Any) -> list[Saveable]:
    """What a list or a dict of variables is saved as, by name."""
    if isinstance(var_list, Mapping):
        if not all(isinstance(name, str) for name in var_list):
            raise TypeError(f"var_list needs strings for keys, but has {list(var_list)}.")
        pairs = [(name, x) for name, value in var_list.items() for x in parts_in(value)]
    elif isinstance(var_list, (list, tuple, set)):
        distinct = {id(x): x for x in parts_in(list(var_list))}
        pairs = [(name_of(value), value) for value in distinct.values()]
    else:
        raise TypeError(f"var_list must be a list or a dict, but is {var_list!r}.")
    found = [saveable(*pair) for pair in sorted(pairs, key=lambda pair: pair[0])]
    _check_distinct(found)
    return found


def _check_distinct(found: Iterable[Saveable]) -> None:
    owners: set[int] = set()
    keys: set[tuple[str, str]] = set()
    for item in found:
        owner = id(item.owner if item.handle is None else item.handle)
        for key in item.keys.values():
            if (key, item.slice_spec) in keys:
                raise ValueError(f"At least two variables have the same name: {key}")
            if owner in owners:
                raise ValueError(f"The same saveable will be restored with two names: {key}")
            keys.add((key, item.slice_spec))
        owners.add(owner)


def save(filename: Any, items: Sequence[Saveable], sharded: bool, version: int) -> Tensor:
    """The path to restore from, which is given once the checkpoint is written.

    There is one device, and so one shard, which a bundle has in any case.
    """
    filename = result = convert(filename)
    is_bundle = version == SaverDef.V2
    if sharded and not is_bundle:
        result = apply(files.SHARDED_FILESPEC, filename, 1)
        filename = apply(files.SHARDED_FILENAME, filename, 0, 1)
    op = saveables.save(filename, items, files.SAVE_V2 if is_bundle else files.SAVE_SLICES)
    with control_dependencies([op]):
        return sources.identity(result, "Identity" if sharded else "control_dependency")


def add_ops(
    filename: str, items: Sequence[Saveable], reshape: bool, sharded: bool, version: int
) -> Any:
    """Adds the ops in the current scope, and gives the SaverDef that names them."""
    default = sources.placeholder_with_default(filename, (), "filename")
    fed = sources.placeholder_with_default(default, (), "Const")
    saved = save(fed, items, sharded, version)
    restores = saveables.restore_ops(fed, items, reshape)
    if sharded:
        restores = [grouping.group(*restores, name="restore_shard")]
    return SaverDef(
        filename_tensor_name=fed.name,
        save_tensor_name=saved.name,
        restore_op_name=grouping.group(*restores, name="restore_all").name,
        sharded=sharded,
        version=version,
    )
