"""`tf.experimental.dlpack`."""

from headrace._src.core import namespaces as _namespaces
from headrace._src.frontend.dlpack import from_dlpack as from_dlpack, to_dlpack as to_dlpack

__getattr__, __dir__ = _namespaces.hooks(__name__)
