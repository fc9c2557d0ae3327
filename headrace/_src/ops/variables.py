"""Variables, and the ops that read them."""

from __future__ import annotations

from typing import Any

from headrace._src.core import dtypes, shapes
from headrace._src.graph.building import apply, convert, graph_of
from headrace._src.graph.indexed_slices import IndexedSlices
from headrace._src.graph.operation import Operation
from headrace._src.graph.registry import Effect, OpDef, Spec, State, define, no_gradient
from headrace._src.graph.tensor import Tensor
from headrace._src.ir import primitives
from headrace._src.ops import filling, joining, logic, shaping
from headrace._src.ops.sources import pass_gradient

VARIABLE = define(
    OpDef(
        "VariableV2",
        "",
        lambda dtype, shape: Spec(dtype, shape),
        None,
        no_gradient,
        effect=Effect.VARIABLE,
    )
)
VARIABLE_HANDLE = define(
    OpDef(
        "VarHandleOp",
        "",
        lambda dtype, shape: Spec(dtypes.resource, (), held=Spec(dtype, shape)),
        None,
        no_gradient,
        effect=Effect.VARIABLE,
    )
)
READ = define(
    OpDef(
        "ReadVariableOp",
        "resource: variable T",
        lambda variable, dtype: Spec(dtype, variable.shape),
        lambda variable, dtype: variable.read(),
        pass_gradient,
        effect=Effect.READS,
    )
)


def is_resource(variable: Any) -> bool:
    """Whether a variable, or the tensor behind one, is a resource and not a TF1 reference."""
    handle = getattr(variable, "handle", variable)
    return isinstance(handle, Tensor) and handle.spec.held is not None


def read(handle: Tensor, name: str | None = None) -> Tensor:
    return apply(READ, handle, name=name, dtype=(handle.spec.held or handle.spec).dtype)


def _define_is_initialized(op_type: str, argument: str) -> OpDef:
    return define(
        OpDef(
            op_type,
            f"{argument}: variable T",
            lambda variable: Spec(dtypes.bool_, ()),
            lambda variable: variable.initialized,
            no_gradient,
            effect=Effect.READS,
        )
    )


IS_INITIALIZED = _define_is_initialized("IsVariableInitialized", "ref")
RESOURCE_IS_INITIALIZED = _define_is_initialized("VarIsInitializedOp", "resource")


def is_variable_initialized(variable: Any) -> Tensor:
    """Whether the variable has been given a value."""
    return apply(RESOURCE_IS_INITIALIZED if is_resource(variable) else IS_INITIALIZED, variable)


def _initialized_value_gradient(op: Operation, grad: Any) -> list[Tensor]:
    was_read, zeros = is_variable_initialized(op.inputs[0]), filling.zeros_like(grad)
    return [logic.where(was_read, grad, zeros), logic.where(was_read, zeros, grad)]


# TensorFlow builds this from a conditional.
INITIALIZED_VALUE = define(
    OpDef(
        "InitializedValue",
        "ref: variable T, initial_value: T",
        lambda variable, initial: Spec(
            variable.dtype, shapes.common(variable.shape, initial.shape)
        ),
        lambda variable, initial: variable.read() if variable.initialized else initial,
        _initialized_value_gradient,
        effect=Effect.READS,
        moves_data=True,
    )
)


def _infer_gather(variable: Spec, indices: Spec) -> Spec:
    shape = shapes.with_rank_at_least(variable.shape, 1, "the variable")
    if shape is None or indices.shape is None:
        return Spec(variable.dtype, None)
    return Spec(variable.dtype, indices.shape + shape[1:])


def _gather(variable: State, indices: Any) -> Any:
    table = variable.read()
    primitives.require_in_range(indices, len(table))
    return primitives.gather(table, indices)


def shape_of(handle: Tensor) -> Tensor:
    """A variable's shape, taken on its own device so that its value is not sent."""
    if shapes.is_known(shape := (handle.spec.held or handle.spec).shape):
        return convert(shape, dtypes.int32)
    with graph_of(handle).colocate_with(handle, ignore_existing=True):
        return shaping.shape(read(handle))


def _gather_gradient(op: Operation, grad: Any) -> list[Any]:
    handle, indices = op.inputs
    dense_shape = shape_of(handle)
    values = shaping.reshape(grad, joining.concat([[shaping.size(indices)], dense_shape[1:]], 0))
    return [IndexedSlices(values, shaping.reshape(indices, [-1]), dense_shape), None]


GATHER = define(
    OpDef(
        "ResourceGather",
        "resource: variable T, indices: index",
        _infer_gather,
        _gather,
        _gather_gradient,
        effect=Effect.READS,
    )
)
