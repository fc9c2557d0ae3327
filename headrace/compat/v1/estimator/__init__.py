"""`tf.compat.v1.estimator`."""

from headrace._src.core import namespaces as _namespaces

__getattr__, __dir__ = _namespaces.hooks(__name__, "tpu")
