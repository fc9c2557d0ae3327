"""`tf.experimental.numpy`, as far as Keras uses it."""

from headrace._src.core import namespaces as _namespaces
from headrace._src.library.numpy_api import finfo as finfo, select as select

__getattr__, __dir__ = _namespaces.hooks(__name__)
