"""What a queue op holds in a session: its elements, and who is waiting to add or take some.

A dequeue takes nothing until all that it asks for is there, so one that is cut short loses nothing.
While it waits, what it asks for does not count against the capacity.
"""

from __future__ import annotations

import heapq
import itertools
import math
from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from headrace._src.core import errors, shapes, waiting
from headrace._src.core.dtypes import DType
from headrace._src.ops import filling, philox

Element = tuple[Any, ...]
"""An array for each component, or for a scalar one its value."""

_COUNTERS_AT_ONCE = 1024


@dataclass(eq=False)
class _Offer:
    """The elements of an enqueue that have yet to fit."""

    elements: deque[Element]
    is_waiting: bool = False


@dataclass(eq=False)
class _Request:
    count: int


class FifoStore:
    _kept_back = 0
    """How many elements must stay in an open queue."""

    def __init__(
        self, component_types: Sequence[DType], shapes: Sequence[shapes.Shape], capacity: int
    ) -> None:
        self.dtypes = tuple(component_types)
        self._shapes = tuple(shapes)
        self._capacity = math.inf if capacity < 0 else capacity
        self._elements: Any = deque()
        self._offers: deque[_Offer] = deque()
        self._requests: deque[_Request] = deque()
        self._changed = waiting.new_condition()
        self._is_cancelled = False
        self.is_closed = False
        self.failure: BaseException | None = None
        """What stopped the thread that filled it."""
        self.raises_failure = False
        """Whether the end of the queue is that error, and not an OutOfRangeError that names it."""

    @property
    def size(self) -> int:
        with self._changed:
            count = len(self._elements)
            return count - min(self._wanted, max(0, count - self._kept_back))

    @property
    def is_awaited(self) -> bool:
        return bool(self._requests)

    def close(self, cancel_pending_enqueues: bool) -> None:
        with self._changed:
            self.is_closed = True
            if cancel_pending_enqueues:
                self._is_cancelled = True
                self._offers.clear()
            self._changed.notify_all()

    # Adding

    def enqueue(self, components: Sequence[np.ndarray]) -> None:
        self._check(components, 0)
        self._offer([tuple([x.copy() if x.ndim else x[()] for x in components])])

    def enqueue_many(self, components: Sequence[np.ndarray]) -> None:
        self._check(components, 1)
        self._offer(zip(*(x.copy() for x in components), strict=True))

    def _check(self, components: Sequence[np.ndarray], batch_rank: int) -> None:
        if [x.dtype for x in components] != [dtype.numpy for dtype in self.dtypes]:
            given = ", ".join("string" if x.dtype == object else x.dtype.name for x in components)
            raise ValueError(f"the queue holds ({self.describe_dtypes()}), not ({given})")
        for position, expected in enumerate(self._shapes):
            actual = components[position].shape[batch_rank:]
            if actual != expected and not shapes.compatible(actual, expected):
                raise ValueError(
                    f"component {position} must have shape {shapes.describe(expected)}, "
                    f"but has shape {shapes.describe(actual)}"
                )

    def describe_dtypes(self) -> str:
        return ", ".join(dtype.name for dtype in self.dtypes)

    def _offer(self, elements: Iterable[Element]) -> None:
        offer = _Offer(deque(elements))
        with self._changed:
            if self.is_closed:
                raise errors.CancelledError(None, None, "the queue is closed")
            try:
                self._offers.append(offer)
                self._admit()
                offer.is_waiting = True
                waiting.wait_until(self._changed, lambda: not offer.elements or self._is_cancelled)
            finally:
                if offer in self._offers:
                    self._offers.remove(offer)
                    self._changed.notify_all()
        if offer.elements:
            raise errors.CancelledError(None, None, "the queue was closed while the enqueue waited")

    @property
    def _wanted(self) -> int:
        return self._requests[0].count if self._requests else 0

    def _admit(self) -> None:
        """Moves in what fits, in the order offered, and wakes whoever can then go on."""
        room, wakes = self._capacity + self._wanted - len(self._elements), False
        while self._offers:
            elements = self._offers[0].elements
            while elements and room > 0:
                self._add(elements.popleft())
                room -= 1
            if elements:
                break
            wakes |= self._offers.popleft().is_waiting
        if wakes or (self._requests and self._can_serve(self._requests[0])):
            self._changed.notify_all()

    def _add(self, element: Element) -> None:
        self._elements.append(element)

    # Taking

    def dequeue(self) -> Element:
        return self._take(1, 1)[0]

    def dequeue_batch(self, count: int, least: int) -> list[np.ndarray]:
        """`count` elements stacked, or at the end of the queue the rest if there are `least`."""
        if not self._shapes:
            raise ValueError("only a queue that was given shapes can dequeue several elements")
        columns = zip(*self._take(count, least), strict=True) if count else [()] * len(self.dtypes)
        return list(map(self._stacked, columns, self.dtypes, self._shapes))

    def _stacked(self, items: Sequence[Any], dtype: DType, shape: Any) -> np.ndarray:
        return np.array(items, dtype.numpy).reshape(len(items), *shape)

    def _take(self, count: int, least: int) -> list[Element]:
        request = _Request(count)
        with self._changed:
            try:
                self._requests.append(request)
                self._admit()
                waiting.wait_until(self._changed, lambda: self._can_serve(request))
                if len(self._elements) < least:
                    raise self._end(count)
                return [self._remove() for _ in range(min(count, len(self._elements)))]
            finally:
                if request in self._requests:
                    self._requests.remove(request)
                self._admit()

    def _can_serve(self, request: _Request) -> bool:
        has_ended = self.is_closed and not self._offers
        is_enough = has_ended or len(self._elements) >= request.count + self._kept_back
        return is_enough and self._requests[0] is request

    def _remove(self) -> Element:
        return self._elements.popleft()

    def _end(self, count: int) -> errors.OpError:
        problem = (
            "the queue is closed and has insufficient elements "
            f"(requested {count}, current size {len(self._elements)})"
        )
        if self.failure is None:
            return errors.OutOfRangeError(None, None, problem)
        cause = f"a queue runner failed with {type(self.failure).__name__}: {self.failure}"
        if not self.raises_failure:
            return errors.OutOfRangeError(None, None, f"{problem}, because {cause}")
        is_op_error = isinstance(self.failure, errors.OpError)
        kind: Any = type(self.failure) if is_op_error else errors.UnknownError
        return kind(None, None, cause, errors.UNKNOWN)


class PaddingStore(FifoStore):
    def _stacked(self, items: Sequence[Any], dtype: DType, shape: Any) -> np.ndarray:
        if None not in shape:
            return super()._stacked(items, dtype, shape)
        dims = np.max([item.shape for item in items], 0) if items else [dim or 0 for dim in shape]
        batch = np.array(filling.zeros_array((len(items), *dims), dtype.numpy))
        for position, item in enumerate(items):
            batch[position][tuple(map(slice, item.shape))] = item
        return batch


class PriorityStore(FifoStore):
    """The first component is the priority. The least comes first, and of equals the oldest."""

    def __init__(self, *arguments: Any, **attrs: Any) -> None:
        super().__init__(*arguments, **attrs)
        self._elements = []
        self._serials = itertools.count()

    def _add(self, element: Element) -> None:
        heapq.heappush(self._elements, (int(element[0]), next(self._serials), element))

    def _remove(self) -> Element:
        return heapq.heappop(self._elements)[2]


class ShuffleStore(FifoStore):
    def __init__(self, min_after_dequeue: int, seed: int, seed2: int, **attrs: Any) -> None:
        super().__init__(**attrs)
        self._elements = []
        self._kept_back = min_after_dequeue
        self._words = philox.each_word(philox.new_stream(seed, seed2), _COUNTERS_AT_ONCE)

    def _remove(self) -> Element:
        elements = self._elements
        chosen = next(self._words) % len(elements)
        elements[chosen], elements[-1] = elements[-1], elements[chosen]
        return elements.pop()
