"""The op table. Each module has `ROWS`, and a row earns every test in tests/test_ops.py."""

import importlib
import pkgutil


def all_rows():
    names = sorted(m.name for m in pkgutil.iter_modules(__path__) if m.name != "row")
    return [row for name in names for row in importlib.import_module(f"{__name__}.{name}").ROWS]
