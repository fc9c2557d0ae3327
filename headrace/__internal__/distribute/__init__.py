"""`tf.__internal__.distribute`."""

from headrace._src.core import namespaces as _namespaces

__getattr__, __dir__ = _namespaces.hooks(
    __name__,
    "interim",
    strategy_supports_no_merge_call="distribute.strategies.strategy",
)
