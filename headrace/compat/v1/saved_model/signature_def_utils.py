"""`tf.compat.v1.saved_model.signature_def_utils`."""

from headrace._src.core import namespaces as _namespaces
from headrace._src.saving.saved_models.tensor_info import (
    build_signature_def as build_signature_def,
    classification_signature_def as classification_signature_def,
    is_valid_signature as is_valid_signature,
    predict_signature_def as predict_signature_def,
    regression_signature_def as regression_signature_def,
)

__getattr__, __dir__ = _namespaces.hooks(__name__)
