"""`tf.experimental.dtensor`. Keras imports it, but headrace has none of its names."""

from headrace._src.core import namespaces as _namespaces

__getattr__, __dir__ = _namespaces.hooks(__name__)
