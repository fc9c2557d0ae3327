"""`tf.compat.v1.manip`."""

from headrace._src.core import namespaces as _namespaces
from headrace._src.ops.gathering import gather_nd_v1 as gather_nd
from headrace._src.ops.joining import tile as tile
from headrace._src.ops.rearranging import reverse as reverse, roll as roll
from headrace._src.ops.scattering import scatter_nd as scatter_nd
from headrace._src.ops.shaping import reshape as reshape

__getattr__, __dir__ = _namespaces.hooks(
    __name__,
    batch_to_space_nd="ops.neural.space_to_batch:batch_to_space",
    space_to_batch_nd="ops.neural.space_to_batch:space_to_batch",
)
