"""Reading module_paths.txt, the table of the modules that have no file."""

from __future__ import annotations

import functools
import os
from collections import defaultdict

APIS = {"v1": "headrace.compat.v1", "v2": "headrace"}
IN_BOTH_APIS = ("__internal__", "compiler", "core", "examples", "python")


class Entry:
    """What the table says of one module."""

    def __init__(self) -> None:
        self.namespaces: list[str] = []
        self.names: dict[str, str] = {}
        self.children: set[str] = set()

    def add(self, word: str) -> None:
        names, _, source = word.rpartition("=")
        if names:
            self.names |= dict.fromkeys(names.split(","), source)
        else:
            self.namespaces.append(source)


@functools.cache
def entries() -> dict[str, Entry]:
    """By full module name. Parents are here too, including those that have a file."""
    found: dict[str, Entry] = defaultdict(Entry)
    with open(
        os.path.join(os.path.dirname(__file__), "module_paths.txt"), encoding="utf-8"
    ) as file:
        rows = [line.split() for line in file if line.strip() and not line.startswith("#")]
    for path, *words in rows:
        parts = path.removeprefix("*.").split(".")
        apis = APIS if path.startswith("*.") else ["v2" if parts[0] in IN_BOTH_APIS else "v1"]
        for module in map(APIS.__getitem__, apis):
            for part in parts:
                found[module].children.add(part)
                module = f"{module}.{part}"
            entry = found[module]
            for word in words:
                entry.add(word)
    found[APIS["v1"]].children |= found[APIS["v2"]].children
    return dict(found)


def entry(module_name: str) -> Entry:
    return entries().get(module_name) or Entry()
