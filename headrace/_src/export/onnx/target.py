"""The ONNX target: its file, and running that in ONNX Runtime."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from headrace._src.core import dtypes
from headrace._src.export import notes, targets, widening
from headrace._src.export.decompositions.windows import pool_by_slices
from headrace._src.export.model import Arrays, ExportError, Model, Run
from headrace._src.export.onnx import arithmetic, arrays, control, files, quantized, windows  # noqa: F401
from headrace._src.export.onnx.writer import OPS, OWN_DECOMPOSITIONS
from headrace._src.export.tables import ANY_TYPE, OpTable
from headrace._src.graph.operation import Operation

_LAST_RESORTS = OpTable()
_LAST_RESORTS.row("MaxPool", "MaxPool3D", "AvgPool", "AvgPool3D")(pool_by_slices)


@_LAST_RESORTS.row(ANY_TYPE)
def _in_single_precision(op: Operation, *inputs: Any, **attrs: Any) -> Any:
    """ONNX Runtime has no convolution in float64, nor a few functions such as `erf`."""
    results = widening.computed_as(op, {dtypes.float64: dtypes.float32})
    if results is not NotImplemented:
        notes.add(
            f"ONNX Runtime has no float64 kernel for {op.type}, so it is computed in float32."
        )
    return results


def load(path: Path, model: Model) -> dict[str, Run]:
    runtime = targets.runtime("onnxruntime", "onnxruntime")
    ((name, signature),) = model.items()
    if any(x.dtype is dtypes.bfloat16 for _, x in signature.ends()):
        raise targets.CannotCompareError("onnxruntime takes and gives no arrays of bfloat16")
    options = runtime.SessionOptions()
    options.log_severity_level = 4  # Its errors come as exceptions too.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    with _blaming_runtime():
        session = runtime.InferenceSession(str(path), options, ["CPUExecutionProvider"])

    def run(feeds: Mapping[str, np.ndarray]) -> Arrays:
        with _blaming_runtime():
            results = session.run(None, {key: _recoded(x, "decode") for key, x in feeds.items()})
        return {
            key: _recoded(x, "encode") for key, x in zip(signature.outputs, results, strict=True)
        }

    return {name: run}


def _recoded(array: np.ndarray, method: str) -> np.ndarray:
    """Our strings are bytes, and the runtime's are text."""
    if not array.dtype.hasobject:
        return array
    items = [getattr(x, method)() if hasattr(x, method) else x for x in array.flat]
    return np.array(items, object).reshape(array.shape)


@contextmanager
def _blaming_runtime() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # Its own classes have no other base.
        raise ExportError(f"ONNX Runtime cannot run the export: {error}") from error


TARGET = targets.Target(
    "ONNX",
    OPS,
    files.write,
    load,
    decompositions=OWN_DECOMPOSITIONS,
    last_resorts=_LAST_RESORTS,
    quantize=quantized.quantize,
)
