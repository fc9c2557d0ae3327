"""Signatures: functions from dense tensors by keyword to a dict, which any server can call."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from types import MethodType
from typing import Any

from headrace._src.core import nest, text
from headrace._src.frontend.concrete_function import ConcreteFunction
from headrace._src.frontend.function import Function
from headrace._src.graph.tensor import Tensor
from headrace._src.graph.type_specs import TensorSpec
from headrace._src.library.composite_specs import RaggedTensorSpec, SparseTensorSpec
from headrace._src.saving.objects import structures, traces
from headrace._src.saving.objects.functions import FlatFunction, Keywords
from headrace._src.saving.objects.parameters import Parameters
from headrace._src.saving.objects.restored import SignatureMap
from headrace._src.saving.saved_models import constants

ATTRIBUTE = "signatures"
_DEFAULT_ATTRIBUTE = "_default_save_signature"


def as_function(value: Any) -> Function | ConcreteFunction | None:
    """`value` if it is a tf.function or a trace, or for a method, that of its instance."""
    if isinstance(value, MethodType):
        value = value.__func__
    return value if isinstance(value, (Function, ConcreteFunction)) else None


def chosen(given: Any, children: Mapping[str, Any]) -> SignatureMap:
    """The signatures that are asked for, or else those that the root's children imply."""
    existing = children.get(ATTRIBUTE)
    if existing is not None and not isinstance(existing, SignatureMap):
        raise ValueError(
            f"Cannot save an object that has an attribute named {ATTRIBUTE!r}, which is reserved "
            "for the loaded model's signatures. Rename it."
        )
    if given is None:
        given = _implied(children) if existing is None else existing
    if not isinstance(given, Mapping):
        given = {constants.DEFAULT_SERVING_SIGNATURE_DEF_KEY: given}
    if constants.INIT_OP_SIGNATURE_KEY in given:
        raise ValueError(f"The signature key {constants.INIT_OP_SIGNATURE_KEY!r} is reserved.")
    return SignatureMap({text.as_text(key): _signature(key, x) for key, x in given.items()})


def _implied(children: Mapping[str, Any]) -> Any:
    if _DEFAULT_ATTRIBUTE in children:
        return children[_DEFAULT_ATTRIBUTE]
    found = [x for x in map(_one_trace, children.values()) if x is not None]
    fit = [x for x in found if all(map(_is_servable, _outputs(x).values()))]
    return fit[0] if len(fit) == 1 else {}


def _one_trace(value: Any) -> ConcreteFunction | None:
    function = as_function(value)
    if not isinstance(function, Function):
        return function
    if not (traces.is_declared(function) and traces.concrete_functions(function)):
        return None
    return function.get_concrete_function()


def _outputs(concrete: ConcreteFunction) -> dict[Any, Any]:
    outputs = concrete.structured_outputs
    if hasattr(outputs, "_asdict"):
        return outputs._asdict()
    if isinstance(outputs, Mapping):
        return dict(outputs)
    items = outputs if isinstance(outputs, Sequence) else [outputs]
    return {f"output_{position}": item for position, item in enumerate(items)}


def _is_servable(output: Any) -> bool:
    kinds = TensorSpec, SparseTensorSpec, RaggedTensorSpec
    return not nest.is_nested(output) and isinstance(structures.spec_of(output), kinds)


def _signature(key: str, value: Any) -> FlatFunction:
    concrete = _one_trace(value)
    if concrete is None:
        raise ValueError(
            f"The signature {key!r} must be a concrete function, or a tf.function that has an "
            f"input_signature, but is {value!r}."
        )
    outputs = _outputs(concrete)
    for name, output in outputs.items():
        if not (isinstance(name, str) and _is_servable(output)):
            raise ValueError(
                f"The signature {key!r} must give a tensor, a sequence of tensors, or a dict from "
                f"strings to tensors, but has {output!r} for {name!r}."
            )
    return _wrapper(concrete, {name: structures.spec_of(x, name) for name, x in outputs.items()})


def _wrapper(concrete: ConcreteFunction, outputs: dict[str, Any]) -> FlatFunction:
    names = traces.keywords_of(concrete).names
    specs = structures.component_specs(concrete.structured_input_signature)
    inputs = {
        name: TensorSpec(x.shape, x.dtype, name) for name, x in zip(names, specs, strict=True)
    }
    places = traces.in_file_order(concrete, range(len(names)))

    def body(arguments: Sequence[Tensor]) -> list[Tensor]:
        by_name = dict(zip(sorted(names), arguments, strict=True))
        ordered = [by_name[name] for _, name in sorted(zip(places, names, strict=True))]
        results = iter(concrete._callee.add_op(ordered).outputs)
        is_mapping = isinstance(concrete.structured_outputs, Mapping)
        parts = {
            name: [next(results) for _ in outputs[name]._component_specs()]
            for name in (sorted(outputs) if is_mapping else outputs)
        }
        return nest.flatten(parts)

    keywords = Keywords(sorted(names), int(len(names) == 1))
    parameters = Parameters(keyword_only=keywords.names)
    name = f"signature_wrapper_{concrete.name.removeprefix('signature_wrapper_')}"
    return FlatFunction(name, ((), inputs), outputs, body, parameters, keywords)
