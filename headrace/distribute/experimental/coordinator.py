"""`tf.distribute.experimental.coordinator`."""

from headrace._src.core import namespaces as _namespaces

__getattr__, __dir__ = _namespaces.hooks(
    __name__,
    ClusterCoordinator="distribute.strategies.coordinator",
    PerWorkerValues="distribute.strategies.coordinator",
    RemoteValue="distribute.strategies.dispatching",
)
