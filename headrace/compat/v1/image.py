"""`tf.compat.v1.image`."""

from headrace._src.core import namespaces as _namespaces
from headrace._src.ops.random import crop as random_crop

__getattr__, __dir__ = _namespaces.hooks(__name__)
