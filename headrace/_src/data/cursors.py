"""A dataset's value is a Recipe. An iterator opens it, and gets a tree of Cursors.

A stage whose work can be seen from outside (a generator, or a function that prints or reads a
variable) makes one element at a time. No stage reads again once it has something to give, unless
it was asked to work in the background. So chunks are large wherever running ahead is invisible.
"""

from __future__ import annotations

import functools
import inspect
import sys
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from typing import Any, ClassVar

import numpy as np

from headrace._src.core import errors, waiting
from headrace._src.data.chunks import Chunk

INFINITE, UNKNOWN = -1, -2
"""Cardinalities."""
AUTOTUNE = -1
ALL = sys.maxsize
_FEW_STAGES, _MOST_STAGES, _FRAMES_A_STAGE = 50, 1000, 10

INTERRUPTIONS = (errors.CancelledError, errors.DeadlineExceededError)
"""The errors that belong to the caller's step, and not to an element."""

State = dict[str, Any]
Context = dict[Any, Any]
"""What the cursors of one iterator share, by the function that it is for."""


class OtherDatasetError(ValueError):
    """A state that is being restored is not of this dataset."""


class Recipe:
    """What a dataset op gives: a kind of cursor, and the op's inputs and attributes by name."""

    def __init__(self, kind: type[Cursor], **arguments: Any) -> None:
        self.kind, self.arguments = kind, arguments
        self.depth = _depth_of(kind, arguments)
        if self.depth > _FEW_STAGES:  # Each calls the next, so Python's usual limit is too low.
            frames = 1000 + _FRAMES_A_STAGE * min(self.depth, _MOST_STAGES)
            sys.setrecursionlimit(max(sys.getrecursionlimit(), frames))
        self.arguments |= self._call(kind.prepare) or {}

    def open(self, context: Context) -> Cursor:
        return self._call(self.kind, context=context)

    @property
    def cardinality(self) -> int:
        return self._call(self.kind.cardinality)

    def walk(self) -> Iterator[Any]:
        """Its arguments, and those of all the datasets that it is made from."""
        pending = list(self.arguments.values())
        while pending:
            yield (value := pending.pop())
            if isinstance(value, Recipe):
                pending += value.arguments.values()
            elif isinstance(value, list):
                pending += value
            elif isinstance(value, np.ndarray) and value.size and type(value.flat[0]) is Recipe:
                pending += value.flat

    @property
    def is_visible(self) -> bool:
        """Whether a program could tell when its elements are made."""
        return any(x.is_visible for x in self.walk() if hasattr(x, "function"))

    def _call(self, function: Callable[..., Any], **more: Any) -> Any:
        given = self.arguments | more
        return function(**{name: given[name] for name in _parameters(function) if name in given})


def _depth_of(kind: type[Cursor], arguments: Mapping[str, Any]) -> int:
    """How many cursors a dataset has inside one another."""
    values = (
        x for value in arguments.values() for x in (value if type(value) is list else [value])
    )
    inputs = (x for x in values if type(x) is Recipe)
    return max((x.depth + (kind.nests or x.kind is not kind) for x in inputs), default=1)


@functools.cache
def _parameters(function: Callable[..., Any]) -> tuple[str, ...]:
    return tuple(inspect.signature(function).parameters)


class Cursor:
    """One pass over one dataset. A subclass defines `_produce`.

    The constructor, `prepare` and `cardinality` each get those of the op's inputs and attributes
    that they name, or `specs`, which describes the components. The constructor may also name
    `context`, and must be cheap.
    """

    saved: ClassVar[tuple[str, ...]] = ()
    """The attributes that a checkpoint holds: plain data, chunks, or objects that have `state`."""
    vectors: ClassVar[tuple[str, ...]] = ()
    """The inputs that arrive as arrays. The others must be scalars, and arrive as Python values."""

    nests: ClassVar[bool] = True
    """Whether an input of its own kind gets a cursor of its own."""

    prepare: ClassVar[Callable[..., Mapping[str, Any] | None]] = staticmethod(lambda: None)
    """Runs as the dataset is made. It raises ValueError, or gives any more arguments."""
    cardinality: ClassVar[Callable[..., int]] = staticmethod(lambda: UNKNOWN)

    def __init__(self) -> None:
        self._ready: deque[Chunk | BaseException] = deque()
        self._ended = False

    def _produce(self) -> Chunk | None:
        """The next elements, which may be none, or None at the end.

        An OpError takes the place of one element. To give several things, add them to `_ready`.
        """
        raise NotImplementedError

    def fill(self) -> bool:
        """Works until an element or an error is ready. False if the dataset ends first."""
        while not (self._ready or self._ended):
            waiting.check_limits()
            result = attempt(self._produce)
            if result is None:
                self._ended = True
            elif type(result) is not Chunk or result.size:
                self._ready.append(result)
        return bool(self._ready)

    def take(self) -> Chunk | BaseException:
        """After `fill`, the chunk or the error that is next."""
        return self._ready.popleft()

    def read(self, limit: int = ALL) -> Chunk | None:
        """From one to `limit` elements, or None at the end. It can be called after an error."""
        ready = self._ready
        if not (ready or self.fill()):
            return None
        if type(ready[0]) is not Chunk:
            raise ready.popleft()  # type: ignore[misc]
        front: Any = ready.popleft()
        if front.size <= limit:
            return front
        ready.appendleft(front[limit:])
        return front[:limit]

    def peek(self, count: int) -> Chunk:
        """The first of the elements at hand."""
        return self._ready[0][:count]  # type: ignore[index]

    def unread(self, chunk: Chunk) -> None:
        if chunk.size:
            self._ready.appendleft(chunk)

    @property
    def at_hand(self) -> int:
        """How many elements one `read` would give with no work."""
        return getattr(self._ready[0], "size", 0) if self._ready else 0

    def start(self) -> None:
        """Begins any work that it does in the background."""

    def state(self) -> State:
        fields = {name.lstrip("_"): getattr(self, name) for name in self.saved}
        fields = {key: x.state() if hasattr(x, "state") else x for key, x in fields.items()}
        own = {"stage": type(self).__name__, "ready": list(self._ready), "ended": self._ended}
        return fields | own

    def restore(self, state: State) -> None:
        """Takes a new cursor to where another of the same dataset was."""
        if state["stage"] != type(self).__name__:
            raise OtherDatasetError(
                f"it has a {state['stage']} in place of a {type(self).__name__}"
            )
        self._ready, self._ended = deque(state["ready"]), state["ended"]
        for name in self.saved:
            current, stored = getattr(self, name), state[name.lstrip("_")]
            if hasattr(current, "restore"):
                current.restore(stored)
            elif type(current) is int and (type(stored) is not int or stored < min(current, 0)):
                raise TypeError(name)  # It is a count or a position.
            else:
                setattr(self, name, stored)


class Stage(Cursor):
    """A cursor over another."""

    saved: ClassVar[tuple[str, ...]] = ("_input",)

    def __init__(self, context: Context, input_dataset: Recipe) -> None:
        super().__init__()
        self._input = input_dataset.open(context)


class Shared:
    """State that outlasts a cursor, such as the seeds that all passes over a dataset draw on."""

    def state(self) -> Any:
        raise NotImplementedError

    def restore(self, state: Any) -> None:
        raise NotImplementedError


def reopened(recipe: Recipe, context: Context, state: State | None) -> Cursor | None:
    """The cursor that had this state, if there was one."""
    if state is None:
        return None
    cursor = recipe.open(context)
    cursor.restore(state)
    return cursor


def attempt(function: Callable[..., Any], *arguments: Any) -> Any:
    """What the function gives, or the error that it raises for an element."""
    try:
        return function(*arguments)
    except INTERRUPTIONS:
        raise
    except errors.OpError as error:
        return kept(error)


def same_cardinality(input_dataset: Recipe) -> int:
    return input_dataset.cardinality


def require_positive(**values: int) -> None:
    for name, value in values.items():
        if value <= 0:
            raise ValueError(f"{name} must be greater than zero, but is {value}")


def invalid(problem: str) -> errors.OpError:
    return errors.InvalidArgumentError(None, None, f"{problem}.")


def kept(error: BaseException) -> BaseException:
    """An error to raise later. Its frames would keep the cursors in them alive."""
    error.__context__ = None
    return error.with_traceback(None)
