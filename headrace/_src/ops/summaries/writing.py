"""A summary writer, and the ops that use one.

A writer is a variable that holds the number of an open file. With that, and with the tag as an
attribute, writing numbers needs no strings. So compiled code does it by calling back, as it does
for `tf.print`, and neither a step nor a loop is cut in two.
"""

from __future__ import annotations

import itertools
import time
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np

from headrace._src.core import confinement, dtypes, errors, shapes
from headrace._src.formats import files
from headrace._src.formats.event_files import EventFile
from headrace._src.formats.events import Event, Summary
from headrace._src.graph.building import apply
from headrace._src.graph.cells import Cell
from headrace._src.graph.defaults import executing_eagerly
from headrace._src.graph.eager_tensor import EagerTensor
from headrace._src.graph.registry import Effect, OpDef, Spec, State, define, no_gradient
from headrace._src.graph.tensor import Tensor
from headrace._src.ir import primitives
from headrace._src.ops.summaries import values

_HANDLE = Spec(dtypes.resource, (), held=Spec(dtypes.int64, ()))

_open: dict[int, EventFile] = {}
_numbers = itertools.count(1)

WRITER = define(
    OpDef(
        "SummaryWriter",
        "",
        lambda **naming: _HANDLE,
        None,
        no_gradient,
        attrs={"container": "", "shared_name": ""},
        effect=Effect.VARIABLE,
        new_state=lambda **naming: np.zeros((), np.int64),
    )
)


def new_writer(shared_name: str) -> Tensor:
    """The handle of a writer that has no file yet."""
    if not executing_eagerly():
        return apply(WRITER, shared_name=shared_name)
    cell = Cell.holding(WRITER.name, np.zeros((), np.int64), EagerTensor.device)
    return EagerTensor(cell, _HANDLE)


def _file(number: Any) -> EventFile:
    if (file := _open.get(int(number))) is None:
        problem = "the summary writer is closed, or its init() has not been run"
        raise errors.NotFoundError(None, None, problem)
    return file


def _release(number: int) -> None:
    if file := _open.pop(number, None):
        file.close()


def _create(
    writer: State,
    logdir: np.ndarray,
    max_queue: np.ndarray,
    flush_millis: np.ndarray,
    suffix: np.ndarray,
    confined: bool,
) -> None:
    if int(writer.read()) in _open:
        return
    folder, ending = files.as_path(logdir.item()), files.as_path(suffix.item())
    if confined:
        confinement.check(folder)
    number = next(_numbers)
    _open[number] = EventFile(folder, ending, int(flush_millis) / 1000, int(max_queue))
    writer.write(number)
    weakref.finalize(writer, _release, number)


def _add(number: Any, step: Any, **what: Any) -> None:
    _file(number).write(Event(wall_time=time.time(), step=int(step), **what))


def _write(writer: State, step: Any, tensor: Any, tag: bytes, summary_metadata: bytes) -> None:
    def add(number: np.ndarray, step: np.ndarray, array: np.ndarray) -> None:
        _add(number, step, summary=values.tensor(tag, array, summary_metadata or None))

    primitives.report(add, writer.read(), step, tensor)


def _write_raw(writer: State, step: np.ndarray, tensor: np.ndarray) -> None:
    _add(writer.read(), step, summary=values.parsed(Summary, b"".join(tensor.flat)))


def _flush(writer: State) -> None:
    primitives.report(lambda number: _file(number).flush(), writer.read())


def _scalars(*names: str) -> Callable[..., list[Spec]]:
    """The shape rule of an op whose inputs after the writer start with these scalars."""

    def infer(writer: Spec, *inputs: Spec, **attrs: Any) -> list[Spec]:
        if (writer.dtype, writer.shape) != (dtypes.int64, ()):
            raise TypeError("writer is not a summary writer")
        for name, spec in zip(names, inputs, strict=False):
            shapes.with_rank(spec.shape, 0, name)
        return []

    return infer


def _define(op_type: str, inputs: str, infer: Any, kernel: Any, **fields: Any) -> OpDef:
    arguments = f"writer: variable any, {inputs}"
    fields |= {"effect": Effect.EXTERNAL, "moves_data": True}
    return define(OpDef(op_type, arguments, infer, kernel, no_gradient, **fields))


CREATE = _define(
    "CreateSummaryFileWriter",
    "logdir: string, max_queue: int32, flush_millis: int32, filename_suffix: string",
    _scalars("logdir", "max_queue", "flush_millis", "filename_suffix"),
    _create,
    attrs={"confined": False},
    compiles=False,
)
WRITE = _define("WriteSummary", "step: int64, tensor: T", _scalars("step"), _write)
WRITE_RAW = _define(
    "WriteRawProtoSummary",
    "step: int64, tensor: string",
    _scalars("step"),
    _write_raw,
    compiles=False,
)
WRITE_GRAPH = _define(
    "WriteGraphSummary",
    "step: int64, tensor: string",
    _scalars("step", "the graph"),
    lambda writer, step, graph: _add(writer.read(), step, graph_def=graph.item()),
    compiles=False,
)
FLUSH = _define("FlushSummaryWriter", "", _scalars(), _flush)
CLOSE = _define(
    "CloseSummaryWriter",
    "",
    _scalars(),
    lambda writer: _release(int(writer.read())),
    compiles=False,
)
