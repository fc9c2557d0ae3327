"""`tf.lite.Interpreter` and its companions, which are LiteRT's."""

from __future__ import annotations

import importlib
from typing import Any, NoReturn

_ADVICE = "Running a TensorFlow Lite model needs LiteRT. Run: pip install ai-edge-litert"


class _Missing:
    """Stands in for LiteRT's names, so that a program may mention them and fail only on use."""

    def __call__(self, *arguments: Any, **keywords: Any) -> NoReturn:
        raise ImportError(_ADVICE)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return self


def __getattr__(name: str) -> Any:
    if name.startswith("_"):
        raise AttributeError(name)
    try:
        return getattr(importlib.import_module("ai_edge_litert.interpreter"), name)
    except ImportError:
        return _Missing()
