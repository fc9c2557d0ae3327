"""The dataset ops that call functions, and the one-shot iterator."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

from headrace._src.data import dataset_ops, resources
from headrace._src.data.functions import Function
from headrace._src.formats import attr_values, tensors
from headrace._src.graph.building import apply
from headrace._src.graph.registry import Spec
from headrace._src.graph.tensor import Tensor
from headrace._src.saving import translation
from headrace._src.saving.importing.calls import Inline, Made, as_body
from headrace._src.saving.importing.library import Library
from headrace._src.saving.importing.nodes import Node

TYPES = frozenset(
    {"OneShotIterator", "ReduceDataset", "MapAndBatchDataset"}
    | {x for x in dataset_ops.stages() if "func" in dataset_ops.signature_of(x).kinds.values()}
)


def build(library: Library, node: Node, inputs: Sequence[Tensor], inline: Inline) -> Made:
    signature, remaining = dataset_ops.signature_of(node.op), iter(inputs)
    stored = {**signature.defaults, **node.attrs}
    plain = signature.kinds.keys() - signature.implied()
    given = {x: attr_values.decode(stored[x]) for x in plain if signature.kinds[x] != "func"}
    for port, types in zip(signature.inputs, node.port_types(signature.inputs), strict=True):
        group = list(itertools.islice(remaining, len(types)))
        given[port.name] = group if signature.is_list(port) else group[0]
    ports = dataset_ops.capture_ports(signature)
    for name in (x for x in plain if signature.kinds[x] == "func"):
        captured = given.pop(ports[name]) if name in ports else []
        given[name] = _function(library, stored[name].func, captured, given, inline)
    specs = resources.specs_of(given.pop("output_types"), given.pop("output_shapes"))
    return _outputs(node.op, specs, given), []


def _outputs(op_type: str, specs: list[Spec], given: dict[str, Any]) -> list[Tensor]:
    if op_type == "OneShotIterator":
        return [apply(resources.ONE_SHOT, **given, **resources.type_attrs(specs))]
    if op_type == "ReduceDataset":
        return resources.reduce(specs, **given)
    if op_type != "MapAndBatchDataset":
        return [dataset_ops.make_dataset(op_type, specs, **given)]
    batching = {name: given.pop(name) for name in ("batch_size", "drop_remainder")}
    rows = [x.spec._replace(value=None) for x in given["f"].results]
    mapped = dataset_ops.make_dataset("ParallelMapDatasetV2", rows, **given)
    return [dataset_ops.make_dataset("BatchDatasetV2", specs, input_dataset=mapped, **batching)]


def _function(
    library: Library, name: Any, captured: list[Tensor], given: Mapping[str, Any], inline: Inline
) -> Function:
    library.function(name.name, name.attr)  # It raises if there is none.
    stored = library.functions[name.name]
    arguments = stored.signature.input_arg
    types = [
        translation.dtype_or_variant(x.type) for x in arguments[: len(arguments) - len(captured)]
    ]
    specs = list(map(Spec, types, _argument_shapes(stored, types, given.get("input_dataset"))))
    return Function.trace(name.name, specs, lambda *x: as_body(inline, name, [*x, *captured]))


def _argument_shapes(function: Any, types: Sequence[Any], dataset: Tensor | None) -> list[Any]:
    """Old functions do not say, but those of one element take what their dataset gives."""
    if "_input_shapes" in function.attr:
        marked = list(map(tensors.to_shape, function.attr["_input_shapes"].list.shape))
        if len(marked) >= len(types):
            return marked
    op = getattr(dataset, "op", None)
    while op is not None and op.definition.renames:
        op = op.inputs[0].op
    attrs = op.attrs if op else {}
    fits = list(attrs.get("output_types", attrs.get("Toutput_types", [None]))) == types
    return (
        list(attrs["output_shapes"]) if fits and "output_shapes" in attrs else [None] * len(types)
    )
