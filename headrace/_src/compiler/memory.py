"""The memory plan: which updates happen in place, and where in the arena the rest lives."""

from __future__ import annotations

import bisect
import dataclasses
import sys
import textwrap
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from headrace._src.compiler import indexing, loops, views
from headrace._src.compiler.loops import Kernel
from headrace._src.ir import nodes
from headrace._src.ir.nodes import Node, Program

ALIGNMENT = 64


@dataclass(eq=False)
class Call:
    """A Control node, with its bodies lowered."""

    node: nodes.Control
    bodies: list[NativeStep]
    operands: list[Node]
    threads: int = 1
    """How many run its body at once, each with an arena of its own."""
    iterations: int | None = None
    """How many times a loop runs, if that is known."""

    def __post_init__(self) -> None:
        size = max(body.arena_bytes for body in self.bodies) * self.threads
        scratch = nodes.Empty((), (size,), np.dtype(np.uint8))
        self.arguments = [[*self.operands, *body.constants, scratch] for body in self.bodies]
        """The buffers that each body's arguments are."""

    def strides(self, body: NativeStep) -> list[Strides]:
        """How each of the arguments of a sweep's body moves."""
        sweep = self.node
        assert isinstance(sweep, nodes.Sweep)
        moving = []
        for position, part in enumerate(sweep.bodies[0].inputs):
            assert isinstance(part, nodes.Input)
            size = 0 if part.invariant else part.size * part.dtype.itemsize
            moving.append(Strides(share=size) if position in sweep.sums else Strides(block=size))
        return [*moving, *[Strides()] * len(body.constants), Strides(thread=body.arena_bytes)]

    def __str__(self) -> str:
        bodies = ("\n".join(map(str, body.tasks)) for body in self.bodies)
        text = "\nelse\n".join(textwrap.indent(body, "    ") for body in bodies)
        word = "while" if self.node.repeats else "case"
        if isinstance(self.node, nodes.Sweep):
            word = f"for each of {self.node.blocks} blocks of"
        return f"{word} {self.operands}\n{text}"


Task = Kernel | nodes.Check | Call


class Strides(NamedTuple):
    """The bytes by which an address moves with each of a sweep's counters."""

    block: int = 0
    share: int = 0
    thread: int = 0


class Address(NamedTuple):
    """A place within one of the arrays that a step is called with."""

    argument: int
    offset: int = 0
    strides: Strides = Strides()


@dataclass
class NativeStep:
    """Its arguments are the program's inputs, its outputs, `constants`, and last the arena."""

    tasks: list[Task]
    addresses: dict[Node, Address]
    constants: list[nodes.Constant]
    arena_bytes: int

    def bodies(self, call: Call) -> list[NativeStep]:
        """A call's bodies, with their addresses in terms of this step's arguments."""
        placed = []
        for body, arguments in zip(call.bodies, call.arguments, strict=True):
            bases = [self.addresses[argument] for argument in arguments]
            if isinstance(call.node, nodes.Sweep):  # No sweep is inside another.
                moving = zip(bases, call.strides(body), strict=True)
                bases = [base._replace(strides=strides) for base, strides in moving]
            addresses = {
                node: Address(bases[n].argument, bases[n].offset + offset, bases[n].strides)
                for node, (n, offset, _) in body.addresses.items()
            }
            placed.append(dataclasses.replace(body, addresses=addresses))
        return placed

    def walk(self) -> Iterator[tuple[Task, NativeStep]]:
        """Every task, in bodies too, and the step that has its addresses."""
        for task in self.tasks:
            yield task, self
            for body in self.bodies(task) if isinstance(task, Call) else ():
                yield from body.walk()

    def kernels(self) -> list[tuple[Kernel, NativeStep]]:
        """The kernels among what `walk` gives."""
        return [(task, step) for task, step in self.walk() if isinstance(task, Kernel)]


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
    return NativeStep(tasks, addresses, constants, size)


def buffers_of(task: Task) -> list[Node]:
    if isinstance(task, Call):
        return [buffer for arguments in task.arguments for buffer in arguments]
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
    stops = (t + 1 for t, task in enumerate(tasks) if isinstance(task, (Call, nodes.Assumption)))
    earliest = max(stops, default=0) if program.makes_assumptions else 0
    earliest = earliest if in_place else len(tasks)
    finals = set(program.updates.values())
    idle: set[int] = set()
    copies: list[Task] = []
    for position, final in program.updates.items():
        holder = variable = program.inputs[position]
        for version in _versions(final):
            is_spoken_for = version in addresses or (version in finals and version is not final)
            time = first.get(version, -1)
            if is_spoken_for or time < earliest or last.get(holder, -1) > time:
                continue
            task = tasks[time]
            if last.get(holder) == time:
                if not (isinstance(task, Kernel) and _overwrites_in_step(task, holder, version)):
                    continue
                idle.update([time] * _is_copy(task, holder))
            addresses[version], holder = addresses[variable], version
        if holder is not final:
            copies.append(_copy(final, variable))
    return [task for time, task in enumerate(tasks) if time not in idle] + copies


def _versions(final: Node) -> list[Node]:
    """A variable's last value, after the values that scatters and loops made it from."""
    chain = [final]
    while isinstance(chain[-1], (nodes.Scatter, nodes.Result)):
        chain.append(views.overwritten(chain[-1]))
    # What the first scatter starts from is not the variable's, unless it was written there.
    if len(chain) > 1 and not isinstance(chain[-1], nodes.Commit):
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
    return Kernel(nest, [loops.Store(target, index, value)], nodes=[source])


def _pack(lifetimes: dict[Node, tuple[int, int]]) -> tuple[dict[Node, int], int]:
    """Puts each buffer in the lowest gap that is free for its lifetime."""
    ending: dict[int, list[tuple[int, int]]] = defaultdict(list)
    gaps = [(0, sys.maxsize)]
    offsets, size, now = {}, 0, 0
    for node, (start, end) in sorted(lifetimes.items(), key=lambda item: item[1][0]):
        for time in range(now, start):
            for span in ending.pop(time, ()):
                _free(gaps, *span)
        now = start
        length = -(-max(1, node.size * node.dtype.itemsize) // ALIGNMENT) * ALIGNMENT
        place = next(n for n, (low, high) in enumerate(gaps) if high - low >= length)
        offset, high = gaps[place]
        gaps[place : place + 1] = [(offset + length, high)] if offset + length < high else []
        ending[end].append((offset, offset + length))
        offsets[node], size = offset, max(size, offset + length)
    return offsets, size


def _free(gaps: list[tuple[int, int]], low: int, high: int) -> None:
    first = last = bisect.bisect(gaps, (low, high))
    if gaps[last][0] == high:
        high, last = gaps[last][1], last + 1
    if first and gaps[first - 1][1] == low:
        low, first = gaps[first - 1][0], first - 1
    gaps[first:last] = [(low, high)]
