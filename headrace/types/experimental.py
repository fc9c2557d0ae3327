"""`tf.types.experimental`."""

from headrace._src.core import namespaces as _namespaces
from headrace._src.frontend.concrete_function import ConcreteFunction as ConcreteFunction
from headrace._src.frontend.function import (
    Function as GenericFunction,
    Function as PolymorphicFunction,
)

__getattr__, __dir__ = _namespaces.hooks(__name__)
