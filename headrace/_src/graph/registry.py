"""The op record, and the registry of op types."""

from __future__ import annotations

import enum
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np

from headrace._src.core import dtypes, shapes
from headrace._src.core.dtypes import DType

_MOST_ITEMS = 1 << 16
"""A shape or a filled constant can stand for more integers than it would be safe to list."""


class Spec(NamedTuple):
    """What is known of a tensor before it is computed."""

    dtype: DType
    shape: shapes.Shape
    value: np.ndarray | None = None
    """The elements, if known. A partly known integer tensor has an object array with Nones."""
    held: Spec | None = None
    """For a variable's handle, what the variable holds."""
    element: Spec | None = None
    """For a tensor list, what its items are."""

    @property
    def content(self) -> Spec:
        """What is in it, inside any handle and lists."""
        inner = self.held or self.element
        return self if inner is None else inner.content

    @property
    def rank(self) -> int | None:
        return None if self.shape is None else len(self.shape)

    @property
    def constant(self) -> np.ndarray | None:
        """The elements, if all are known."""
        partial = self.value is not None and self.dtype.is_integer and self.value.dtype == object
        return None if partial else self.value

    def items(self) -> tuple[int | None, ...] | None:
        """The elements of an integer tensor, with None for each unknown; None if their count is."""
        if self.value is None:
            count = shapes.size(self.shape)
            return shapes.unknown(count) if (count or 0) <= _MOST_ITEMS else None
        if self.value.size > _MOST_ITEMS and not any(self.value.strides):
            raise ValueError(f"{self.value.size} integers are too many for sizes or axes")
        return tuple(self.value.ravel().tolist())

    def as_shape(self) -> shapes.Shape:
        """The shape that this vector holds."""
        if self.rank not in (None, 0, 1):
            raise ValueError(
                f"a shape must be a vector, not of shape {shapes.describe(self.shape)}"
            )
        dims = self.items()
        if any(dim is not None and dim < 0 for dim in dims or ()):
            raise ValueError(f"dimensions must not be negative, but are {shapes.describe(dims)}")
        return dims


class State(Protocol):
    """A variable or a random stream, as a kernel sees it."""

    def read(self) -> Any:
        """The value, which later writes do not change."""

    def write(self, value: Any) -> None:
        """Replaces the value, cast to the variable's dtype."""

    def scatter(self, function: str, indices: Any, updates: Any) -> None:
        """`primitives.scatter`, in place."""

    @property
    def initialized(self) -> bool: ...


class Effect(enum.Enum):
    PURE = enum.auto()
    VARIABLE = enum.auto()
    """The op is a variable. It has no kernel."""
    READS = enum.auto()
    WRITES = enum.auto()
    """It writes its variable inputs. Its first output, if any, also refers to the first of them."""
    RANDOM = enum.auto()
    """Its kernel's first argument is a State that `OpDef.new_state` made, one for each session."""
    EXTERNAL = enum.auto()
    """It acts on the world outside the graph, and may write its variable inputs."""


class Argument(NamedTuple):
    name: str
    type: str
    is_list: bool
    is_static: bool
    is_variable: bool


def no_gradient(op: Any, *grads: Any) -> list[None]:
    """The gradient of an op through which none flows."""
    return [None] * len(op.inputs)


@dataclass(frozen=True, eq=False)
class OpDef:
    """All that there is to know about one type of op."""

    name: str
    inputs: str
    """TensorFlow's arguments, as in "values: list T, axis: static index".

    A type is a dtype's name, `index` (int32 or int64), `any`, or a capital letter that stands for
    the same dtype wherever it appears. `static` marks a value that the kernel needs as a plain
    array even when traced, `variable` a State, and `list` any number of tensors.
    """
    infer: Callable[..., Spec | Sequence[Spec]]
    """(*input Specs, **attrs) to output Specs. It raises ValueError for inputs that do not fit.

    It runs again on the actual shapes before the kernel does, so a kernel need not check them.
    """
    kernel: Callable[..., Any] | None
    """(*arrays, **attrs) to an array, or a sequence for several. It must not change its inputs.

    Results are cast to the inferred dtypes. ValueError becomes InvalidArgumentError.
    """
    gradient: Callable[..., Any] | None = None
    """(op, *output gradients) to input gradients, built from ops."""
    attrs: Mapping[str, Any] = field(default_factory=dict)
    """The defaults of attributes that have one."""
    accepts: frozenset[DType] = dtypes.ALL
    """The dtypes that T may stand for."""
    effect: Effect = Effect.PURE
    compiles: bool = True
    """Whether the kernel can be traced into primitives. If not, the op runs on the host."""
    moves_data: bool = False
    """The kernel only copies elements. Other kernels get half-precision inputs as float32."""
    reads_shape_only: bool = False
    """The results depend on the shapes of the inputs, and not on their elements."""
    meant_to_be_fed: bool = False
    """Shape inference must not rely on the value that the kernel gives."""
    new_state: Callable[..., np.ndarray] | None = None
    """(**attrs) to the first value of a RANDOM op's State, or of a VARIABLE op that has one.

    The latter's inputs, which are constants, come before the attributes.
    """
    renames: bool = False
    """Each output is just another name for that input, so using one needs none of the others."""
    waits: bool = False
    """It may block, or unblock another op. Its resource locks itself, so no Cell's lock is held.

    The kernel blocks only through `core/waiting.py`.
    """
    merges: bool = False
    """It meets other processes. Several that do not depend on each other run as one.

    It has one output for each input, and each attribute is a tuple with an item for each.
    """
    unrunnable: str = ""
    """For a node of a file that has no kernel here, why not."""
    chooses: bool = False
    """Each element of the result is that of one input, and the others get a gradient of zero."""
    masked_gradient: Callable[..., Any] | None = None
    """An elementwise op's gradient, for a result that is chosen from: its zeros never give NaN."""

    @property
    def writes(self) -> bool:
        return self.effect in (Effect.WRITES, Effect.EXTERNAL)

    @cached_property
    def arguments(self) -> tuple[Argument, ...]:
        return tuple(_parse_argument(text) for text in self.inputs.split(",") if text.strip())

    def arguments_for(self, input_count: int) -> list[Argument]:
        """The argument that each of an op's inputs belongs to. Lists are equally long."""
        lists = sum(argument.is_list for argument in self.arguments)
        length = (input_count - len(self.arguments)) // lists + 1 if lists else 1
        return [a for a in self.arguments for _ in range(length if a.is_list else 1)]

    @cached_property
    def has_lists(self) -> bool:
        return any(argument.is_list for argument in self.arguments)

    @cached_property
    def has_static_inputs(self) -> bool:
        return any(argument.is_static for argument in self.arguments)

    @cached_property
    def static_positions(self) -> Callable[[int], list[int]]:
        """For a number of inputs, which of them are static."""
        return cache(lambda n: [at for at, a in enumerate(self.arguments_for(n)) if a.is_static])

    def output_specs(self, inputs: Sequence[Spec], attrs: Mapping[str, Any]) -> Sequence[Spec]:
        specs = self.infer(*inputs, **attrs)
        return (specs,) if isinstance(specs, Spec) else specs


def _parse_argument(text: str) -> Argument:
    name, _, description = text.partition(":")
    *marks, type_name = description.split() or ["any"]
    if unknown := set(marks) - {"list", "static", "variable"}:
        raise ValueError(f"Unknown word {unknown.pop()!r} in the argument {text.strip()!r}.")
    return Argument(
        name.strip(), type_name, "list" in marks, "static" in marks, "variable" in marks
    )


OPS: dict[str, OpDef] = {}
_named_gradients: dict[str, Callable[..., Any]] = {}


def define(definition: OpDef) -> OpDef:
    if definition.name in OPS:
        raise KeyError(f"The op type {definition.name!r} is already registered.")
    OPS[definition.name] = definition
    return definition


def define_gradient(name: str, gradient: Callable[..., Any]) -> None:
    """Adds a gradient for an op type that has none, or under a name for overrides to use."""
    if find_gradient(name) is not None:
        raise KeyError(f"A gradient named {name!r} is already registered.")
    _named_gradients[name] = gradient


def find_gradient(name: str) -> Callable[..., Any] | None:
    return _named_gradients.get(name) or (OPS[name].gradient if name in OPS else None)
