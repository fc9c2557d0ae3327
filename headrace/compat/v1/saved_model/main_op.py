"""`tf.compat.v1.saved_model.main_op`."""

from headrace._src.core import namespaces as _namespaces
from headrace._src.saving.saved_models.builder import (
    main_op as main_op,
    main_op_with_restore as main_op_with_restore,
)

__getattr__, __dir__ = _namespaces.hooks(__name__)
