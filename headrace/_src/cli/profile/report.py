"""The tables of a profile."""

from __future__ import annotations

import linecache
import os
from collections import Counter, defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from typing import TypeVar

from headrace._src.backends.llvm import jit
from headrace._src.cli import layout
from headrace._src.cli.layout import count, duration, size
from headrace._src.core.activity import Kind, Subject
from headrace._src.core.user_line import UserLine
from headrace._src.profiling.totals import KernelRow, Tally, Totals

Key = TypeVar("Key")

_PARTS = {
    "compiled kernels": (),
    "compiling": (Kind.COMPILE,),
    "getting and waiting for input": (Kind.INPUT,),
    "interpreted ops": (Kind.INTERPRETED,),
    "eager ops": (Kind.EAGER,),
    "starting steps, feeding and fetching": (Kind.STEP, Kind.NATIVE),
    "building graphs": (Kind.BUILD,),
    "the profiler itself": (Kind.PROFILER,),
}
_OUTSIDE = "outside headrace, and imports"
_ANY = (True, False)
_TIMES = ("time", "share", "calls", "each")
_BRIEF_KERNEL = 500
"""In nanoseconds. Reading the clock takes some tens of them."""
_LINES_OF_A_KERNEL = 3
_LABELS_WIDTH = 28
_NAME_WIDTH = 20
_WIDTHS = (8, 6, 7, 8, 7, 6, 8)
_STAGE_WIDTHS = (*_WIDTHS[:4], 9, 9)


class Report:
    def __init__(self, totals: Totals, wall_time: int, rows: int, width: int) -> None:
        self._totals, self._wall_time, self._width = totals, wall_time, width
        self._rows = rows or None

    def text(self, name: str) -> str:
        sections = (
            self._summary(name),
            self._kernels(),
            self._stages(),
            self._compiling(),
            self._calls("Input, with all that it took to make", Kind.INPUT, [True]),
            self._calls("Input in other threads, which also wait for room", Kind.INPUT, [False]),
            self._interpreted(),
            self._calls("Eager ops, with their kernels", Kind.EAGER),
            self._calls("Steps, with all that is in them", Kind.STEP),
        )
        lines = (line for section in sections for line in section)
        return "\n".join(layout.clipped(line, self._width) for line in lines)

    def _summary(self, name: str) -> Iterator[str]:
        main, others = self._parts(on_main=True), self._parts(on_main=False)
        main[_OUTSIDE] = self._wall_time - main.total()
        yield ""
        yield f"Profile of {name}"
        yield _row(["time", "share"], " " * 38 + "other threads" * bool(others.total()))
        for part, time in main.items():
            if time or others[part]:
                beside = f"{duration(others[part]):>13}" if others[part] else ""
                yield _row([duration(time), self._share(time)], f"{part:38}{beside}")
        yield _row([duration(self._wall_time), self._share(self._wall_time)], "wall time")

    def _parts(self, on_main: bool) -> Counter[str]:
        by_kind: Counter[Kind] = Counter()
        for (subject, is_main), tally in self._totals.spans.items():
            by_kind[subject.kind] += tally.own_time * (is_main == on_main)
        kernels = self._totals.kernel_time[on_main]
        by_kind[Kind.NATIVE] -= kernels
        by_kind[Kind.PROFILER] += self._totals.overhead[on_main]
        parts = Counter({part: sum(by_kind[k] for k in kinds) for part, kinds in _PARTS.items()})
        parts["compiled kernels"] = kernels
        return parts

    def _kernels(self) -> Iterator[str]:
        kernels = self._totals.kernels
        whole = _sum(kernels.values()).time

        def describe(kernel: KernelRow, tally: Tally) -> Iterator[str]:
            per_nanosecond = tally.calls / max(1, tally.time)
            rates = [_rate(work * per_nanosecond) for work in (kernel.flops, kernel.bytes_moved)]
            yield _row([*self._times(tally, whole), *rates, size(kernel.bytes_moved)], kernel.form)
            for line, labels in kernel.lines[:_LINES_OF_A_KERNEL]:
                yield f"    {_shortened(labels):{_LABELS_WIDTH}}  {_source(line)}"
            if rest := kernel.lines[_LINES_OF_A_KERNEL:]:
                places = ", ".join(_place(line) for line, _ in rest)
                yield f"    {'and ' + count(len(rest), 'more line'):{_LABELS_WIDTH}}  {places}"

        title = f"Kernels, with their shares of the {duration(whole)} in all of them"
        heading = _row([*_TIMES, "GFLOP/s", "GB/s", "memory"], "kernel")
        yield from self._table(title, heading, kernels, describe, whole=whole)
        if 0 < whole < _BRIEF_KERNEL * _sum(kernels.values()).calls:
            yield "  These calls are so brief that reading the clock is much of their time."

    def _stages(self) -> Iterator[str]:
        compiles = self._tallies(Kind.COMPILE).items()
        compiling = Counter({subject.note: tally.time for subject, tally in compiles})

        def describe(stage: Subject, tally: Tally) -> Iterator[str]:
            figures = size(self._totals.arenas[stage]), duration(compiling[stage.name])
            place = f"{_place(stage.line)}  " if stage.line else ""
            yield _row([*self._times(tally), *figures], place + stage.name, _STAGE_WIDTHS)

        heading = _row([*_TIMES, "arena", "compiling"], "stage", _STAGE_WIDTHS)
        return self._table("Compiled stages", heading, self._tallies(Kind.NATIVE), describe)

    def _compiling(self) -> Iterator[str]:
        def describe(phase: str, tally: Tally) -> Iterator[str]:
            yield _row(self._times(tally), phase)

        phases: dict[str, Tally] = defaultdict(Tally)
        for subject, tally in self._tallies(Kind.COMPILE, own=True).items():
            phases[subject.name].add(tally)
        calls = Counter({phase: tally.calls for phase, tally in phases.items()})
        modules = calls[jit.CACHE_LOOKUP]
        hits = modules - calls[jit.CACHE_MISS]
        title = f"Compiling: {count(modules, 'module')}, of which {hits:,} came from the cache"
        return self._table(title, _row(_TIMES, "phase"), phases, describe, limited=False)

    def _interpreted(self) -> Iterator[str]:
        reasons: dict[str, dict[Subject, Tally]] = defaultdict(dict)
        for subject, tally in self._tallies(Kind.INTERPRETED, own=True).items():
            reasons[subject.note][subject] = tally
        for reason, ops in sorted(reasons.items(), key=lambda item: -_sum(item[1].values()).time):
            title = f"Interpreted, because {reason}" if reason else "Interpreted"
            yield from self._table(title, _row(_TIMES, "op"), ops, self._describe_call)

    def _calls(self, title: str, kind: Kind, on_main: Container[bool] = _ANY) -> Iterator[str]:
        tallies = self._tallies(kind, on_main=on_main)
        return self._table(title, _row(_TIMES, "what"), tallies, self._describe_call)

    def _describe_call(self, subject: Subject, tally: Tally) -> Iterator[str]:
        source = _source(subject.line) if subject.line else ""
        yield _row(self._times(tally), f"{subject.name:{_NAME_WIDTH}}  {source}")

    def _tallies(
        self, kind: Kind, own: bool = False, on_main: Container[bool] = _ANY
    ) -> dict[Subject, Tally]:
        """With `own`, a time leaves out the spans within."""
        tallies: dict[Subject, Tally] = defaultdict(Tally)
        for (subject, is_main), tally in self._totals.spans.items():
            if subject.kind is kind and is_main in on_main:
                tallies[subject].add(Tally(tally.calls, tally.own_time if own else tally.time))
        return tallies

    def _table(
        self,
        title: str,
        heading: str,
        tallies: Mapping[Key, Tally],
        describe: Callable[[Key, Tally], Iterator[str]],
        limited: bool = True,
        whole: int = 0,
    ) -> Iterator[str]:
        """The slowest rows and one for the rest, or nothing if there are none."""
        rows = sorted(tallies.items(), key=lambda row: -row[1].time)
        shown = rows[: self._rows] if limited else rows
        if rows:
            yield from ("", title, heading)
        for key, tally in shown:
            yield from describe(key, tally)
        if rest := [tally for _, tally in rows[len(shown) :]]:
            yield _row(self._times(_sum(rest), whole), f"{len(rest):,} more")

    def _times(self, tally: Tally, whole: int = 0) -> list[str]:
        each = duration(tally.time / tally.calls)
        return [duration(tally.time), self._share(tally.time, whole), _number(tally.calls), each]

    def _share(self, time: int, whole: int = 0) -> str:
        return f"{time / (whole or self._wall_time):.1%}"


def _sum(tallies: Iterable[Tally]) -> Tally:
    total = Tally()
    for tally in tallies:
        total.add(tally)
    return total


def _row(figures: Sequence[str], text: str, widths: Sequence[int] = _WIDTHS) -> str:
    return "".join(f" {x:>{n}}" for x, n in zip(figures, widths, strict=False)) + "  " + text


def _number(calls: int) -> str:
    return f"{calls:,}" if calls < 1_000_000 else f"{calls / 1e6:.1f}M"


def _rate(value: float) -> str:
    return f"{value:.1f}" if value else "-"


def _shortened(labels: Sequence[str]) -> str:
    """As many as fit their column."""
    for kept in range(len(labels), 0, -1):
        left = len(labels) - kept
        text = ", ".join(labels[:kept]) + (f" +{left}" if left else "")
        if len(text) <= _LABELS_WIDTH:
            return text
    others = f" +{len(labels) - 1}" * (len(labels) > 1)
    return layout.clipped(labels[0], _LABELS_WIDTH - len(others)) + others


def _place(line: UserLine) -> str:
    return f"{os.path.basename(line.filename)}:{line.number}"


def _source(line: UserLine) -> str:
    return f"{_place(line)}  {linecache.getline(*line).strip()}"
