"""`tf.contrib.summary`: TF2's writers, with TF1's kinds of summary and the global step.

Nothing is recorded outside one of the blocks that say when to record.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np

from headrace._src.core import dtypes
from headrace._src.graph import scopes
from headrace._src.graph.building import apply, convert
from headrace._src.graph.defaults import executing_eagerly
from headrace._src.graph.tensor import Tensor
from headrace._src.library.global_step import get_or_create_global_step
from headrace._src.ops import casts, logic
from headrace._src.ops.summaries import making
from headrace._src.summary import recording

_condition: ContextVar[Any] = ContextVar("condition", default=False)


@contextmanager
def _recording_if(condition: Any) -> Iterator[None]:
    token = _condition.set(condition)
    try:
        yield
    finally:
        _condition.reset(token)


def always_record_summaries() -> AbstractContextManager[None]:
    """Records every summary of a block."""
    return _recording_if(True)


def never_record_summaries() -> AbstractContextManager[None]:
    """Records none."""
    return _recording_if(False)


def record_summaries_every_n_global_steps(n: Any, global_step: Any = None) -> Any:
    """Records when the step is a multiple of `n`."""
    step = get_or_create_global_step() if global_step is None else global_step
    return _recording_if(lambda: logic.equal(step % n, 0))


def should_record_summaries() -> Tensor:
    """Whether a summary would be recorded here."""
    with recording.record_if(_condition.get()):
        return recording.should_record_summaries()


def _record(name: str, family: Any, step: Any, write: Callable[[str, Any], Tensor]) -> Tensor:
    if recording.defaults.writer is None or _condition.get() is False:
        return convert(False)
    step = get_or_create_global_step() if step is None else step
    tag = "/".join(filter(None, [family, scopes.get_current_name_scope(), family, name]))
    with recording.record_if(_condition.get()):
        return write(tag, step)


def _record_op(name: str, family: Any, step: Any, kind: Any, *inputs: Any, **attrs: Any) -> Tensor:
    def write(tag: str, step: Any) -> Tensor:
        return recording.write_raw_pb(lambda: apply(kind, tag, *inputs, **attrs), step)

    return _record(name, family, step, write)


def scalar(name: str, tensor: Any, family: str | None = None, step: Any = None) -> Tensor:
    """Records one number."""
    return _record_op(name, family, step, making.SCALAR, tensor)


def histogram(name: str, tensor: Any, family: str | None = None, step: Any = None) -> Tensor:
    """Records how some numbers are spread."""
    return _record_op(name, family, step, making.HISTOGRAM, tensor)


def image(
    name: str,
    tensor: Any,
    bad_color: Any = None,
    max_images: int = 3,
    family: str | None = None,
    step: Any = None,
) -> Tensor:
    """Records the first of a batch of images."""
    color = making.RED if bad_color is None else np.asarray(bad_color, np.uint8)
    attrs = {"max_images": max_images, "bad_color": color}
    return _record_op(name, family, step, making.IMAGE, tensor, **attrs)


def audio(
    name: str, tensor: Any, sample_rate: Any, max_outputs: int, family: Any = None, step: Any = None
) -> Tensor:
    """Records the first of a batch of sounds."""
    rate = casts.cast(sample_rate, dtypes.float32)
    return _record_op(name, family, step, making.AUDIO, tensor, rate, max_outputs=max_outputs)


def generic(
    name: str, tensor: Any, metadata: Any = None, family: str | None = None, step: Any = None
) -> Tensor:
    """Records any tensor."""
    return _record(name, family, step, lambda tag, at: recording.write(tag, tensor, at, metadata))


def create_file_writer(
    logdir: Any,
    max_queue: Any = None,
    flush_millis: Any = None,
    filename_suffix: Any = None,
    name: str | None = None,
) -> recording.SummaryWriter:
    """A writer of a new event file, or with no `logdir`, one that does nothing."""
    if logdir is None:
        return recording.create_noop_writer()
    return recording.create_file_writer(logdir, max_queue, flush_millis, filename_suffix, name)


def summary_writer_initializer_op() -> list[Any]:
    """What a Session must run in order to open the writers' files."""
    if executing_eagerly():
        raise RuntimeError("In eager mode, a summary writer needs no initializer.")
    return scopes.get_collection(recording.INITIALIZERS)


def eval_dir(model_dir: Any, name: str | None = None) -> str:
    """Where an evaluation's summaries go."""
    return os.path.join(model_dir, f"eval_{name}" if name else "eval")
