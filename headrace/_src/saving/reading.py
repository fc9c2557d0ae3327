"""Our ops for one node of TensorFlow's: by a reader, or as the op of the same type."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from headrace._src.formats import attr_values
from headrace._src.formats.op_signatures import Signature
from headrace._src.graph import signatures
from headrace._src.graph.building import make_op
from headrace._src.graph.cells import Cell
from headrace._src.graph.defaults import executing_eagerly
from headrace._src.graph.eager_tensor import EagerTensor
from headrace._src.graph.operation import EagerOperation, Operation
from headrace._src.graph.registry import OPS, Effect, OpDef
from headrace._src.saving import translation
from headrace._src.saving.translation import READERS, named_parameters

HARMLESS = frozenset(
    """allowed_devices container debug_name grad_a grad_b grad_x grad_y parallel_iterations
    shared_name swap_memory use_cudnn_on_gpu use_locking use_node_name_sharing""".split()
)
"""Attributes that change no result, or that the importer sees to itself."""
CALLS_PYTHON = frozenset({"PyFunc", "PyFuncStateless", "EagerPyFunc", "EagerPyFuncGrad"})


def is_known(op_type: str) -> bool:
    is_ours_alone = op_type in CALLS_PYTHON or op_type == "WorkerExchange"
    return not is_ours_alone and (op_type in OPS or bool(READERS.get(op_type)))


def why_unknown(op_type: str) -> str:
    if op_type in CALLS_PYTHON:
        return "it calls Python, which a model file may not do"
    if op_type == "XlaCallModule":
        return "it holds a StableHLO program, as JAX exports, and only XLA can run that"
    return "this type of op is not implemented"


def translate(
    op_type: str,
    signature: Signature,
    groups: Sequence[Sequence[Any]],
    stored: Mapping[str, Any],
    confined: bool,
) -> list[Any] | None:
    """The outputs that a reader makes, or None if none takes the node."""
    inputs = _arguments(signature, groups)
    for reader in READERS.get(op_type, ()):
        names, takes_any = named_parameters(reader, len(inputs))
        others = signature.kinds.keys() - HARMLESS - signature.implied() if takes_any else set()
        attrs = _chosen(signature, stored, names | others)
        result = reader(*inputs, **attrs, **({"confined": confined} if "confined" in names else {}))
        if result is not NotImplemented:
            return translation.as_list(result)
    return None


def make_same(
    op_type: str,
    signature: Signature,
    groups: Sequence[Sequence[Any]],
    stored: Mapping[str, Any],
    name: str | None,
    confined: bool,
) -> Operation:
    """The op of ours that has this very type."""
    if op_type not in OPS:
        raise NotImplementedError("this form of it is not implemented")
    definition = OPS[op_type]
    outputs = {name for port in signature.outputs for name in (port.type, port.count_attr)}
    required = signature.kinds.keys() - signature.defaults.keys() - signature.implied()
    named, takes_any = named_parameters(definition.infer, len(definition.arguments))
    if takes_any and definition.kernel is not None:
        hidden = definition.effect is Effect.RANDOM
        named |= named_parameters(definition.kernel, len(definition.arguments) + hidden)[0]
    taken = named | definition.attrs.keys() | (required if takes_any else required - outputs)
    attrs = _chosen(signature, stored, taken)
    if op_type == "Const" and stored["value"].tensor.dtype != stored["dtype"].type:
        raise ValueError(f"its value is not of its dtype, {attrs['dtype'].name}")
    if confined and "confined" in definition.attrs:
        attrs["confined"] = True
    if definition.effect is Effect.VARIABLE and executing_eagerly():
        return _eager_resource(definition, attrs)
    flat = [x for group in groups for x in group]
    same_form = len(groups) == len(definition.arguments) and all(
        signature.is_list(port) == argument.is_list
        for port, argument in zip(signature.inputs, definition.arguments, strict=True)
    )
    inputs = _arguments(signature, groups) if same_form else _regrouped(definition, flat)
    return make_op(definition, *inputs, name=name, **attrs)


def _eager_resource(definition: OpDef, attrs: Mapping[str, Any]) -> Operation:
    (spec,) = definition.output_specs((), {**definition.attrs, **attrs})
    if spec.held is None:
        raise NotImplementedError("a reference variable needs a tf.Graph")
    cell = Cell(definition.name, spec.held.dtype.numpy, spec.held.shape, EagerTensor.device)
    return EagerOperation(definition, (), attrs, [EagerTensor(cell, spec)])


def make_registered(
    op_type: str, inputs: Sequence[Any], stored: Mapping[str, Any], name: str
) -> Operation:
    """An op of a type that TensorFlow lacks, such as one that a user has registered."""
    definition = OPS[op_type]
    attrs = {key: attr_values.decode(x) for key, x in stored.items() if not key.startswith("_")}
    attrs |= {"confined": True} if "confined" in definition.attrs else {}
    return make_op(definition, *_regrouped(definition, inputs), name=name, **attrs)


def _regrouped(definition: OpDef, flat: Sequence[Any]) -> list[Any]:
    if len(definition.arguments_for(len(flat))) != len(flat):
        raise NotImplementedError(f"it is not implemented for {len(flat)} inputs")
    return signatures.regroup(definition, flat)


def _arguments(signature: Signature, groups: Sequence[Sequence[Any]]) -> list[Any]:
    pairs = zip(signature.inputs, groups, strict=True)
    return [list(group) if signature.is_list(port) else group[0] for port, group in pairs]


def _lacks_a_type(kind: str, value: Any) -> bool:
    return not value.type if kind == "type" else kind == "list(type)" and 0 in value.list.type


def _chosen(
    signature: Signature, stored: Mapping[str, Any], taken: Collection[str]
) -> dict[str, Any]:
    """The attributes in `taken`. Any other must make no difference."""
    attrs, implied = {}, signature.implied()
    for name, kind in signature.kinds.items():
        default = signature.defaults.get(name)
        value = stored[name] if name in stored else default
        if value is None or not attr_values.has_kind(value, kind):
            raise ValueError(f"it needs an attribute {name!r} of the kind {kind}")
        if name in taken:
            attrs[name] = attr_values.decode(value)
            if _lacks_a_type(kind, value) and value != default:
                raise ValueError(f"its attribute {name!r} names no dtype")
        elif not (default is None or name in HARMLESS or name in implied):
            given = attr_values.decode(value)
            if given != attr_values.decode(default):
                raise NotImplementedError(f"it is not implemented for {name}={given!r}")
    return attrs
