"""SparseTensor, and the ways to and from dense tensors."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np

from headrace._src.core import dtypes, nest, shapes
from headrace._src.core.dtypes import DType
from headrace._src.core.namespaces import known_from
from headrace._src.core.tensor_shape import TensorShape, as_shape
from headrace._src.graph import defaults, dispatch
from headrace._src.graph.building import apply, convert, is_tensor, op_scope
from headrace._src.graph.evaluation import partly_known
from headrace._src.graph.graph import Graph
from headrace._src.graph.operand import OPERATORS
from headrace._src.graph.operation import Operation
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import (
    binary,
    casts,
    coordinates,
    filling,
    gathering,
    joining,
    logic,
    reductions,
    scattering,
    shaping,
    sources,
    unary,
)


class SparseTensorValue(NamedTuple):
    indices: Any
    values: Any
    dense_shape: Any


@known_from("framework.sparse_tensor")
class SparseTensor:
    """Stands for the tensor of `dense_shape` that is zero but for `values` at `indices`."""

    __array_ufunc__ = None  # So that `array * sparse` is left to this class.

    def __init__(self, indices: Any, values: Any, dense_shape: Any) -> None:
        with op_scope(None, "SparseTensor", indices, values, dense_shape):
            self._indices = convert(indices, dtypes.int64, "indices")
            self._values = convert(values, name="values")
            self._dense_shape = convert(dense_shape, dtypes.int64, "dense_shape")
        try:
            coordinates.entries_shape(*(part.spec for part in self._components()))
        except ValueError as error:
            raise ValueError(f"In a SparseTensor, {error}.") from None

    @classmethod
    def from_value(cls, sparse_tensor_value: Any) -> SparseTensor:
        value = sparse_tensor_value
        if not isinstance(value, (SparseTensor, SparseTensorValue)):
            raise TypeError(f"Expected a SparseTensor, but got {value!r:.100}.")
        return cls(value.indices, value.values, value.dense_shape)

    @property
    def indices(self) -> Tensor:
        return self._indices

    @property
    def values(self) -> Tensor:
        return self._values

    @property
    def dense_shape(self) -> Tensor:
        return self._dense_shape

    @property
    def dtype(self) -> DType:
        return self._values.dtype

    @property
    def op(self) -> Operation:
        return self._values.op

    @property
    def graph(self) -> Graph:
        return self._indices.graph

    @property
    def shape(self) -> TensorShape:
        return TensorShape(self._dims)

    @property
    def _dims(self) -> shapes.Shape:
        dims = self._dense_shape.spec.as_shape()
        return shapes.unknown((self._indices.spec.shape or [None])[-1]) if dims is None else dims

    def get_shape(self) -> TensorShape:
        return self.shape

    def set_shape(self, shape: Any) -> None:
        """Adds to what is known of the shape."""
        dims = shapes.merge(self._dims, as_shape(shape), "The shapes of the SparseTensor")
        if dims != self._dims and dims is not None:
            # As part of what is known of `dense_shape`, it passes through every op by itself.
            known = partly_known(dims, dtypes.int64)
            self._dense_shape.spec = self._dense_shape.spec._replace(shape=known.shape, value=known)
            self._indices.set_shape([None, len(dims)])

    def with_values(self, new_values: Any) -> SparseTensor:
        """A SparseTensor with other values at the same indices."""
        return SparseTensor(self._indices, new_values, self._dense_shape)

    _stored, _with_stored = values, with_values

    def consumers(self) -> list[Operation]:
        return list(dict.fromkeys(op for part in self._components() for op in part.consumers()))

    def eval(self, feed_dict: Any = None, session: Any = None) -> SparseTensorValue:
        """This tensor's value, from `session` or the default session."""
        return defaults.session_for(self._values, session).run(self, feed_dict)

    def _components(self) -> list[Tensor]:
        return [self._indices, self._values, self._dense_shape]

    def _rebuild(self, tensors: Sequence[Any]) -> SparseTensor:
        # The parts go unchecked, since `nest.map_structure` may put anything in their place.
        rebuilt = object.__new__(SparseTensor)
        rebuilt._indices, rebuilt._values, rebuilt._dense_shape = tensors
        return rebuilt

    def _static_key(self) -> Any:
        return SparseTensor

    def _fetched(self, arrays: Sequence[Any]) -> SparseTensorValue:
        return SparseTensorValue(*arrays)

    def _fed(self, value: Any) -> list[Any]:
        if not isinstance(value, (tuple, list)) or len(value) != 3:
            raise TypeError(f"expected (indices, values, dense_shape), but got {value!r:.100}")
        indices, values, dense_shape = value
        dims = tuple(np.ravel(dense_shape).tolist())
        shapes.merge(self._dims, dims, "its shape and the fed dense_shape")
        return [indices if len(indices) else np.zeros((0, len(dims))), values, dense_shape]

    def __mul__(self, dense: Any) -> SparseTensor:
        return with_dense(self, dense, OPERATORS["mul"], "mul")

    __rmul__ = __mul__

    def __truediv__(self, dense: Any) -> SparseTensor:
        return with_dense(self, dense, OPERATORS["truediv"], "truediv")

    def __array__(self, dtype: Any = None, copy: Any = None) -> NoReturn:
        raise TypeError("A SparseTensor is not a dense tensor. Use tf.sparse, or its to_dense.")

    def __repr__(self) -> str:
        parts = map(str, self._components())
        return "SparseTensor(indices={}, values={}, dense_shape={})".format(*parts)


def is_sparse(x: Any) -> bool:
    return isinstance(x, (SparseTensor, SparseTensorValue))


def checked(sp: Any, ordered: bool = False) -> SparseTensor:
    """`sp` with indices that are found to be in range, and if `ordered`, strictly ascending."""
    sp = sp if isinstance(sp, SparseTensor) else SparseTensor.from_value(sp)
    indices = apply(coordinates.CHECK_INDICES, *sp._components(), ordered=ordered)
    return sp._rebuild([indices, sp.values, sp.dense_shape])


def parts_of(*values: Any) -> list[Any]:
    """The tensors in `values`, for `op_scope` to find their graph."""
    return [x.values if isinstance(x, SparseTensor) else x for x in values]


def convert_to_tensor_or_sparse_tensor(value: Any, dtype: Any = None, name: Any = None) -> Any:
    """`value` as a SparseTensor if it is sparse, and otherwise as a tensor."""
    if not is_sparse(value):
        return convert(value, dtype, name)
    sp = value if isinstance(value, SparseTensor) else SparseTensor.from_value(value)
    if dtype is not None and dtypes.as_dtype(dtype) is not sp.dtype:
        raise RuntimeError(f"Expected {dtypes.as_dtype(dtype).name}, but got {sp.dtype.name}.")
    return sp


def placeholder(dtype: Any, shape: Any = None, name: str | None = None) -> SparseTensor:
    """A SparseTensor that must be fed, with a SparseTensorValue or a tuple like one."""

    def named(part: str) -> str | None:
        return None if name is None else f"{name}/{part}"

    dims = shape.spec.as_shape() if is_tensor(shape) else sources.fed_shape(shape)
    rank = None if dims is None else len(dims)
    if is_tensor(shape) or shapes.is_known(dims):
        default = casts.cast(shape, dtypes.int64) if is_tensor(shape) else np.array(dims, np.int64)
        dense_shape = sources.placeholder_with_default(default, [rank], named("shape"))
    else:
        dense_shape = sources.placeholder(dtypes.int64, [rank], named("shape"))
    values = sources.placeholder(dtype, [None], named("values"))
    indices = sources.placeholder(dtypes.int64, [None, rank], named("indices"))
    result = SparseTensor(indices, values, dense_shape)
    result.set_shape(dims)
    return result


def to_dense(
    sp_input: Any, default_value: Any = None, validate_indices: bool = True, name: str | None = None
) -> Tensor:
    """The dense tensor. `validate_indices` refuses indices that are repeated or out of order."""
    with op_scope(name, "SparseToDense", *parts_of(sp_input)) as scope:
        sp = checked(sp_input, ordered=bool(validate_indices))
        default = filling.zeros((), sp.dtype) if default_value is None else default_value
        base = filling.fill(sp.dense_shape, convert(default, sp.dtype, "default_value"))
        return scattering.tensor_scatter_nd_update(base, sp.indices, sp.values, scope)


def sparse_to_dense(
    sparse_indices: Any,
    output_shape: Any,
    sparse_values: Any,
    default_value: Any = 0,
    validate_indices: bool = True,
    name: str | None = None,
) -> Tensor:
    """`to_dense` from the parts. Indices may be a scalar or a vector, and the values a scalar."""
    with op_scope(name, "SparseToDense", sparse_indices, output_shape, sparse_values) as scope:
        dims = casts.cast(output_shape, dtypes.int64)
        indices = casts.cast(gathering.as_indices(sparse_indices), dtypes.int64)
        if indices.spec.rank != 2:
            indices = shaping.reshape(indices, [-1, shaping.size(dims)])
        values = convert(sparse_values, name="sparse_values")
        if values.spec.rank != 1:
            values = shaping.broadcast_to(values, shaping.shape(indices)[:1])
        return to_dense(SparseTensor(indices, values, dims), default_value, validate_indices, scope)


def _elements_at(dense: Tensor, indices: Tensor) -> Tensor:
    """`gather_nd`, with a leading axis that keeps the gradient of a vector dense."""
    return gathering.gather_nd(dense[None], joining.pad(indices, [[0, 0], [1, 0]]))


def from_dense(tensor: Any, name: str | None = None) -> SparseTensor:
    """The elements that are not zero, or not the empty string."""
    with op_scope(name, "dense_to_sparse", tensor):
        dense = convert(tensor, name="tensor")
        indices = logic.where(logic.not_equal(dense, filling.zeros((), dense.dtype)))
        return SparseTensor(indices, _elements_at(dense, indices), shaping.shape(dense, "int64"))


def with_dense(sp: SparseTensor, dense: Any, combine: Any, name: str) -> SparseTensor:
    """Combines each value with the element of `dense`, broadcast to the sparse shape, under it."""
    with op_scope(None, name, sp.values, dense):
        dense = convert(dense, None if is_tensor(dense) else sp.dtype, "y")
        if dense.spec.rank == 0:
            return sp.with_values(combine(sp.values, dense))
        sp, dims = checked(sp), shaping.shape(dense, dtypes.int64)
        first = shaping.size(sp.dense_shape) - shaping.size(dims)
        padded = joining.pad(dims, [[binary.maximum(first, 0), 0]], constant_values=1)
        expected = logic.where(logic.equal(padded, 1), padded, sp.dense_shape)
        message = "a dense tensor of shape {} does not broadcast to the sparse shape {}"
        fits = logic.equal(padded, expected) & (first >= 0)
        indices = coordinates.provided(sp.indices, fits, message, dims, sp.dense_shape)
        under = binary.minimum(indices, padded - 1)
        return sp.with_values(
            combine(sp.values, _elements_at(shaping.reshape(dense, padded), under))
        )


# Dense functions that also take a SparseTensor

_KEEP_ZEROS = (
    *(unary.abs, unary.negative, unary.sign, unary.square, unary.sqrt, unary.tanh, unary.erf),
    *(casts.cast, sources.identity, sources.stop_gradient),
)


@dispatch.overload(SparseTensor, "elementwise")
def _map(function: Callable[..., Tensor], *args: Any, **kwargs: Any) -> SparseTensor:
    if function not in _KEEP_ZEROS:
        raise TypeError("This function takes no SparseTensor. Use tf.sparse, or its to_dense.")
    return map_values(function, *args, **kwargs)


def map_values(op: Callable[..., Any], *args: Any, **kwargs: Any) -> SparseTensor:
    """Calls `op` with the values of the SparseTensors, which must have the same indices."""
    found: list[SparseTensor] = []

    def unwrap(x: Any) -> Any:
        if not isinstance(x, SparseTensor):
            return x
        found.append(x)
        return x.values

    args, kwargs = nest.map_structure(unwrap, (args, kwargs))
    if not found:
        raise ValueError("map_values needs a SparseTensor among its arguments.")
    first, indices = found[0], found[0].indices
    for other in found[1:]:
        indices = coordinates.provided_same(indices, first.dense_shape, other.dense_shape, "shapes")
        indices = coordinates.provided_same(indices, first.indices, other.indices, "the indices")
    return SparseTensor(indices, op(*args, **kwargs), first.dense_shape)


@dispatch.overload(SparseTensor, "shape")
def _shape(function: Any, input: SparseTensor, out_type: Any = None, name: Any = None) -> Tensor:
    return casts.cast(input.dense_shape, out_type or dtypes.int32, name)


@dispatch.overload(SparseTensor, "size")
def _size(function: Any, input: SparseTensor, out_type: Any = None, name: Any = None) -> Tensor:
    return casts.cast(reductions.reduce_prod(input.dense_shape), out_type or dtypes.int32, name)


@dispatch.overload(SparseTensor, "rank")
def _rank(function: Any, input: SparseTensor, name: Any = None) -> Tensor:
    return shaping.size(input.dense_shape, name=name)
