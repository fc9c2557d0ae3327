"""`tf.compat.v1.app`."""

from headrace._src.core import namespaces as _namespaces
from headrace._src.tf1.flags import run as run
from headrace.compat.v1 import flags as flags

__getattr__, __dir__ = _namespaces.hooks(__name__)
