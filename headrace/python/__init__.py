"""`tensorflow.python`: those of TensorFlow's private modules that programs rely on."""

from headrace._src.core import namespaces as _namespaces

__getattr__, __dir__ = _namespaces.hooks(__name__, "client", "framework")
