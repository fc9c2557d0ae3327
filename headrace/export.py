"""Writing a trained model for another runtime. See docs/export.md."""

from headrace._src.core import namespaces as _namespaces
from headrace._src.export.comparing import Difference as Difference
from headrace._src.export.exporting import Report as Report, export as export
from headrace._src.export.lowering import UnsupportedOpsError as UnsupportedOpsError
from headrace._src.export.model import ExportError as ExportError

__getattr__, __dir__ = _namespaces.hooks(__name__)
