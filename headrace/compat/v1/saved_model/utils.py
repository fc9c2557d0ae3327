"""`tf.compat.v1.saved_model.utils`."""

from headrace._src.core import namespaces as _namespaces
from headrace._src.saving.saved_models.tensor_info import (
    build_tensor_info as build_tensor_info,
    get_tensor_from_tensor_info as get_tensor_from_tensor_info,
)

__getattr__, __dir__ = _namespaces.hooks(__name__)
