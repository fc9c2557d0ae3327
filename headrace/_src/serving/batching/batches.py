"""Joining requests' rows, running them, and giving each its share of the results."""

from __future__ import annotations

import itertools
import math
import time
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from headrace._src.core import errors, waiting
from headrace._src.serving.batching.parameters import BatchingOptions
from headrace._src.serving.futures import result_of, settle
from headrace._src.serving.signatures import Arrays, Signature

_FREE_PADDING = 1 << 22
_PADDING_RATIO = 8
"""Past that many elements, padding may make a batch only this many times as large."""


@dataclass(eq=False)
class Task:
    signature: Signature
    inputs: Arrays
    outputs: tuple[str, ...]
    deadline: float | None
    rows: int
    """0 if it must run alone."""
    future: Future[Arrays] = field(default_factory=Future)
    queued_at: float = field(default_factory=time.monotonic)

    def is_wanted(self, now: float) -> bool:
        return not self.future.cancelled() and (self.deadline is None or now <= self.deadline)

    def run_alone(self) -> Arrays:
        if not self.is_wanted(time.monotonic()):
            raise waiting.deadline_exceeded()
        return result_of(self.signature.run(self.inputs, self.outputs, self.deadline))

    def expire(self) -> None:
        settle(self.future, self.run_alone)


def count_rows(signature: Signature, inputs: Arrays, outputs: Sequence[str]) -> int:
    """The first dimension that all the inputs have, or 0 if they cannot be batched."""
    counts = {len(array) if array.ndim else 0 for array in inputs.values()}
    ports = (*signature.inputs.values(), *(signature.outputs[key] for key in outputs))
    has_rows = all(port.shape is None or port.shape[:1] == (None,) for port in ports)
    return counts.pop() if signature.is_batchable and has_rows and len(counts) == 1 else 0


def run_batch(tasks: Sequence[Task], options: BatchingOptions) -> None:
    """Settles every task. If the batch fails, its halves are tried, to find those at fault."""
    now = time.monotonic()
    for task in tasks:
        if not task.is_wanted(now):
            task.expire()
    if not (tasks := [task for task in tasks if task.is_wanted(now)]):
        return
    rows = sum(task.rows for task in tasks)
    size = options.padded_size(rows) if rows else 0
    if len(tasks) == 1 and size == rows:
        return settle(tasks[0].future, tasks[0].run_alone)
    try:
        results = _run_joined(tasks, size)
    except Exception:
        if len(tasks) > 1:
            run_batch(tasks[: len(tasks) // 2], options)
            return run_batch(tasks[len(tasks) // 2 :], options)
        results = None
    if results is None or not _has_rows(results, size):
        for task in tasks:
            settle(task.future, task.run_alone)
        return
    ends = itertools.accumulate(task.rows for task in tasks)
    for task, end in zip(tasks, ends, strict=True):
        settle(task.future, {key: x[end - task.rows : end] for key, x in results.items()}.copy)


def _has_rows(results: Arrays, rows: int) -> bool:
    return all(array.shape[:1] == (rows,) for array in results.values())


def _run_joined(tasks: Sequence[Task], size: int) -> Any:
    first, deadlines = tasks[0], [task.deadline for task in tasks]
    inputs = {key: _joined([task.inputs[key] for task in tasks], size) for key in first.inputs}
    deadline = None if None in deadlines else max(filter(None, deadlines))
    return result_of(first.signature.run(inputs, first.outputs, deadline))


def _joined(arrays: Sequence[np.ndarray], size: int) -> np.ndarray:
    """Short rows end in zeros or empty strings. Spare rows repeat the first, which is valid."""
    row_shapes, dtype = {array.shape[1:] for array in arrays}, arrays[0].dtype
    shape, rows = (size, *map(max, zip(*row_shapes, strict=True))), sum(map(len, arrays))
    if len(row_shapes) == 1:
        joined = np.empty(shape, dtype)
        np.concatenate(arrays, out=joined[:rows])
    else:
        given = sum(array.size for array in arrays)
        if rows * math.prod(shape[1:]) > max(_FREE_PADDING, _PADDING_RATIO * given):
            raise errors.ResourceExhaustedError(None, None, "The batch would be mostly padding.")
        joined = np.full(shape, b"" if dtype.hasobject else 0, dtype)
        for array, end in zip(arrays, itertools.accumulate(map(len, arrays)), strict=True):
            joined[(slice(end - len(array), end), *map(slice, array.shape[1:]))] = array
    joined[rows:] = joined[:1]
    return joined


def split(whole: Task, size: int) -> list[Task]:
    """Tasks of at most `size` rows, the last of which to finish settles `whole`."""
    pieces = [
        Task(
            whole.signature,
            {key: array[start : start + size] for key, array in whole.inputs.items()},
            whole.outputs,
            whole.deadline,
            min(size, whole.rows - start),
        )
        for start in range(0, whole.rows, size)
    ]
    finished = itertools.count(1)

    def finish(piece: Future[Arrays]) -> None:
        if next(finished) == len(pieces):
            settle(whole.future, lambda: _rejoined(whole, pieces))
            pieces.clear()  # They and their futures refer to each other, through this function.

    for piece in pieces:
        piece.future.add_done_callback(finish)
    whole.future.add_done_callback(lambda _: [piece.future.cancel() for piece in pieces[:]])
    return pieces[:]


def _rejoined(whole: Task, pieces: Sequence[Task]) -> Arrays:
    results = [piece.future.result() for piece in pieces]
    fit = all(map(_has_rows, results, (piece.rows for piece in pieces)))
    if fit and all(len({x[key].shape[1:] for x in results}) == 1 for key in whole.outputs):
        return {key: np.concatenate([x[key] for x in results]) for key in whole.outputs}
    return whole.run_alone()
