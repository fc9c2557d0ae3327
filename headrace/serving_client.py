"""A client of the model server. See docs/serving.md."""

from headrace._src.core import namespaces as _namespaces
from headrace._src.serving.protocols.client import Client as Client

__getattr__, __dir__ = _namespaces.hooks(__name__)
