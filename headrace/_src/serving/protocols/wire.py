"""Arrays and Examples, to and from the messages of gRPC's calls."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from headrace._src.core import dtypes
from headrace._src.formats import tensors
from headrace._src.formats.framework import TensorProto
from headrace._src.formats.serving_apis import ClassificationResult, RegressionResult
from headrace._src.serving.models import Classification
from headrace._src.serving.servables import invalid
from headrace._src.serving.warmup import serialized_examples

MAX_IMPLIED_BYTES = 64 << 20
"""How much a request may stand for without sending it, by a value or a context that is repeated."""
_PIECE = 1 << 16
"""Between pieces of so many elements, other threads get the GIL."""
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


def write_outputs(arrays: Mapping[str, np.ndarray], protos: Any, as_content: bool) -> None:
    for name, array in arrays.items():
        proto = protos[name]
        proto.dtype = dtypes.as_dtype(array.dtype).as_datatype_enum
        proto.tensor_shape.CopyFrom(tensors.shape_proto(array.shape))
        if as_content and not array.dtype.hasobject:
            proto.tensor_content = array.tobytes()
            continue
        for at in range(0, array.size, _PIECE):
            tensors.list_elements(array.flat[at : at + _PIECE], proto)


def read_examples(message: Any) -> list[bytes]:
    """The Examples of an Input, serialized."""
    shared = message.example_list_with_context
    if shared.context.ByteSize() * (len(shared.examples) - 1) > MAX_IMPLIED_BYTES:
        raise invalid(
            f"A copy of the context for each example is over {MAX_IMPLIED_BYTES:,} bytes."
        )
    return serialized_examples(message)


def classification(result: Classification) -> Any:
    message = ClassificationResult()
    labels, scores = result.filled()
    for row in zip(labels.tolist(), scores.tolist(), strict=True):
        add = message.classifications.add().classes.add
        for label, score in zip(*row, strict=True):
            add(label=label.decode(errors="replace"), score=score)
    return message


def regression(values: np.ndarray) -> Any:
    return RegressionResult(regressions=[{"value": value} for value in values.tolist()])
