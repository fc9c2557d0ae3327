"""The primitives that every compiled op is made of.

A node is an array of known shape and dtype, defined by its inputs. No primitive can touch memory
outside its operands: a gather clamps its indices, and a scatter skips those out of range.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Hashable, Iterable
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, Self, TypeVar

import numpy as np

Extents = tuple[int, ...]

T = TypeVar("T")

_serials = itertools.count()
_origin: ContextVar[tuple[Any, ...]] = ContextVar("origin", default=())
current_origin = _origin.get


def on_behalf_of(origin: tuple[Any, ...], function: Callable[..., T], *arguments: Any) -> T:
    """Calls `function`, and gives the nodes that it makes this origin."""
    token = _origin.set(origin)
    try:
        return function(*arguments)
    finally:
        _origin.reset(token)


@dataclass(eq=False, repr=False)
class Node:
    inputs: tuple[Node, ...]
    shape: Extents
    dtype: np.dtype[Any]
    serial: int = field(default_factory=lambda: next(_serials), init=False)
    """Creation order, which is program order and so a topological order."""
    origin: tuple[Any, ...] = field(default_factory=current_origin, kw_only=True)
    """The instruction that it is part of, after those it is nested in. Only profiles read it."""

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def remade(self, inputs: Iterable[Node], **changes: Any) -> Self:
        """A new node like this one. Passes make many, and `dataclasses.replace` is slow."""
        node = object.__new__(type(self))
        node.__dict__.update(self.__dict__, inputs=tuple(inputs), serial=next(_serials), **changes)
        return node

    def __repr__(self) -> str:
        return f"{type(self).__name__}#{self.serial}:{self.dtype}{list(self.shape)}"


@dataclass(eq=False, repr=False)
class Input(Node):
    """An array that the caller passes: a feed, a variable, or an earlier stage's result."""

    invariant: bool = False
    """It is the same in every iteration of the loop whose body this is."""


@dataclass(eq=False, repr=False)
class Constant(Node):
    value: np.ndarray


@dataclass(eq=False, repr=False)
class Empty(Node):
    """Memory that holds anything. Only elements that a scatter has written may be read."""


@dataclass(eq=False, repr=False)
class Iota(Node):
    """0, 1, 2, ..."""


@dataclass(eq=False, repr=False)
class Map(Node):
    """A scalar function of inputs that all have this node's shape."""

    function: str


@dataclass(eq=False, repr=False)
class View(Node):
    """The input read at an affine function of the index: transpose, slice, broadcast or window.

    The input's index on axis `a` is `starts[a] + sum(steps[a][i] * index[i])`.
    """

    starts: Extents
    steps: tuple[Extents, ...]


@dataclass(eq=False, repr=False)
class Reshape(Node):
    """The same elements in the same row-major order."""


@dataclass(eq=False, repr=False)
class Pad(Node):
    """The first input, placed at `before`, and surrounded by the second, a scalar."""

    before: Extents


@dataclass(eq=False, repr=False)
class Concat(Node):
    axis: int


@dataclass(eq=False, repr=False)
class Gather(Node):
    """Slices of the first input along `axis`, chosen by the second."""

    axis: int


@dataclass(eq=False, repr=False)
class Scatter(Node):
    """(base, indices, updates): base with each row of updates combined, in order, into a row."""

    function: str
    """A scalar function of the old and the new value, or "replace"."""


@dataclass(eq=False, repr=False)
class Reduce(Node):
    function: str
    axes: Extents


@dataclass(eq=False, repr=False)
class Contract(Node):
    """The sum over depth of a[batch, rows, depth] * b[batch, depth, columns].

    Each of the four stands for any number of axes. With a window view for `a`, it is a convolution.
    The operands may be narrower integers than the result.
    """

    batch_rank: int
    depth_rank: int


@dataclass(eq=False, repr=False)
class TiledContract(Contract):
    """A contraction laid out for register tiles of `height` rows and one panel of columns.

    The result has one axis of columns. `b` has two in its place, the panel and the column within
    it. Several panels may run past the last column, and a single one need not fill its vectors.
    """

    height: int
    group: int = 1
    """The length of a last axis of depth that one instruction sums. It is adjacent in memory."""


@dataclass(eq=False, repr=False)
class LibraryContract(TiledContract):
    """One that a BLAS library computes, so that nothing can be fused with it."""


@dataclass(eq=False, repr=False)
class Commit(Node):
    """Its input, as a variable's new value. It marks the write's place in the program."""

    update: int
    """The same for the writes of one op, such as an optimizer's to a variable and its slots."""


@dataclass(eq=False, repr=False)
class Check(Node):
    """Stops the step unless the first input, a scalar, is true.

    `explain` takes the other inputs' values, and says what was wrong.
    """

    explain: Callable[..., Any]


@dataclass(eq=False, repr=False)
class Assumption(Check):
    """A check whose failure means that the step was compiled on a wrong guess about `subject`."""

    subject: Hashable


@dataclass(eq=False, repr=False)
class Report(Check):
    """Calls `explain` on all its inputs' values, for its effect, and goes on."""


@dataclass(eq=False, repr=False)
class Control(Node):
    """A loop or a branch. Its bodies take its inputs, and update copies of some of them in place.

    A loop runs its one body while the first input is true. A branch runs the body that the first
    input numbers, or the last if there is no such body.
    """

    bodies: tuple[Program, ...]
    repeats: bool

    @property
    def written(self) -> list[int]:
        return sorted({position for body in self.bodies for position in body.updates})


@dataclass(eq=False, repr=False)
class Sweep(Control):
    """Runs its one body on each of `blocks` equal parts of its inputs' first axes.

    The body gets the whole of an input that it takes as invariant. Consecutive blocks make up
    `shares`, which may run at the same time, and the inputs at `sums` have a part for each share.
    """

    blocks: int
    shares: int
    sums: frozenset[int]


@dataclass(eq=False, repr=False)
class Result(Node):
    """What a Control node leaves in place of one of its inputs."""

    position: int


@dataclass
class Program:
    """What one native call computes."""

    inputs: list[Node]
    outputs: list[Node]
    updates: dict[int, Node]
    """The value to leave in the memory of each input that is written, by the input's position."""
    checks: list[Node]
    """What runs though nothing uses it: checks, and Control nodes that may fail or never end."""
    makes_assumptions: bool = False
    """If one of them fails, the inputs must be as they were, since the step will be run again."""

    def nodes(self) -> list[Node]:
        """Every node that matters, in program order."""
        return reachable([*self.inputs, *self.outputs, *self.updates.values(), *self.checks])

    def inputs_read(self) -> list[int]:
        used = set(reachable([*self.outputs, *self.updates.values(), *self.checks]))
        return [position for position, node in enumerate(self.inputs) if node in used]


def reachable(roots: Iterable[Node], enter: Callable[[Node], bool] = lambda _: True) -> list[Node]:
    seen = set(roots)
    pending = list(seen)
    while pending:
        last = pending.pop()
        for node in last.inputs if enter(last) else ():
            if node not in seen:
                seen.add(node)
                pending.append(node)
    return sorted(seen, key=lambda node: node.serial)
