"""The warning for a step that waits on a queue whose runner nobody has started."""

from __future__ import annotations

import warnings
import weakref
from typing import Any

from headrace._src.graph.operation import variable_behind
from headrace._src.graph.scopes import GraphKeys
from headrace._src.runtime.plan import Plan

PATIENCE = 1.0
"""In seconds. Another thread may be just about to start the runners."""

_warned: weakref.WeakSet[Any] = weakref.WeakSet()


class IdleRunnerWatch:
    """Looks at the runners of the queues that a plan may wait on."""

    def __init__(self, session: Any, plan: Plan) -> None:
        self._session = weakref.ref(session)
        ops = (instruction.op for instruction in plan.instructions if instruction.waits)
        names = {state.name for op in ops for x in op.inputs if (state := variable_behind(x))}
        listed = session.graph.get_collection(GraphKeys.QUEUE_RUNNERS) if names else ()
        self.runners = [x for x in listed if hasattr(x, "has_started_in") and x.name in names]

    def on_stall(self, waited: float) -> None:
        session = self._session()
        if waited < PATIENCE or session in _warned:
            return
        if idle := [runner for runner in self.runners if not runner.has_started_in(session)]:
            _warned.add(session)
            warnings.warn(
                f"A run is waiting on the queue {idle[0].name!r}, whose QueueRunner has not been "
                "started in this session. Call tf.train.start_queue_runners(sess) first.",
                RuntimeWarning,
                stacklevel=1,
            )
