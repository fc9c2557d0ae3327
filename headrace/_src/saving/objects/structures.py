"""Nests of Python values and of types, as StructuredValues."""

from __future__ import annotations

import collections
import functools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from headrace._src.core import dtypes, nest
from headrace._src.core.dtypes import DType
from headrace._src.core.tensor_shape import TensorShape
from headrace._src.data.datasets import DatasetSpec
from headrace._src.data.iterators import IteratorSpec, OptionalSpec
from headrace._src.formats import tensors
from headrace._src.formats.meta_graph import StructuredValue, TypeSpecProto
from headrace._src.frontend.variables import Variable
from headrace._src.graph.eager_tensor import EagerTensor, eager_tensor
from headrace._src.graph.indexed_slices import IndexedSlices
from headrace._src.graph.registry import Spec
from headrace._src.graph.tensor import Tensor
from headrace._src.graph.type_specs import TensorSpec, TypeSpec, type_spec_from_value
from headrace._src.library.composite_specs import RaggedTensorSpec, SparseTensorSpec


class UnsavableError(ValueError):
    """A Python value that a file cannot hold."""


class VariableSpec(TypeSpec):
    """The type of an argument that is a variable."""

    def __init__(self, shape: Any, dtype: Any, trainable: bool = True, alias_id: Any = 0) -> None:
        super().__init__(shape, dtype)
        self.trainable, self.alias_id = trainable, alias_id
        self._kind = (TensorSpec, self._dtype)  # That is the type that a variable is found to have.

    def _component_specs(self) -> list[Spec]:
        return [Spec(dtypes.resource, (), held=Spec(self._dtype, self._shape))]

    def _convert(self, value: Any) -> Variable:
        if not isinstance(value, Variable):
            raise TypeError("it is not a variable")
        return value


class IndexedSlicesSpec(TypeSpec):
    """The type of a result that is an IndexedSlices."""

    def __init__(
        self, shape: Any, dtype: Any, indices_dtype: DType, shape_dtype: Any, indices_shape: Any
    ) -> None:
        super().__init__(shape, dtype, indices_dtype, shape_dtype)
        self.state = self.shape, self.dtype, indices_dtype, shape_dtype, indices_shape

    def _component_specs(self) -> list[Spec]:
        return [Spec(dtype, None) for dtype in self._kind[1:] if dtype is not None]

    def _assemble(self, tensors: Sequence[Tensor]) -> IndexedSlices:
        return IndexedSlices(*tensors)


class UnknownSpec(TypeSpec):
    """A type that we lack. A function that has one loads, but cannot be called."""

    def __init__(self, name: str) -> None:
        super().__init__(None, dtypes.variant, name)
        self._name = name

    def _component_specs(self) -> list[Spec]:
        raise NotImplementedError(f"A saved function cannot take or give a {self._name} here.")

    def __repr__(self) -> str:
        return f"{self._name}(not supported)"


_SPEC_CLASSES: dict[int, type[TypeSpec]] = {
    TypeSpecProto.SPARSE_TENSOR_SPEC: SparseTensorSpec,
    TypeSpecProto.RAGGED_TENSOR_SPEC: RaggedTensorSpec,
    TypeSpecProto.INDEXED_SLICES_SPEC: IndexedSlicesSpec,
    TypeSpecProto.VARIABLE_SPEC: VariableSpec,
    TypeSpecProto.DATA_DATASET_SPEC: DatasetSpec,
    TypeSpecProto.DATA_ITERATOR_SPEC: IteratorSpec,
    TypeSpecProto.OPTIONAL_SPEC: OptionalSpec,
}
_SCALARS = {bool: "bool_value", int: "int64_value", float: "float64_value", str: "string_value"}


def spec_of(value: Any, name: str | None = None) -> Any:
    """The type of one of a function's results."""
    if value is None or isinstance(value, TypeSpec):
        return value
    if isinstance(value, IndexedSlices):
        shape_dtype = None if value.dense_shape is None else value.dense_shape.dtype
        return IndexedSlicesSpec(
            None, value.dtype, value.indices.dtype, shape_dtype, TensorShape([None])
        )
    spec = type_spec_from_value(value)
    return TensorSpec.from_spec(spec, name) if isinstance(spec, TensorSpec) else spec


def specs_in(structure: Any) -> list[TypeSpec]:
    return [leaf for leaf in nest.flatten(structure) if isinstance(leaf, TypeSpec)]


def check_known(structure: Any) -> None:
    for spec in specs_in(structure):
        if isinstance(spec, UnknownSpec):
            raise UnsavableError(f"it has the type {spec}")


def component_specs(structure: Any) -> list[Spec]:
    return [part for spec in specs_in(structure) for part in spec._component_specs()]


def assembled(structure: Any, components: Iterable[Any]) -> Any:
    """`structure`, with a value made of some of `components` in place of each type."""
    remaining = iter(components)

    def value(leaf: Any) -> Any:
        if not isinstance(leaf, TypeSpec):
            return leaf
        return leaf._assemble([next(remaining) for _ in leaf._component_specs()])

    return nest.pack_from(structure, map(value, nest.flatten(structure)))


# Reading


def decode(proto: Any) -> Any:
    """Raises ValueError or TypeError for one that is malformed. Protobuf limits its depth."""
    field = proto.WhichOneof("kind")
    value: Any = getattr(proto, field) if field else None
    match field:
        case None | "none_value":
            return None
        case "list_value" | "tuple_value":
            return (list if field == "list_value" else tuple)(map(decode, value.values))
        case "dict_value":
            return {key: decode(value.fields[key]) for key in sorted(value.fields)}
        case "named_tuple_value":
            kind = _named_tuple(value.name, tuple(pair.key for pair in value.values))
            return kind._make(decode(pair.value) for pair in value.values)
        case "tensor_shape_value":
            return TensorShape(tensors.to_shape(value))
        case "tensor_value":
            return eager_tensor(tensors.to_array(value))
        case "numpy_value":
            return tensors.to_array(value)
        case "tensor_dtype_value":
            return tensors.to_dtype(value)
        case "tensor_spec_value" | "bounded_tensor_spec_value" | "type_spec_value":
            return _decode_spec(value)
    return value


@functools.lru_cache(1024)
def _named_tuple(name: str, fields: tuple[str, ...]) -> Any:
    return collections.namedtuple(name, fields, rename=True)  # It takes only plain identifiers.


def _decode_spec(proto: Any) -> TypeSpec:
    try:
        if not isinstance(proto, TypeSpecProto):
            dtype = tensors.to_dtype(proto.dtype)
            return TensorSpec(tensors.to_shape(proto.shape), dtype, proto.name or None)
        if proto.type_spec_class not in _SPEC_CLASSES:
            return UnknownSpec(proto.type_spec_class_name or "composite tensor")
        spec = _SPEC_CLASSES[proto.type_spec_class](*decode(proto.type_state))
    except (tensors.UnsupportedDTypeError, NotImplementedError):
        return UnknownSpec("tensor of such a dtype")
    if getattr(spec, "ragged_rank", 0) > tensors.MAX_RANK:
        raise ValueError(f"a ragged rank is above {tensors.MAX_RANK}")
    return spec


# Writing


def encode(value: Any) -> Any:
    kind = type(value)
    if value is None:
        return StructuredValue(none_value={})
    if kind in _SCALARS and (kind is not int or -(1 << 63) <= value < 1 << 63):
        return StructuredValue(**{_SCALARS[kind]: value})
    if isinstance(value, TensorShape):
        return StructuredValue(tensor_shape_value=_shape_proto(value))
    if isinstance(value, DType):
        return StructuredValue(tensor_dtype_value=value.as_datatype_enum)
    if isinstance(value, TypeSpec):
        return _encode_spec(value)
    if isinstance(value, EagerTensor) and value.dtype.is_numpy_compatible:
        return StructuredValue(tensor_value=tensors.to_proto(value.value))
    if isinstance(value, (np.ndarray, np.generic)):
        return StructuredValue(numpy_value=tensors.to_proto(np.asarray(value)))
    return _encode_container(value)


def _encode_container(value: Any) -> Any:
    if isinstance(value, Mapping) and all(isinstance(key, str) for key in value):
        return StructuredValue(dict_value={"fields": {k: encode(x) for k, x in value.items()}})
    if not isinstance(value, (list, tuple)):
        raise UnsavableError(f"a SavedModel cannot hold the {type(value).__name__} {value!r:.60}")
    items = list(map(encode, value))
    if hasattr(value, "_fields"):
        pairs = [{"key": key, "value": x} for key, x in zip(value._fields, items, strict=True)]
        return StructuredValue(named_tuple_value={"name": type(value).__name__, "values": pairs})
    field = "list_value" if isinstance(value, list) else "tuple_value"
    return StructuredValue(**{field: {"values": items}})


def _shape_proto(shape: TensorShape) -> Any:
    return tensors.shape_proto(None if shape.rank is None else shape.as_list())


def _encode_spec(spec: TypeSpec) -> Any:
    if isinstance(spec, TensorSpec):
        fields = {"shape": _shape_proto(spec.shape), "dtype": spec.dtype.as_datatype_enum}
        return StructuredValue(tensor_spec_value={"name": spec.name, **fields})
    numbers = {kind: number for number, kind in _SPEC_CLASSES.items()}
    if type(spec) not in numbers:
        raise UnsavableError(f"a SavedModel cannot hold {spec}")
    proto = TypeSpecProto(
        type_spec_class=numbers[type(spec)],
        type_state=encode(_state(spec)),
        type_spec_class_name=type(spec).__name__,
        num_flat_components=len(spec._component_specs()),
    )
    return StructuredValue(type_spec_value=proto)


def _state(spec: TypeSpec) -> tuple[Any, ...]:
    """The arguments of its class."""
    if isinstance(spec, IndexedSlicesSpec):
        return spec.state
    if isinstance(spec, VariableSpec):
        return spec.shape, spec.dtype, spec.trainable, spec.alias_id
    if isinstance(spec, DatasetSpec):
        return spec.element_spec, spec.shape
    if isinstance(spec, (IteratorSpec, OptionalSpec)):
        return (spec.element_spec,)
    return spec.shape, *spec._kind[1:]
