"""`tf.compat.v1.saved_model.builder`."""

from headrace._src.core import namespaces as _namespaces
from headrace._src.saving.saved_models.builder import (
    SavedModelBuilder as SavedModelBuilder,
)

__getattr__, __dir__ = _namespaces.hooks(__name__)
