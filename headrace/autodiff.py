"""`tf.autodiff`."""

from headrace._src.autodiff.tape import GradientTape as GradientTape
from headrace._src.core import namespaces as _namespaces

__getattr__, __dir__ = _namespaces.hooks(__name__, ForwardAccumulator="autodiff.forward")
