"""`tf.contrib.learn.datasets.base`."""

from headrace._src.core import namespaces as _namespaces

__getattr__, __dir__ = _namespaces.hooks(
    __name__,
    Dataset="tf1.datasets.tables",
    Datasets="tf1.datasets.tables",
    load_csv_with_header="tf1.datasets.tables",
    load_csv_without_header="tf1.datasets.tables",
    maybe_download="tf1.datasets.downloads",
    shrink_csv="tf1.datasets.tables",
)
