"""`tf.compat.v1.layers`."""

from headrace._src.core import namespaces as _namespaces
from headrace._src.tf1.layers.base import Layer as Layer
from headrace._src.tf1.layers.core import (
    Dense as Dense,
    Dropout as Dropout,
    Flatten as Flatten,
    dense as dense,
    dropout as dropout,
    flatten as flatten,
)
from headrace._src.tf1.layers.input_spec import InputSpec as InputSpec

__getattr__, __dir__ = _namespaces.hooks(__name__)
