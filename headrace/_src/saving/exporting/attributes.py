"""The AttrValues of an op that is written as a node of its own type."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

from headrace._src.core.dtypes import DType
from headrace._src.formats import attr_values, op_signatures
from headrace._src.formats.op_signatures import Port, Signature
from headrace._src.graph.operation import Operation
from headrace._src.saving import translation

_NOT_WRITTEN = frozenset({"confined"})


def stored_attrs(op: Operation, name: str, inputs: Sequence[DType]) -> dict[str, Any]:
    """Raises ValueError if TensorFlow's op of this type could not mean the same."""
    given = {key: value for key, value in op.attrs.items() if key not in _NOT_WRITTEN}
    signature = op_signatures.find(op.type)
    if signature is None:
        return {key: _unsigned(key, value) for key, value in given.items()}
    for key in given.keys() - signature.kinds.keys():
        if key not in op.definition.attrs or given.pop(key) != op.definition.attrs[key]:
            raise ValueError(f"TensorFlow's has no attribute {key!r}")
    if op.type == "VarHandleOp":
        given.setdefault("shared_name", name)
    outputs = [tensor.dtype for tensor in op.outputs]
    unsized = sum(size_of(signature, port, given) is None for port in signature.inputs)
    if unsized > max(1, sum(argument.is_list for argument in op.definition.arguments)):
        raise ValueError("it cannot be told which of its inputs are in which list")
    from_outputs = _implied(signature, signature.outputs, outputs, given)
    attrs = from_outputs | given | _implied(signature, signature.inputs, inputs, given)
    stored = translation.encoded(signature, attrs)
    if missing := signature.kinds.keys() - stored.keys():
        raise ValueError(f"TensorFlow's needs the attribute {missing.pop()!r}")
    return stored


def _unsigned(key: str, value: Any) -> Any:
    kind = attr_values.kind_of(value)
    if kind is None:
        raise ValueError(f"a file cannot hold its attribute {key}={value!r:.60}")
    return attr_values.encode(kind, value)


def _implied(
    signature: Signature, ports: Sequence[Port], types: Sequence[DType], given: dict[str, Any]
) -> dict[str, Any]:
    """Lists whose lengths no attribute gives share the tensors that are left over."""
    sizes = [size_of(signature, port, given) for port in ports]
    share = (len(types) - sum(filter(None, sizes))) // max(1, sizes.count(None))
    counts = [share if size is None else size for size in sizes]
    if sum(counts) != len(types) or share < 0:
        raise ValueError(f"TensorFlow's cannot have {len(types)} inputs or outputs")
    remaining = iter(types)
    groups = [list(itertools.islice(remaining, count)) for count in counts]
    return translation.implied_attrs(signature._replace(inputs=ports), groups)


def size_of(signature: Signature, port: Port, given: dict[str, Any]) -> int | None:
    if not signature.is_list(port):
        return 1
    if port.count_attr:
        return given.get(port.count_attr)
    return len(given[port.type]) if port.type in given else None
