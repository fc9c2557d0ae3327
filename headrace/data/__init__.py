"""`tf.data`."""

from headrace._src.core import namespaces as _namespaces

__getattr__, __dir__ = _namespaces.hooks(
    __name__,
    "experimental",
    AUTOTUNE="data.cursors",
    Dataset="data.datasets",
    DatasetSpec="data.datasets",
    FixedLengthRecordDataset="data.text_readers",
    INFINITE_CARDINALITY="data.cursors:INFINITE",
    Iterator="data.iterators",
    IteratorSpec="data.iterators",
    NumpyIterator="data.iterators",
    Options="data.options",
    TFRecordDataset="data.readers",
    TextLineDataset="data.text_readers",
    ThreadingOptions="data.options",
    UNKNOWN_CARDINALITY="data.cursors:UNKNOWN",
)
