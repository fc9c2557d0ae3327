"""The arrays and Examples in a request's message, from a client or from a model's warmup file."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from headrace._src.formats import tensors
from headrace._src.formats.framework import TensorProto
from headrace._src.serving.servables import invalid

MAX_IMPLIED_BYTES = 64 << 20
"""How much a request may stand for without sending it, by a value or a context that is repeated."""
_VALUE_FIELDS = [name for name in TensorProto.DESCRIPTOR.fields_by_name if name.endswith("_val")]


def read_inputs(protos: Mapping[str, Any]) -> dict[str, np.ndarray]:
    arrays, implied = {}, 0
    for name, proto in protos.items():
        try:
            if (implied := implied + _implied_bytes(proto)) > MAX_IMPLIED_BYTES:
                raise ValueError(f"its shape needs over {MAX_IMPLIED_BYTES:,} bytes that it lacks")
            arrays[name] = tensors.to_array(proto)
        except ValueError as error:
            raise invalid(f"The input {name!r} is not a valid tensor: {error}.") from None
    return arrays


def _implied_bytes(proto: Any) -> int:
    """A dimension of 0 counts as 1, since an op such as a sum can bring the others to life."""
    shape, dtype = tensors.to_shape(proto.tensor_shape), tensors.to_dtype(proto.dtype)
    count = math.prod(dim or 1 for dim in shape or ())
    sent = sum(len(getattr(proto, name)) for name in _VALUE_FIELDS)
    if count <= sent or proto.tensor_content:  # Content must be whole.
        return 0
    last = proto.string_val[-1] if proto.string_val else b""
    return (count - sent) * (dtype.size + len(last))


def read_examples(message: Any) -> list[bytes]:
    """The Examples of an Input, serialized."""
    shared = message.example_list_with_context
    if shared.context.ByteSize() * (len(shared.examples) - 1) > MAX_IMPLIED_BYTES:
        raise invalid(
            f"A copy of the context for each example is over {MAX_IMPLIED_BYTES:,} bytes."
        )
    return _serialized_examples(message)


def _serialized_examples(given: Any) -> list[bytes]:
    """Those of an Input, each after any shared context, which is how messages are merged."""
    listed = getattr(given, given.WhichOneof("kind") or "example_list")
    context = listed.context.SerializeToString() if hasattr(listed, "context") else b""
    return [context + example.SerializeToString() for example in listed.examples]
