"""A build hook that adds `headrace-stubs`, from which editors learn the names that load on use.

It reads the public modules and module_paths.txt as text, since a build has no NumPy.
"""

import ast
import importlib
import re
import sys
import tempfile
import types
from pathlib import Path

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

PACKAGE = Path(__file__).parent.parent / "headrace"
ANY_NAME = "import typing as _typing\ndef __getattr__(name: str) -> _typing.Any: ..."


def _core(name):
    """A module of `_src.core`, without running the package's own `__init__`."""
    bare = types.ModuleType("headrace")
    bare.__path__ = [str(PACKAGE)]
    sys.modules.setdefault("headrace", bare)
    return importlib.import_module(f"headrace._src.core.{name}")


paths, aliases = _core("module_paths"), _core("module_aliases")


def public_files():
    """By module name."""
    files = [x.relative_to(PACKAGE.parent) for x in PACKAGE.rglob("*.py") if x.stem != "__main__"]
    return {
        ".".join(x.with_suffix("").parts).removesuffix(".__init__"): PACKAGE.parent / x
        for x in files
        if "_src" not in x.parts
    }


def is_deep(module):
    """Paths such as `python.ops.array_ops` are only for old programs, and get no stub."""
    return any(part in paths.IN_BOTH_APIS for part in module.split("."))


def imported(module, original, name):
    """A stub offers an import only if it keeps its name."""
    if original == name:
        return f"from {module} import {name} as {name}"
    return f"from {module} import {original} as _{name}\n{name} = _{name}"


def submodule(module, name):
    parent, _, child = aliases.real_name(module).rpartition(".")
    return imported(parent, child, name) if parent else f"import {child} as _v2\n{name} = _v2"


def public_path(source):
    """The full name for a source such as `v1.train.Saver`, or None for one under `_src`."""
    api, *parts = source.split(".")
    return ".".join([paths.APIS[api], *parts]) if api in paths.APIS else None


def lazy(name, source):
    if path := public_path(source):
        return (
            f"import typing as _typing\n{name}: _typing.Any"
            if is_deep(path)
            else submodule(path, name)
        )
    module, _, original = source.partition(":")
    return imported(f"headrace._src.{module}", original or name, name)


def from_file(module, file):
    for statement in ast.parse(file.read_text(encoding="utf-8")).body:
        match statement:
            case ast.ImportFrom(source, names) if names[0].name != "*":
                pairs = ((x.name, x.asname or x.name) for x in names)
                yield from (imported(source, *x) for x in pairs if not re.match("_[a-z]", x[1]))
            case ast.Assign(value=ast.Call(ast.Attribute(owner, "hooks"), [_, *inner], keywords)):
                yield from (submodule(f"{module}.{x.value}", x.value) for x in inner)
                yield from (lazy(x.arg, x.value.value) for x in keywords)
                if owner.id != "_namespaces":
                    yield ANY_NAME
            case _:
                yield ast.unparse(statement)


def from_table(module):
    entry = paths.entry(module)
    for source in reversed(entry.namespaces):
        path = public_path(source)
        yield f"from {aliases.real_name(path)} import *" if path and not is_deep(path) else ANY_NAME
    yield from (lazy(name, source) for name, source in entry.names.items())
    for name in sorted(entry.children):
        if not is_deep(f"{module}.{name}"):
            yield submodule(f"{module}.{name}", name)
    for alias in aliases.KERAS_MODULES:
        if alias.rpartition(".")[0] == module:
            yield submodule(alias, alias.rpartition(".")[2])


def stubs():
    """The text of each file, by its path."""
    files = public_files()
    modules = files.keys() | {x for x in paths.entries() if not is_deep(x)}
    parents = {module.rpartition(".")[0] for module in modules}
    found = {"py.typed": "partial\n"}
    for module in modules:
        lines = [
            *(from_file(module, files[module]) if module in files else ()),
            *from_table(module),
        ]
        parts = module.split(".")[1:] + ["__init__"] * (module in parents)
        found["/".join(parts) + ".pyi"] = "\n".join(dict.fromkeys(lines)) + "\n"
    return found


class AddStubs(BuildHookInterface):
    def initialize(self, version, build_data):
        self._folder = tempfile.TemporaryDirectory()
        for name, text in stubs().items():
            path = Path(self._folder.name, name)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text, encoding="utf-8")
        key = "force_include_editable" if version == "editable" else "force_include"
        build_data[key][self._folder.name] = "headrace-stubs"

    def finalize(self, version, build_data, artifact_path):
        self._folder.cleanup()
