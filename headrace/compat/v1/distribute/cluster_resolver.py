"""`tf.compat.v1.distribute.cluster_resolver`."""

from headrace._src.core import namespaces as _namespaces

__getattr__, __dir__ = _namespaces.hooks(
    __name__,
    ClusterResolver="distribute.strategies.resolvers",
    SimpleClusterResolver="distribute.strategies.resolvers",
    TFConfigClusterResolver="distribute.strategies.resolvers",
    TPUClusterResolver="distribute.strategies.resolvers",
)
