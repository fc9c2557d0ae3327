"""Filling a `RunMetadata`.

The CPU's entry has a node for each op, as TensorBoard's graph wants. Ops that were fused share
their kernel's time. The host's entry has what really ran: stages, kernels, compiles and waits.
"""

from __future__ import annotations

import math
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from headrace._src.core import activity, devices
from headrace._src.core.activity import Kind, Span
from headrace._src.formats import config
from headrace._src.graph.graph import Graph
from headrace._src.graph.operation import Operation, is_alias
from headrace._src.graph.tensor import Tensor
from headrace._src.profiling.events import EventLog, Slice
from headrace._src.profiling.partitions import partition_graphs
from headrace._src.runtime.measurements import InterpretedOp, NativeCall, Shapes

HOST = "/host:CPU"
_ALLOCATOR = "cpu"


def run_and_describe(
    run: Callable[[], list[Any]],
    graph: Graph,
    fed: Sequence[Tensor],
    fetched: Sequence[Tensor | Operation],
    placed: Mapping[Operation, str],
    options: Any,
    run_metadata: Any,
) -> list[Any]:
    """Runs a step, and replaces what `run_metadata` holds with what `options` ask for."""
    if not hasattr(run_metadata, "step_stats"):
        kind = type(run_metadata).__name__
        raise TypeError(f"run_metadata must be a tf.RunMetadata, but is a {kind}.")
    made = config.RunMetadata()
    if getattr(options, "trace_level", 0):
        recording = _Recording()
        activity.listen(recording)
        try:
            results = run()
        finally:
            activity.stop_listening(recording)
        recording.fill(made.step_stats, graph)
    else:
        results = run()
    if getattr(options, "output_partition_graphs", False):
        made.partition_graphs.extend(partition_graphs(graph, fed, fetched, placed))
    run_metadata.ParseFromString(made.SerializeToString())  # It may be another library's class.
    return results


@dataclass
class _OpCost:
    start: int = 0
    time: float = 0
    buffers: list[int] | None = None
    """The sizes of those that compiled code fills for it. None if it was interpreted."""
    shapes: Shapes = field(default_factory=list)


class _Recording:
    """A listener to the thread that made it."""

    def __init__(self) -> None:
        self._thread = threading.get_ident()
        self._start = time.perf_counter_ns()
        self._to_wall_clock = time.time_ns() - self._start
        self._log = EventLog()
        self._ops: dict[str, _OpCost] = defaultdict(_OpCost)

    def __call__(self, span: Span) -> None:
        if threading.get_ident() != self._thread:
            return
        self._log(span)
        if _is_inside_an_op(span, self._start):
            return
        if span.subject.kind is Kind.NATIVE:
            self._add_stage(span.start, span.details)
        elif isinstance(span.details, InterpretedOp):
            source, shapes = span.details
            cost = self._ops[source.name]
            cost.start, cost.shapes = span.start, shapes
            cost.time += span.duration

    def _add_stage(self, start: int, call: NativeCall) -> None:
        costs = {name: self._ops[name] for name in call.stage.shapes}
        for name, cost in costs.items():
            cost.start, cost.shapes = start, call.stage.shapes[name]
            cost.buffers = call.stage.buffers.get(name, [])
        for kernel, duration, _ in call.kernels():
            for source, share in kernel.shares.items():
                costs[source.outermost].time += share * duration

    def fill(self, step_stats: Any, graph: Graph) -> None:
        cpu, end = step_stats.dev_stats.add(device=devices.LOCAL_CPU), 0
        for name, cost in self._ops.items():
            start, duration = max(end, cost.start), round(cost.time)
            node = self._add_node(cpu, name, start, duration)
            _describe_op(node, graph.get_operation_by_name(name), cost)
            end = start + duration
        host = step_stats.dev_stats.add(device=HOST)
        for thread, each in self._log.slices():
            # No op's name has a colon, so TensorBoard will not take these for ops.
            node = self._add_node(host, f"{each.category}:{each.name}", each.start, each.duration)
            node.thread_id, host.thread_names[thread.number] = thread
            _describe_slice(node, each)

    def _add_node(self, device: Any, name: str, start: int, duration: int) -> Any:
        start += self._to_wall_clock
        # TensorBoard takes a time of zero for no measurement.
        micros = max(round(duration / 1000), min(duration, 1))
        return device.node_stats.add(
            node_name=name,
            scheduled_micros=start // 1000,
            all_start_micros=start // 1000,
            op_end_rel_micros=micros,
            all_end_rel_micros=micros,
            scheduled_nanos=start,
            all_start_nanos=start,
            op_end_rel_nanos=duration,
            all_end_rel_nanos=duration,
        )


def _is_inside_an_op(span: Span, start: int) -> bool:
    """Then its time is counted as that op's, and it may be of another graph."""
    while span.parent is not None and span.parent.start >= start:
        span = span.parent
        if isinstance(span.details, InterpretedOp):
            return True
    return False


def _describe_op(node: Any, op: Operation, cost: _OpCost) -> None:
    sources = (x.op.inputs[0] if is_alias(x.op) else x for x in op.inputs)
    inputs = ", ".join(x.name.removesuffix(":0") for x in sources)
    node.timeline_label = f"{op.name} = {op.type}({inputs})"
    scratch, total = list(cost.buffers or ()), 0
    for slot, (tensor, shape) in enumerate(zip(op.outputs, cost.shapes, strict=False)):
        description = node.output.add(slot=slot).tensor_description
        description.dtype = tensor.dtype.as_datatype_enum
        description.shape.SetInParent()
        for extent in shape or ():
            description.shape.dim.add(size=extent)
        length = 0 if shape is None else math.prod(shape) * tensor.dtype.numpy.itemsize
        allocation = description.allocation_description
        allocation.allocator_name, allocation.requested_bytes = _ALLOCATOR, length
        if cost.buffers is None or length in scratch:
            allocation.allocated_bytes = length
            total += length
            if scratch:
                scratch.remove(length)
    node.memory_stats.temp_memory_size = sum(scratch)
    if total := total + sum(scratch):
        node.memory.add(allocator_name=_ALLOCATOR, total_bytes=total, peak_bytes=total)


def _describe_slice(node: Any, each: Slice) -> None:
    node.timeline_label = "; ".join(f"{key}: {value}" for key, value in each.arguments.items())
    if arena := each.arguments.get("arena_bytes"):
        node.memory.add(allocator_name="arena", total_bytes=arena, peak_bytes=arena)
