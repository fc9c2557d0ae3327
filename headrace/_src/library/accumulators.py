"""Accumulators: sums that leave out stale gradients, and are taken when enough have come."""

from __future__ import annotations

from typing import Any, ClassVar, NamedTuple

import numpy as np

from headrace._src.core import dtypes, text
from headrace._src.core.tensor_shape import TensorShape, as_shape
from headrace._src.graph.building import apply, convert, op_scope
from headrace._src.graph.indexed_slices import IndexedSlices
from headrace._src.graph.registry import OpDef
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import casts
from headrace._src.ops.replicas import accumulators
from headrace._src.ops.resources import new_resource


class TakenRows(NamedTuple):
    indices: Tensor
    values: Tensor
    shape: Tensor


def as_int64(value: Any) -> Tensor:
    return casts.cast(convert(value, hint=dtypes.int64), dtypes.int64)


def _new_handle(
    definition: OpDef, dtype: Any, shape: Any, shared_name: Any, name: str, reduction_type: str
) -> Tensor:
    return new_resource(
        definition,
        name,
        dtype=dtypes.as_dtype(dtype),
        shape=as_shape(shape),
        shared_name=text.as_text(shared_name or ""),
        reduction_type=reduction_type,
    )


class ConditionalAccumulatorBase:
    """It has a step, which each take moves on by one. Gradients of earlier steps are dropped."""

    _count: ClassVar[OpDef] = accumulators.SPARSE_COUNT
    _set_step: ClassVar[OpDef] = accumulators.SPARSE_SET_STEP

    def __init__(self, dtype: Any, shape: Any, accumulator_ref: Any) -> None:
        self.dtype, self._shape = dtypes.as_dtype(dtype), TensorShape(shape)
        self.accumulator_ref = accumulator_ref

    @property
    def name(self) -> str:
        op = getattr(self.accumulator_ref, "op", None)
        return (op.name if op else self.accumulator_ref.value.name).rpartition("/")[2]

    def num_accumulated(self, name: str | None = None) -> Tensor:
        """The number of gradients since the last take."""
        return apply(self._count, self.accumulator_ref, name=name or f"{self.name}_NumAccumulated")

    def set_global_step(self, new_global_step: Any, name: str | None = None) -> Any:
        with op_scope(name, self._set_step.name, self.accumulator_ref) as scope:
            return apply(
                self._set_step, self.accumulator_ref, as_int64(new_global_step), name=scope
            )


class ConditionalAccumulator(ConditionalAccumulatorBase):
    """Accumulates dense gradients."""

    _count, _set_step = accumulators.DENSE_COUNT, accumulators.DENSE_SET_STEP

    def __init__(
        self,
        dtype: Any,
        shape: Any = None,
        shared_name: str | None = None,
        name: str = "conditional_accumulator",
        reduction_type: str = "MEAN",
    ) -> None:
        handle = _new_handle(accumulators.DENSE, dtype, shape, shared_name, name, reduction_type)
        super().__init__(dtype, shape, handle)

    def apply_grad(self, grad: Any, local_step: Any = 0, name: str | None = None) -> Any:
        """Adds a gradient, unless `local_step` is before the accumulator's step."""
        definition, handle = accumulators.APPLY_DENSE, self.accumulator_ref
        with op_scope(name, definition.name, handle) as scope:
            grad = convert(grad, self.dtype)
            grad.shape.assert_is_compatible_with(self._shape)
            return apply(definition, handle, as_int64(local_step), grad, name=scope)

    def take_grad(self, num_required: Any, name: str | None = None) -> Tensor:
        """Waits for at least `num_required` gradients, and takes the mean or sum of all it has."""
        definition, handle = accumulators.TAKE_DENSE, self.accumulator_ref
        result = apply(definition, handle, num_required, name=name, dtype=self.dtype)
        result.set_shape(self._shape)
        return result


class SparseConditionalAccumulator(ConditionalAccumulatorBase):
    """Accumulates IndexedSlices. A row's mean is over the gradients that have that row."""

    def __init__(
        self,
        dtype: Any,
        shape: Any = None,
        shared_name: str | None = None,
        name: str = "sparse_conditional_accumulator",
        reduction_type: str = "MEAN",
    ) -> None:
        handle = _new_handle(accumulators.SPARSE, dtype, shape, shared_name, name, reduction_type)
        super().__init__(dtype, shape, handle)

    def apply_grad(
        self,
        grad_indices: Any,
        grad_values: Any,
        grad_shape: Any = None,
        local_step: Any = 0,
        name: str | None = None,
    ) -> Any:
        """Adds some rows, unless `local_step` is before the accumulator's step."""
        with op_scope(name, accumulators.APPLY_SPARSE.name, self.accumulator_ref) as scope:
            return apply(
                accumulators.APPLY_SPARSE,
                self.accumulator_ref,
                as_int64(local_step),
                as_int64(grad_indices),
                convert(grad_values, self.dtype),
                as_int64(np.zeros(0, np.int64) if grad_shape is None else grad_shape),
                name=scope,
                has_known_shape=grad_shape is not None,
            )

    def apply_indexed_slices_grad(
        self, grad: Any, local_step: Any = 0, name: str | None = None
    ) -> Any:
        return self.apply_grad(grad.indices, grad.values, grad.dense_shape, local_step, name)

    def take_grad(self, num_required: Any, name: str | None = None) -> TakenRows:
        """Waits for at least `num_required` gradients, and takes the rows of all that it has."""
        definition, handle = accumulators.TAKE_SPARSE, self.accumulator_ref
        taken = TakenRows(*apply(definition, handle, num_required, name=name, dtype=self.dtype))
        if self._shape.rank:
            taken.values.set_shape([None, *self._shape.as_list()[1:]])
        return taken

    def take_indexed_slices_grad(self, num_required: Any, name: str | None = None) -> IndexedSlices:
        indices, values, shape = self.take_grad(num_required, name)
        return IndexedSlices(values, indices, shape)
