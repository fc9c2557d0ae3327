"""`tf.autograph`."""

from headrace._src.core import namespaces as _namespaces
from headrace._src.frontend.autograph import to_code as to_code, to_graph as to_graph
from headrace._src.frontend.logs import set_verbosity as set_verbosity

__getattr__, __dir__ = _namespaces.hooks(__name__, "experimental")
