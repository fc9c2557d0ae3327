"""`tf.version`."""

from headrace._src.core import namespaces as _namespaces
from headrace._src.frontend.behavior import VERSION as VERSION

__getattr__, __dir__ = _namespaces.hooks(__name__)
