"""`tf.compat.v1.saved_model.loader`."""

from headrace._src.core import namespaces as _namespaces
from headrace._src.saving.saved_models.folders import (
    contains_saved_model as maybe_saved_model_directory,
)
from headrace._src.saving.saved_models.loader import (
    load as load,
)

__getattr__, __dir__ = _namespaces.hooks(__name__)
