"""`tf.compat.v1.manip`."""

from headrace._src.core import namespaces as _namespaces
from headrace._src.ops.gathering import gather_nd_v1 as gather_nd, scatter_nd as scatter_nd
from headrace._src.ops.joining import tile as tile
from headrace._src.ops.rearranging import reverse as reverse, roll as roll

__getattr__, __dir__ = _namespaces.hooks(__name__)
