"""`tf.lite`."""

from headrace._src.core import namespaces as _namespaces
from headrace._src.export.tflite.converter import TFLiteConverter as TFLiteConverter
from headrace._src.export.tflite.options import (
    OpsSet as OpsSet,
    Optimize as Optimize,
    RepresentativeDataset as RepresentativeDataset,
    TargetSpec as TargetSpec,
)

__getattr__, __dir__ = _namespaces.hooks(__name__, Interpreter="export.tflite.interpreter")
