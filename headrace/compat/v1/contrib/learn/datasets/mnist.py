"""`tf.contrib.learn.datasets.mnist`."""

from headrace._src.core import namespaces as _namespaces

__getattr__, __dir__ = _namespaces.hooks(
    __name__,
    DEFAULT_SOURCE_URL="tf1.datasets.mnist",
    DataSet="tf1.datasets.mnist",
    dense_to_one_hot="tf1.datasets.mnist",
    extract_images="tf1.datasets.mnist",
    extract_labels="tf1.datasets.mnist",
    load_mnist="tf1.datasets.mnist",
    read_data_sets="tf1.datasets.mnist",
)
