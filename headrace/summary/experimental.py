"""`tf.summary.experimental`."""

from headrace._src.core import namespaces as _namespaces
from headrace._src.summary.recording import (
    get_step as get_step,
    set_step as set_step,
    summary_scope as summary_scope,
    write_raw_pb as write_raw_pb,
)

__getattr__, __dir__ = _namespaces.hooks(__name__)
