"""`tf.train`."""

from headrace._src.core import namespaces as _namespaces
from headrace._src.library.moving_averages import (
    ExponentialMovingAverage as ExponentialMovingAverage,
)

__getattr__, __dir__ = _namespaces.hooks(__name__)
