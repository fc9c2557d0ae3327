"""Reading lists and optionals. Their items' shape is static here, and a tensor in a file."""

from __future__ import annotations

import functools
from typing import Any

from headrace._src.core import dtypes, shapes
from headrace._src.core.dtypes import DType
from headrace._src.graph.building import apply, convert
from headrace._src.graph.registry import Spec
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import (
    binary,
    casts,
    filling,
    gathering,
    joining,
    list_joining,
    lists,
    sources,
)
from headrace._src.ops.imported import list_editing
from headrace._src.saving.translation import reads


def element_of(dtype: DType, shape: shapes.Shape) -> Spec:
    """A file does not say what a list inside a list holds until an op takes it out."""
    if dtype is dtypes.variant:
        return lists.list_of(Spec(dtypes.float32, None))
    return Spec(dtype, shape)


def typed(items: Tensor, dtype: DType) -> Tensor:
    if items.spec.element is None:
        raise TypeError("input_handle must be a tensor list")
    if items.spec.element.dtype is dtype:
        return items
    items = sources.identity(items)
    items.spec = lists.list_of(element_of(dtype, None))
    return items


def _static(element_shape: Tensor) -> shapes.Shape:
    dims = element_shape.spec.items() if element_shape.spec.rank == 1 else None
    return None if dims is None else tuple(None if dim is None or dim < 0 else dim for dim in dims)


def _is_dynamic(element_shape: Tensor) -> bool:
    return element_shape.spec.constant is None and element_shape.spec.rank == 1


def item_shape(items: Tensor, given: shapes.Shape) -> shapes.Shape:
    assert items.spec.element is not None
    return shapes.merge(items.spec.element.shape, given, "the shapes of the list's items")


def get_item(items: Tensor, index: Any, dtype: DType, shape: shapes.Shape) -> Tensor:
    items, index = list_editing.holder(items, index)
    items = typed(items, dtype)
    assert items.spec.element is not None
    shape = () if dtype is dtypes.variant else item_shape(items, shape)
    return lists.get_item(items, index, items.spec.element._replace(shape=shape))


def shape_tensor(shape: shapes.Shape, dtype: DType = dtypes.int32) -> Tensor:
    return convert(-1 if shape is None else [-1 if dim is None else dim for dim in shape], dtype)


@reads("TensorListReserve")
def _reserve(element_shape: Tensor, count: Any, *, element_dtype: DType) -> Tensor:
    return lists.reserve(count, element_of(element_dtype, _static(element_shape)))


@reads("EmptyTensorList")
def _empty(element_shape: Tensor, limit: Tensor, *, element_dtype: DType) -> Tensor:
    return _reserve(element_shape, 0, element_dtype=element_dtype)


@reads("TensorListFromTensor")
def _from_tensor(x: Tensor, element_shape: Tensor) -> Tensor:
    return lists.from_tensor(x)


@reads("TensorListLength")
def _length(items: Tensor) -> Tensor:
    return list_editing.length(items)


@reads("TensorListElementShape")
def _element_shape(items: Tensor, *, shape_type: DType) -> Tensor:
    return shape_tensor(items.spec.element and items.spec.element.shape, shape_type)


@reads("TensorListGetItem")
def _get_item(items: Tensor, index: Tensor, shape: Tensor, *, element_dtype: DType) -> Tensor:
    if not _is_dynamic(shape) or element_dtype in (dtypes.variant, dtypes.string):
        return get_item(items, index, element_dtype, _static(shape))
    items, index = list_editing.holder(items, index)
    blank = filling.zeros(binary.maximum(shape, 0), element_dtype)
    index = lists.checked_index(index, lists.length(items))
    return apply(lists.ITEM_OR_ZEROS, typed(items, element_dtype), index, blank)


@reads("TensorListSetItem")
def _set_item(
    items: Tensor, index: Tensor, item: Tensor, *, resize_if_index_out_of_bounds: bool
) -> Tensor:
    definition = list_editing.SET_ITEM_ON_HOST if resize_if_index_out_of_bounds else lists.SET_ITEM
    result = apply(definition, typed(items, item.dtype), index, item)
    if item.spec.element is not None:
        result.spec = lists.list_of(item.spec)
    return result


@reads("TensorListPushBack")
def _push(items: Tensor, item: Tensor) -> Tensor:
    return apply(list_editing.PUSH, typed(items, item.dtype), item)


@reads("TensorListPopBack")
def _pop(items: Tensor, shape: Tensor, *, element_dtype: DType) -> list[Tensor]:
    last = list_editing.length(items) - 1
    item = _get_item(items, last, shape, element_dtype=element_dtype)
    return [apply(list_editing.POP, items, last), item]


@reads("TensorListStack")
def _stack(items: Tensor, shape: Tensor, *, element_dtype: DType, num_elements: int) -> Tensor:
    items = typed(items, element_dtype)
    if not _is_dynamic(shape):
        count = None if num_elements < 0 else num_elements
        return lists.stack(items, item_shape(items, _static(shape)), count)
    dims = joining.concat([[num_elements], shape], 0)
    return apply(lists.STACK, items, dims, rank_known=True, dtype=element_dtype)


@reads("TensorListGather")
def _gather(items: Tensor, indices: Tensor, shape: Tensor, *, element_dtype: DType) -> Tensor:
    return gathering.gather(
        _stack(items, shape, element_dtype=element_dtype, num_elements=-1), indices
    )


@reads("TensorListScatterIntoExistingList")
def _scatter_into(items: Tensor, rows: Tensor, indices: Tensor) -> Tensor:
    return apply(list_editing.SCATTER_GROWING, typed(items, rows.dtype), rows, indices)


@reads("TensorListScatter", "TensorListScatterV2")
def _scatter(rows: Tensor, indices: Tensor, shape: Tensor, *count: Tensor) -> Tensor:
    size = binary.maximum(count[0], 0) if count else 0
    return _scatter_into(_reserve(shape, size, element_dtype=rows.dtype), rows, indices)


@reads("TensorListSplit")
def _split(x: Tensor, element_shape: Tensor, lengths: Tensor) -> Tensor:
    return list_joining.split(x, lengths)


def concat(items: Tensor, dtype: DType, shape: shapes.Shape) -> list[Tensor]:
    items = typed(items, dtype)
    shape = item_shape(items, shape)
    lengths = apply(list_joining.ITEM_LENGTHS, items, element=Spec(dtype, shape))
    return [list_joining.concat(items, shape), lengths]


@reads("TensorListConcat")
def _concat(items: Tensor, *, element_dtype: DType, element_shape: shapes.Shape) -> list[Tensor]:
    return concat(items, element_dtype, element_shape and (None, *element_shape[1:]))


@reads("TensorListConcatV2")
def _concat_v2(items: Tensor, shape: Tensor, lengths: Tensor, *, element_dtype: DType) -> Any:
    """`lengths` are those of the items that were never set."""
    if lengths.spec.shape != (0,):
        rows = joining.concat(
            [[apply("Sum", lengths, [0])], casts.cast(shape[1:], lengths.dtype)], 0
        )
        items = lists.add(list_joining.split(filling.zeros(rows, element_dtype), lengths), items)
    return _concat(items, element_dtype=element_dtype, element_shape=_static(shape))


@reads("AddN", first=True)
def _add_lists(terms: list[Tensor]) -> Any:
    """In TF1 a list's gradient may also be a float zero."""
    summed = [term for term in terms if term.spec.element is not None]
    return functools.reduce(lists.add, summed) if summed else NotImplemented


@reads("Add", "AddV2", first=True)
def _add_two_lists(x: Tensor, y: Tensor) -> Any:
    return _add_lists([x, y])


@reads("ZerosLike", first=True)
def _zeros_like_list(x: Tensor) -> Any:
    return NotImplemented if x.spec.element is None else lists.zeros_like(x)


@reads("OptionalFromValue")
def _optional(components: list[Tensor]) -> Tensor:
    """A list of the components. Several may differ in dtype, so their list stays on the host."""
    if len(components) == 1:
        return lists.set_item(lists.reserve(1, components[0].spec), 0, components[0])
    return functools.reduce(_push, components, lists.reserve(0, Spec(dtypes.string, None)))


@reads("OptionalHasValue")
def _has_value(optional: Tensor) -> Any:
    """An iterator's optional is not a list, and has ops of its own."""
    return NotImplemented if optional.spec.element is None else lists.length(optional) > 0


@reads("OptionalNone")
def _no_optional() -> Tensor:
    return lists.reserve(0, Spec(dtypes.float32, None))


@reads("OptionalGetValue")
def _optional_value(optional: Tensor, *, output_types: Any, output_shapes: Any) -> Any:
    if optional.spec.element is None:
        return NotImplemented
    pairs = zip(output_types, output_shapes, strict=True)
    return [get_item(optional, n, dtype, shape) for n, (dtype, shape) in enumerate(pairs)]
