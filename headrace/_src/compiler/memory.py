"""The memory plan: which updates happen in place, and where in the arena the rest lives."""

from __future__ import annotations

import bisect
from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from headrace._src.compiler import indexing, loops, views
from headrace._src.compiler.loops import Kernel
from headrace._src.ir import nodes
from headrace._src.ir.nodes import Node, Program

ALIGNMENT = 64

Task = Kernel | nodes.Check


class Address(NamedTuple):
    """A place within one of the arrays that a step is called with."""

    argument: int
    offset: int = 0


@dataclass
class NativeStep:
    """Its arguments are the program's inputs, its outputs, `constants`, and last the arena."""

    tasks: list[Task]
    addresses: dict[Node, Address]
    constants: list[np.ndarray]
    arena_bytes: int


def plan_memory(program: Program, tasks: list[Task], in_place: bool = True) -> NativeStep:
    addresses = {node: Address(n) for n, node in enumerate(program.inputs + program.outputs)}
    tasks = _commit_updates(program, tasks, addresses, in_place)
    first, last = _lifetimes(tasks)
    constants = [node for node in last if isinstance(node, nodes.Constant)]
    arguments = len(program.inputs) + len(program.outputs)
    addresses.update({node: Address(arguments + n) for n, node in enumerate(constants)})
    offsets, size = _pack({n: (first[n], last[n]) for n in last if n not in addresses})
    addresses.update(
        {node: Address(arguments + len(constants), at) for node, at in offsets.items()}
    )
    return NativeStep(tasks, addresses, [node.value for node in constants], size)


def buffers_of(task: Task) -> list[Node]:
    if isinstance(task, nodes.Check):
        return [views.without_reshapes(value) for value in task.inputs]
    return [access.buffer for access in task.loads()] + [store.buffer for store in task.stores]


def _lifetimes(tasks: list[Task]) -> tuple[dict[Node, int], dict[Node, int]]:
    first: dict[Node, int] = {}
    last: dict[Node, int] = {}
    for time, task in enumerate(tasks):
        for buffer in buffers_of(task):
            first.setdefault(buffer, time)
            last[buffer] = time
    return first, last


def _commit_updates(
    program: Program, tasks: list[Task], addresses: dict[Node, Address], in_place: bool
) -> list[Task]:
    """Gives each new value its variable's memory if the old is done with, or else copies it."""
    first, last = _lifetimes(tasks)
    idle: set[int] = set()
    copies: list[Task] = []
    for position, final in program.updates.items():
        holder = variable = program.inputs[position]
        for version in _versions(final) if in_place else ():
            if version in addresses or version not in first:
                continue
            time = first[version]
            kernel = tasks[time]
            assert isinstance(kernel, Kernel)
            if last.get(holder, -1) < time or (
                last[holder] == time and _overwrites_in_step(kernel, holder, version)
            ):
                if _is_copy(kernel, holder):
                    idle.add(time)
                addresses[version], holder = addresses[variable], version
        if holder is not final:
            copies.append(_copy(final, variable))
    return [task for time, task in enumerate(tasks) if time not in idle] + copies


def _versions(final: Node) -> list[Node]:
    """A variable's last value, after the values that scatters made it from."""
    chain = [final]
    while isinstance(chain[-1], nodes.Scatter):
        chain.append(views.without_reshapes(chain[-1].inputs[0]))
    # What the first scatter starts from is not the variable's, unless it was written there.
    if not isinstance(chain[-1], nodes.Commit):
        chain.pop()
    return chain[::-1]


def _overwrites_in_step(kernel: Kernel, old: Node, new: Node) -> bool:
    """Whether the kernel reads each element of `old` only as it writes that element of `new`."""
    (index,) = (store.index for store in kernel.stores if store.buffer is new)
    if any(load.buffer is old for load in kernel.operands()):
        return False
    if any(store.buffer is old for store in kernel.stores):
        return False
    return all(load.index == index for load in kernel.loads() if load.buffer is old)


def _is_copy(kernel: Kernel, source: Node) -> bool:
    store, *others = kernel.stores
    return not others and isinstance(store.value, loops.Load) and store.value.buffer is source


def _copy(source: Node, target: Node) -> Kernel:
    nest, (index,) = indexing.variables_for("i", [source.size])
    value = loops.Load(source.dtype, source, indices=(index,))
    return Kernel(nest, [loops.Store(target, index, value)])


def _pack(lifetimes: dict[Node, tuple[int, int]]) -> tuple[dict[Node, int], int]:
    """Puts each buffer in the lowest gap that is free for its lifetime."""
    ending: dict[int, list[tuple[int, int]]] = defaultdict(list)
    live: list[tuple[int, int]] = []
    offsets, size, now = {}, 0, 0
    for node, (start, end) in sorted(lifetimes.items(), key=lambda item: item[1][0]):
        for time in range(now, start):
            for span in ending.pop(time, ()):
                del live[bisect.bisect_left(live, span)]
        now = start
        length = -(-max(1, node.size * node.dtype.itemsize) // ALIGNMENT) * ALIGNMENT
        offset = 0
        for low, high in live:
            if low - offset >= length:
                break
            offset = high
        bisect.insort(live, (offset, offset + length))
        ending[end].append((offset, offset + length))
        offsets[node], size = offset, max(size, offset + length)
    return offsets, size
