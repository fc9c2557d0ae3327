"""`tf.compat.v1.raw_ops`."""

from headrace._src.saving import raw_ops as _raw_ops

__getattr__, __dir__ = _raw_ops.hooks(__name__)
