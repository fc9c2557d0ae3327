"""`tf.compat.v1.queue`."""

from headrace._src.core import namespaces as _namespaces

__getattr__, __dir__ = _namespaces.hooks(
    __name__,
    FIFOQueue="library.queues.queues",
    PaddingFIFOQueue="library.queues.queues",
    PriorityQueue="library.queues.queues",
    QueueBase="library.queues.queues",
    RandomShuffleQueue="library.queues.queues",
)
