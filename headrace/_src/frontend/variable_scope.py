"""Variable scopes: the prefix and the defaults that `get_variable` works with."""

from __future__ import annotations

import copy
import enum
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

from headrace._src.core import dtypes
from headrace._src.graph.building import graph_of
from headrace._src.graph.default_graph import get_default_graph


class _ReuseMode(enum.Enum):
    AUTO_REUSE = 1


AUTO_REUSE = _ReuseMode.AUTO_REUSE
"""Makes `get_variable` reuse a variable if it exists, and create it if not."""


class VariableScope:
    """A prefix for variables' names, with defaults for `get_variable`."""

    def __init__(
        self,
        reuse: Any,
        name: str = "",
        initializer: Any = None,
        regularizer: Any = None,
        caching_device: Any = None,
        partitioner: Any = None,
        custom_getter: Any = None,
        name_scope: str = "",
        dtype: Any = dtypes.float32,
        use_resource: bool | None = None,
        constraint: Any = None,
    ) -> None:
        self.reuse = reuse
        self.name = name
        self.initializer = initializer
        self.regularizer = regularizer
        self.caching_device = caching_device
        self.partitioner = partitioner
        self.custom_getter = custom_getter
        self.original_name_scope = name_scope
        self.dtype = dtype
        self.use_resource = use_resource
        self.constraint = constraint

    # Programs set these to stop reusing, or to leave a scope, which no public method does.
    _reuse = property(lambda self: self.reuse, lambda self, x: setattr(self, "reuse", x))
    _name = property(lambda self: self.name, lambda self, x: setattr(self, "name", x))

    def reuse_variables(self) -> None:
        self.reuse = True

    def set_initializer(self, initializer: Any) -> None:
        self.initializer = initializer

    def set_regularizer(self, regularizer: Any) -> None:
        self.regularizer = regularizer

    def set_caching_device(self, caching_device: Any) -> None:
        self.caching_device = caching_device

    def set_partitioner(self, partitioner: Any) -> None:
        self.partitioner = partitioner

    def set_custom_getter(self, custom_getter: Any) -> None:
        self.custom_getter = custom_getter

    def set_dtype(self, dtype: Any) -> None:
        self.dtype = dtype

    def set_use_resource(self, use_resource: bool | None) -> None:
        self.use_resource = use_resource

    def get_collection(self, name: Any) -> list[Any]:
        """The items of a collection that are inside this scope."""
        return get_default_graph().get_collection(name, f"{self.name}/")

    def trainable_variables(self) -> list[Any]:
        return self.get_collection("trainable_variables")

    def global_variables(self) -> list[Any]:
        return self.get_collection("variables")

    def local_variables(self) -> list[Any]:
        return self.get_collection("local_variables")

    def full_name(self, name: str) -> str:
        """What `name` comes to inside this scope."""
        return f"{self.name}/{name}" if self.name else name


class _Position(threading.local):
    """Where one thread is among a graph's variable scopes."""

    def __init__(self) -> None:
        self.scope = VariableScope(False)
        self.entries: Counter[str] = Counter()


def graph_store(key: str, make: Callable[[], Any]) -> Any:
    """An object that lives as long as the default graph does, in a hidden collection."""
    items = get_default_graph().get_collection_ref((key,))
    if not items:
        items.append(make())
    return items[0]


def _position() -> _Position:
    return graph_store("variable_scopes", _Position)


def position_for_replica(reuse: bool) -> Callable[[], None]:
    """What puts another thread where this one is now, to make the same names again."""
    scope, entries = copy.copy(_position().scope), _position().entries.copy()
    vars(scope).update({"reuse": True} if reuse else {})
    return lambda: vars(_position()).update(scope=scope, entries=entries)


def get_variable_scope() -> VariableScope:
    """The current variable scope."""
    return _position().scope


@contextmanager
def variable_scope(
    name_or_scope: Any,
    default_name: str | None = None,
    values: Any = None,
    initializer: Any = None,
    regularizer: Any = None,
    caching_device: Any = None,
    partitioner: Any = None,
    custom_getter: Any = None,
    reuse: Any = None,
    dtype: Any = None,
    use_resource: bool | None = None,
    constraint: Any = None,
    auxiliary_name_scope: bool = True,
) -> Iterator[VariableScope]:
    """Opens a scope inside the current one, or re-enters one. `default_name` is made unique."""
    _check_request(name_or_scope, default_name, reuse)
    graph = graph_of(values)
    with graph.as_default(), ExitStack() as stack:
        label: Any = default_name if name_or_scope is None else name_or_scope
        if isinstance(label, VariableScope):
            label = label.name.rpartition("/")[2]
        if auxiliary_name_scope and label:
            stack.enter_context(graph.name_scope(label))
        if isinstance(name_or_scope, VariableScope):
            scope = stack.enter_context(_reentered(name_or_scope))
        else:
            name = _unused_name(label) if name_or_scope is None else label
            scope = stack.enter_context(_opened(name))
            name_scope = graph.get_name_scope()
            scope.original_name_scope = f"{name_scope}/" if name_scope and label else ""
        overrides = {
            "reuse": reuse or None,
            "initializer": initializer,
            "regularizer": regularizer,
            "caching_device": caching_device,
            "partitioner": partitioner,
            "custom_getter": _chained(custom_getter, scope.custom_getter),
            "dtype": dtype,
            "use_resource": use_resource,
        }
        vars(scope).update({key: value for key, value in overrides.items() if value is not None})
        scope.constraint = constraint  # The one default that an inner scope does not inherit.
        yield scope


def _check_request(name_or_scope: Any, default_name: str | None, reuse: Any) -> None:
    if name_or_scope is None and default_name is None:
        raise TypeError("variable_scope needs either name_or_scope or default_name.")
    if not isinstance(name_or_scope, (str, VariableScope, type(None))):
        raise TypeError(f"Expected a name or a VariableScope, but got {name_or_scope!r}.")
    if not (reuse is AUTO_REUSE or reuse is None or isinstance(reuse, bool)):
        raise ValueError(f"reuse must be True, False, None or AUTO_REUSE, but is {reuse!r}.")
    if name_or_scope is None and reuse:
        raise ValueError("reuse needs name_or_scope, since default_name always opens a new scope.")


def _unused_name(name: str) -> str:
    position = _position()
    candidate, suffix = name, 0
    while position.entries[position.scope.full_name(candidate)]:
        suffix += 1
        candidate = f"{name}_{suffix}"
    return candidate


@contextmanager
def _opened(name: str) -> Iterator[VariableScope]:
    """A scope inside the current one. Default names start afresh when it is next opened."""
    position = _position()
    outer, scope = position.scope, copy.copy(position.scope)
    scope.name = outer.full_name(name)
    position.scope = scope
    position.entries[scope.name] += 1
    try:
        yield scope
    finally:
        position.scope = outer
        for inner in [key for key in position.entries if key.startswith(f"{scope.name}/")]:
            del position.entries[inner]


@contextmanager
def _reentered(original: VariableScope) -> Iterator[VariableScope]:
    """A copy of a scope. The default names that are taken inside it are free again afterwards."""
    position = _position()
    position.entries[original.name] += 1
    outer, entries = position.scope, position.entries.copy()
    position.scope = copy.copy(original)
    try:
        yield position.scope
    finally:
        position.scope, position.entries = outer, entries


def _chained(inner: Any, outer: Any) -> Any:
    """A custom getter in which the getter that `inner` is given goes through `outer`."""
    if inner is None or outer is None:
        return inner
    return lambda getter, *args, **kwargs: inner(partial(outer, getter), *args, **kwargs)
