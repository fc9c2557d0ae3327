"""Threads that run enqueue ops until their input ends."""

from __future__ import annotations

import threading
import time
import weakref
from collections.abc import Callable, Sequence
from typing import Any

from headrace._src.core import errors, waiting
from headrace._src.formats.queues import QueueRunnerDef
from headrace._src.graph.default_graph import get_default_graph
from headrace._src.graph.defaults import executing_eagerly, get_default_session
from headrace._src.graph.operation import variable_behind
from headrace._src.graph.scopes import GraphKeys, add_to_collection
from headrace._src.library.queues.coordinator import Coordinator
from headrace._src.ops.queues import queues

_TURN, _PAUSE = 300e-6, 10e-6
"""In seconds: how long a runner that is ahead keeps the GIL, and how long it then lets go."""


def refuse_eager(what: str) -> None:
    if executing_eagerly():
        raise RuntimeError(
            f"{what} needs a graph and a Session. In eager mode use tf.data, or call "
            "tf.compat.v1.disable_eager_execution() first."
        )


class QueueRunner:
    """A queue's enqueue ops, each of which gets a thread. The last to end closes the queue."""

    def __init__(
        self,
        queue: Any = None,
        enqueue_ops: Sequence[Any] | None = None,
        close_op: Any = None,
        cancel_op: Any = None,
        queue_closed_exception_types: Any = None,
        queue_runner_def: Any = None,
        import_scope: str | None = None,
    ) -> None:
        refuse_eager("A QueueRunner")
        ends = queue_closed_exception_types
        if queue_runner_def is not None:
            if queue is not None or enqueue_ops:
                raise ValueError("A QueueRunner takes a queue_runner_def or a queue, but not both.")
            queue, enqueue_ops, close_op, cancel_op, ends = _parts(queue_runner_def, import_scope)
        if queue is None or not enqueue_ops:
            raise ValueError("A QueueRunner needs a queue and enqueue_ops.")
        if ends is not None and not (isinstance(ends, tuple) and ends and all(map(_is_end, ends))):
            raise TypeError(
                f"queue_closed_exception_types must be a tuple of OpError classes, not {ends!r}."
            )
        self.queue = queue
        self.enqueue_ops = enqueue_ops
        self.close_op = queue.close() if close_op is None else close_op
        self.cancel_op = queue.close(True) if cancel_op is None else cancel_op
        self.queue_closed_exception_types = ends or (errors.OutOfRangeError,)
        self.exceptions_raised: list[Exception] = []
        """What stopped the threads that had no coordinator to tell."""
        self._lock = threading.Lock()
        self._unfinished: weakref.WeakKeyDictionary[Any, int] = weakref.WeakKeyDictionary()

    @property
    def name(self) -> str:
        """That of the queue."""
        return self.queue.name

    def has_started_in(self, session: Any) -> bool:
        return session in self._unfinished

    def create_threads(
        self, sess: Any, coord: Coordinator | None = None, daemon: bool = False, start: bool = False
    ) -> list[threading.Thread]:
        """A thread for each op, and with `coord` one that cancels the queue when that stops.

        It makes none while the threads that it made for this session are unfinished.
        """
        with self._lock:
            if self._unfinished.get(sess):
                return []
            self._unfinished[sess] = len(self.enqueue_ops)
            self.exceptions_raised = []
        stop = waiting.Cancellation()
        jobs: list[tuple[Callable[..., None], Any]] = [(self._fill, op) for op in self.enqueue_ops]
        jobs += [(self._cancel_on_stop, self.cancel_op)] if coord else []
        threads = []
        for job, op in jobs:
            name = f"QueueRunnerThread-{self.name}-{getattr(op, 'name', '')}"
            threads.append(
                threading.Thread(None, job, name, (sess, op, coord, stop), daemon=daemon)
            )
            if coord:
                coord.register_thread(threads[-1])
        for thread in threads if start else ():
            thread.start()
        return threads

    def _fill(
        self, sess: Any, op: Any, coord: Coordinator | None, stop: waiting.Cancellation
    ) -> None:
        has_ended = False
        try:
            try:
                waiting.call_limited(self._repeat, sess, op, coord, cancellation=stop)
            except self.queue_closed_exception_types:
                has_ended = True
            finally:
                with self._lock:
                    self._unfinished[sess] -= 1
                    is_last = not self._unfinished[sess]
            if has_ended and is_last:
                self._close(sess, self.close_op, coord and coord._failure)
        except Exception as error:
            self._report(error, sess, coord)

    def _repeat(self, sess: Any, op: Any, coord: Coordinator | None) -> None:
        """Python would make the training thread wait 5 ms for the GIL after each native call."""
        store, turn_ends = self._store_in(sess), 0.0
        while not (coord and coord.should_stop()):
            sess.run(op)
            if time.monotonic() > turn_ends and not (store and store.is_awaited):
                time.sleep(_PAUSE)
                turn_ends = time.monotonic() + _TURN / len(self.enqueue_ops)

    def _report(self, error: Exception, sess: Any, coord: Coordinator | None) -> None:
        if _is_closed(sess):
            return
        if not coord:
            self.exceptions_raised.append(error)
            was_cancelled = isinstance(error, errors.CancelledError)
            self._close(sess, self.cancel_op, None if was_cancelled else error, raises=True)
        elif not coord.should_stop():
            coord.request_stop(error)

    def _cancel_on_stop(
        self, sess: Any, cancel_op: Any, coord: Coordinator, stop: waiting.Cancellation
    ) -> None:
        coord.wait_for_stop()
        self._close(sess, cancel_op, coord._failure)
        stop.cancel("The Coordinator has stopped.")  # A thread may be waiting on another queue.

    def _close(self, sess: Any, op: Any, failure: Any, raises: bool = False) -> None:
        """Whoever then finds the queue empty is told of `failure`."""
        try:
            if failure is not None and (store := self._store_in(sess)) and not store.is_closed:
                store.failure, store.raises_failure = failure, raises
            sess.run(op)
        except (errors.AbortedError, errors.UnavailableError):
            pass  # The queue was lost with its task.
        except (RuntimeError, errors.CancelledError):
            if not _is_closed(sess):
                raise

    def _store_in(self, sess: Any) -> Any:
        """None for a session that wraps another, a queue in another process, or a stand-in."""
        try:
            queue = variable_behind(sess.graph.as_graph_element(self.name).outputs[0])
            cell = queue and sess._cell(queue)
            return cell and queues.store_of(cell)
        except (AttributeError, LookupError, ValueError):
            return None

    def to_proto(self, export_scope: str | None = None) -> Any:
        """The QueueRunnerDef, with names that start from `export_scope`. None if it is outside."""
        prefix = f"{export_scope.rstrip('/')}/" if export_scope else ""
        if not self.name.startswith(prefix):
            return None
        return QueueRunnerDef(
            queue_name=self.name.removeprefix(prefix),
            enqueue_op_name=[op.name.removeprefix(prefix) for op in self.enqueue_ops],
            close_op_name=self.close_op.name.removeprefix(prefix),
            cancel_op_name=self.cancel_op.name.removeprefix(prefix),
            queue_closed_exception_types=[x.code for x in self.queue_closed_exception_types],
        )

    @staticmethod
    def from_proto(queue_runner_def: Any, import_scope: str | None = None) -> QueueRunner:
        """The runner whose ops were imported, under `import_scope` if they were given one."""
        return QueueRunner(queue_runner_def=queue_runner_def, import_scope=import_scope)


def _is_end(kind: Any) -> bool:
    return isinstance(kind, type) and issubclass(kind, errors.OpError)


def _is_closed(sess: Any) -> bool:
    return getattr(sess, "_executor", True) is None


def _parts(proto: Any, import_scope: str | None) -> tuple[Any, ...]:
    def element(name: str) -> Any:
        prefix = f"{import_scope.rstrip('/')}/" if import_scope else ""
        return get_default_graph().as_graph_element(prefix + name)

    codes = set(proto.queue_closed_exception_types)
    ends = tuple(x for x in vars(errors).values() if _is_end(x) and vars(x).get("code") in codes)
    closers = map(element, (proto.close_op_name, proto.cancel_op_name))
    return element(proto.queue_name), [*map(element, proto.enqueue_op_name)], *closers, ends or None


def add_queue_runner(qr: QueueRunner, collection: str = GraphKeys.QUEUE_RUNNERS) -> None:
    """Puts `qr` where `start_queue_runners` finds it."""
    add_to_collection(collection, qr)


def start_queue_runners(
    sess: Any = None,
    coord: Coordinator | None = None,
    daemon: bool = True,
    start: bool = True,
    collection: str = GraphKeys.QUEUE_RUNNERS,
) -> list[threading.Thread]:
    """The threads of all the runners in the graph of `sess`, or of the default session."""
    refuse_eager("start_queue_runners")
    sess = get_default_session() if sess is None else sess
    if sess is None:
        raise ValueError("There is no default session. Pass `sess=` to start_queue_runners.")
    if not (hasattr(sess, "run") and hasattr(sess, "graph")):
        raise TypeError(f"sess must be a tf.Session, but is a {type(sess).__name__}.")
    runners = sess.graph.get_collection(collection)
    return [x for runner in runners for x in runner.create_threads(sess, coord, daemon, start)]
