"""Variables, and the ops that read and assign them."""

from __future__ import annotations

from typing import Any

from headrace._src.core import dtypes, shapes
from headrace._src.graph.registry import Effect, OpDef, Spec, State, define, no_gradient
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


def _infer_assign(variable: Spec, value: Spec, validate_shape: bool, use_locking: bool) -> Spec:
    if not validate_shape:
        return Spec(value.dtype, value.shape)
    what = "the variable's shape and the value's"
    return Spec(value.dtype, shapes.merge(variable.shape, value.shape, what))


def _assign(variable: State, value: Any, validate_shape: bool, use_locking: bool) -> Any:
    variable.write(value)
    return value


ASSIGN = define(
    OpDef(
        "Assign",
        "ref: variable T, value: T",
        _infer_assign,
        _assign,
        no_gradient,
        attrs={"validate_shape": True, "use_locking": True},
        effect=Effect.WRITES,
        moves_data=True,
    )
)
