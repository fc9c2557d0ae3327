"""Variables' initial values, which may depend on other variables initialised in the same run."""

from __future__ import annotations

from typing import Any

from headrace._src.core import nest, shapes
from headrace._src.core.tensor_shape import as_shape
from headrace._src.graph import signatures
from headrace._src.graph.building import apply, constant_of, convert, graph_of, is_tensor, make_op
from headrace._src.graph.defaults import executing_eagerly
from headrace._src.graph.eager_tensor import EagerTensor
from headrace._src.graph.operation import Operation
from headrace._src.graph.registry import Effect
from headrace._src.graph.scopes import init_scope
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import assignments, gathering, variables


def as_tensor(value: Any, dtype: Any, use_resource: bool) -> Tensor:
    """An initial value, or what a function of no arguments gives, as a tensor."""
    if not (callable(value) or use_resource):
        return convert(value, dtype, "initial_value")
    with graph_of().name_scope("Initializer"):
        return convert(value() if callable(value) else value, dtype, "initial_value")


def keep_beside(variable: Operation, new_ops: list[Operation]) -> None:
    """Colocates the ops that were made for a variable's initial value, so that it is never sent."""
    for op in new_ops:
        is_free = not (op.device or op.colocated_with or op.definition.effect is Effect.VARIABLE)
        if is_free and op.name.startswith(f"{variable.name}/"):
            op.colocate([variable])


def lifted(value: Any, dtype: Any) -> Any:
    """An initial value that can be used outside all functions.

    The ops of a function that it comes from are made again out there.
    """
    if not graph_of().building_function or not any(map(is_tensor, nest.leaves(value))):
        return value
    tensor = convert(value, dtype)
    with init_scope():
        return _outside(tensor)


def _outside(target: Tensor) -> Tensor:
    if isinstance(target, EagerTensor) or not target.graph.building_function:
        return target
    captured = {inside: outside for outside, inside in target.graph.captures}  # type: ignore[attr-defined]
    captured |= getattr(target.graph, "first_values", {})
    found: dict[Tensor, Tensor] = {}
    ops: set[Operation] = set()
    pending = [target]
    while pending:
        tensor = pending.pop()
        if tensor in found or tensor.op in ops:
            continue
        if tensor in captured:
            found[tensor] = _outside(captured[tensor])
        elif tensor.spec.constant is not None:
            found[tensor] = constant_of(tensor.spec.constant.view())
        else:
            _check_liftable(tensor)
            ops.add(tensor.op)
            pending += tensor.op.inputs
    for op in sorted(ops, key=lambda op: op.serial):
        inputs = signatures.regroup(op.definition, [found[x] for x in op.inputs])
        outputs = make_op(op.definition, *inputs, **op.attrs).outputs
        found.update(zip(op.outputs, outputs, strict=False))
    return found[target]


def _check_liftable(tensor: Tensor) -> None:
    op = tensor.op
    if op.definition.kernel is None and not op.inputs:
        reason = f"{tensor.name!r}, an argument of {op.graph.name!r}"  # type: ignore[attr-defined]
    elif op.definition.kernel is None and executing_eagerly():
        reason = f"a branch, loop or function call, made at {op.line}"
    else:
        return
    raise ValueError(
        f"A variable's initial value is computed outside all functions, so it cannot depend on "
        f"{reason}. Pass a function that computes it, or assign the value afterwards."
    )


def declared_shape(
    value: Tensor, shape: Any, validate_shape: bool, use_resource: bool
) -> shapes.Shape:
    """The static shape of a variable that starts as `value`."""
    if shape is not None:
        shapes.merge(
            as_shape(shape), value.spec.shape, "A variable's shape and its initial value's"
        )
        return as_shape(shape)
    if use_resource:
        return value.spec.shape
    if validate_shape and not shapes.is_known(value.spec.shape):
        raise ValueError(
            f"The shape of the initial value {value.name!r} must be known, but is {value.shape}. "
            "Pass validate_shape=False to leave the variable's shape open."
        )
    return value.spec.shape if validate_shape else None


def initialized_value(handle: Tensor) -> Tensor:
    """A variable's value if it has one, and else what its initializer would give it."""
    # Unless a checkpoint's has replaced it, the initializer is a variable's first assignment.
    initializer = getattr(handle.owner and handle.owner(), "initializer", None) or next(
        op for op in handle.consumers() if op.definition in assignments.ASSIGN
    )
    return apply(variables.INITIALIZED_VALUE, handle, initializer.inputs[1])


def guarded(value: Tensor) -> Tensor:
    """`value`, but taking the initial value of each variable that it finds uninitialised.

    The ops between those variables and `value` are copied, since the originals have other uses.
    """
    copies: dict[Tensor, Tensor] = {}
    for op in _ancestors(value.op):
        inputs = [copies.get(tensor, tensor) for tensor in op.inputs]
        if op.definition is variables.VARIABLE:
            copies[op.outputs[0]] = initialized_value(op.outputs[0])
        elif op.definition is variables.READ:
            copies[op.outputs[0]] = initialized_value(op.inputs[0])
        elif op.definition is variables.GATHER:
            copies[op.outputs[0]] = gathering.gather(initialized_value(op.inputs[0]), inputs[1])
        elif any(tensor in copies for tensor in op.inputs):
            copies.update(zip(op.outputs, _copy(op, inputs).outputs, strict=True))
    return copies.get(value, value)


def _ancestors(last: Operation) -> list[Operation]:
    """The ops that compute `last` from variables' plain values, in the order they were made."""
    found: set[Operation] = set()
    pending = [last]
    while pending:
        op = pending.pop()
        if op not in found and not _is_explicit_access(op):
            found.add(op)
            pending += [tensor.op for tensor in op.inputs]
    return sorted(found, key=lambda op: op.serial)


def _is_explicit_access(op: Operation) -> bool:
    """Whether `op` writes a variable, asks after its state, or reads it at a chosen moment."""
    if op.definition in (variables.READ, variables.GATHER):
        return bool(op.control_inputs) or op.inputs[0].op.definition.effect is not Effect.VARIABLE
    return op.definition.effect in (Effect.READS, Effect.WRITES)


def _copy(op: Operation, inputs: list[Tensor]) -> Operation:
    graph, specs = op.graph, [tensor.spec for tensor in op.outputs]
    with graph.control_dependencies(op.control_inputs):
        return graph.add_op(graph.unique_name(op.name), op.definition, inputs, op.attrs, specs)
