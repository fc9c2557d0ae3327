"""Every op, a file for each family.

Gradients are built from ops, so families refer to each other. They import one another as modules,
and use one another only inside functions. The families in subpackages load on first use.
"""

import importlib
import pkgutil

for _family in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_family.name}")
