"""`tf.compat.v1.graph_util`."""

from headrace._src.core import namespaces as _namespaces
from headrace._src.saving.freezing import (
    convert_variables_to_constants as convert_variables_to_constants,
)
from headrace._src.saving.graph_edits import (
    extract_sub_graph as extract_sub_graph,
    remove_training_nodes as remove_training_nodes,
    tensor_shape_from_node_def_name as tensor_shape_from_node_def_name,
)
from headrace._src.saving.importing.graphs import (
    import_graph_def as import_graph_def,
)

__getattr__, __dir__ = _namespaces.hooks(__name__)
