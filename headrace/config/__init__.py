"""`tf.config`."""

from headrace._src.core import namespaces as _namespaces
from headrace._src.frontend.hardware import (
    PhysicalDevice as PhysicalDevice,
    list_physical_devices as list_physical_devices,
)

__getattr__, __dir__ = _namespaces.hooks(__name__, "experimental")
