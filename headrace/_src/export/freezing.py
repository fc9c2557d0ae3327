"""From a model as it was trained to plain data: placeholders, constants and ops with no state."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from headrace._src.core import shapes
from headrace._src.export import lookups, rewriting, simplifying, writes
from headrace._src.export.model import ExportError, Model, Signature, bodies, constant
from headrace._src.export.sources import STATE_TYPES, Original, Source
from headrace._src.graph.building import apply
from headrace._src.graph.operation import Operation, needed_by
from headrace._src.graph.registry import OpDef, Spec
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import control
from headrace._src.saving import translation

_PASSING_ON = frozenset(
    """Identity StopGradient Snapshot GuaranteeConst PreventGradient PlaceholderWithDefault
    EnsureShape CheckNumerics Print Require RequireSame ReadVariableOp InitializedValue
    TensorListIndex TensorListWithRoom TensorListWithoutRoom SparseCheckIndices""".split()
)
"""Ops whose result is their first input, once a variable's handle is its value."""
_CHANGES = "it changes a variable that the outputs read"


def freeze(source: Source, pinned: Mapping[str, Sequence[int | None]] | None = None) -> Model:
    """`pinned` has shapes for inputs, by name. A dimension of None is left as it is."""
    translation.load_all()  # Rewrites make ops by their types' names.
    pinned = pinned or {}
    names = sorted({name for original in source.values() for name in original.inputs})
    if unknown := [name for name in pinned if name not in names]:
        raise ExportError(f"A shape is given for {unknown[0]!r}, but the inputs are {names}.")
    return {name: _freeze(name, original, pinned) for name, original in source.items()}


def _freeze(name: str, original: Original, pinned: Mapping[str, Sequence[int | None]]) -> Signature:
    for key, x in (*original.inputs.items(), *original.outputs.items()):
        if not x.dtype.is_numpy_compatible:
            raise ExportError(
                f"An input or output must be an array, but {key!r} is a {x.dtype.name}."
            )
    specs = {key: _input_spec(key, x, pinned.get(key)) for key, x in original.inputs.items()}
    writers = _writers(original, specs)
    rule = partial(_without_state, original, writers)
    frozen = rewriting.copy_out(original.inputs, original.outputs, specs, rule)
    if unfed := [op.name for op in frozen.ops() if op.type == "Placeholder"]:
        raise ExportError(f"The outputs need {unfed}, which must be among the inputs.")
    writes.report_dropped(name, frozen, writers)
    return simplifying.simplify(frozen)


def _writers(original: Original, specs: Mapping[str, Spec]) -> writes.Writers:
    """A branch that is never taken, such as batch normalization's for training, writes nothing."""
    ops = needed_by(original.outputs.values(), original.effects, set(original.inputs.values()))
    cases = {op.name: op for op in ops if op.type == control.CASE and writes.among([op])}
    cases = {name: op for name, op in cases.items() if len(bodies(op)) > 1}
    indices = {name: op.inputs[0] for name, op in cases.items()}
    rule = partial(_without_state, original, writes.among(ops))
    taken = {
        cases[name]: rewriting.branch_for(cases[name], index)
        for name, x in rewriting.copy_out(original.inputs, indices, specs, rule).outputs.items()
        if (index := constant(x)) is not None
    }
    return writes.among(ops, taken)


def _without_state(
    original: Original, writers: writes.Writers, op: Operation, inputs: list[Tensor]
) -> Any:
    if op.type in _PASSING_ON:
        return inputs[0]
    if op.type in ("IsVariableInitialized", "VarIsInitializedOp"):
        return True
    if op.type == "ResourceGather":
        return apply("GatherV2", *inputs, 0)
    if op.type in lookups.READS:
        return lookups.frozen_read(op, inputs)
    if op.definition.writes and inputs and inputs[0].op.definition.unrunnable == _CHANGES:
        return inputs[0] if len(op.outputs) == 1 else None
    if op.type not in (*STATE_TYPES, "Placeholder"):
        return None
    if op in writers:
        return _changing_variable(op, writers[op])
    value = original.value_of(op.outputs[0])
    return None if value is None else rewriting.named_constant(value.view(), op.name)


def _input_spec(name: str, tensor: Tensor, pinned: Sequence[int | None] | None) -> Spec:
    shape = tensor.spec.shape
    if pinned is not None and not shapes.compatible(shape, tuple(pinned)):
        raise ExportError(
            f"The input {name!r} has the shape {shapes.describe(shape)}, "
            f"so it cannot have {shapes.describe(pinned)}."
        )
    return Spec(tensor.dtype, shape if pinned is None else shapes.merge(shape, tuple(pinned)))


def _changing_variable(variable: Operation, writer: Operation) -> Tensor:
    """Stands for a variable that has no one value, so that it is listed with other obstacles."""
    spec = variable.outputs[0].spec
    definition = OpDef(writer.type, "", lambda: spec.held or spec, None, unrunnable=_CHANGES)
    return rewriting.add_op(definition, writer.name, [], {})[0]
