"""`tf.contrib.learn`."""

from headrace._src.core import namespaces as _namespaces

__getattr__, __dir__ = _namespaces.hooks(
    __name__,
    "datasets",
    "preprocessing",
    ModeKeys="contrib.learn.specs",
)
