"""Making variables start from a checkpoint's values, in place of their initializers' own."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from headrace._src.core import shapes
from headrace._src.formats import files
from headrace._src.formats.checkpoints import locations, slices
from headrace._src.formats.checkpoints.stored import Reader
from headrace._src.frontend.variable_scope import graph_store
from headrace._src.frontend.variables import Variable
from headrace._src.graph.building import convert, op_scope
from headrace._src.graph.scopes import GraphKeys, get_collection, init_scope
from headrace._src.graph.tensor import Tensor
from headrace._src.library import slots
from headrace._src.library.partitioned_variables import parts_in
from headrace._src.ops import assignments, filling, gathering, joining
from headrace._src.ops.lookup.vocabulary import read_lines
from headrace._src.saving.checkpoints import reading, saveables, saver, saver_graph


def init_from_checkpoint(ckpt_dir_or_file: Any, assignment_map: Any) -> None:
    """Replaces initializers, or in eager mode values, with tensors of a checkpoint.

    The map takes a tensor's name to a variable, to the parts of one, or to a `get_variable` name.
    It takes "scope/", or "/" for the root, to a scope whose variables all get their namesakes.
    """
    reader = locations.open_reader(reading.checkpoint_at(ckpt_dir_or_file))
    pairs = assignment_map.items() if isinstance(assignment_map, Mapping) else assignment_map
    _start_all(reader, [match for pair in pairs for match in _matches(*pair)])


def _matches(key: str, target: Any) -> list[tuple[str, Variable]]:
    if not isinstance(target, str):
        return [(key, variable) for variable in parts_in(target)]
    store = graph_store("variables_by_name", dict)
    if target in store:
        return [(key, store[target])]
    if target in (partitioned := graph_store("partitioned_variables_by_name", dict)):
        return _matches(key, partitioned[target])
    if not key.endswith("/"):
        raise ValueError(
            f"get_variable has made no variable {target!r}. To map a scope, give a scope in the "
            f"checkpoint too: {key + '/'!r}."
        )
    scope, start = target.rpartition("/")[0], "" if key == "/" else key
    inside = f"{scope}/" if scope else ""
    named = [
        (x._save_slice_info.full_name if x._save_slice_info else n, x) for n, x in store.items()
    ]
    found = [(name, variable) for name, variable in named if name.startswith(inside)]
    return [((start + name.removeprefix(inside)).rstrip("/"), variable) for name, variable in found]


def _start_all(reader: Reader, pairs: Sequence[tuple[str, Variable]]) -> None:
    items = [saver_graph.saveable(key, variable) for key, variable in pairs]
    for (key, variable), item in zip(pairs, items, strict=True):
        _check_present(reader, key)
        shape = reader.shape_as(key, reader.dtype(key), slices.parse(item.slice_spec))
        if not shapes.compatible(shape, variable._spec.shape):
            raise ValueError(
                f"The variable {variable.name} has shape {variable.shape}, "
                f"but {key} has shape {list(shape)} in the checkpoint."
            )
    for (key, variable), item in zip(pairs, items, strict=True):
        with slots.beside(variable), op_scope(None, "checkpoint_initializer"):
            entry = key, item.slice_spec, variable.dtype
            _start(variable, saveables.read_tensors(reader.path, [entry])[0])


def _check_present(reader: Reader, key: str) -> None:
    if key not in reader.tensors:
        raise ValueError(f"Tensor {key} is not found in the checkpoint {reader.path}.")


def _start(variable: Variable, value: Tensor) -> None:
    value.set_shape(variable.shape)
    assigned = assignments.ASSIGN(variable, value, validate_shape=variable._validate_shape)
    if not variable._is_eager:
        variable.initializer, variable._initial_value = getattr(assigned, "op", assigned), value


class VocabInfo(NamedTuple):
    """The files of words, one a line, that a variable's rows or columns stand for, now and then."""

    new_vocab: Any
    new_vocab_size: int
    num_oov_buckets: int
    old_vocab: Any
    old_vocab_size: int = -1
    backup_initializer: Any = None
    axis: int = 0


def warm_start(
    ckpt_to_initialize_from: Any,
    vars_to_warm_start: Any = ".*",
    var_name_to_vocab_info: Mapping[str, VocabInfo] | None = None,
    var_name_to_prev_var_name: Mapping[str, str] | None = None,
) -> None:
    """`init_from_checkpoint` for some variables, whose vocabularies may have changed.

    They are the trainable ones that match a pattern, any that match a list of patterns, or a list
    of variables. None means just those that have a VocabInfo.
    """
    vocabularies, renamed = var_name_to_vocab_info or {}, var_name_to_prev_var_name or {}
    chosen = _by_name(vars_to_warm_start)
    if unused := sorted({*vocabularies, *renamed} - set(chosen)):
        raise ValueError(f"These are not among the variables to warm-start: {unused}.")
    reader = locations.open_reader(reading.checkpoint_at(ckpt_to_initialize_from))
    object_keys = saver.object_keys(reader)
    keys = {name: renamed.get(name) or object_keys.get(name, name) for name in chosen}
    plain = [name for name in chosen if vars_to_warm_start and name not in vocabularies]
    _start_all(reader, [(keys[name], variable) for name in plain for variable in chosen[name]])
    for name, vocabulary in vocabularies.items():
        _check_present(reader, keys[name])
        if len(chosen[name]) > 1:
            raise NotImplementedError(f"Cannot change the vocabulary of {name}: it is partitioned.")
        variable = chosen[name][0]
        with slots.beside(variable), op_scope(None, "warm_start"):
            _start(variable, _remapped(reader, keys[name], variable, vocabulary))


def _by_name(selection: Any) -> dict[str, list[Variable]]:
    with init_scope():
        if isinstance(selection, (str, type(None))):
            found = get_collection(GraphKeys.TRAINABLE_VARIABLES, selection)
        elif isinstance(selection, list) and all(isinstance(x, str) for x in selection):
            found = [v for x in selection for v in get_collection(GraphKeys.GLOBAL_VARIABLES, x)]
        elif isinstance(selection, list) and all(isinstance(x, Variable) for x in selection):
            found = selection
        else:
            raise ValueError("vars_to_warm_start must be a pattern, or patterns or variables.")
    groups = defaultdict(list)
    for variable in dict.fromkeys(found):
        groups[saver_graph.name_of(variable)].append(variable)
    return dict(groups)


def _remapped(reader: Reader, key: str, variable: Variable, info: VocabInfo) -> Tensor:
    """Each word keeps its row or column. The others come from the backup initializer."""
    axis, shape, old_shape = info.axis, variable.shape.as_list(), reader.find(key).shape
    if axis not in (0, 1) or len(shape) != 2 or len(old_shape) != 2:
        raise ValueError(f"A vocabulary is for axis 0 or 1 of a matrix, unlike {variable.name}'s.")
    old = {word: at for at, word in enumerate(_words(info.old_vocab, info.old_vocab_size))}
    words = _words(info.new_vocab, info.new_vocab_size)
    sources = np.array([old.get(word, -1) for word in words] + [-1] * info.num_oov_buckets, "int64")
    if (len(sources), old_shape[1 - axis]) != (shape[axis], shape[1 - axis]):
        raise ValueError(f"The vocabulary and {key} do not fit {variable.name}, of shape {shape}.")
    if sources.max(initial=-1) >= old_shape[axis]:
        raise ValueError(f"The old vocabulary is too long for {key}, of shape {list(old_shape)}.")
    is_new = sources < 0
    shape[axis] = new_count = int(is_new.sum())
    sources[is_new] = old_shape[axis] + np.arange(new_count)
    fresh = convert((info.backup_initializer or filling.zeros)(shape), variable.dtype)
    (saved,) = saveables.read_tensors(reader.path, [(key, "", variable.dtype)])
    return gathering.gather(joining.concat([saved, fresh], axis), sources, axis=axis)


def _words(path: Any, count: int) -> list[bytes]:
    words = read_lines(path, count)
    if count > len(words):
        raise ValueError(f"{files.as_path(path)} has {len(words)} words, and not {count}.")
    return words if count < 0 else words[:count]
