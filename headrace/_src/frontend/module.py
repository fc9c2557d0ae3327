"""tf.Module: an object that finds the variables and the modules among its attributes."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Iterator
from typing import Any

from headrace._src.core import nest
from headrace._src.frontend import autograph
from headrace._src.frontend.tracking import BOOKKEEPING, AutoTrackable
from headrace._src.frontend.variables import Variable
from headrace._src.graph import scopes

_IDENTIFIER = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_WORD_START = re.compile(r"(?<=[a-z0-9])[A-Z]|(?<!^)[A-Z](?=[a-z])")


class Module(AutoTrackable):
    """A named container of variables, of other modules, and of the functions that use them."""

    def __init__(self, name: str | None = None) -> None:
        if name is None:
            name = _WORD_START.sub(r"_\g<0>", type(self).__name__).lower()
        elif not _IDENTIFIER.fullmatch(name):
            raise ValueError(f"A module's name must be a Python identifier, but is {name!r}.")
        self._name = name
        with scopes.name_scope(name) as scope:
            self._scope_name = scope

    @property
    def name(self) -> str:
        return self._name

    @property
    def name_scope(self) -> scopes.NameScope:
        """The scope that was opened for this module when it was made."""
        return scopes.name_scope(self._scope_name)

    @property
    def variables(self) -> tuple[Variable, ...]:
        """This module's variables in the order of its attributes' names, then its submodules'."""
        return tuple(self._flatten(predicate=lambda x: isinstance(x, Variable)))

    @property
    def trainable_variables(self) -> tuple[Variable, ...]:
        return tuple(variable for variable in self.variables if variable.trainable)

    @property
    def non_trainable_variables(self) -> tuple[Variable, ...]:
        return tuple(variable for variable in self.variables if not variable.trainable)

    @property
    def submodules(self) -> tuple[Module, ...]:
        """The modules in this one, at any depth."""
        return tuple(self._flatten(predicate=lambda x: isinstance(x, Module)))

    def _flatten(
        self, recursive: bool = True, predicate: Callable[[Any], bool] | None = None
    ) -> Iterator[Any]:
        """The leaves of the attributes that satisfy `predicate`, each once."""
        return (x for x in _walk(self, recursive, {id(self)}) if predicate is None or predicate(x))

    @classmethod
    def with_name_scope(cls, method: Callable[..., Any]) -> Callable[..., Any]:
        """Makes a method run in its module's name scope."""

        @functools.wraps(method)
        def in_name_scope(self: Module, /, *args: Any, **kwargs: Any) -> Any:
            with self.name_scope:
                return autograph.converted(method)(self, *args, **kwargs)

        return in_name_scope


def _parts(leaf: Any) -> list[Any]:
    """A variable that is cut among parameter servers counts as its shards."""
    return leaf._shards if hasattr(type(leaf), "_shards") else [leaf]


def _walk(module: Module, recursive: bool, seen: set[int]) -> Iterator[Any]:
    submodules = []
    for name, value in sorted(vars(module).items()):
        if name in BOOKKEEPING:
            continue
        try:
            leaves = nest.flatten(value)
        except TypeError as error:
            raise ValueError(f"Cannot search the module's attribute {name!r}. {error}") from None
        for leaf in (part for whole in leaves for part in _parts(whole)):
            if id(leaf) not in seen:
                seen.add(id(leaf))
                yield leaf
                if recursive and isinstance(leaf, Module):
                    submodules.append(leaf)
    for submodule in submodules:
        yield from _walk(submodule, recursive, seen)
