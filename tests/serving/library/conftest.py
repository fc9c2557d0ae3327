import gc
import types

import pytest

from headrace._src.serving import background, plain_files


@pytest.fixture(autouse=True)
def quick_loads(monkeypatch):
    """A whole collection at each unload would go through everything that pytest has collected."""
    monkeypatch.setattr(background, "gc", types.SimpleNamespace(collect=lambda: gc.collect(0)))
    monkeypatch.setattr(plain_files, "_QUIET_SECONDS", 0)
