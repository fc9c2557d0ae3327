"""Iterators as TF2 has them, and optionals."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, Self

from headrace._src.core import activity, dtypes, nest, tracebacks
from headrace._src.data import resources, structure
from headrace._src.data.structure import ElementsSpec
from headrace._src.frontend.tracking import Trackable
from headrace._src.graph.building import apply, make_op, op_scope
from headrace._src.graph.defaults import executing_eagerly
from headrace._src.graph.eager_tensor import EagerTensor, ObjectTensor
from headrace._src.graph.tensor import Tensor
from headrace._src.graph.type_specs import SPEC_OF


class Opaque:
    """A composite of one tensor, which gives elements of one type."""

    _SPEC: type[ElementsSpec]
    _HOLDS_FUNCTIONS = True
    """If so, it may be in a cycle, with an object whose method is one of them."""

    def __init_subclass__(cls) -> None:
        SPEC_OF[cls] = lambda value: value._type_spec

    def __init__(self, tensor: Tensor, element_spec: Any) -> None:
        if self._HOLDS_FUNCTIONS and type(tensor) is EagerTensor and tensor.value.shape == ():
            tensor = ObjectTensor(tensor)
        self._tensor, self._element_spec = tensor, element_spec

    @classmethod
    def _of(cls, tensor: Tensor, element_spec: Any) -> Self:
        """An instance, whatever the class's constructor takes."""
        made = object.__new__(cls)
        Opaque.__init__(made, tensor, element_spec)
        return made

    @property
    def element_spec(self) -> Any:
        """The type of each element: TypeSpecs, in the element's own structure."""
        return self._element_spec

    @property
    def _type_spec(self) -> ElementsSpec:
        return self._SPEC(self._element_spec, self._tensor.spec.shape or ())

    def _components(self) -> list[Tensor]:
        return [self._tensor]

    def _rebuild(self, tensors: Sequence[Tensor]) -> Any:
        return self._SPEC.value_type._of(tensors[0], self._element_spec)

    def _static_key(self) -> Any:
        return self._SPEC(self._element_spec)._kind

    def _either(self, other: Opaque) -> Any:
        spec = structure.common([self._element_spec, other._element_spec])
        return self._SPEC.value_type._of(self._tensor, spec)

    def _type_attrs(self) -> dict[str, Any]:
        return resources.type_attrs(structure.components(self._element_spec))

    def _element_from(self, definition: Any, name: str | None) -> Any:
        op = make_op(definition, self._tensor, name=name, **self._type_attrs())
        with op_scope(None, "element", self._tensor):
            return structure.decode(self._element_spec, op.outputs)


class LegacyOutputs:
    """The element's type as TF1 describes it."""

    _element_spec: Any

    @property
    def output_types(self) -> Any:
        return structure.output_types(self._element_spec)

    @property
    def output_shapes(self) -> Any:
        return structure.output_shapes(self._element_spec)

    @property
    def output_classes(self) -> Any:
        return structure.output_classes(self._element_spec)


class OptionalSpec(ElementsSpec):
    """The type of an Optional."""

    def __init__(self, element_spec: Any) -> None:
        super().__init__(element_spec)

    @staticmethod
    def from_value(value: Optional) -> OptionalSpec:
        return OptionalSpec(value.element_spec)


class Optional(Opaque):
    """An element, or none."""

    _SPEC = OptionalSpec
    _HOLDS_FUNCTIONS = False
    _unpacked: Callable[[], Any] | None = None
    """A quick way to an eager iterator's element. Keras takes each batch from an Optional."""

    @property
    def _type_spec(self) -> ElementsSpec:
        return OptionalSpec(self._element_spec)

    def _either(self, other: Opaque) -> Any:
        """Keras starts a loop with `Optional.empty(None)`, which stands for one of any type."""
        if None in (self._element_spec, other._element_spec):
            return other if self._element_spec is None else self
        return super()._either(other)

    @staticmethod
    def from_value(value: Any) -> Optional:
        value = structure.normalized(value)
        spec = structure.spec_of(value)
        return Optional(apply(resources.SOME, structure.encode(spec, value)), spec)

    @staticmethod
    def empty(element_spec: Any) -> Optional:
        return Optional(apply(resources.NONE), element_spec)

    def has_value(self, name: str | None = None) -> Tensor:
        return apply(resources.HAS_VALUE, self._tensor, name=name)

    def get_value(self, name: str | None = None) -> Any:
        """The element. With none, InvalidArgumentError."""
        if self._unpacked is not None and executing_eagerly():
            return self._unpacked()
        return self._element_from(resources.GET_VALUE, name)


class IteratorSpec(ElementsSpec):
    """The type of an iterator."""

    def __init__(self, element_spec: Any) -> None:
        super().__init__(element_spec, (), dtypes.resource)

    @staticmethod
    def from_value(value: Iterator) -> IteratorSpec:
        return IteratorSpec(value.element_spec)


class IteratorBase(Opaque, Trackable, LegacyOutputs):
    """What the iterators of TF1 and TF2 share."""

    _SPEC = IteratorSpec

    @property
    def _type_spec(self) -> ElementsSpec:
        return IteratorSpec(self._element_spec)

    def get_next(self, name: str | None = None) -> Any:
        """The next element. After the last, OutOfRangeError."""
        return self._element_from(resources.GET_NEXT, name)

    def get_next_as_optional(self) -> Optional:
        """The next element, or after the last an empty Optional."""
        variant = apply(resources.GET_NEXT_AS_OPTIONAL, self._tensor, **self._type_attrs())
        return Optional(variant, self._element_spec)

    def _serialize_to_tensors(self) -> dict[str, Any]:
        return {"ITERATOR_STATE": apply(resources.SAVE, self._tensor)}

    def _restore_from_tensors(self, restored_tensors: dict[str, Any]) -> Any:
        return apply(resources.RESTORE, self._tensor, restored_tensors["ITERATOR_STATE"])


class Iterator(IteratorBase):
    """One pass over a dataset. A Checkpoint saves where it has got to."""

    _AS_NUMPY = False

    @classmethod
    def _over(cls, dataset: Opaque) -> Self:
        handle = apply(resources.ANONYMOUS, **dataset._type_attrs())
        apply(resources.MAKE, dataset._tensor, handle)
        return cls._of(handle, dataset.element_spec)

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        if type(self._tensor) is not ObjectTensor or not executing_eagerly():
            return self.get_next()
        if (element := self._next_arrays()) is None:
            raise StopIteration
        return self._pack(iter(element))

    def _next_arrays(self) -> Any:
        reader = self._tensor.item  # type: ignore[attr-defined]
        try:
            if not activity.listeners:
                return reader.next()
            with activity.call(activity.Kind.INPUT, resources.GET_NEXT.name):
                return reader.next()
        except Exception as error:
            tracebacks.hide_library_frames(error)
            raise

    @cached_property
    def _pack(self) -> Callable[[Any], Any]:
        return structure.packer(self._element_spec, self._AS_NUMPY)

    next = __next__

    def get_next_as_optional(self) -> Optional:
        if type(self._tensor) is not ObjectTensor or self._AS_NUMPY or not executing_eagerly():
            return super().get_next_as_optional()
        element = self._next_arrays()
        variant = EagerTensor(resources.boxed(resources.Maybe(element)), resources.VARIANT)
        optional, pack = Optional(variant, self._element_spec), self._pack
        if element is not None:
            optional._unpacked = lambda: pack(iter(element))
        return optional

    def _graph_iterator(self) -> Self:
        """What AutoGraph loops over."""
        return self

    def _no_element(self) -> Optional:
        return Optional.empty(self._element_spec)


class NumpyIterator(Iterator):
    """An iterator whose elements are NumPy values, which must not be written to."""

    _AS_NUMPY = True

    def __init__(self, dataset: Any) -> None:
        if not executing_eagerly():
            raise RuntimeError("as_numpy_iterator works only in eager mode.")
        if any(isinstance(x, ElementsSpec) for x in nest.flatten(dataset.element_spec)):
            raise TypeError(f"These elements have no NumPy form: {dataset.element_spec}.")
        super().__init__(Iterator._over(dataset)._tensor, dataset.element_spec)

    def save(self) -> Tensor:
        """Where it has got to, for `restore`."""
        return apply(resources.SAVE, self._tensor)

    def restore(self, state: Any) -> None:
        apply(resources.RESTORE, self._tensor, state)


OptionalSpec.value_type, IteratorSpec.value_type = Optional, Iterator
