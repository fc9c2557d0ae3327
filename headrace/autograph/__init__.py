"""`tf.autograph`."""

from headrace._src.core import namespaces as _namespaces
from headrace._src.frontend.autograph import to_code as to_code, to_graph as to_graph

__getattr__, __dir__ = _namespaces.hooks(__name__, "experimental")
