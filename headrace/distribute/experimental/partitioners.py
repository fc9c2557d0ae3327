"""`tf.distribute.experimental.partitioners`."""

from headrace._src.core import namespaces as _namespaces

__getattr__, __dir__ = _namespaces.hooks(
    __name__,
    FixedShardsPartitioner="distribute.strategies.sharded_variables",
    MaxSizePartitioner="distribute.strategies.sharded_variables",
    MinSizePartitioner="distribute.strategies.sharded_variables",
    Partitioner="distribute.strategies.sharded_variables",
)
