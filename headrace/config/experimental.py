"""`tf.config.experimental`."""

from headrace._src.core import namespaces as _namespaces
from headrace._src.frontend.hardware import (
    list_physical_devices as list_physical_devices,
    set_memory_growth as set_memory_growth,
)

__getattr__, __dir__ = _namespaces.hooks(__name__)
