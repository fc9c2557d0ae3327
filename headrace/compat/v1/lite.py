"""`tf.compat.v1.lite`."""

from headrace._src.core import namespaces as _namespaces
from headrace._src.export.tflite.converter_v1 import (
    TFLiteConverter,
    TFLiteConverter as TocoConverter,
)
from headrace._src.export.tflite.options import OpsSet, Optimize, RepresentativeDataset, TargetSpec

__getattr__, __dir__ = _namespaces.hooks(__name__, Interpreter="export.tflite.interpreter")
