"""The queue classes."""

from __future__ import annotations

import zlib
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from headrace._src.core import dtypes as dtype_rules, text
from headrace._src.core.dtypes import DType
from headrace._src.core.shapes import whole
from headrace._src.core.tensor_shape import TensorShape
from headrace._src.frontend import control_flow
from headrace._src.graph import scopes, seeds
from headrace._src.graph.building import convert, make_op, op_scope
from headrace._src.graph.defaults import executing_eagerly
from headrace._src.graph.registry import OpDef
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import assertions
from headrace._src.ops.queues import queues
from headrace._src.ops.resources import new_resource


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, (list, tuple)) else [value]


def _dtype_list(dtypes: Any) -> list[DType]:
    if dtypes is None:
        raise ValueError("A queue needs dtypes.")
    return list(map(dtype_rules.as_dtype, _listed(dtypes)))


def _shape_list(shapes: Any, allows_unknown_dims: bool = False) -> list[TensorShape] | None:
    """One shape, or a list of them. An empty list is one scalar's shape."""
    if shapes is None:
        return None
    is_one = isinstance(shapes, TensorShape) or all(
        dim is None or isinstance(dim, int) for dim in shapes
    )
    result = [TensorShape(shape) for shape in ([shapes] if is_one else shapes)]
    if any(shape.rank is None for shape in result):
        raise ValueError(f"A queue's shapes must have known ranks, but are {result}.")
    if not (allows_unknown_dims or all(shape.is_fully_defined() for shape in result)):
        raise ValueError(f"All shapes must be fully defined, but are {result}.")
    return result


def _new_queue(
    definition: OpDef,
    capacity: int,
    dtypes: Sequence[DType],
    shapes: Sequence[TensorShape] | None,
    shared_name: Any,
    name: str | None,
    **attrs: Any,
) -> Tensor:
    if shapes is not None and len(shapes) != len(dtypes):
        raise ValueError(f"The queue has {len(dtypes)} dtypes, but {len(shapes)} shapes.")
    return new_resource(
        definition,
        name,
        component_types=tuple(dtypes),
        shapes=tuple(tuple(shape.as_list()) for shape in shapes or ()),
        capacity=-1 if capacity is None else whole(capacity),
        shared_name=text.as_text(shared_name or ""),
        **attrs,
    )


class QueueBase:
    """Holds elements between runs. Each is a tuple of tensors, or with `names` a dict of them.

    An enqueue waits while the queue is full, and a dequeue while it has too few elements.
    """

    def __init__(self, dtypes: Any, shapes: Any, names: Any, queue_ref: Any) -> None:
        for what, given in (("shapes", shapes), ("names", names)):
            if given is not None and len(given) != len(dtypes):
                raise ValueError(f"The queue has {len(dtypes)} dtypes, but {len(given)} {what}.")
        self._dtypes = dtypes
        self._shapes = list(map(TensorShape, [None] * len(dtypes) if shapes is None else shapes))
        self._names = names
        self._queue_ref = queue_ref

    @staticmethod
    def from_list(index: Any, queues: Sequence[QueueBase]) -> QueueBase:
        """Whichever of `queues` the integer tensor `index` picks when an op runs."""
        are_queues = isinstance(queues, list) and all(isinstance(x, QueueBase) for x in queues)
        if not (queues and are_queues):
            raise TypeError(f"queues must be a list of queues, but is {queues!r}.")
        if any((x.dtypes, x.names) != (queues[0].dtypes, queues[0].names) for x in queues):
            raise TypeError("The queues must all have the same dtypes and names.")
        return _ChosenQueue(index, queues)

    @property
    def queue_ref(self) -> Any:
        return self._queue_ref

    @property
    def name(self) -> str:
        op = getattr(self._queue_ref, "op", None)
        return op.name if op else self._queue_ref.value.name

    @property
    def dtypes(self) -> list[DType]:
        return self._dtypes

    @property
    def shapes(self) -> list[TensorShape]:
        return self._shapes

    @property
    def names(self) -> list[str] | None:
        return self._names

    def enqueue(self, vals: Any, name: str | None = None) -> Any:
        """Adds one element. On a closed queue it raises CancelledError."""
        with self._scope(name, "enqueue") as scope:
            return self._apply(queues.ENQUEUE, scope, self._components(vals, []))

    def enqueue_many(self, vals: Any, name: str | None = None) -> Any:
        """Adds an element for each row of the components."""
        with self._scope(name, "EnqueueMany") as scope:
            return self._apply(queues.ENQUEUE_MANY, scope, self._components(vals, [None]))

    def dequeue(self, name: str | None = None) -> Any:
        """Takes one element. Once the queue is closed and empty, it raises OutOfRangeError."""
        with self._scope(name, "Dequeue") as scope:
            return self._dequeue(queues.DEQUEUE, scope, [])

    def dequeue_many(self, n: Any, name: str | None = None) -> Any:
        """Takes `n` elements, stacked. If a closed queue has fewer, it raises OutOfRangeError."""
        with self._scope(name, "DequeueMany") as scope:
            n = convert(n, dtype_rules.int32, "n")
            known = n.spec.constant
            count = int(known) if known is not None and not known.ndim and known >= 0 else None
            return self._dequeue(queues.DEQUEUE_MANY, scope, [count], n)

    def dequeue_up_to(self, n: Any, name: str | None = None) -> Any:
        """`dequeue_many`, except that it gives what is left of a closed queue."""
        with self._scope(name, "DequeueUpTo") as scope:
            return self._dequeue(queues.DEQUEUE_UP_TO, scope, [None], n)

    def close(self, cancel_pending_enqueues: bool = False, name: str | None = None) -> Any:
        """Refuses all later enqueues, and on request those that are waiting too."""
        with self._scope(name, "Close") as scope:
            return self._apply(queues.CLOSE, scope, cancel_pending_enqueues=cancel_pending_enqueues)

    def is_closed(self, name: str | None = None) -> Tensor:
        with self._scope(name, "Is_Closed") as scope:
            return self._apply(queues.IS_CLOSED, scope)[0]

    def size(self, name: str | None = None) -> Tensor:
        """The number of elements."""
        with self._scope(name, "Size") as scope:
            return self._apply(queues.SIZE, scope)[0]

    def _scope(self, name: str | None, action: str) -> Any:
        return op_scope(name, f"{self.name.rpartition('/')[2]}_{action}", self._queue_ref)

    def _with_handle(self, use: Callable[[Tensor, str | None], Any], name: str | None) -> Any:
        """What `use` makes of the queue's handle and a name for its op."""
        return use(self._queue_ref, name)

    def _apply(self, definition: OpDef, scope: str, *inputs: Any, **attrs: Any) -> Any:
        """A list of the op's outputs, or if it has none the op, or in eager mode None."""

        def use(handle: Tensor, name: str | None) -> Any:
            op = make_op(definition, handle, *inputs, name=name, **attrs)
            return list(op.outputs) or (None if executing_eagerly() else op)

        return self._with_handle(use, scope)

    def _components(self, vals: Any, batch: list[None]) -> list[Tensor]:
        if isinstance(vals, Mapping) != bool(self._names):
            raise ValueError("A queue takes a dict if it has names, and otherwise does not.")
        if self._names and vals.keys() != set(self._names):
            raise ValueError(f"The queue's names are {self._names}, but the keys are {list(vals)}.")
        values = [vals[key] for key in self._names] if self._names else _listed(vals)
        if len(values) != len(self._dtypes):
            raise ValueError(
                f"The queue has {len(self._dtypes)} components, but got a list of {len(values)}."
            )
        names = (f"component_{position}" for position in range(len(values)))
        tensors = list(map(convert, values, self._dtypes, names))
        for tensor, shape in zip(tensors, self._shapes, strict=True):
            tensor.shape.assert_is_compatible_with(TensorShape(batch).concatenate(shape))
        return tensors

    def _dequeue(self, definition: OpDef, scope: str, batch: list[Any], *n: Any) -> Any:
        tensors = self._apply(definition, scope, *n, component_types=tuple(self._dtypes))
        if not executing_eagerly():
            for tensor, shape in zip(tensors, self._shapes, strict=True):
                tensor.set_shape(TensorShape(batch).concatenate(shape))
        if self._names:
            return dict(zip(self._names, tensors, strict=True))
        return tensors[0] if len(tensors) == 1 else tensors


class _ChosenQueue(QueueBase):
    """A handle is not a value here, so each op is a branch for each queue."""

    def __init__(self, index: Any, choices: Sequence[QueueBase]) -> None:
        shapes = choices[0].shapes
        for queue in choices[1:]:
            shapes = list(map(TensorShape.most_specific_compatible_shape, shapes, queue.shapes))
        super().__init__(choices[0].dtypes, shapes, choices[0].names, choices[0]._queue_ref)
        self._index, self._choices = convert(index), choices

    @property
    def queue_ref(self) -> Any:
        raise NotImplementedError("A queue from from_list has no handle of its own.")

    def _with_handle(self, use: Callable[[Tensor, str | None], Any], name: str | None) -> Any:
        index: Any = self._index
        count = len(self._choices)
        problem = [f"The index must pick one of {count} queues, but is", index]
        check = assertions.require((index >= 0) & (index < count), problem, 1)
        branches = [partial(queue._with_handle, use, None) for queue in self._choices]
        if executing_eagerly():
            return branches[index.spec.constant.item()]()
        with scopes.control_dependencies([check]):
            result = control_flow.switch_case(index, branches)
        return result.op if isinstance(result, Tensor) else result


class FIFOQueue(QueueBase):
    """First in, first out. Only with `shapes` can it dequeue several elements at once."""

    def __init__(
        self,
        capacity: int,
        dtypes: Any,
        shapes: Any = None,
        names: Any = None,
        shared_name: str | None = None,
        name: str = "fifo_queue",
    ) -> None:
        dtypes, shapes = _dtype_list(dtypes), _shape_list(shapes)
        handle = _new_queue(queues.FIFO, capacity, dtypes, shapes, shared_name, name)
        super().__init__(dtypes, shapes, names and _listed(names), handle)


class PaddingFIFOQueue(QueueBase):
    """A FIFOQueue whose shapes may have None. A batch is padded with zeros or empty strings."""

    def __init__(
        self,
        capacity: int,
        dtypes: Any,
        shapes: Any,
        names: Any = None,
        shared_name: str | None = None,
        name: str = "padding_fifo_queue",
    ) -> None:
        dtypes, shapes = _dtype_list(dtypes), _shape_list(shapes, allows_unknown_dims=True)
        handle = _new_queue(queues.PADDING, capacity, dtypes, shapes, shared_name, name)
        super().__init__(dtypes, shapes, names and _listed(names), handle)


class RandomShuffleQueue(QueueBase):
    """Gives its elements in random order. Until it is closed, it keeps `min_after_dequeue`."""

    def __init__(
        self,
        capacity: int,
        min_after_dequeue: int,
        dtypes: Any,
        shapes: Any = None,
        names: Any = None,
        seed: int | None = None,
        shared_name: str | None = None,
        name: str = "random_shuffle_queue",
    ) -> None:
        dtypes, shapes = _dtype_list(dtypes), _shape_list(shapes)
        first, second = seeds.get_seed(seed)
        if first is not None and seed is None and shared_name:
            second = zlib.crc32(text.as_bytes(shared_name))  # Ops of one queue must agree.
        attrs = {
            "min_after_dequeue": whole(min_after_dequeue),
            "seed": first or 0,
            "seed2": second or 0,
        }
        handle = _new_queue(queues.SHUFFLE, capacity, dtypes, shapes, shared_name, name, **attrs)
        super().__init__(dtypes, shapes, names and _listed(names), handle)


class PriorityQueue(QueueBase):
    """An element starts with an int64 scalar, besides `types`. The least is dequeued first."""

    def __init__(
        self,
        capacity: int,
        types: Any,
        shapes: Any = None,
        names: Any = None,
        shared_name: str | None = None,
        name: str = "priority_queue",
    ) -> None:
        types, shapes = _dtype_list(types), _shape_list(shapes)
        handle = _new_queue(queues.PRIORITY, capacity, types, shapes, shared_name, name)
        shapes = [(), *(shapes or [None] * len(types))]
        super().__init__([dtype_rules.int64, *types], shapes, names and _listed(names), handle)
