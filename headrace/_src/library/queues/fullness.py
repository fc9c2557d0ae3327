"""The summary that shows in TensorBoard whether a queue is keeping up."""

from __future__ import annotations

from headrace._src.core import dtypes
from headrace._src.graph import scopes
from headrace._src.graph.building import apply, op_scope
from headrace._src.library.queues.queues import QueueBase
from headrace._src.ops import binary, casts
from headrace._src.ops.summaries import making


def summarize(queue: QueueBase, name: str, capacity: int, kept_back: int = 0) -> None:
    """Adds to the graph's summaries how much is filled of the room above `kept_back`."""
    size = binary.maximum(queue.size() - kept_back, 0) if kept_back else queue.size()
    fraction = casts.cast(size, dtypes.float32) * (1 / max(1, capacity - kept_back))
    with op_scope(None, name, size) as scope:
        summary = apply(making.SCALAR, scope.rstrip("/"), fraction, name=scope)
        if not summary.graph.building_function:
            scopes.add_to_collection(scopes.GraphKeys.SUMMARIES, summary)
