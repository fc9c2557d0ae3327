"""Lists, tuples and dicts in a graph of objects.

They stay plain. Only when a restore waits for an item of one does its owner get a `Watched`, which
stands for the very same container and sees the item arrive.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from headrace._src.core import nest
from headrace._src.frontend.tracking import Trackable, can_track


class Watched(Trackable):
    def __init__(self, container: Any) -> None:
        self.__wrapped__ = container

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self.__wrapped__)

    def __getattr__(self, name: str) -> Any:
        found = getattr(self.__wrapped__, name)
        return _delegate(name).__get__(self) if callable(found) else found

    def __radd__(self, other: Any) -> Any:
        return other + self.__wrapped__

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self.__wrapped__.__reduce_ex__(max(protocol, 2))

    def _notice_items(self) -> None:
        for name in list(self._self_waiting):
            self._handle_deferred_dependencies(name, _item(self.__wrapped__, str(name)))


def _delegate(name: str, may_add: bool = True) -> Callable[..., Any]:
    def method(self: Watched, /, *args: Any, **kwargs: Any) -> Any:
        function = getattr(self.__wrapped__, name)
        result = function(*(map(plain, args) if not may_add else args), **kwargs)
        if may_add:
            self._notice_items()
        return self if result is self.__wrapped__ else result

    return method


_READING = "add contains delitem eq getitem iter len mul ne or repr reversed rmul ror"
for _name in (*_READING.split(), "iadd", "ior", "setitem"):
    setattr(Watched, f"__{_name}__", _delegate(f"__{_name}__", _name not in _READING.split()))


def plain(value: Any) -> Any:
    return value.__wrapped__ if type(value) is Watched else value


def _item(container: Any, name: str) -> Any:
    if isinstance(container, dict):
        return container.get(name)
    return container[int(name)] if name.isdecimal() and int(name) < len(container) else None


def children(value: Any, save_type: str = "checkpoint") -> dict[str, Any]:
    """The children of a Trackable or a container, by name."""
    value = plain(value)
    if isinstance(value, Trackable):
        return value._trackable_children(save_type)
    if isinstance(value, dict):
        pairs = [(key, item) for key, item in value.items() if isinstance(key, str)]
        return {name: item for name, item in pairs if can_track(item)}
    if not isinstance(value, (list, tuple)):
        return {}  # A SavedModel's root may be a function.
    fields = zip(getattr(value, "_fields", ()), value, strict=False)
    return {str(name): item for name, item in (*fields, *enumerate(value)) if can_track(item)}


def check_keys(mapping: dict[Any, Any], is_saved: Callable[[Any], bool]) -> None:
    """A key that is no string makes no child, so what is under it must be saved by another path."""
    for key, item in mapping.items():
        leaves = () if isinstance(key, str) else nest.leaves(item)
        if any(isinstance(x, Trackable) and not is_saved(x) for x in leaves):
            raise ValueError(
                f"A dict in a checkpoint needs strings for keys, but one has the key {key!r}."
            )


class Place(NamedTuple):
    """Where a child is: in a Trackable, a list or a dict, or in the tuple at another place."""

    owner: Any
    name: str

    def get(self) -> Any:
        owner = self.owner.get() if isinstance(self.owner, Place) else self.owner
        return children(owner).get(self.name)

    def set(self, value: Any) -> None:
        owner = self.owner
        if isinstance(owner, Place):
            items = owner.get()
            fields = getattr(items, "_fields", ())
            at = fields.index(self.name) if self.name in fields else int(self.name)
            owner.set(nest.with_children(items, [*items[:at], value, *items[at + 1 :]]))
        elif isinstance(owner, Trackable):
            for holder in (vars(owner), vars(owner).get("_self_children", {})):
                if self.name in holder:
                    holder[self.name] = value
        else:
            owner[self.name if isinstance(owner, dict) else int(self.name)] = value
