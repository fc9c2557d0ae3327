"""The objects that loading a SavedModel gives."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from headrace._src.core import errors, nest
from headrace._src.frontend import variables
from headrace._src.frontend.concrete_function import ConcreteFunction
from headrace._src.frontend.tracking import AutoTrackable, Trackable, can_track
from headrace._src.frontend.variables import Variable
from headrace._src.graph.defaults import executing_eagerly
from headrace._src.graph.registry import Spec
from headrace._src.graph.scopes import GraphKeys, add_to_collection
from headrace._src.graph.tensor import Tensor
from headrace._src.library.resources import TrackableResource
from headrace._src.ops import grouping
from headrace._src.saving.objects.functions import FlatFunction, op_name

OBJECT, SIGNATURES = "_generic_user_object", "signature_map"
LIST, TUPLE, DICT = (f"trackable_{kind}_wrapper" for kind in ("list", "tuple", "dict"))
"""What a file calls each kind of user object."""

OWN_TENSORS = ".TENSORS"
"""What a file calls the state of an object whose tensors are not one attribute."""
TABLE_ENDINGS = ("-keys", "-values")


class LoadedObject(AutoTrackable):
    """An object from a SavedModel. What it had of variables, functions and so on are attributes."""


class _Callable:
    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return vars(self)["__call__"](*args, **kwargs)


class _Stateful:
    """An object whose own tensors are saved and restored by functions from the file."""

    _LEGACY_SAVEABLE_NAME: str
    _self_save: FlatFunction
    _self_restore: FlatFunction

    def _serialize_to_tensors(self) -> dict[str, Any]:
        if not self._LEGACY_SAVEABLE_NAME:
            return self._self_save()
        tensors = [part["tensor"] for part in self._self_save("")]
        return dict(zip(self._endings(), tensors, strict=True))

    def _endings(self) -> tuple[str, ...]:
        """What its tensors add to its one attribute's key."""
        is_single = len(self._self_save.structured_outputs) == 1
        return ("",) if is_single else TABLE_ENDINGS

    def _keys_among(self, attributes: dict[str, str]) -> dict[str, str]:
        """The key of each of its tensors, from those of its attributes in a checkpoint."""
        if not self._LEGACY_SAVEABLE_NAME:
            return attributes
        start = attributes.get(self._LEGACY_SAVEABLE_NAME)
        return {ending: start + ending for ending in self._endings()} if start else {}

    def _restore_from_tensors(self, restored_tensors: dict[str, Any]) -> Any:
        tensors = nest.flatten(restored_tensors)
        given, taken = (
            [x.dtype.name for x in xs] for xs in (tensors, self._self_restore._argument_specs)
        )
        if given != taken:
            raise TypeError(
                f"an object's restore function takes {taken!s:.200}, and not {given!s:.200}"
            )
        return self._self_restore._call(tensors)


class LoadedResource(LoadedObject, TrackableResource):
    """A table, or another resource. If it cannot be made here, only using it is an error."""

    _self_create: Callable[[], Tensor]
    _self_initialize: Callable[[], Any] | None = None
    _self_fault = ""

    def _create_resource(self) -> Tensor:
        if self._self_fault:
            raise errors.UnimplementedError(None, None, self._self_fault)
        return self._self_create()

    def _initialize(self) -> Any:
        return self._self_initialize and self._self_initialize()

    def _disable(self, why: str) -> None:
        self._self_fault, self._resource_handle = why, None


@functools.cache
def object_class(base: type, is_callable: bool, is_stateful: bool) -> Any:
    """Python and checkpoints both ask an object's class what the object can do."""
    extras = [_Callable] * is_callable + [_Stateful] * is_stateful
    return type(base.__name__, (*extras, base), {}) if extras else base


class SignatureMap(Mapping[str, ConcreteFunction], Trackable):
    """A model's signatures by key. It cannot be changed."""

    __hash__ = object.__hash__

    def __init__(self, functions: Mapping[str, ConcreteFunction] = {}) -> None:
        self._functions = dict(functions)

    def __getitem__(self, key: str) -> ConcreteFunction:
        if key not in self._functions:
            raise KeyError(f"The model has no signature {key!r}, but has {list(self)}.")
        return self._functions[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._functions)

    def __len__(self) -> int:
        return len(self._functions)

    def __repr__(self) -> str:
        return f"_SignatureMap({self._functions})"


def attach(owner: Trackable, name: str, child: Any) -> None:
    """Makes a child an attribute, unless its name already means something to Python or to us."""
    is_special = name.startswith("_self_") or (name.startswith("__") and name.endswith("__"))
    is_taken = is_special or hasattr(type(owner), name) or name in vars(owner)
    if isinstance(owner, LoadedObject) and (name == "__call__" or not is_taken):
        vars(owner)[name] = child
    elif can_track(child):
        owner._track_trackable(child, name, overwrite=True)


class Slots:
    """An optimizer's variables for each of a model's."""

    def __init__(self) -> None:
        self._slots: dict[str, dict[Variable, Variable]] = {}

    def get_slot(self, var: Variable, slot_name: str) -> Variable | None:
        return self._slots.get(slot_name, {}).get(var)

    def get_slot_names(self) -> list[str]:
        return list(self._slots)


def add_slot(optimizer: LoadedObject, variable: Variable, name: str, slot: Variable) -> None:
    slots = vars(optimizer).setdefault("_self_slots", Slots())
    slots._slots.setdefault(name, {})[variable] = slot
    vars(optimizer).update(get_slot=slots.get_slot, get_slot_names=slots.get_slot_names)
    for key in [key for key, value in vars(optimizer).items() if value is slot]:
        if not key.isidentifier():  # It was a child only so that TensorFlow could load it.
            del vars(optimizer)[key]


def new_variable(name: str, spec: Spec, trainable: bool, initial: Callable[[], Tensor]) -> Variable:
    """A variable that is yet to be restored. Only one in a graph takes `initial`."""
    if executing_eagerly():
        return variables.unfilled(name or "Variable", spec, trainable)

    def shaped() -> Tensor:
        value = initial()
        value.set_shape(spec.shape)
        return value

    return Variable(shaped, trainable, name=op_name(name or "Variable"))


def run_with_tables(result: Any) -> None:
    """In a graph, has `tables_initializer` run what a call gave. In eager mode it has run."""
    if not executing_eagerly() and (parts := [x for x in nest.flatten(result) if x is not None]):
        add_to_collection(GraphKeys.TABLE_INITIALIZERS, grouping.group(parts))
