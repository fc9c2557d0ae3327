"""`tf.compat.v1.train.queue_runner`."""

from headrace._src.core import namespaces as _namespaces

__getattr__, __dir__ = _namespaces.hooks(
    __name__,
    QueueRunner="library.queues.runners",
    add_queue_runner="library.queues.runners",
    start_queue_runners="library.queues.runners",
)
