"""Sums of spans and of kernels' times, in memory that does not grow with the length of the run."""

from __future__ import annotations

import threading
from collections import Counter, defaultdict
from dataclasses import dataclass
from time import perf_counter_ns
from typing import NamedTuple

import numpy as np

from headrace._src.compiler.accounting import KernelFacts
from headrace._src.core import locks
from headrace._src.core.activity import Kind, Span, Subject
from headrace._src.core.user_line import UserLine
from headrace._src.runtime.measurements import NativeCall, StageFacts

_MOST_ROWS = 10_000
"""A program that keeps making graphs keeps making subjects. Later ones share a row."""
_MOST_UNFOLDED = 64
_OTHERS = "others"


@dataclass(slots=True)
class Tally:
    calls: int = 0
    time: int = 0
    own_time: int = 0
    """What was not spent in the spans within."""

    def add(self, other: Tally) -> None:
        self.calls += other.calls
        self.time += other.time
        self.own_time += other.own_time


class KernelRow(NamedTuple):
    """Kernels that do the same work for the same lines, as an unrolled network's do, are one."""

    form: str
    flops: int
    bytes_moved: int
    lines: tuple[tuple[UserLine, tuple[str, ...]], ...]
    """Each line with the labels of its ops, the busiest first."""


class Totals:
    """A listener. Call `finish` before reading it."""

    def __init__(self) -> None:
        self.spans: dict[tuple[Subject, bool], Tally] = defaultdict(Tally)
        """By subject, and by whether the thread is the one that made this."""
        self.kernels: dict[KernelRow, Tally] = defaultdict(Tally)
        self.kernel_time: Counter[bool] = Counter()
        self.overhead: Counter[bool] = Counter()
        """What recording took, so that it counts as nobody's own time. This must listen last."""
        self.arenas: Counter[Subject] = Counter()
        """The largest arena of each stage."""
        self._unfolded: dict[tuple[StageFacts, UserLine | None, bool], np.ndarray] = {}
        self._thread = threading.get_ident()
        self._lock = locks.new_lock(threading.RLock)
        self._finished = False

    def __call__(self, span: Span) -> None:
        if span.subject.kind is Kind.USER:
            return
        on_main = threading.get_ident() == self._thread
        subject = _subject_of(span)
        with self._lock:
            if self._finished:
                return
            if len(self.spans) >= _MOST_ROWS and (subject, on_main) not in self.spans:
                subject = Subject(subject.kind, _OTHERS)
            tally = self.spans[subject, on_main]
            tally.calls += 1
            tally.time += span.duration
            tally.own_time += span.duration - span.inside
            if subject.kind is Kind.NATIVE:
                self._add_kernels(span, subject, on_main)
            overhead = perf_counter_ns() - span.asked - span.duration
            self.overhead[on_main] += overhead
            if span.parent is not None:
                span.parent.inside += overhead

    def _add_kernels(self, span: Span, subject: Subject, on_main: bool) -> None:
        """One array addition for each call. Rows are found only now and then."""
        stage, times = span.details
        key = stage, _eager_line(span), on_main
        if key in self._unfolded:
            self._unfolded[key] += times
            return
        if len(self._unfolded) >= _MOST_UNFOLDED:
            self._fold()
        self._unfolded[key] = times.copy()
        self.arenas[subject] = max(self.arenas[subject], stage.arena_bytes)

    def finish(self) -> None:
        with self._lock:
            self._finished = True
            self._fold()

    def _fold(self) -> None:
        for (stage, line, on_main), times in self._unfolded.items():
            for kernel, time, calls in NativeCall(stage, times).kernels():
                row = _row_of(kernel, line)
                if len(self.kernels) >= _MOST_ROWS and row not in self.kernels:
                    row = KernelRow(_OTHERS, 0, 0, ())
                self.kernels[row].calls += calls
                self.kernels[row].time += time
                self.kernel_time[on_main] += time
        self._unfolded.clear()


def _subject_of(span: Span) -> Subject:
    """What has no line of its own goes by that of whatever it is part of."""
    subject, parent = span.subject, span.parent
    if parent is None or subject.line or subject.kind not in (Kind.INPUT, Kind.NATIVE):
        return subject
    name = subject.name + f" in {parent.subject.name}" * (subject.kind is Kind.INPUT)
    return Subject(subject.kind, name, "", parent.subject.line)


def _eager_line(span: Span) -> UserLine | None:
    """An eager op's kernels are shared by all the lines that run it with those shapes."""
    parent = span.parent
    if parent is None or parent.subject.kind is not Kind.EAGER:
        return None
    return parent.subject.line if [parent.subject.name] == [*span.details.stage.shapes] else None


def _row_of(kernel: KernelFacts, line: UserLine | None) -> KernelRow:
    labels: dict[UserLine, dict[str, None]] = defaultdict(dict)
    for source in kernel.shares:
        labels[line or source.line][source.label] = None
    lines = tuple((place, tuple(names)) for place, names in labels.items())
    return KernelRow(kernel.form, kernel.flops, kernel.bytes_read + kernel.bytes_written, lines)
