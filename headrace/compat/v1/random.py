"""`tf.compat.v1.random`."""

from headrace._src.core import namespaces as _namespaces
from headrace._src.graph.seeds import get_seed as get_seed, set_seed as set_random_seed
from headrace._src.ops.random import (
    categorical as categorical,
    multinomial as multinomial,
    normal as normal,
    shuffle as shuffle,
    truncated_normal as truncated_normal,
    uniform as uniform,
)

__getattr__, __dir__ = _namespaces.hooks(__name__)
