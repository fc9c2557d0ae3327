"""Arguments that TensorFlow takes under two names."""

from __future__ import annotations

from typing import Any


def renamed(name: str, value: Any, old_name: str, old_value: Any) -> Any:
    """Whichever of the two values was given."""
    if value is not None and old_value is not None:
        raise ValueError(f"Cannot specify both {old_name!r} and {name!r}.")
    return old_value if value is None else value
