"""`tf.experimental`."""

from headrace._src.core import namespaces as _namespaces

__getattr__, __dir__ = _namespaces.hooks(
    __name__,
    "dlpack",
    "dtensor",
    "numpy",
    Optional="data.iterators",
    RowPartition="library.ragged.row_partition",
)
