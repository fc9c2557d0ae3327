"""`tf.compat.v1.autograph`."""

from headrace._src.core import namespaces as _namespaces
from headrace._src.frontend.logs import set_verbosity as set_verbosity

__getattr__, __dir__ = _namespaces.hooks(__name__, "experimental")
