"""`tf.profiler.experimental`."""

from headrace._src.core import namespaces as _namespaces
from headrace._src.profiling.experimental import Profile, ProfilerOptions, Trace, start, stop

__getattr__, __dir__ = _namespaces.hooks(__name__)
