"""Reading ONNX models. See docs/onnx.md."""

from headrace._src.core import namespaces as _namespaces

__getattr__, __dir__ = _namespaces.hooks(__name__, load="export.onnx_import.entry")
