"""What is worked out before any op is made: what cannot be loaded, and which arrays are weights."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator

from headrace._src.core import dtypes
from headrace._src.export.onnx_import import reading
from headrace._src.export.onnx_import.structure import Model, Node
from headrace._src.export.onnx_import.table import MAPPINGS

_OLDEST_OPSET = 7
_FLOATS = {dtype.numpy for dtype in dtypes.FLOATS}


def refuse_unsupported(model: Model) -> None:
    """Raises one error for all the ops and attributes that have no mapping."""
    found = Counter(gap for node in model.graph.all_nodes() for gap in _gaps(node))
    listed = [gap + f" ({count} nodes)" * (count > 1) for gap, count in sorted(found.items())]
    if listed:
        raise NotImplementedError(f"these ops are not supported: {', '.join(listed)}")


def _gaps(node: Node) -> Iterator[str]:
    mapping = MAPPINGS.get(node.type)
    if mapping is None and (node.proto is None or node.bodies):
        yield node.type
    elif _is_outdated(node):
        yield f"{node.type} of opset {node.opset}"
    else:
        for name, value in node.attributes.items():
            is_defined = node.schema is None or name in node.schema.attributes
            is_taken = mapping is None or name in mapping.parameters
            if not (is_defined and (is_taken or _is_default(node, name, value))):
                yield f"{node.type} with the attribute {name}"


def _is_outdated(node: Node) -> bool:
    """Whether the op means something else, or nothing, in the node's opset."""
    if "." in node.type:
        return False
    later = reading.schema_of(node.type, max(node.opset, _OLDEST_OPSET))
    return node.schema is None or node.schema.since_version != later.since_version


def _is_default(node: Node, name: str, value: object) -> bool:
    return isinstance(value, (int, float, str, list)) and value == reading.default_of(node, name)


def weights_of(model: Model) -> list[str]:
    """The float initializers that are not scalars, and reach an output as more than a setting."""
    reached = set(model.graph.outputs)
    for node in reversed(list(model.graph.all_nodes())):
        if reached.intersection(filter(None, node.outputs)):
            reached.update(name for n, name in enumerate(node.inputs) if n not in _settings(node))
            reached.update(name for body in node.bodies for name in body.outputs)
    arrays = {name: model.arrays[name] for name in model.initializers if name in reached}
    return [name for name, x in arrays.items() if x.dtype in _FLOATS and x.ndim and x.size]


def forget_arrays(model: Model, weights: Iterable[str]) -> None:
    """Frees the arrays that have become variables, unless some node takes one as a setting."""
    settings = {
        name
        for node in model.graph.all_nodes()
        for n, name in enumerate(node.inputs)
        if n in _settings(node)
    }
    for name in set(weights) - settings:
        del model.arrays[name]


def _settings(node: Node) -> frozenset[int]:
    return MAPPINGS[node.type].settings if node.type in MAPPINGS else frozenset()
