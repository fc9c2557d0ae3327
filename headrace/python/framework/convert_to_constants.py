"""`tensorflow.python.framework.convert_to_constants`."""

from headrace._src.core import namespaces as _namespaces
from headrace._src.saving.objects.frozen_functions import (
    convert_variables_to_constants_v2 as convert_variables_to_constants_v2,
    convert_variables_to_constants_v2_as_graph as convert_variables_to_constants_v2_as_graph,
)

__getattr__, __dir__ = _namespaces.hooks(__name__)
