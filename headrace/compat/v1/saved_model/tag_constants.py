"""`tf.compat.v1.saved_model.tag_constants`."""

from headrace._src.core import namespaces as _namespaces
from headrace._src.saving.saved_models.constants import (
    GPU as GPU,
    SERVING as SERVING,
    TPU as TPU,
    TRAINING as TRAINING,
)

__getattr__, __dir__ = _namespaces.hooks(__name__)
