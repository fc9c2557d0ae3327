"""TensorSpec and its relatives: the types that a traced function's arguments are matched by."""

from __future__ import annotations

import copy
from collections.abc import Callable, Hashable, Sequence
from typing import Any, Self

from headrace._src.core import dtypes, shapes
from headrace._src.core.dtypes import DType
from headrace._src.core.tensor_shape import TensorShape, as_shape
from headrace._src.graph.building import convert, is_tensor
from headrace._src.graph.registry import Spec
from headrace._src.graph.tensor import Tensor


class TypeSpec:
    """A set of values: those of one class and dtype, whose shapes fit a partly known one."""

    def __init__(self, shape: Any, dtype: Any, *details: Hashable) -> None:
        self._shape = as_shape(shape)
        self._dtype = dtypes.as_dtype(dtype)
        self._kind: tuple[Any, ...] = (type(self), self._dtype, *details)
        """All but the shape."""

    @property
    def shape(self) -> TensorShape:
        return TensorShape(self._shape)

    @property
    def dtype(self) -> DType:
        return self._dtype

    def is_compatible_with(self, spec_or_value: Any) -> bool:
        """Whether some value could be of both types."""
        other = spec_or_value
        other = other if isinstance(other, TypeSpec) else type_spec_from_value(other)
        return self._kind == other._kind and shapes.compatible(self._shape, other._shape)

    def is_subtype_of(self, other: Any) -> bool:
        """Whether every value of this type is also one of `other`."""
        alike = isinstance(other, TypeSpec) and self._kind == other._kind
        return alike and shapes.common(self._shape, other._shape) == other._shape

    def most_specific_common_supertype(self, others: Sequence[Any]) -> Self | None:
        """The narrowest type that takes in this and all `others`, if there is one."""
        shape = self._shape
        for other in others:
            if not isinstance(other, TypeSpec) or self._kind != other._kind:
                return None
            shape = shapes.common(shape, other._shape)
        wider = copy.copy(self)
        wider._shape = shape
        return wider

    def most_specific_compatible_type(self, other: Any) -> Self:
        """`most_specific_common_supertype` of two types, which must have one."""
        if (wider := self.most_specific_common_supertype([other])) is None:
            raise ValueError(f"No type takes in both {self} and {other}.")
        return wider

    def _component_specs(self) -> list[Spec]:
        """What is known of each tensor that such a value is made of."""
        raise NotImplementedError

    def _assemble(self, tensors: Sequence[Tensor]) -> Any:
        """The value that is made of these tensors."""
        raise NotImplementedError

    def _convert(self, value: Any) -> Any:
        """`value` as one of this class, if it is a plainer way to write one."""
        return value

    def _identity(self) -> Hashable:
        return self._kind, self._shape

    def __eq__(self, other: object) -> bool:
        return isinstance(other, TypeSpec) and self._identity() == other._identity()

    def __hash__(self) -> int:
        return hash(self._identity())

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(map(repr, (self.shape, *self._kind[1:])))})"


class ContainerSpec(TypeSpec):
    """The type of something that holds values of other types, which must fit too."""

    def _inner(self) -> Sequence[TypeSpec]:
        raise NotImplementedError

    def _pairs(self, other: Any) -> Any:
        return zip(self._inner(), other._inner(), strict=True)

    def is_compatible_with(self, spec_or_value: Any) -> bool:
        other = spec_or_value
        other = other if isinstance(other, TypeSpec) else type_spec_from_value(other)
        alike = super().is_compatible_with(other)
        return alike and all(a.is_compatible_with(b) for a, b in self._pairs(other))

    def is_subtype_of(self, other: Any) -> bool:
        alike = super().is_subtype_of(other)
        return alike and all(a.is_subtype_of(b) for a, b in self._pairs(other))


class TensorSpec(TypeSpec):
    """The type of a dense tensor."""

    value_type = Tensor

    def __init__(self, shape: Any, dtype: Any = dtypes.float32, name: str | None = None) -> None:
        super().__init__(shape, dtype)
        self._name = name

    @classmethod
    def from_spec(cls, spec: Any, name: str | None = None) -> TensorSpec:
        return cls(spec.shape, spec.dtype, name or spec.name)

    @classmethod
    def from_tensor(cls, tensor: Tensor, name: str | None = None) -> TensorSpec:
        if not isinstance(tensor, Tensor):
            raise ValueError(f"Expected a tensor, but got a {type(tensor).__name__}.")
        op = getattr(tensor, "op", None)
        return cls(tensor.spec.shape, tensor.dtype, name or (op and op.name))

    @property
    def name(self) -> str | None:
        return self._name

    def is_compatible_with(self, spec_or_tensor: Any) -> bool:
        """Whether the dtypes are the same and the shapes could be."""
        other = spec_or_tensor
        return self._dtype == other.dtype and shapes.compatible(self._shape, as_shape(other.shape))

    def _component_specs(self) -> list[Spec]:
        return [Spec(self._dtype, self._shape)]

    def _assemble(self, tensors: Sequence[Tensor]) -> Tensor:
        return tensors[0]

    def _convert(self, value: Any) -> Tensor:
        return convert(value, None if is_tensor(value) else self._dtype)

    def _identity(self) -> Hashable:
        return self._kind, self._shape, self._name

    def __repr__(self) -> str:
        return f"TensorSpec(shape={self.shape}, dtype={self._dtype!r}, name={self._name!r})"


SPEC_OF: dict[type, Callable[[Any], TypeSpec]] = {}
"""By the class of a composite, what gives its type. The number of values is no part of that."""


def type_spec_from_value(value: Any) -> TypeSpec:
    """The narrowest type of a tensor, of a composite, or of what converts to a tensor."""
    if type(value) in SPEC_OF:
        return SPEC_OF[type(value)](value)
    try:
        spec = convert(value).spec
    except (TypeError, ValueError):
        raise TypeError(f"There is no TypeSpec for a {type(value).__name__}.") from None
    return TensorSpec(spec.shape, spec.dtype)
