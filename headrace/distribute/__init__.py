"""`tf.distribute`."""

from headrace._src.core import namespaces as _namespaces

__getattr__, __dir__ = _namespaces.hooks(
    __name__,
    "cluster_resolver",
    "coordinator",
    "experimental",
    ParameterServerStrategy="distribute.strategies.parameter_server",
    CrossDeviceOps="distribute.strategies.options",
    HierarchicalCopyAllReduce="distribute.strategies.options",
    InputContext="distribute.strategies.options",
    InputReplicationMode="distribute.strategies.options",
    NcclAllReduce="distribute.strategies.options",
    ReduceOp="distribute.strategies.options",
    ReductionToOneDevice="distribute.strategies.options",
    RunOptions="distribute.strategies.options",
    InputOptions="distribute.strategies.options",
    ReplicaContext="distribute.strategies.contexts",
    StrategyExtended="distribute.strategies.extended",
    Server="distribute.server",
    MirroredStrategy="distribute.strategies.strategy",
    OneDeviceStrategy="distribute.strategies.strategy",
    Strategy="distribute.strategies.strategy",
    get_replica_context="distribute.strategies.strategy",
    get_strategy="distribute.strategies.strategy",
    has_strategy="distribute.strategies.strategy",
    in_cross_replica_context="distribute.strategies.strategy",
    DistributedDataset="distribute.strategies.inputs",
    DistributedIterator="distribute.strategies.inputs",
    DistributedValues="distribute.strategies.values",
    MultiWorkerMirroredStrategy="distribute.strategies.multi_worker",
)
