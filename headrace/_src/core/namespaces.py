"""What makes a public module: parts that load on use, and plain words for a missing name."""

from __future__ import annotations

import builtins
import difflib
import functools
import importlib
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, NoReturn, TypeVar

from headrace._src.core import locks, module_aliases, module_paths

Class = TypeVar("Class", bound=type)

_ABSENT = object()


def tensorflow_name(module_name: str) -> str:
    """The module as a program that has imported `tensorflow as tf` spells it."""
    root = module_aliases.ALIASES.get("tensorflow", "headrace")
    if module_name.removeprefix("headrace.").partition(".")[0] in module_paths.IN_BOTH_APIS:
        root = "headrace"
    if module_name.startswith(root):
        return "tf" + module_name.removeprefix(root)
    return "tf.compat.v2" + module_name.removeprefix("headrace")


def deferred(path: str) -> Any:
    """What "module:name" names under `_src`, for a public name that is offered from afar."""
    module, _, name = path.partition(":")
    if module.startswith("backends."):
        return getattr(_back_end(module), name)
    return getattr(importlib.import_module(f"headrace._src.{module}"), name)


@functools.cache
def _back_end(module: str) -> ModuleType:
    with locks.compiling:
        return importlib.import_module(f"headrace._src.{module}")


def hooks(
    module_name: str, *submodules: str, **lazy_names: str
) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """The `__getattr__` and `__dir__` of a public module.

    `lazy_names` gives, for each name that is slow to import, the module under `_src` that has it,
    as "module", or as "module:name" if it has another name there. The module also has whatever
    module_paths.txt gives it.
    """

    def names() -> list[str]:
        own = vars(sys.modules[module_name])
        return sorted({*own, *submodules, *lazy_names, *_names_in_table(module_name)})

    def public_names() -> list[str]:
        return [name for name in names() if not name.startswith("_")]

    def find(name: str) -> Any:
        if name in submodules:
            return importlib.import_module(f"{module_name}.{name}")
        if name in lazy_names:
            value = _load(lazy_names[name], name)
            setattr(sys.modules[module_name], name, value)
            return value
        if name == "__all__":
            return public_names()
        if name == "__path__":
            return []  # Python asks importers about a submodule only if its parent has a path.
        if f"{module_name}.{name}" in module_aliases.KERAS_MODULES:
            return _from_keras(module_name, name)
        if name in module_paths.IN_BOTH_APIS or not name.startswith("__"):
            if (value := _from_table(module_name, name)) is not _ABSENT:
                setattr(sys.modules[module_name], name, value)
                return value
        message = f"headrace does not have {tensorflow_name(module_name)}.{name}."
        if not name.startswith("_"):
            message += _advice(module_name, name, public_names())
        # With no `name` and `obj`, Python would add a suggestion of its own.
        raise AttributeError(message, name=None, obj=object())

    return find, names


def _load(source: str, name: str) -> Any:
    """What `name` is, by a source in any of the forms that module_paths.txt explains."""
    api, *parts = source.split(".")
    if api not in module_paths.APIS:
        return deferred(source if ":" in source else f"{source}:{name}")
    value = importlib.import_module(module_paths.APIS[api])
    for part in parts:
        value = getattr(value, part)
    return value


def _from_keras(module_name: str, name: str) -> ModuleType:
    if not module_aliases.has_keras():
        message = (
            f"{tensorflow_name(module_name)}.{name} needs Keras. To install it, run "
            "`pip install '.[keras]'` in headrace's folder."
        )
        raise AttributeError(message, name=None, obj=object())
    return importlib.import_module(f"{module_name}.{name}")


def _from_table(module_name: str, name: str) -> Any:
    entry = module_paths.entry(module_name)
    if name in entry.children:
        return importlib.import_module(f"{module_name}.{name}")
    if name in entry.names:
        return _load(entry.names[name], name)
    for source in entry.namespaces:
        if name in dir(namespace := _load(source, name)):
            return getattr(namespace, name)
    return _ABSENT


def _names_in_table(module_name: str) -> set[str]:
    entry = module_paths.entry(module_name)
    names = {name for source in entry.namespaces for name in dir(_load(source, ""))}
    if module_paths.APIS.keys() & entry.namespaces:
        names -= vars(builtins).keys()  # A star import must not bring `tf.print` and `tf.tuple`.
    hidden = module_paths.IN_BOTH_APIS if module_name in module_paths.APIS.values() else ()
    return names | entry.names.keys() | entry.children.difference(hidden)


class _TableLoader:
    @staticmethod
    def create_module(spec: ModuleSpec) -> None:
        return None

    @staticmethod
    def exec_module(module: ModuleType) -> None:
        vars(module).update(zip(("__getattr__", "__dir__"), hooks(module.__name__), strict=True))


module_aliases.register(_TableLoader)


def _advice(module_name: str, name: str, names: list[str]) -> str:
    if ".compat.v1" not in module_name:
        in_v1 = "headrace.compat.v1" + module_name.removeprefix("headrace")
        try:
            if name in dir(importlib.import_module(in_v1)):
                return f" It is a TF1 name: use {tensorflow_name(in_v1)}.{name}."
        except ImportError:
            pass
    close = difflib.get_close_matches(name, names, n=1, cutoff=0.85)
    advice = " If TensorFlow has it, it is not implemented here yet."
    return advice + (f" Did you mean {close[0]}?" if close else "")


def known_from(path: str) -> Callable[[Class], Class]:
    """Decorates a class that Keras recognises by the words "tensorflow.python." in its module.

    The module that it then claims is one of module_paths.txt, so its instances still pickle.
    """

    def decorate(cls: Class) -> Class:
        cls.__module__ = f"headrace._tensorflow.python.{path}"
        return cls

    return decorate


def lacking(*members: str) -> Callable[[Class], Class]:
    """Decorates a class, so that these members of TensorFlow's say that they are missing.

    A `__getattr__` would slow every attribute down, and hide the errors of properties.
    """

    def decorate(cls: Class) -> Class:
        for member in members:
            setattr(cls, member, _Missing(f"{cls.__name__}.{member}"))
        return cls

    return decorate


class _Missing:
    def __init__(self, name: str) -> None:
        self._name = name

    def __get__(self, instance: Any, owner: type | None = None) -> NoReturn:
        raise AttributeError(f"headrace does not have {self._name} yet.", name=None, obj=object())
