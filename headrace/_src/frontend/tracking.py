"""What an object offers a checkpoint: children by name, and tensors of its own.

A child is a Trackable, or a list, tuple or dict. The methods have TensorFlow's names, since
libraries such as Keras define and call them.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Mapping
from typing import Any

VARIABLE_VALUE = "VARIABLE_VALUE"
"""The name of a variable's one tensor."""

BOOKKEEPING = frozenset({"_self_children", "_self_untracked", "_self_waiting"})
"""The attributes that tracking keeps containers of its own in."""


class _Waiting(dict[Hashable, list[Callable[[Any], None]]]):
    """For each child that is not there yet, the restores that wait for it, oldest first."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _Waiting, ()  # A copy of the object is no part of those restores.


class Trackable:
    """An object that can be in a checkpoint. It needs no `__init__`."""

    _LEGACY_SAVEABLE_NAME = ""
    """If set, the object's tensors are one attribute of this name, and their names are endings."""

    _self_children: Mapping[str, Any] = {}
    _self_waiting = _Waiting()
    _self_restored_at = 0
    """When the restore that last gave it values began."""

    def _trackable_children(self, save_type: str = "checkpoint", **kwargs: Any) -> dict[str, Any]:
        """The children by name. `save_type` is "checkpoint" or "savedmodel"."""
        return dict(self._self_children)

    def _serialize_to_tensors(self) -> dict[str, Any]:
        """The object's own state, by name."""
        return {}

    def _restore_from_tensors(self, restored_tensors: dict[str, Any]) -> Any:
        """Takes back what `_serialize_to_tensors` gave. In a graph, returns the ops that do so."""
        raise NotImplementedError(f"{type(self).__name__} does not define _restore_from_tensors.")

    def _track_trackable(self, trackable: Any, name: str, overwrite: bool = False) -> Any:
        """Makes `trackable` a child, and returns it."""
        if not can_track(trackable):
            raise TypeError(f"Cannot track {trackable!r}, which cannot be in a checkpoint.")
        if not overwrite and self._self_children.get(name, trackable) is not trackable:
            raise ValueError(f"Another object is already tracked as {name!r}.")
        vars(self).setdefault("_self_children", {})[name] = trackable
        self._handle_deferred_dependencies(name, trackable)
        return trackable

    def _lookup_dependency(self, name: str) -> Any:
        return self._trackable_children().get(name)

    def _wait_for(self, name: Hashable, restore: Callable[[Any], None]) -> None:
        """Has `restore` called with the child `name`, when there is one."""
        vars(self).setdefault("_self_waiting", _Waiting()).setdefault(name, []).append(restore)

    def _handle_deferred_dependencies(self, name: Hashable, trackable: Any) -> None:
        """To be called with each new child, so that a restore that came too early reaches it."""
        if name in self._self_waiting and can_track(trackable):
            for restore in reversed(self._self_waiting.pop(name)):
                restore(trackable)


class AutoTrackable(Trackable):
    """A Trackable whose attributes are its children."""

    _self_setattr_tracking = True
    _self_untracked: frozenset[str] = frozenset()

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        if not self._self_setattr_tracking:
            vars(self)["_self_untracked"] = self._self_untracked | {name}
            return
        if name in self._self_untracked:
            vars(self)["_self_untracked"] = self._self_untracked - {name}
        if name in vars(self):
            self._handle_deferred_dependencies(name, value)
        elif can_track(value):  # It went to a property or a slot.
            self._track_trackable(value, name, overwrite=True)
        elif name in self._self_children:
            del vars(self)["_self_children"][name]

    def __delattr__(self, name: str) -> None:
        super().__delattr__(name)
        vars(self).get("_self_children", {}).pop(name, None)

    def _trackable_children(self, save_type: str = "checkpoint", **kwargs: Any) -> dict[str, Any]:
        hidden = self._self_untracked | BOOKKEEPING
        attributes = {name: value for name, value in vars(self).items() if name not in hidden}
        found = super()._trackable_children(save_type, **kwargs) | attributes
        return {name: value for name, value in found.items() if can_track(value)}


def no_automatic_dependency_tracking(method: Callable[..., Any]) -> Callable[..., Any]:
    """Decorates a method of an AutoTrackable, so that the attributes it sets are not children."""

    @functools.wraps(method)
    def untracked(self: AutoTrackable, /, *args: Any, **kwargs: Any) -> Any:
        previous = self._self_setattr_tracking
        vars(self)["_self_setattr_tracking"] = False
        try:
            return method(self, *args, **kwargs)
        finally:
            vars(self)["_self_setattr_tracking"] = previous

    return untracked


def slot_key(variable: Any, slot_name: str) -> Hashable:
    """What a restore waits for a slot by, on the optimizer."""
    return id(variable), slot_name


def can_track(value: Any) -> bool:
    """Whether `value` can be a child. A list or a dict always can, as it may come to hold one."""
    if isinstance(value, (Trackable, list, dict)):
        return True
    return isinstance(value, tuple) and any(map(can_track, value))


def has_own_tensors(value: Any) -> bool:
    """Whether `_serialize_to_tensors` is defined, which is cheaper to ask than to call it."""
    default = Trackable._serialize_to_tensors
    return getattr(type(value), "_serialize_to_tensors", default) is not default
