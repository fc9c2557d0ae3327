"""`tf.config`."""

from headrace._src.core import namespaces as _namespaces
from headrace._src.frontend.function import (
    functions_run_eagerly as experimental_functions_run_eagerly,
    functions_run_eagerly as functions_run_eagerly,
    run_functions_eagerly as experimental_run_functions_eagerly,
    run_functions_eagerly as run_functions_eagerly,
)
from headrace._src.frontend.hardware import (
    LogicalDevice as LogicalDevice,
    PhysicalDevice as PhysicalDevice,
    list_logical_devices as list_logical_devices,
    list_physical_devices as get_visible_devices,
    list_physical_devices as list_physical_devices,
    set_visible_devices as set_visible_devices,
)

__getattr__, __dir__ = _namespaces.hooks(__name__, "experimental")
