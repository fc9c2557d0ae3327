"""The op table. Each module has `ROWS`, and a row earns every test in tests/test_ops.py."""

import contextlib
import importlib
import pkgutil

FAMILIES = sorted(module.name for module in pkgutil.iter_modules(__path__) if module.name != "row")


def rows_of(family):
    return importlib.import_module(f"{__name__}.{family}").ROWS


def all_rows():
    """Rows by "family.name". A family that does not import fails a test of its own."""
    rows = {}
    for family in FAMILIES:
        with contextlib.suppress(Exception):
            rows.update({f"{family}.{row.name}": row for row in rows_of(family)})
    return rows
