"""Elements as programs see them, and as flat lists of components: one for each leaf.

Tuples and dicts are structure. A list is not: it becomes a tensor.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import Any, Self

import numpy as np

from headrace._src.core import dtypes, errors, nest, shapes
from headrace._src.core.tensor_shape import TensorShape, as_shape
from headrace._src.data import sparse_variants
from headrace._src.graph.building import apply, convert, is_tensor
from headrace._src.graph.eager_tensor import EagerTensor
from headrace._src.graph.registry import Spec
from headrace._src.graph.tensor import Tensor
from headrace._src.graph.type_specs import ContainerSpec, TensorSpec, TypeSpec, type_spec_from_value
from headrace._src.library.composite_specs import RaggedTensorSpec, SparseTensorSpec
from headrace._src.library.ragged.tensor import RaggedTensor, as_ragged_or_tensor
from headrace._src.library.ragged.values import RaggedTensorValue
from headrace._src.library.sparse.tensor import SparseTensor, SparseTensorValue
from headrace._src.ops.imported import ragged_variants


class NoneTensorSpec(TypeSpec):
    """The type of a None in an element. It has no component."""

    value_type = type(None)

    def __init__(self) -> None:
        super().__init__(None, dtypes.variant)

    def __repr__(self) -> str:
        return "NoneTensorSpec()"


class ElementsSpec(ContainerSpec):
    """The type of something that gives elements, and is one opaque tensor."""

    value_type: Any

    def __init__(self, element_spec: Any, shape: Any = (), dtype: Any = dtypes.variant) -> None:
        super().__init__(shape, dtype, _form(element_spec))
        self._element_spec = element_spec

    @property
    def element_spec(self) -> Any:
        """The types of the elements' parts."""
        return self._element_spec

    def _inner(self) -> Sequence[TypeSpec]:
        return nest.flatten(self._element_spec)

    def most_specific_common_supertype(self, others: Sequence[Any]) -> Self | None:
        wider = super().most_specific_common_supertype(others)
        if wider is not None:
            wider._element_spec = common([x._element_spec for x in (self, *others)])
        return wider

    def _component_specs(self) -> list[Spec]:
        return [Spec(self._dtype, self._shape)]

    def _assemble(self, tensors: Sequence[Tensor]) -> Any:
        return self.value_type._of(tensors[0], self._element_spec)

    def _identity(self) -> Hashable:
        return self._kind, self._shape, tuple(nest.flatten(self._element_spec))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._element_spec!r}, {self.shape!r})"


def _form(spec: Any) -> Hashable:
    """All that there is to an element's type but its shapes."""
    items = nest.children(spec)
    if items is None:
        return spec and spec._kind
    return isinstance(spec, tuple), tuple(nest.child_keys(spec)), tuple(map(_form, items))


def map_leaves(function: Callable[[Any], Any], element: Any) -> Any:
    """Like `nest.map_structure`, but lists are leaves."""
    is_value = isinstance(element, (list, range, SparseTensorValue, RaggedTensorValue))
    items = None if is_value else nest.children(element)
    if items is None:
        return function(element)
    return nest.with_children(element, [map_leaves(function, item) for item in items])


def with_tuples(outline: Any) -> Any:
    """A nest that describes an element, with tuples in place of its lists."""
    return map_leaves(lambda x: with_tuples(tuple(x)) if isinstance(x, list) else x, outline)


def normalized(element: Any) -> Any:
    """`element`, with tensors, composites or None for leaves."""
    return map_leaves(_normalized_leaf, element)


def _normalized_leaf(leaf: Any) -> Any:
    if isinstance(leaf, SparseTensorValue):
        return SparseTensor.from_value(leaf)
    if isinstance(leaf, RaggedTensorValue):
        return as_ragged_or_tensor(leaf)
    if isinstance(leaf, list) and leaf and hasattr(leaf[0], "cardinality"):
        return _stacked_datasets(leaf)
    return leaf if leaf is None or nest.is_composite(leaf) else convert(leaf)


def _stacked_datasets(datasets: list[Any]) -> Any:
    spec = common([type_spec_from_value(x) for x in datasets])
    return spec._assemble([convert([x._components()[0] for x in datasets])])


def spec_of(element: Any) -> Any:
    """The types of a normalized element."""
    return nest.map_structure(
        lambda leaf: NoneTensorSpec() if leaf is None else type_spec_from_value(leaf), element
    )


def leaves(element_spec: Any) -> list[Any]:
    """The type of each leaf that has a component."""
    return [spec for spec in nest.flatten(element_spec) if not isinstance(spec, NoneTensorSpec)]


def components(element_spec: Any) -> list[Spec]:
    return list(map(_component, leaves(element_spec)))


def _component(spec: Any) -> Spec:
    if isinstance(spec, (SparseTensorSpec, RaggedTensorSpec)):
        return Spec(dtypes.variant, None)
    if not isinstance(spec, (TensorSpec, ElementsSpec)):
        raise TypeError(f"An element's type must be made of TypeSpecs, but has {spec!r}.")
    return Spec(spec.dtype, spec._shape)


def encode(element_spec: Any, element: Any, by_rows: bool = False) -> list[Tensor]:
    """The components of an element. `by_rows`, they can be sliced along their first axis."""
    pairs = zip(nest.flatten(element_spec), nest.flatten(element), strict=True)
    return [_encode(spec, leaf, by_rows) for spec, leaf in pairs if leaf is not None]


def _encode(spec: Any, leaf: Any, by_rows: bool) -> Tensor:
    if isinstance(spec, SparseTensorSpec):
        packer = sparse_variants.PACK_SPARSE_ROWS if by_rows else sparse_variants.PACK_SPARSE
        return apply(packer, *leaf._components())
    if isinstance(spec, RaggedTensorSpec):
        values, *splits = [leaf] if is_tensor(leaf) else leaf._components()
        return apply(ragged_variants.ENCODE, splits, values, batched_input=by_rows)
    return leaf._components()[0] if isinstance(spec, ElementsSpec) else leaf


def decode(element_spec: Any, tensors: Sequence[Tensor]) -> Any:
    remaining = iter(tensors)
    return nest.map_structure(
        lambda x: None if isinstance(x, NoneTensorSpec) else _decode(x, next(remaining)),
        element_spec,
    )


def _decode(spec: Any, tensor: Tensor) -> Any:
    if isinstance(spec, SparseTensorSpec):
        parts = apply(sparse_variants.UNPACK_SPARSE, tensor, dtype=spec.dtype)
    elif isinstance(spec, RaggedTensorSpec):
        attrs: dict[str, Any] = {
            "input_ragged_rank": -1,
            "Tvalues": spec.dtype,
            "Tsplits": spec.row_splits_dtype,
        }
        made = apply(ragged_variants.DECODE, tensor, output_ragged_rank=spec.ragged_rank, **attrs)
        parts = [made[-1], *made[:-1]] if spec.ragged_rank else [made]
    else:
        return spec._assemble([tensor])
    for part, known in zip(parts, spec._component_specs(), strict=True):
        part.set_shape(known.shape)
    return spec._assemble(parts)


def packer(spec: Any, as_numpy: bool = False) -> Callable[[Any], Any]:
    """What makes an eager element from an iterator of arrays, without walking `spec` each time."""
    items = nest.children(spec)
    if items is None:
        return _leaf_packer(spec, as_numpy)
    parts = [packer(item, as_numpy) for item in items]
    if type(spec) is tuple:
        return lambda arrays: tuple([part(arrays) for part in parts])
    if type(spec) is dict:
        named = list(zip(nest.child_keys(spec), parts, strict=True))
        return lambda arrays: spec | {key: part(arrays) for key, part in named}
    return lambda arrays: nest.with_children(spec, [part(arrays) for part in parts])


def _leaf_packer(spec: Any, as_numpy: bool) -> Callable[[Any], Any]:
    if isinstance(spec, NoneTensorSpec):
        return lambda arrays: None
    component = _component(spec)
    if isinstance(spec, TensorSpec):
        if as_numpy:
            return lambda arrays: _read_only(next(arrays))
        return lambda arrays: EagerTensor(next(arrays), component)
    finish = _numpy_composite if as_numpy else lambda value: value
    return lambda arrays: finish(_decode_now(spec, EagerTensor(next(arrays), component)))


def _decode_now(spec: Any, tensor: Tensor) -> Any:
    """A variant hides its shapes, so one that was read from a file shows only here if it fits."""
    try:
        return _decode(spec, tensor)
    except ValueError as error:
        problem = f"An element does not fit its type, {spec}: {error}."
        raise errors.InvalidArgumentError(None, None, problem) from None


def _read_only(array: np.ndarray) -> Any:
    if not array.ndim:
        return array[()]
    view = array.view()
    view.flags.writeable = False
    return view


def _numpy_composite(value: Any) -> Any:
    if isinstance(value, SparseTensor):
        return value._fetched([part.numpy() for part in value._components()])
    return value.numpy()


def reshaped(element_spec: Any, change: Callable[[Any], Any], ragged_change: int = 0) -> Any:
    """The same types, with `change` applied to each shape of known rank."""

    def leaf(spec: Any) -> Any:
        shape = None if spec._shape is None else change(spec._shape)
        if isinstance(spec, RaggedTensorSpec):
            rank = max(0, spec.ragged_rank + ragged_change)
            return RaggedTensorSpec(shape, spec.dtype, rank, spec.row_splits_dtype)
        if isinstance(spec, ElementsSpec):
            return type(spec)(spec.element_spec, shape)
        return spec if isinstance(spec, NoneTensorSpec) else type(spec)(shape, spec.dtype)

    return nest.map_structure(leaf, element_spec)


def batched(element_spec: Any, size: int | None) -> Any:
    return reshaped(element_spec, lambda shape: (size, *shape), 1)


def ragged_spec(spec: Any, row_splits_dtype: Any) -> Any:
    """The type that a leaf needs in order to be batched, if its shape is not fully known."""
    dims = spec._shape
    if not isinstance(spec, TensorSpec) or dims is None or shapes.is_known(dims):
        return spec
    rank = max(axis for axis, dim in enumerate(dims) if dim is None)
    return RaggedTensorSpec(dims, spec.dtype, rank, row_splits_dtype)


def as_ragged(spec: Any, leaf: Any) -> Any:
    if not (isinstance(spec, RaggedTensorSpec) and spec.ragged_rank and is_tensor(leaf)):
        return leaf
    rank, dtype = spec.ragged_rank, spec.row_splits_dtype
    return RaggedTensor.from_tensor(leaf, ragged_rank=rank, row_splits_dtype=dtype)


def unbatched(element_spec: Any) -> Any:
    if any(spec._shape == () for spec in leaves(element_spec)):
        raise ValueError("A scalar cannot be sliced: each component needs at least one axis.")
    return reshaped(element_spec, lambda shape: shape[1:], -1)


def common(element_specs: Sequence[Any]) -> Any:
    """The narrowest type that takes in all of several."""
    first, *others = element_specs
    for other in others:
        if _form(other) != _form(first):
            raise TypeError(f"The elements' types are incompatible: {first} and {other}.")
    return nest.map_structure(
        lambda spec, *rest: spec.most_specific_common_supertype(rest),
        *element_specs,
        check_types=False,
    )


# TF1 describes an element by three nests: of dtypes, of shapes and of classes.


def output_types(element_spec: Any) -> Any:
    return nest.map_structure(lambda x: x if isinstance(x, ElementsSpec) else x.dtype, element_spec)


def output_shapes(element_spec: Any) -> Any:
    return nest.map_structure(lambda x: x if isinstance(x, ElementsSpec) else x.shape, element_spec)


def output_classes(element_spec: Any) -> Any:
    return nest.map_structure(
        lambda x: x if isinstance(x, (ElementsSpec, RaggedTensorSpec)) else x.value_type,
        element_spec,
    )


def from_legacy(types: Any, dims: Any = None, classes: Any = None) -> Any:
    types = with_tuples(types)
    count = len(nest.flatten(types))
    rows = zip(
        nest.flatten(types),
        [None] * count if dims is None else flatten_up_to(types, dims),
        [Tensor] * count if classes is None else flatten_up_to(types, classes),
        strict=True,
    )
    return nest.pack_from(types, (_legacy_leaf(*row) for row in rows))


def _legacy_leaf(dtype: Any, shape: Any, kind: Any) -> Any:
    if isinstance(kind, TypeSpec):
        return kind
    return (SparseTensorSpec if kind is SparseTensor else TensorSpec)(as_shape(shape), dtype)


def flatten_up_to(outline: Any, value: Any) -> list[Any]:
    """What `value` has in the place of each leaf of `outline`. A list may stand for a tuple."""
    expected = nest.children(outline)
    if expected is None:
        return [value]
    items = None if isinstance(value, TensorShape) else nest.children(value)
    fits = items is not None and len(items) == len(expected)
    if fits and (isinstance(outline, dict) or isinstance(value, dict)):
        fits = list(nest.child_keys(outline)) == list(nest.child_keys(value))
    if items is None or not fits:
        raise TypeError(f"Expected the structure {outline}, but got {value!r:.200}.")
    return [x for pair in zip(expected, items, strict=True) for x in flatten_up_to(*pair)]


def check_fit(expected: Sequence[Spec], found: Sequence[Spec]) -> None:
    """Raises ValueError unless elements with the components `found` could be as `expected`."""

    def described(specs: Sequence[Spec]) -> str:
        return ", ".join(f"{x.dtype.name} {shapes.describe(x.shape)}" for x in specs)

    if len(expected) != len(found) or not all(
        a.dtype is b.dtype and shapes.compatible(a.shape, b.shape)
        for a, b in zip(expected, found, strict=True)
    ):
        raise ValueError(f"expected elements of ({described(expected)}), not ({described(found)})")
