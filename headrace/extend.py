"""`tf.extend`."""

from headrace._src.core import namespaces as _namespaces
from headrace._src.graph.registry import Effect as Effect, OpDef as OpDef, Spec as Spec
from headrace._src.ir.primitives import (
    contract as contract,
    erf as erf,
    erfc as erfc,
    gather as gather,
    iota as iota,
    lgamma as lgamma,
    pad as pad,
    require as require,
    require_in_range as require_in_range,
    scatter as scatter,
    total as total,
    windows as windows,
)
from headrace._src.library.extend import register_op as register_op

__getattr__, __dir__ = _namespaces.hooks(__name__)
