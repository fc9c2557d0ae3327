"""`tf.distribute.coordinator`."""

from headrace._src.core import namespaces as _namespaces

__getattr__, __dir__ = _namespaces.hooks(
    __name__,
    ClusterCoordinator="distribute.strategies.coordinator",
    PerWorkerValue="distribute.strategies.coordinator:PerWorkerValues",
    RemoteValue="distribute.strategies.dispatching",
)
