"""Saving and restoring things whose keys are known: variables, and objects with tensors."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from headrace._src.core import dtypes, nest, shapes
from headrace._src.formats.checkpoints import slices, stored
from headrace._src.formats.checkpoints.stored import Reader
from headrace._src.frontend.tracking import VARIABLE_VALUE
from headrace._src.frontend.variables import Variable
from headrace._src.graph.building import apply, constant_of, convert
from headrace._src.graph.eager_tensor import eager_tensor
from headrace._src.graph.operand import is_wrapper
from headrace._src.graph.operation import Operation
from headrace._src.graph.registry import OpDef, Spec
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import assignments, grouping, shaping, sources, variables
from headrace._src.ops.checkpoints.files import RESTORE_V2, SAVE_V2
from headrace._src.saving.checkpoints.loading import Target, loading


class Saveable(NamedTuple):
    owner: Any
    """A variable, the tensor behind one, or a Trackable that has tensors of its own."""
    keys: Mapping[str, str]
    """The checkpoint's key for each of its tensors."""
    slice_spec: str = ""
    """For one part of a partitioned variable, which."""

    @property
    def handle(self) -> Tensor | None:
        """The tensor behind it, if it is a variable that has just one."""
        if isinstance(self.owner, Variable) and not self.owner._is_combined:
            return self.owner.handle
        return self.owner if isinstance(self.owner, Tensor) else None

    def tensors(self) -> dict[str, Tensor]:
        if (handle := self.handle) is None:
            return {name: convert(x) for name, x in self.owner._serialize_to_tensors().items()}
        return {VARIABLE_VALUE: variables.read(handle) if variables.is_resource(handle) else handle}


def of_variable(variable: Any, key: str, slice_spec: str = "") -> Saveable:
    return Saveable(variable, {VARIABLE_VALUE: key}, slice_spec)


def _strings(texts: Sequence[str]) -> np.ndarray:
    return np.array(list(map(stored.name_bytes, texts)), object)


def save_tensors(
    prefix: Any, entries: Sequence[tuple[str, str, Any]], definition: OpDef = SAVE_V2
) -> Any:
    """The op that saves (key, slice, tensor) entries."""
    keys, specs, values = ([entry[column] for entry in entries] for column in range(3))
    name = None if definition is SAVE_V2 else "save"
    return apply(definition, prefix, _strings(keys), _strings(specs), values, name=name)


def save(prefix: Any, saveables: Sequence[Saveable], definition: OpDef = SAVE_V2) -> Any:
    entries = [
        (saveable.keys[name], saveable.slice_spec, tensor)
        for saveable in saveables
        for name, tensor in saveable.tensors().items()
    ]
    return save_tensors(prefix, entries, definition)


def read_tensors(prefix: Any, entries: Sequence[tuple[str, str, Any]]) -> list[Tensor]:
    """The tensors that (key, slice, dtype) entries have in a checkpoint."""
    keys, specs, types = ([entry[column] for entry in entries] for column in range(3))
    values = apply(RESTORE_V2, prefix, _strings(keys), _strings(specs), dtypes=tuple(types))
    return values if isinstance(values, list) else [values]


def restore_ops(
    prefix: Any, saveables: Sequence[Saveable], reshape: bool = False
) -> list[Operation]:
    """In a graph, the op that restores each."""
    entries = [entry for saveable in saveables for entry in _entries(saveable)]
    values = iter(read_tensors(prefix, entries))
    return [_restore(x, {name: next(values) for name in x.keys}, reshape) for x in saveables]


def _entries(saveable: Saveable) -> Iterator[tuple[str, str, dtypes.DType]]:
    handle = saveable.handle
    current = saveable.tensors() if handle is None else {VARIABLE_VALUE: _content(handle)}
    if not saveable.keys.keys() <= current.keys():
        raise _of_another_kind(saveable)
    for name, key in saveable.keys.items():
        yield key, saveable.slice_spec, current[name].dtype


def _content(handle: Tensor) -> Spec:
    return handle.spec.held or handle.spec


def _restore(saveable: Saveable, values: Mapping[str, Tensor], reshape: bool) -> Any:
    if _is_unborn(saveable.owner):
        saveable.owner._initializer = lambda shape, dtype: values[VARIABLE_VALUE]
        return grouping.group()
    if (handle := saveable.handle) is None:
        done = nest.flatten(_restore_own(saveable, values))
        return grouping.group(*[x for x in done if x is not None])
    value, shape = values[VARIABLE_VALUE], _content(handle).shape
    if reshape:
        value = shaping.reshape(value, _current_shape(saveable))
    if variables.is_resource(handle):
        value = sources.identity(value)
    assigned = assignments.ASSIGN(handle, value, validate_shape=shapes.is_known(shape))
    return getattr(assigned, "op", assigned)


def _restore_own(saveable: Saveable, values: Mapping[str, Tensor]) -> Any:
    try:
        return saveable.owner._restore_from_tensors(dict(values))
    except KeyError as error:
        if error.args and error.args[0] in saveable.tensors().keys() - values.keys():
            raise _of_another_kind(saveable) from None
        raise


def _of_another_kind(saveable: Saveable) -> ValueError:
    needs = f"A {type(saveable.owner).__name__} has the tensors {sorted(saveable.tensors())}"
    return ValueError(f"{needs}, but the checkpoint has {dict(saveable.keys)!s:.500} for it.")


def _is_unborn(owner: Any) -> bool:
    """Whether it is a Keras variable that gets its first value only when its model is built."""
    return is_wrapper(owner) and owner._value is None


def _current_shape(saveable: Saveable) -> Tensor:
    value = saveable.tensors()[VARIABLE_VALUE]
    if shapes.is_known(value.spec.shape):
        return constant_of(np.array(value.spec.shape, np.int64))
    return shaping.shape(value)


def restore_now(reader: Reader, saveables: Sequence[Saveable], reshape: bool = False) -> None:
    """Restores eager variables and objects. A fault in the checkpoint leaves them untouched."""
    targets, others = [], []
    for saveable in saveables:
        handle: Any = saveable.handle
        if handle is None or reshape:
            others.append(saveable)
        else:
            key, part = saveable.keys[VARIABLE_VALUE], slices.parse(saveable.slice_spec)
            targets.append(Target(handle.value, key, part, _content(handle).shape))
    with reader, loading(reader, targets):
        for saveable in others:
            for key in saveable.keys.values():
                reader.verify(key)
        for saveable in others:
            values = {name: eager_tensor(reader.read(key)) for name, key in saveable.keys.items()}
            _restore(saveable, values, reshape)
