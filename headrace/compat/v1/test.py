"""`tf.compat.v1.test`."""

from headrace._src.core import namespaces as _namespaces
from headrace._src.frontend.hardware import (
    gpu_device_name as gpu_device_name,
    is_built_with_cuda as is_built_with_cuda,
    is_gpu_available as is_gpu_available,
)

__getattr__, __dir__ = _namespaces.hooks(__name__)
