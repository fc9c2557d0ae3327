"""`tf.lookup`."""

from headrace._src.core import namespaces as _namespaces

__getattr__, __dir__ = _namespaces.hooks(
    __name__,
    "experimental",
    KeyValueTensorInitializer="library.lookup.initializers",
    StaticHashTable="library.lookup.static",
    StaticVocabularyTable="library.lookup.static",
    TextFileIndex="library.lookup.initializers",
    TextFileInitializer="library.lookup.initializers",
)
