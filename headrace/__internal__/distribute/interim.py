"""`tf.__internal__.distribute.interim`."""

from headrace._src.core import namespaces as _namespaces

__getattr__, __dir__ = _namespaces.hooks(
    __name__,
    maybe_merge_call="distribute.strategies.strategy",
)
