"""A `StepStats`, ours or TensorFlow's, as a trace for Perfetto or chrome://tracing."""

from __future__ import annotations

import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

from headrace._src.profiling import chrome
from headrace._src.profiling.chrome import Event

_OP_LABEL = re.compile(r".* = (\w+)\((.*)\)", re.S)
_OP_TIMES = ("schedule", "gpu", "all")
_ALLOCATORS_PID = 0
_LANES = 1000
"""Perfetto takes a thread numbered 0, or as its process is, for that process's main thread."""


class _Bar(NamedTuple):
    """One node, placed. Its times are nanoseconds from the start of the step."""

    node: Any
    pid: int
    tid: int
    start: int
    end: int
    op: str
    inputs: list[str]


class Timeline:
    """Draws the `step_stats` of a traced run. It has no need of `graph`."""

    def __init__(self, step_stats: Any, graph: Any = None) -> None:
        if not hasattr(step_stats, "dev_stats"):
            advice = " Pass its step_stats." if hasattr(step_stats, "step_stats") else ""
            kind = type(step_stats).__name__
            raise TypeError(f"step_stats must be a StepStats, but is a {kind}.{advice}")
        self._step_stats = step_stats

    def generate_chrome_trace_format(
        self, show_dataflow: bool = True, show_memory: bool = False, op_time: str = "schedule"
    ) -> str:
        """The trace as JSON.

        `show_dataflow` draws an arrow for each input, and `show_memory` counts the bytes of live
        outputs. `op_time` chooses among a GPU's clocks, so all its values are alike for a CPU.
        """
        if op_time not in _OP_TIMES:
            raise ValueError(f"op_time must be one of {_OP_TIMES}, but is {op_time!r}.")
        devices = list(enumerate(self._step_stats.dev_stats, _ALLOCATORS_PID + 1))
        zero = min((_interval(x)[0] for _, device in devices for x in device.node_stats), default=0)
        bars = [bar for pid, device in devices for bar in _place(device.node_stats, pid, zero)]
        events = [chrome.process_name(pid, f"{device.device} Compute") for pid, device in devices]
        lanes = sorted({(bar.pid, bar.tid) for bar in bars})
        events += (chrome.thread_name(pid, tid, "lane") for pid, tid in lanes)
        events += map(_slice, bars)
        if show_dataflow:
            events += _arrows(bars)
        if show_memory:
            events += [chrome.process_name(_ALLOCATORS_PID, "Allocators"), *_counters(bars)]
        return chrome.text_of(events)


def _interval(node: Any) -> tuple[int, int]:
    if node.all_start_nanos:
        return node.all_start_nanos, node.all_start_nanos + node.all_end_rel_nanos
    return 1000 * node.all_start_micros, 1000 * (node.all_start_micros + node.all_end_rel_micros)


def _place(nodes: Any, pid: int, zero: int) -> Iterator[_Bar]:
    """Each node takes the first lane that is free."""
    free_from: list[int] = []
    for node in sorted(nodes, key=lambda node: _interval(node)[0]):
        start, end = (at - zero for at in _interval(node))
        lane = next((n for n, at in enumerate(free_from) if at <= start), len(free_from))
        free_from[lane : lane + 1] = [end]
        label = _OP_LABEL.fullmatch(node.timeline_label)
        inputs = [name for name in label[2].split(", ") if name] if label else []
        tid = pid * _LANES + lane
        yield _Bar(node, pid, tid, start, end, label[1] if label else node.node_name, inputs)


def _slice(bar: _Bar) -> Event:
    arguments = {"name": bar.node.node_name, "op": bar.op}
    arguments |= {f"input{position}": name for position, name in enumerate(bar.inputs)}
    if bar.node.timeline_label and not _OP_LABEL.fullmatch(bar.node.timeline_label):
        arguments["label"] = bar.node.timeline_label
    duration = (bar.end - bar.start) / 1000
    return chrome.event(
        "X", "Op", bar.op, bar.pid, bar.tid, bar.start, dur=duration, args=arguments
    )


def _edges(bars: list[_Bar]) -> Iterator[tuple[_Bar, int, _Bar]]:
    """Each producer, which of its outputs is used, and the consumer."""
    by_name = {bar.node.node_name: bar for bar in bars}
    for consumer in bars:
        for reference in consumer.inputs:
            name, _, slot = reference.partition(":")
            if name in by_name:
                yield by_name[name], int(slot) if slot.isdecimal() else 0, consumer


def _arrows(bars: list[_Bar]) -> Iterator[Event]:
    """A viewer ties each end to the slice that is open at that time."""
    for number, (producer, _, consumer) in enumerate(_edges(bars)):
        if producer.start < producer.end <= consumer.start < consumer.end:
            for phase, bar, more in (("s", producer, {}), ("f", consumer, {"bp": "e"})):
                name, at = producer.node.node_name, (bar.start + bar.end) // 2
                yield chrome.event(phase, "DataFlow", name, bar.pid, bar.tid, at, id=number, **more)


def _counters(bars: list[_Bar]) -> Iterator[Event]:
    for allocator, changes in _memory_changes(bars).items():
        times = sorted(changes)
        for at, total in zip(times, itertools.accumulate(changes[at] for at in times), strict=True):
            arguments = {allocator: total}
            yield chrome.event("C", "Memory", allocator, _ALLOCATORS_PID, 0, at, args=arguments)


def _memory_changes(bars: list[_Bar]) -> dict[str, Counter[int]]:
    """An output lives until its last consumer ends. Memory with no output lives for its node."""
    last_use: Counter[tuple[str, int]] = Counter()
    for producer, slot, consumer in _edges(bars):
        key = producer.node.node_name, slot
        last_use[key] = max(last_use[key], consumer.end)
    changes: dict[str, Counter[int]] = defaultdict(Counter)
    for bar in bars:
        held = [(x.allocator_name, x.peak_bytes, 0) for x in bar.node.memory if not bar.node.output]
        for output in bar.node.output:
            allocation = output.tensor_description.allocation_description
            end = last_use[bar.node.node_name, output.slot]
            held.append((allocation.allocator_name, allocation.allocated_bytes, end))
        for allocator, length, end in held:
            if length:
                changes[allocator][bar.start] += length
                changes[allocator][max(end, bar.end)] -= length
    return changes
