"""`tf.distribute.experimental`."""

from headrace._src.core import namespaces as _namespaces

__getattr__, __dir__ = _namespaces.hooks(
    __name__,
    "coordinator",
    "partitioners",
    CentralStorageStrategy="distribute.strategies.strategy",
    ParameterServerStrategy="distribute.strategies.parameter_server",
    CollectiveCommunication="distribute.strategies.options:CommunicationImplementation",
    CommunicationImplementation="distribute.strategies.options",
    CommunicationOptions="distribute.strategies.options",
    ValueContext="distribute.strategies.options",
    MultiWorkerMirroredStrategy="distribute.strategies.multi_worker:ExperimentalStrategy",
)
