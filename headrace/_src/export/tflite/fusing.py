"""Biases and activations become parts of the operator before them."""

from __future__ import annotations

from headrace._src.export.tflite import schema
from headrace._src.export.tflite.model import ABSENT, Operator, Subgraph, Value, constant

BIAS_AT = {
    "CONV_2D": 2,
    "CONV_3D": 2,
    "CONV_3D_TRANSPOSE": 3,
    "DEPTHWISE_CONV_2D": 2,
    "FULLY_CONNECTED": 2,
    "TRANSPOSE_CONV": 3,
}
_ACTIVATED = {*BIAS_AT, "ADD", "SUB", "MUL"} - {"CONV_3D_TRANSPOSE"}


def fuse(subgraph: Subgraph) -> None:
    users = subgraph.users()
    makers: dict[Value, Operator] = {}
    kept = []
    for operator in subgraph.operators:
        first = operator.inputs[0] if operator.inputs else ABSENT
        before = makers.get(first) if len(users[first]) == 1 else None
        if before and _absorbs(before, operator):
            before.outputs = operator.outputs
            operator = before
        else:
            kept.append(operator)
        makers.update(dict.fromkeys(operator.outputs, operator))
    subgraph.operators = kept
    for operator in kept:
        _give_bias(operator)


def _absorbs(before: Operator, after: Operator) -> bool:
    """Makes `before` do the work of `after` too, if it can."""
    if before.options.get("activation") or before.outputs[0].dtype != "float32":
        return False
    if after.name in schema.ACTIVATIONS and before.name in _ACTIVATED:
        before.options["activation"] = schema.ACTIVATIONS[after.name]
        return True
    at = BIAS_AT.get(before.name)
    if after.name != "ADD" or at is None or before.inputs[at] is not ABSENT:
        return False
    bias = after.inputs[1]
    if not bias.is_constant or bias.shape != (before.outputs[0].shape or (None,))[-1:]:
        return False
    before.inputs[at] = bias
    return True


def _give_bias(operator: Operator) -> None:
    """A 2-D convolution must have one, and a 3-D one must not name one that it lacks."""
    if operator.name in ("CONV_2D", "DEPTHWISE_CONV_2D") and operator.inputs[2] is ABSENT:
        assert operator.outputs[0].shape is not None
        operator.inputs[2] = constant([0] * (operator.outputs[0].shape[-1] or 0), "float32")
    elif "CONV" in operator.name and operator.inputs[-1] is ABSENT:
        operator.inputs.pop()
