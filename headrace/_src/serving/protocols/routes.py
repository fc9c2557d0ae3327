"""What the path of a REST request names."""

from __future__ import annotations

import functools
import re
from typing import NamedTuple
from urllib.parse import unquote

from headrace._src.core import errors
from headrace._src.serving.servables import invalid

_USAGE = "To predict, POST to /v1/models/NAME:predict. For its status, GET /v1/models/NAME."
_MODEL_PATH = re.compile(
    r"/v1/models/([^/:]+)(?:/versions/([0-9]{1,30})|/labels/([^/:]+))?"
    r"(/metadata|:predict|:classify|:regress|:stream)?",
    re.IGNORECASE,
)


class Target(NamedTuple):
    """A version of a model. With no version and no label, it is the latest."""

    name: str
    version: int | None = None
    label: str | None = None


@functools.lru_cache(256)
def model_route(method: str, path: str) -> tuple[Target, str]:
    """The model, and what is asked of it: "", "/metadata", ":predict" and so on."""
    if not path.lower().startswith("/v1/"):
        raise errors.NotFoundError(None, None, f"There is nothing at {path}")
    found = _MODEL_PATH.fullmatch(path)
    action = (found[4] or "").lower() if found else ""
    if not found or method != ("POST" if action.startswith(":") else "GET"):
        raise invalid(f"Malformed request: {method} {path}. {_USAGE}")
    name, version, label, _ = found.groups()
    if version and int(version) >= 1 << 63:
        raise invalid(f"Failed to convert version: {version} to numeric.")
    return Target(
        unquote(name), int(version) if version else None, label and unquote(label)
    ), action
