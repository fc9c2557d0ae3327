"""`tf.compat.v1.distribute.experimental`."""

from headrace._src.core import namespaces as _namespaces

__getattr__, __dir__ = _namespaces.hooks(
    __name__,
    CollectiveCommunication="distribute.strategies.options:CommunicationImplementation",
    CommunicationImplementation="distribute.strategies.options",
    CommunicationOptions="distribute.strategies.options",
    CentralStorageStrategy="distribute.strategies.strategy",
    MultiWorkerMirroredStrategy="distribute.strategies.multi_worker:ExperimentalStrategy",
)
