"""What TensorFlow has as `tensorflow.python.client.timeline`."""

from headrace._src.core import namespaces as _namespaces
from headrace._src.profiling.timeline import Timeline

__getattr__, __dir__ = _namespaces.hooks(__name__)
