"""TensorArray: a list tensor, and what is known of its size and of its items' shape."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from typing import Any

from headrace._src.core import dtypes, shapes
from headrace._src.core.dtypes import DType
from headrace._src.core.tensor_shape import TensorShape, as_shape
from headrace._src.frontend import control_flow
from headrace._src.graph.building import convert, op_scope
from headrace._src.graph.defaults import executing_eagerly
from headrace._src.graph.operation import Operation
from headrace._src.graph.registry import Spec
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import assertions, binary, casts, list_joining, lists, shaping, sources


class TensorArray:
    """An array of tensors, for a loop to read and fill. An item never written reads as zeros.

    Each write returns the array to use from then on. Reading never clears an item, whatever
    `clear_after_read` says: memory is freed when nothing can use it any more.
    """

    def __init__(
        self,
        dtype: Any,
        size: Any = None,
        dynamic_size: bool | None = None,
        clear_after_read: bool | None = None,
        tensor_array_name: str | None = None,
        handle: Any = None,
        flow: Tensor | None = None,
        infer_shape: bool = True,
        element_shape: Any = None,
        colocate_with_first_write_call: bool = True,
        name: str | None = None,
    ) -> None:
        if handle is not None:
            raise ValueError("A TensorArray has no handle. Pass only its flow.")
        if (flow is None) == (size is None):
            raise ValueError("A TensorArray needs either a size or a flow.")
        self._dtype = dtypes.as_dtype(dtype)
        self._dynamic_size = bool(dynamic_size)
        self._infer_shape = infer_shape
        self._shape = as_shape(element_shape)
        self._size: int | None = None
        self._origin = object()
        """Shared with the arrays that writes make from this one."""
        if flow is None:
            with op_scope(name, "TensorArray", size) as scope:
                size = convert(size)
                flow = lists.reserve(size, Spec(self._dtype, self._shape), scope)
            if size.spec.constant is not None and not dynamic_size:
                self._size = int(size.spec.constant)
        elif not isinstance(flow, Tensor) or flow.spec.element is None:
            raise TypeError(f"flow must be a TensorArray's flow, but is {flow!r}.")
        elif flow.spec.element.dtype is not self._dtype:
            raise TypeError(f"flow holds {flow.spec.element.dtype.name}, not {self._dtype.name}.")
        self._start(flow)

    def _start(self, flow: Tensor) -> None:
        """An array that can grow has a list with room to spare, and so counts its items itself."""
        self._count = lists.length(flow) if self._dynamic_size else None
        self._flow = lists.with_room(flow) if self._dynamic_size else flow

    @property
    def flow(self) -> Tensor:
        return lists.without_room(self._flow) if self._dynamic_size else self._flow

    @property
    def handle(self) -> None:
        return None

    @property
    def dtype(self) -> DType:
        return self._dtype

    @property
    def dynamic_size(self) -> bool:
        return self._dynamic_size

    @property
    def element_shape(self) -> TensorShape:
        return TensorShape(self._shape)

    def size(self, name: str | None = None) -> Tensor:
        """The number of items."""
        with op_scope(name, "TensorArraySize", self._flow):
            if self._count is not None:
                return self._count
            return lists.length(self._flow) if self._size is None else convert(self._size)

    def read(self, index: Any, name: str | None = None) -> Tensor:
        """The item at `index`."""
        with op_scope(name, "TensorArrayRead", self._flow):
            if self._count is not None:
                index = lists.checked_index(index, self._count)
            return lists.get_item(self._flow, index, Spec(self._dtype, self._shape))

    def write(self, index: Any, value: Any, name: str | None = None) -> TensorArray:
        """The array with `value` at `index`."""
        with op_scope(name, "TensorArrayWrite", self._flow):
            value = self._convert(value)
            shape = self._learn(value.spec.shape)
            flow = lists.set_item(self._flow, index, value, self._dynamic_size)
            array = self._changed(flow, shape, self._size)
            if self._count is not None:
                array._count = binary.maximum(self._count, casts.cast(index, dtypes.int32) + 1)
            return array

    def stack(self, name: str | None = None) -> Tensor:
        """The items along a new first axis."""
        with op_scope(name, "TensorArrayStack", self._flow):
            stacked = lists.stack(self._flow, self._shape, self._size)
            return stacked if self._count is None else stacked[: self._count]

    def unstack(self, value: Any, name: str | None = None) -> TensorArray:
        """The array whose items are the rows of `value`."""
        with op_scope(name, "TensorArrayUnstack", self._flow):
            value = self._convert(value)
            size, shape = _rows(value)
            return self._refilled(lists.from_tensor(value), self._learn(shape), size)

    def gather(self, indices: Any, name: str | None = None) -> Tensor:
        """The items at `indices`, along a new first axis."""
        with op_scope(name, "TensorArrayGather", self._flow):
            indices = _vector(indices)
            count = length_of(indices)
            _, found = control_flow.loop(
                lambda n, found: n < count,
                lambda n, found: (n + 1, found.write(n, self.read(indices[n]))),
                [0, TensorArray(self._dtype, count, element_shape=self._shape)],
                maximum_iterations=count,
            )
            return found.stack()

    def scatter(self, indices: Any, value: Any, name: str | None = None) -> TensorArray:
        """The array with row `n` of `value` at `indices[n]`."""
        with op_scope(name, "TensorArrayScatter", self._flow):
            indices, value = _vector(indices), self._convert(value)
            what = "The numbers of indices and of rows"
            count = length_of(indices)
            with assertions.requiring_equal(count, length_of(value), what):
                rows = TensorArray(self._dtype, 0).unstack(value)
            return control_flow.loop(
                lambda n, array: n < count,
                lambda n, array: (n + 1, array.write(indices[n], rows.read(n))),
                [0, self],
                maximum_iterations=count,
            )[1]

    def concat(self, name: str | None = None) -> Tensor:
        """The items joined along their first axis."""
        with op_scope(name, "TensorArrayConcat", self._flow):
            return list_joining.concat(self.flow, self._shape, self._size)

    def split(self, value: Any, lengths: Any, name: str | None = None) -> TensorArray:
        """The array whose items are consecutive pieces of `value`, with these numbers of rows."""
        with op_scope(name, "TensorArraySplit", self._flow):
            lengths = _vector(lengths)
            flow = list_joining.split(self._convert(value), lengths)
            return self._refilled(flow, self._learn(flow.spec.content.shape), _rows(lengths)[0])

    def identity(self) -> TensorArray:
        """The same array, after the control dependencies now in force."""
        return self._changed(sources.identity(self._flow), self._shape, self._size)

    def close(self, name: str | None = None) -> Operation | None:
        """An op that does nothing, since an array holds no resource."""
        return None if executing_eagerly() else sources.no_op(name)

    def mark_used(self) -> None:
        """Does nothing: no warning is given for an array that is never used."""

    def __repr__(self) -> str:
        return f"<tf.TensorArray dtype={self._dtype.name} element_shape={self.element_shape}>"

    def _convert(self, value: Any) -> Tensor:
        tensor = convert(value, hint=self._dtype)
        if tensor.dtype is not self._dtype:
            raise ValueError(f"The TensorArray holds {self._dtype.name}, not {tensor.dtype.name}.")
        return tensor

    def _learn(self, shape: shapes.Shape) -> shapes.Shape:
        """What is known of the items' shape once one of this shape is written."""
        what = "The shapes of the TensorArray's items and of the new one"
        merged = shapes.merge(self._shape, shape, what)
        return merged if self._infer_shape else self._shape

    def _changed(self, flow: Tensor, shape: shapes.Shape, size: int | None) -> TensorArray:
        """In eager mode the array itself changes, as it does in TensorFlow."""
        array = self if executing_eagerly() else copy.copy(self)
        array._flow, array._shape = flow, shape
        array._size = None if self._dynamic_size else size
        return array

    def _refilled(self, flow: Tensor, shape: shapes.Shape, size: int | None) -> TensorArray:
        array = self._changed(flow, shape, size)
        array._start(flow)
        return array

    # As a composite

    def _components(self) -> list[Tensor]:
        return [self._flow] if self._count is None else [self._flow, self._count]

    def _rebuild(self, tensors: Sequence[Tensor]) -> TensorArray:
        array = copy.copy(self)
        array._flow, array._count = tensors[0], tensors[1] if self._dynamic_size else None
        return array

    def _static_key(self) -> tuple[Any, ...]:
        known = self._dtype, self._shape, self._size, self._dynamic_size, self._infer_shape
        return TensorArray, *known

    def _either(self, other: TensorArray) -> TensorArray:
        """What a write reveals of one array's items also holds where it was not made."""
        array = copy.copy(self)
        related = self._origin is other._origin and shapes.compatible(self._shape, other._shape)
        array._shape = (shapes.merge if related else shapes.common)(self._shape, other._shape)
        array._size = self._size if self._size == other._size else None
        return array

    def _check_successor(self, other: TensorArray, label: str) -> None:
        if self._size not in (None, other._size) or not shapes.compatible(
            self._shape, other._shape
        ):
            raise ValueError(
                f"{label} holds {self._contents()} before the loop, "
                f"but {other._contents()} after an iteration"
            )

    def _contents(self) -> str:
        size = "?" if self._size is None else self._size
        return f"{size} items of shape {shapes.describe(self._shape)}"


def length_of(x: Tensor) -> Any:
    """The number of rows: an int if it is known, and otherwise a tensor."""
    known, _ = _rows(x)
    return shaping.shape(x)[0] if known is None else known


def _rows(x: Tensor) -> tuple[shapes.Dim, shapes.Shape]:
    shape = shapes.with_rank_at_least(x.spec.shape, 1, "A tensor that is taken apart into rows")
    return (None, None) if shape is None else (shape[0], shape[1:])


def _vector(indices: Any) -> Tensor:
    tensor = convert(indices, hint=dtypes.int32)
    shapes.with_rank(tensor.spec.shape, 1, "The indices or lengths")
    return tensor
