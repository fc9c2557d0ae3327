"""`tf.graph_util`."""

from headrace._src.core import namespaces as _namespaces
from headrace._src.saving.importing.graphs import (
    import_graph_def as import_graph_def,
)

__getattr__, __dir__ = _namespaces.hooks(__name__)
