"""TensorFlow 2's summary writers, and what decides where, whether and at what step to write."""

from __future__ import annotations

import abc
import os
import re
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from headrace._src.core import dtypes, text
from headrace._src.frontend import control_flow
from headrace._src.graph import scopes
from headrace._src.graph.building import apply, convert, graph_of, is_tensor, op_scope
from headrace._src.graph.defaults import executing_eagerly
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import casts, sources
from headrace._src.ops.summaries import writing

WRITES = "_SUMMARY_V2"
INITIALIZERS = "_SUMMARY_WRITER_V2"
"""The collections in which a tf.Graph lists its summary ops, and what opens their files."""

_MAX_QUEUE, _FLUSH_MILLIS = 10, 120_000


class _Defaults(threading.local):
    writer: SummaryWriter | None = None
    step: Any = None
    condition: Any = True


defaults = _Defaults()


@contextmanager
def _setting(**values: Any) -> Iterator[None]:
    previous = {key: getattr(defaults, key) for key in values}
    vars(defaults).update(values)
    try:
        yield
    finally:
        vars(defaults).update(previous)


class SummaryWriter(abc.ABC):
    """Where summaries go. `create_file_writer` makes one."""

    _handle: Tensor

    def set_as_default(self, step: Any = None) -> None:
        """Makes this thread's summaries come here, by default at `step`."""
        vars(defaults).update(self._as_defaults(step))

    def as_default(self, step: Any = None) -> AbstractContextManager[SummaryWriter]:
        """`set_as_default` for a `with` block, which ends with a flush."""
        return self._default_within(self._as_defaults(step))

    def _as_defaults(self, step: Any) -> dict[str, Any]:
        return {"writer": self} if step is None else {"writer": self, "step": step}

    @contextmanager
    def _default_within(self, values: dict[str, Any]) -> Iterator[SummaryWriter]:
        with _setting(**values):
            try:
                yield self
            finally:
                # A tf.Graph would never run the op, and may be finalized.
                if executing_eagerly() or graph_of().ordered:
                    self.flush()

    def init(self) -> Any:
        """In a tf.Graph, the op that opens the file."""
        raise NotImplementedError

    def flush(self) -> Any:
        """Lets readers see all that has been written."""
        raise NotImplementedError

    def close(self) -> Any:
        """Flushes the file and closes it."""
        raise NotImplementedError


class _FileWriter(SummaryWriter):
    def __init__(self, name: str, *settings: Any) -> None:
        self._handle = writing.new_writer(name)
        self._opening = apply(writing.CREATE, self._handle, *settings)
        self._is_closed = False
        if self._opening is not None:
            scopes.add_to_collection(INITIALIZERS, self._opening)

    def _as_defaults(self, step: Any) -> dict[str, Any]:
        self._check_open()
        return super()._as_defaults(step)

    def _check_open(self) -> None:
        if self._is_closed:
            raise RuntimeError("The SummaryWriter is already closed.")

    def init(self) -> Any:
        self._check_open()
        return self._opening

    def flush(self) -> Any:
        return None if self._is_closed else apply(writing.FLUSH, self._handle)

    def close(self) -> Any:
        self._is_closed |= executing_eagerly()
        return apply(writing.CLOSE, self._handle)


class _NoopWriter(SummaryWriter):
    """As in TensorFlow, making it the default changes nothing."""

    def _as_defaults(self, step: Any) -> dict[str, Any]:
        return {}

    def init(self) -> None:
        pass

    def flush(self) -> None:
        pass

    def close(self) -> None:
        pass


def create_file_writer(
    logdir: Any,
    max_queue: Any = None,
    flush_millis: Any = None,
    filename_suffix: Any = None,
    name: str | None = None,
    experimental_trackable: bool = False,
    experimental_mesh: Any = None,
) -> SummaryWriter:
    """A writer of a new event file in `logdir`. In a tf.Graph, its `init()` must be run."""
    if logdir is None:
        raise ValueError("logdir must be a path, but is None.")
    if experimental_trackable or experimental_mesh is not None:
        raise NotImplementedError("A summary writer cannot be trackable or have a mesh.")
    settings = (
        os.fspath(logdir) if isinstance(logdir, os.PathLike) else logdir,
        _MAX_QUEUE if max_queue is None else max_queue,
        _FLUSH_MILLIS if flush_millis is None else flush_millis,
        ".v2" if filename_suffix is None else filename_suffix,
    )
    if any(
        is_tensor(x) and getattr(x, "graph", graph_of().root).building_function for x in settings
    ):
        raise ValueError("A summary writer's arguments cannot be computed in a tf.function.")
    with scopes.init_scope(), op_scope(name, "create_file_writer") as scope:
        return _FileWriter(scope.rstrip("/"), *settings)


def create_noop_writer() -> SummaryWriter:
    """A writer that does nothing."""
    return _NoopWriter()


def flush(writer: SummaryWriter | None = None, name: str | None = None) -> Any:
    """Flushes `writer`, or the default one."""
    writer = defaults.writer if writer is None else writer
    if writer is None:
        return sources.no_op(name)
    if not isinstance(writer, SummaryWriter):
        raise ValueError(f"writer must be a SummaryWriter, but is {writer!r}.")
    return writer.flush()


def get_step() -> Any:
    """The step of this thread's summaries that name none."""
    return defaults.step


def set_step(step: Any) -> None:
    """Sets that step. A tf.function follows it only if it is a variable."""
    defaults.step = step


def record_if(condition: Any) -> AbstractContextManager[None]:
    """Writes summaries only if `condition` holds: a bool, a tensor, or a function giving one."""
    return _setting(condition=condition)


def should_record_summaries() -> Tensor:
    """Whether there is a default writer, and the innermost `record_if` holds."""
    condition = defaults.writer is not None and defaults.condition
    condition = condition() if callable(condition) else condition
    return control_flow.truth(False if condition is None else condition, "record_if's condition")


@contextmanager
def summary_scope(
    name: str, default_name: str = "summary", values: Any = None
) -> Iterator[tuple[str, str]]:
    """A name scope for a summary's ops. Yields the summary's tag, and the scope."""
    name = text.as_text(name or default_name)
    outer = scopes.get_current_name_scope()
    legal = re.sub(r"[^A-Za-z0-9_./-]", "", name).lstrip("_/-").rstrip("/")
    with scopes.name_scope_v1(legal or default_name, values=values) as scope:
        yield f"{outer}/{name}" if outer else name, scope


def _record(step: Any, name: str, add: Callable[[Tensor, Tensor], Any]) -> Tensor:
    """Calls `add` with the default writer's handle and the step, if summaries are recorded."""
    writer = defaults.writer
    step = defaults.step if step is None else step

    def record() -> Tensor:
        assert writer is not None
        if step is None:
            raise ValueError("No step set. Pass step=, or call tf.summary.experimental.set_step.")
        op = add(writer._handle, _as_step(step))
        with scopes.control_dependencies([] if op is None else [op]):
            return convert(True)

    if writer is None:
        return convert(False)
    with op_scope(name, name):
        condition = should_record_summaries()
        if (known := condition.spec.constant) is None:
            written = control_flow.cond(condition, record, lambda: False, "summary_cond")
        else:
            written = record() if known else convert(False)
    if not (executing_eagerly() or graph_of().building_function):
        scopes.add_to_collection(WRITES, written)
    return written


def _as_step(step: Any) -> Tensor:
    tensor = convert(step, name="step", hint=dtypes.int64)
    if not tensor.dtype.is_integer:
        raise TypeError(f"step must be an integer, but is {tensor.dtype.name}.")
    return casts.cast(tensor, dtypes.int64)


def _constant_bytes(value: Any, what: str) -> bytes:
    if is_tensor(value):
        if (known := convert(value).spec.constant) is None:
            raise NotImplementedError(f"A summary's {what} must be known when the graph is built.")
        value = known.item()
    serialize = getattr(value, "SerializeToString", None)
    return serialize() if serialize else text.as_bytes(value)


def write(
    tag: Any, tensor: Any, step: Any = None, metadata: Any = None, name: str | None = None
) -> Tensor:
    """Writes a tensor, or what a function gives, to the default writer. Says whether it did."""

    def add(handle: Tensor, step: Tensor) -> Any:
        return apply(
            writing.WRITE,
            handle,
            step,
            # TensorBoard draws no scope that has only constants and a summary op.
            sources.identity(tensor() if callable(tensor) else tensor),
            tag=_constant_bytes(tag, "tag"),
            summary_metadata=b"" if metadata is None else _constant_bytes(metadata, "metadata"),
        )

    return _record(step, name or "write_summary", add)


def write_raw_pb(tensor: Any, step: Any = None, name: str | None = None) -> Tensor:
    """Writes serialized Summaries to the default writer. Says whether it did."""
    return _record(
        step,
        name or "write_raw_pb",
        lambda handle, step: apply(
            writing.WRITE_RAW, handle, step, tensor() if callable(tensor) else tensor
        ),
    )


def all_v2_summary_ops() -> list[Tensor] | None:
    """What a Session must run in order to write the default graph's TF2 summaries."""
    return None if executing_eagerly() else scopes.get_collection(WRITES)
