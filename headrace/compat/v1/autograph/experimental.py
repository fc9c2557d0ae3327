"""`tf.compat.v1.autograph.experimental`."""

from headrace._src.core import namespaces as _namespaces
from headrace._src.frontend.autograph import (
    Feature as Feature,
    do_not_convert as do_not_convert,
    set_loop_options as set_loop_options,
)

__getattr__, __dir__ = _namespaces.hooks(__name__)
