"""The ops on iterators and optionals, and those that run through a dataset.

An iterator's handle is an ordinary value, and not a variable. So one trace of a function serves
every iterator of a type, and a string can choose between iterators.
"""

from __future__ import annotations

import os
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from headrace._src.core import dtypes, errors, interrupts, locks, shapes, text, waiting
from headrace._src.data import stored, structure
from headrace._src.data.chunks import NOTHING, Chunk, Element, boxed
from headrace._src.data.cursors import Context, Cursor, OtherDatasetError, Recipe, Shared
from headrace._src.data.dataset_ops import VARIANT, make_host_op, recipe_in
from headrace._src.data.functions import Caller, Closure, Function, random_states
from headrace._src.graph.registry import Effect, OpDef, Spec, State, define, no_gradient
from headrace._src.graph.tensor import Tensor

HANDLE = Spec(dtypes.resource, ())
_STRING = Spec(dtypes.string, ())
_PAUSE = 0.05

_by_string: weakref.WeakValueDictionary[bytes, Reader] = weakref.WeakValueDictionary()


class Reader:
    """What an iterator's handle holds. It gives a dataset's elements one at a time."""

    def __init__(self, specs: Sequence[Spec]) -> None:
        self.specs = specs
        self._recipe: Recipe | None = None
        self._cursor: Cursor | None = None
        self._context: Context = {}
        self._chunk, self._position = NOTHING, 0
        self._lock = locks.new_lock()
        self._string = b""
        self._is_restored = False

    def _exclusively(self, method: Callable[..., Any], *arguments: Any) -> Any:
        while self._lock.locked():  # Another thread may be waiting for an element.
            waiting.check_limits()
            if self._lock.acquire(timeout=_PAUSE):
                self._lock.release()
        with self._lock:
            return method(*arguments)

    def start(self, recipe: Recipe) -> None:
        structure.check_fit(self.specs, recipe.arguments.get("specs", self.specs))
        context: Context = {}
        self._exclusively(self._replace, recipe, recipe.open(context), context, False)

    def _replace(self, recipe: Recipe, cursor: Cursor, context: Context, restored: bool) -> None:
        self._is_restored = restored
        self._recipe, self._cursor, self._context = recipe, cursor, context
        self._chunk, self._position = NOTHING, 0

    @property
    def is_started(self) -> bool:
        return self._cursor is not None

    def _started(self) -> tuple[Recipe, Cursor]:
        if self._recipe is None or self._cursor is None:
            problem = "The iterator has not been initialized. Run its initializer first."
            raise errors.FailedPreconditionError(None, None, problem)
        return self._recipe, self._cursor

    def next(self) -> Element | None:
        return self._exclusively(self._next)

    def _next(self) -> Element | None:
        if self._position == self._chunk.size:
            interrupts.call_holding(self._load)  # A stage that is cut short would drop its chunk.
            if self._chunk is NOTHING:
                return None
        element = self._chunk.element(self._position)
        self._position += 1
        return element

    def _load(self) -> None:
        self._chunk, self._position = NOTHING, 0
        cursor = self._started()[1]
        self._chunk = (
            _read_restored(cursor, self.specs) if self._is_restored else cursor.read()
        ) or NOTHING

    def save(self) -> bytes:
        return self._exclusively(self._save)

    def _save(self) -> bytes:
        recipe, cursor = self._started()
        cursor.unread(self._chunk[self._position :])
        self._chunk, self._position = NOTHING, 0
        state = {"types": self._type_names(), "cursor": cursor.state()}
        return stored.dumps(
            state | {"shared": [x.state() for x in _shared_in(recipe, self._context)]}
        )

    def _type_names(self) -> list[str]:
        return [spec.dtype.name for spec in self.specs]

    def restore(self, data: bytes) -> None:
        recipe, state = self._started()[0], stored.loads(data)
        context: Context = {}
        shared = _shared_in(recipe, context)
        before = [x.state() for x in shared]
        try:
            if state["types"] != self._type_names() or len(state["shared"]) != len(shared):
                raise OtherDatasetError("it has other stages, or other elements")
            _restore_all(shared, state["shared"])
            cursor = recipe.open(context)
            cursor.restore(state["cursor"])
            _restore_all(shared, state["shared"])  # Opening cursors has drawn seeds.
        except stored.FAULTS as error:
            _restore_all(shared, before)
            why = error if isinstance(error, OtherDatasetError) else "its state has another form"
            problem = f"The checkpoint's iterator is not of this dataset: {why}."
            raise errors.InvalidArgumentError(None, None, text.shortened(problem)) from None
        self._exclusively(self._replace, recipe, cursor, context, True)

    def as_string(self) -> bytes:
        if not self._string:
            self._string = b"iterator:" + os.urandom(12).hex().encode()
            _by_string[self._string] = self
        return self._string


def _read_restored(cursor: Cursor, specs: Sequence[Spec]) -> Chunk | None:
    """A stage's state can have the right form and yet make no sense, which only its use shows."""
    try:
        chunk = cursor.read()
        if chunk and [x.dtype for x in chunk.element(0)] != [x.dtype.numpy for x in specs]:
            raise ValueError("it has other components")
        return chunk
    except stored.FAULTS as error:
        problem = "The iterator cannot go on from the checkpoint's state, which is damaged."
        raise errors.DataLossError(None, None, problem) from error


def _shared_in(recipe: Recipe, context: Context) -> list[Shared]:
    return [*(x for x in recipe.walk() if isinstance(x, Shared)), *random_states(recipe, context)]


def _restore_all(shared: Sequence[Shared], states: Sequence[Any]) -> None:
    for owner, state in zip(shared, states, strict=True):
        owner.restore(state)


class Maybe:
    """What an optional's variant holds."""

    __slots__ = ("element",)

    def __init__(self, element: Element | None) -> None:
        self.element = element


def _held(value: np.ndarray, kind: type, what: str) -> Any:
    if value.shape != () or type(held := value.item()) is not kind:
        raise ValueError(f"expected {what}")
    return held


def _reader(handle: np.ndarray) -> Reader:
    return _held(handle, Reader, "an iterator")


def specs_of(
    output_types: Sequence[Any], output_shapes: Sequence[Any], **others: Any
) -> list[Spec]:
    return [Spec(*pair) for pair in zip(output_types, output_shapes, strict=True)]


def type_attrs(specs: Sequence[Spec]) -> dict[str, Any]:
    types, dims = tuple(x.dtype for x in specs), tuple(x.shape for x in specs)
    return {"output_types": types, "output_shapes": dims}


def _define(name: str, inputs: str, infer: Any, kernel: Any, **fields: Any) -> OpDef:
    fields.setdefault("effect", Effect.EXTERNAL)
    return define(
        OpDef(name, inputs, infer, kernel, no_gradient, compiles=False, moves_data=True, **fields)
    )


def _new_handle(**attrs: Any) -> np.ndarray:
    return boxed(Reader(specs_of(**attrs)))


def _infer_handle(*inputs: Spec, output_types: Any, output_shapes: Any, **naming: Any) -> Spec:
    return HANDLE


def _infer_element(*inputs: Spec, output_types: Any, output_shapes: Any) -> list[Spec]:
    return specs_of(output_types, output_shapes)


def _get_next(handle: np.ndarray, **attrs: Any) -> Element:
    if (element := _reader(handle).next()) is None:
        raise errors.OutOfRangeError(None, None, "End of sequence")
    return element


def _from_string(string: np.ndarray, output_types: Any, output_shapes: Any) -> np.ndarray:
    shapes.with_rank(string.shape, 0, "the handle")
    if (reader := _by_string.get(string.item())) is None:
        problem = f"no iterator of an open session has the handle {string.item()!r:.60}"
        raise errors.NotFoundError(None, None, problem)
    if output_types and len(output_types) == len(output_shapes):
        structure.check_fit(specs_of(output_types, output_shapes), reader.specs)
    return boxed(reader)


def _one_shot(state: State, dataset_factory: Function, **attrs: Any) -> np.ndarray:
    reader = _reader(handle := state.read())
    if not reader.is_started:
        reader.start(recipe_in(Caller({}, Closure(dataset_factory))([])[0]))
    return handle


def _restore(handle: np.ndarray, serialized: np.ndarray) -> None:
    _reader(handle).restore(_held(serialized, bytes, "an iterator's state"))


def _value_in(optional: np.ndarray, **attrs: Any) -> Element:
    if (element := _held(optional, Maybe, "an optional").element) is None:
        raise ValueError("the optional has no value")
    return element


_NAMING = {"container": "", "shared_name": ""}
# An op with a state of its own in each session is what Effect.RANDOM stands for.
_PER_SESSION = {"effect": Effect.RANDOM, "new_state": _new_handle, "attrs": _NAMING}

ITERATOR, _ = (
    _define(name, "", _infer_handle, lambda state, **attrs: state.read(), **_PER_SESSION)
    for name in ("IteratorV2", "Iterator")
)
ONE_SHOT = _define("OneShotIterator", "", _infer_handle, _one_shot, **_PER_SESSION)
ANONYMOUS, _ = (
    _define(name, "", _infer_handle, _new_handle)
    for name in ("AnonymousIteratorV3", "AnonymousIterator")
)
MAKE = _define(
    "MakeIterator",
    "dataset: any, iterator: any",
    lambda dataset, iterator: [],
    lambda dataset, iterator: _reader(iterator).start(recipe_in(dataset)),
)
GET_NEXT, _ = (
    _define(name, "iterator: any", _infer_element, _get_next, waits=True)
    for name in ("IteratorGetNext", "IteratorGetNextSync")
)
GET_NEXT_AS_OPTIONAL = _define(
    "IteratorGetNextAsOptional",
    "iterator: any",
    lambda iterator, output_types, output_shapes: VARIANT,
    lambda iterator, **attrs: boxed(Maybe(_reader(iterator).next())),
    waits=True,
)
TO_STRING = _define(
    "IteratorToStringHandle",
    "resource_handle: any",
    lambda handle: _STRING,
    lambda handle: boxed(_reader(handle).as_string()),
    effect=Effect.READS,
)
FROM_STRING, _ = (
    _define(name, "string_handle: string", _infer_handle, _from_string, effect=Effect.READS)
    for name in ("IteratorFromStringHandleV2", "IteratorFromStringHandle")
)
SAVE = _define(
    "SaveIterator", "handle: any", lambda _: _STRING, lambda x: boxed(_reader(x).save()), waits=True
)
RESTORE = _define("RestoreIterator", "handle: any, state: string", lambda *_: [], _restore)

_PURE = {"effect": Effect.PURE}
SOME = _define(
    "OptionalFromValue",
    "components: list any",
    lambda *components: VARIANT,
    lambda *components: boxed(Maybe(list(components))),
    **_PURE,
)
NONE = _define("OptionalNone", "", lambda: VARIANT, lambda: boxed(Maybe(None)), **_PURE)
HAS_VALUE = _define(
    "OptionalHasValue",
    "optional: any",
    lambda optional: Spec(dtypes.bool_, ()),
    lambda optional: _held(optional, Maybe, "an optional").element is not None,
    **_PURE,
)
GET_VALUE = _define("OptionalGetValue", "optional: any", _infer_element, _value_in, **_PURE)
CARDINALITY = _define(
    "DatasetCardinality",
    "input_dataset: any",
    lambda dataset: Spec(dtypes.int64, ()),
    lambda dataset: recipe_in(dataset).cardinality,
    **_PURE,
)


def _single_element(dataset: np.ndarray, **attrs: Any) -> Element:
    cursor = recipe_in(dataset).open({})
    if (chunk := cursor.read(1)) is None:
        raise ValueError("the dataset is empty")
    if cursor.read(1) is not None:
        raise ValueError("the dataset has more than one element")
    return chunk.element(0)


SINGLE_ELEMENT = _define(
    "DatasetToSingleElement", "dataset: any", _infer_element, _single_element, waits=True
)


def _reduce(input_dataset: Recipe, initial_state: Element, f: Closure, **attrs: Any) -> Element:
    context: Context = {}
    cursor, caller, state = input_dataset.open(context), Caller(context, f), initial_state
    while (chunk := cursor.read()) is not None:
        for position in range(chunk.size):
            state = caller([*state, *chunk.element(position)])
    return state


def reduce(specs: Sequence[Spec], name: str | None = None, /, **arguments: Any) -> list[Tensor]:
    """The outputs of a ReduceDataset op, which have `specs`."""
    effect = Effect.EXTERNAL
    return make_host_op("ReduceDataset", arguments, specs, specs, _reduce, (), effect, name).outputs
