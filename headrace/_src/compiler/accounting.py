"""What each kernel is, for a profile: the ops that went into it, and the work that it does.

The records hold only names and numbers, so keeping them keeps no graph alive.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from typing import NamedTuple

from headrace._src.compiler import loops, views
from headrace._src.compiler.instruction import Instruction
from headrace._src.compiler.loops import Kernel
from headrace._src.compiler.memory import Address, NativeStep
from headrace._src.core.user_line import UserLine
from headrace._src.ir import build, nodes, scalar_functions

_NOT_ARITHMETIC = {"where", "cast", "bitcast", "copy"}
_COSTLY_WEIGHT = 8


class Source(NamedTuple):
    """An op, as the user knows it."""

    name: str
    label: str
    """Its type, or what it is the gradient of."""
    line: UserLine
    outermost: str
    """The name of the step's own op that it ran under: its loop or branch, or itself."""


class KernelFacts(NamedTuple):
    form: str
    flops: int
    """Floating-point operations in a call. A function such as `exp` counts as one."""
    bytes_read: int
    bytes_written: int
    shares: dict[Source, float]
    """Its ops, the busiest first, each with an estimate of its fraction of the work."""


def source_of(*instructions: Instruction) -> Source:
    """The last of some instructions, each of which is in a body of the one before."""
    op, op_type = instructions[-1].op, instructions[-1].definition.name
    if op.gradient_of is None:
        return Source(op.name, op_type, op.line, instructions[0].op.name)
    forward_type, line = op.gradient_of
    label = op_type if "Grad" in op_type or "Backprop" in op_type else f"grad {forward_type}"
    return Source(op.name, label, line, instructions[0].op.name)


def facts_of(kernel: Kernel) -> KernelFacts:
    trips = {e: loops.trip_count([*free]) for e, free in loops.free_variables(kernel).items()}
    return KernelFacts(
        _form(kernel),
        _flops(kernel, trips),
        _bytes_read(kernel, trips),
        _bytes_written(kernel),
        _shares(kernel),
    )


def buffers_by_op(step: NativeStep, input_count: int) -> dict[str, list[int]]:
    """The sizes of the buffers that each of a step's ops fills, other than variables' own."""
    places: dict[str, set[tuple[Address, int]]] = defaultdict(set)
    for kernel, owner in step.kernels():
        for buffer in (store.buffer for store in kernel.stores):
            address = owner.addresses[buffer]
            if buffer.origin and address.argument >= input_count:
                places[buffer.origin[0].op.name].add((address, buffer.size * buffer.dtype.itemsize))
    return {name: [length for _, length in buffers] for name, buffers in places.items()}


def _flops(kernel: Kernel, trips: dict[loops.Expr, int]) -> int:
    total, depth = 0, loops.trip_count(kernel.reduced)
    for expr, count in trips.items():
        if expr.dtype.kind != "f":
            continue
        if isinstance(expr, loops.ProductElement):
            total += 2 * count * depth
        elif isinstance(expr, loops.Reduction):
            total += count * depth
        elif isinstance(expr, loops.Apply) and expr.function not in _NOT_ARITHMETIC:
            total += count
    return total


def _bytes_read(kernel: Kernel, trips: dict[loops.Expr, int]) -> int:
    elements: Counter[nodes.Node] = Counter()
    for expr, count in trips.items():
        if isinstance(expr, loops.Load):
            elements[expr.buffer] += count
    if product := kernel.product:
        for load, lanes in ((product.a, 1), (product.b, product.width)):
            variables = loops.variables_of(load.indices, {})
            elements[load.buffer] += loops.trip_count([*variables]) * lanes * product.group
    return _bytes(elements)


def _bytes_written(kernel: Kernel) -> int:
    elements: Counter[nodes.Node] = Counter()
    for store in kernel.stores:
        elements[store.buffer] += loops.trip_count([*kernel.ordered, *kernel.parallel])
    return _bytes(elements)


def _bytes(elements: Counter[nodes.Node]) -> int:
    """An element that is touched again comes from the cache, so it counts once."""
    return sum(min(n, buffer.size) * buffer.dtype.itemsize for buffer, n in elements.items())


def _form(kernel: Kernel) -> str:
    depth = loops.trip_count(kernel.reduced)
    if product := kernel.product:
        depth *= product.group
        batch = [product.batch.extent] * (product.batch.extent > 1)
        return "product " + _extents(*batch, product.row.extent, depth, product.column.extent)
    count = loops.trip_count([*kernel.ordered, *kernel.parallel])
    if any(isinstance(node, nodes.Scatter) for node in kernel.nodes):
        return f"scatter {count} into {_extents(*kernel.stores[0].buffer.shape)}"
    if kernel.reduced:
        return f"reduce {_extents(count, depth)}"
    maps = any(isinstance(node, nodes.Map) and node.function != "copy" for node in kernel.nodes)
    maps &= not all(isinstance(store.value, loops.Load) for store in kernel.stores)
    verb = "map" if maps else "copy" if kernel.loads() else "fill"
    shapes = (store.buffer.shape for store in kernel.stores if store.buffer.size == count)
    return f"{verb} {_extents(*next(shapes, [count]))}"


def _extents(*extents: int) -> str:
    return "x".join(map(str, extents)) or "1"


def _shares(kernel: Kernel) -> dict[Source, float]:
    points = loops.trip_count([*kernel.ordered, *kernel.parallel, *kernel.reduced])
    weights: Counter[Source] = Counter()
    for node in kernel.nodes:
        # Equal constants are shared, so one may have come from an op that is not here.
        if node.origin and not isinstance(build.behind_views(node), nodes.Constant):
            weights[source_of(*node.origin)] += _weight(node, points)
    total = weights.total()
    return {source: weight / total for source, weight in weights.most_common()}


def _weight(node: nodes.Node, points: int) -> int:
    if isinstance(node, (nodes.Contract, nodes.Reduce)):
        return points
    if isinstance(node, (*views.VIEWS, nodes.Commit)):
        return 1
    is_costly = isinstance(node, nodes.Map) and node.function in scalar_functions.COSTLY
    return max(1, min(node.size, points)) * (_COSTLY_WEIGHT if is_costly else 1)
