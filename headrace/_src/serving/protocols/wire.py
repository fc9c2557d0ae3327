"""Arrays and results, as the messages of gRPC's replies."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from headrace._src.core import dtypes
from headrace._src.formats import tensors
from headrace._src.formats.serving_apis import ClassificationResult, RegressionResult
from headrace._src.serving.models import Classification

_PIECE = 1 << 16
"""Between pieces of so many elements, other threads get the GIL."""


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
