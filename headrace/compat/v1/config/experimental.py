"""`tf.compat.v1.config.experimental`."""

from headrace._src.core import namespaces as _namespaces
from headrace._src.frontend.hardware import (
    LogicalDeviceConfiguration as VirtualDeviceConfiguration,
    get_logical_device_configuration as get_virtual_device_configuration,
    get_visible_devices as get_visible_devices,
    list_logical_devices as list_logical_devices,
    list_physical_devices as list_physical_devices,
    set_logical_device_configuration as set_virtual_device_configuration,
    set_memory_growth as set_memory_growth,
    set_visible_devices as set_visible_devices,
)

__getattr__, __dir__ = _namespaces.hooks(__name__)
