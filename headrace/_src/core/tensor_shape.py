"""TensorShape and Dimension: the public faces of `shapes.Shape` and its items."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from typing import Any

from headrace._src.core import shapes
from headrace._src.core.namespaces import deferred
from headrace._src.core.settings import behavior
from headrace._src.core.user_line import is_in_keras


def _as_dim(value: Any) -> shapes.Dim:
    if isinstance(value, Dimension):
        return value.value
    if value is None:
        return None
    try:
        dim = operator.index(value) if behavior.v2_tensorshape else shapes.whole(value)
    except TypeError:
        raise TypeError(f"A dimension must be an integer or None, but is {value!r}.") from None
    if dim < 0:
        raise ValueError(f"Dimension {dim} must be >= 0.")
    return dim


def _arithmetic(function: Callable[[int, int], int], reflected: bool = False) -> Any:
    def method(self: Dimension, other: Any) -> Any:
        try:
            a, b = self.value, _as_dim(other)
        except (TypeError, ValueError):
            return NotImplemented
        if a is None or b is None:
            return Dimension(None)
        return Dimension(function(b, a) if reflected else function(a, b))

    return method


def _comparison(function: Callable[[int, int], bool]) -> Any:
    def method(self: Dimension, other: Any) -> Any:
        try:
            a, b = self.value, _as_dim(other)
        except (TypeError, ValueError):
            return NotImplemented
        return None if a is None or b is None else function(a, b)

    return method


class Dimension:
    """One dimension, as TF1 shapes give it. Arithmetic with an unknown one is unknown."""

    __slots__ = ("value",)

    def __init__(self, value: Any) -> None:
        self.value: shapes.Dim = _as_dim(value)

    __add__ = __radd__ = _arithmetic(operator.add)
    __mul__ = __rmul__ = _arithmetic(operator.mul)
    __sub__, __rsub__ = _arithmetic(operator.sub), _arithmetic(operator.sub, True)
    __mod__, __rmod__ = _arithmetic(operator.mod), _arithmetic(operator.mod, True)
    __floordiv__ = _arithmetic(operator.floordiv)
    __rfloordiv__ = _arithmetic(operator.floordiv, True)
    __eq__, __ne__ = _comparison(operator.eq), _comparison(operator.ne)
    __lt__, __le__ = _comparison(operator.lt), _comparison(operator.le)
    __gt__, __ge__ = _comparison(operator.gt), _comparison(operator.ge)

    def is_compatible_with(self, other: Any) -> bool:
        return shapes.compatible((self.value,), (_as_dim(other),))

    def assert_is_compatible_with(self, other: Any) -> None:
        self.merge_with(other)

    def merge_with(self, other: Any) -> Dimension:
        return Dimension(shapes.merge_dim(self.value, _as_dim(other), "Dimensions"))

    def __index__(self) -> int:
        if self.value is None:
            raise TypeError("An unknown dimension has no integer value.")
        return self.value

    def __bool__(self) -> bool:
        return bool(self.value)

    def __repr__(self) -> str:
        return f"Dimension({self.value})"

    def __str__(self) -> str:
        return "?" if self.value is None else str(self.value)


def as_shape(value: Any) -> shapes.Shape:
    """The plain shape for anything that TensorShape accepts."""
    if isinstance(value, TensorShape):
        return value._dims
    if value is None:
        return None
    if hasattr(value, "unknown_rank"):
        return deferred("formats.tensors:to_shape")(value)
    try:
        items = iter(value)
    except TypeError:
        return (_as_dim(value),)
    return tuple(_as_dim(item) for item in items)


def _item(dim: shapes.Dim) -> Any:
    return dim if behavior.v2_tensorshape or is_in_keras() else Dimension(dim)


class TensorShape:
    """A shape whose rank, or some of whose dimensions, may be unknown."""

    __slots__ = ("_dims",)

    def __init__(self, dims: Any) -> None:
        self._dims: shapes.Shape = as_shape(dims)

    @property
    def rank(self) -> int | None:
        return None if self._dims is None else len(self._dims)

    ndims = rank

    @property
    def dims(self) -> list[Dimension] | None:
        return None if self._dims is None else [Dimension(dim) for dim in self._dims]

    def _known_dims(self) -> shapes.Dims:
        if self._dims is None:
            raise ValueError("This is not defined on a TensorShape of unknown rank.")
        return self._dims

    def as_list(self) -> list[shapes.Dim]:
        return list(self._known_dims())

    def as_proto(self) -> Any:
        return deferred("formats.tensors:shape_proto")(self._dims)

    def num_elements(self) -> int | None:
        return shapes.size(self._dims)

    def is_fully_defined(self) -> bool:
        return shapes.is_known(self._dims)

    def is_compatible_with(self, other: Any) -> bool:
        return shapes.compatible(self._dims, as_shape(other))

    def is_subtype_of(self, other: Any) -> bool:
        return shapes.common(self._dims, as_shape(other)) == as_shape(other)

    def merge_with(self, other: Any) -> TensorShape:
        self.assert_is_compatible_with(other)
        return TensorShape(shapes.merge(self._dims, as_shape(other)))

    def most_specific_compatible_shape(self, other: Any) -> TensorShape:
        return TensorShape(shapes.common(self._dims, as_shape(other)))

    def concatenate(self, other: Any) -> TensorShape:
        tail = as_shape(other)
        return TensorShape(None if self._dims is None or tail is None else self._dims + tail)

    def with_rank(self, rank: int) -> TensorShape:
        return TensorShape(shapes.with_rank(self._dims, rank, "The tensor"))

    def with_rank_at_least(self, rank: int) -> TensorShape:
        return TensorShape(shapes.with_rank_at_least(self._dims, rank, "The tensor"))

    def with_rank_at_most(self, rank: int) -> TensorShape:
        if self._dims is not None and len(self._dims) > rank:
            raise ValueError(f"Shape {self} must have rank at most {rank}.")
        return self

    def assert_has_rank(self, rank: int) -> None:
        self.with_rank(rank)

    def assert_same_rank(self, other: Any) -> None:
        if (dims := as_shape(other)) is not None:
            self.with_rank(len(dims))

    def assert_is_compatible_with(self, other: Any) -> None:
        if not self.is_compatible_with(other):
            raise ValueError(f"Shapes {self} and {TensorShape(other)} are incompatible.")

    def assert_is_fully_defined(self) -> None:
        if not self.is_fully_defined():
            raise ValueError(f"Shape {self} is not fully defined.")

    def __getitem__(self, key: Any) -> Any:
        if not isinstance(key, slice):
            return _item(None if self._dims is None else self._dims[key])
        if self._dims is not None:
            return TensorShape(self._dims[key])
        if key.step is not None:
            raise ValueError("A shape of unknown rank cannot be sliced with a step.")
        start = key.start or 0
        bounded = key.stop is not None and start >= 0 and key.stop >= 0
        return TensorShape(shapes.unknown(key.stop - start if bounded else None))

    def __iter__(self) -> Iterator[Any]:
        return map(_item, self._known_dims())

    def __len__(self) -> int:
        return len(self._known_dims())

    def __bool__(self) -> bool:
        return self._dims is not None

    def __add__(self, other: Any) -> TensorShape:
        return self.concatenate(other)

    def __radd__(self, other: Any) -> TensorShape:
        return TensorShape(other).concatenate(self)

    def __eq__(self, other: object) -> bool:
        try:
            return self._dims == as_shape(other)
        except (TypeError, ValueError):
            return NotImplemented

    def __hash__(self) -> int:
        return hash(self._dims)

    def __reduce__(self) -> tuple[Any, ...]:
        return TensorShape, (self._dims,)

    def __repr__(self) -> str:
        return f"TensorShape({None if self._dims is None else list(self)})"

    def __str__(self) -> str:
        if self._dims is None:
            return "<unknown>"
        return "(" + ", ".join(map(str, self)) + (",)" if len(self._dims) == 1 else ")")


def dimension_value(dimension: Any) -> int | None:
    """An item of a shape as an int or None, under either TF1 or TF2 behaviour."""
    return dimension.value if isinstance(dimension, Dimension) else dimension


def dimension_at_index(shape: TensorShape, index: int) -> Dimension:
    """An item of a shape as a Dimension, under either TF1 or TF2 behaviour."""
    return Dimension(shape[index])
