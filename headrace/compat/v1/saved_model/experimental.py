"""`tf.compat.v1.saved_model.experimental`."""

from headrace._src.core import namespaces as _namespaces
from headrace._src.library.resources import TrackableResource as TrackableResource
from headrace._src.saving.objects.options import VariablePolicy as VariablePolicy

__getattr__, __dir__ = _namespaces.hooks(__name__, save="saving.objects.save")
