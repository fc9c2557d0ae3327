"""`tf.contrib.learn.datasets`."""

from headrace._src.core import namespaces as _namespaces

__getattr__, __dir__ = _namespaces.hooks(
    __name__,
    "base",
    "mnist",
    load_dataset="tf1.datasets.mnist",
)
