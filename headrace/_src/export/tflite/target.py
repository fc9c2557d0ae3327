"""The TensorFlow Lite target: its file, and running that in LiteRT."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from headrace._src.export import targets
from headrace._src.export.model import Arrays, ExportError, Model, Run
from headrace._src.export.tflite import decompositions, mappings, patterns, quantizing  # noqa: F401
from headrace._src.export.tflite.assembling import Settings, assemble
from headrace._src.export.tflite.building import OPS

_END_TYPES = ("float32", "int8", "uint8")


def write(model: Model, path: Path, float16: bool = False, io_type: str = "float32") -> None:
    if io_type not in _END_TYPES:
        raise ExportError(f"io_type must be one of {_END_TYPES}, but is {io_type!r}.")
    path.write_bytes(assemble(model, Settings(float16, io_type, io_type)))


def load(path: Path, model: Model) -> dict[str, Run]:
    runtime = targets.runtime("ai_edge_litert.interpreter", "ai-edge-litert")
    interpreter = runtime.Interpreter(model_content=path.read_bytes())
    return {key: partial(_run, interpreter, key, at) for at, key in enumerate(model)}


def _run(interpreter: Any, key: str, subgraph: int, feeds: Mapping[str, Any]) -> Arrays:
    """Integers that stand for floats are converted, as the model's user must convert them."""
    runner = interpreter.get_signature_runner(key)
    inputs = runner.get_input_details()
    try:
        runner(**{name: _encoded(x, inputs[name]) for name, x in feeds.items()})
    except RuntimeError as error:
        raise ExportError(f"LiteRT cannot run the result: {error}") from None
    except ValueError as error:
        if "Invalid tensor size" not in str(error):  # It has run, but gives no empty result.
            raise
    outputs = runner.get_output_details()
    return {name: _decoded(interpreter, subgraph, x) for name, x in outputs.items()}


def _encoded(array: np.ndarray, details: Mapping[str, Any]) -> np.ndarray:
    scale, zero_point = details["quantization"]
    if not scale:
        return np.asarray(array)
    limits = np.iinfo(details["dtype"])
    steps = np.clip(np.rint(array / scale) + zero_point, limits.min, limits.max)
    return np.asarray(steps, details["dtype"])


def _decoded(interpreter: Any, subgraph: int, details: Mapping[str, Any]) -> np.ndarray:
    array = np.empty(details["shape"], details["dtype"])
    if array.size:
        array = np.asarray(interpreter.get_tensor(details["index"], subgraph))
    scale, zero_point = details["quantization"]
    return (array.astype(np.float32) - zero_point) * np.float32(scale) if scale else array


TARGET = targets.Target(
    "TensorFlow Lite",
    OPS,
    write,
    load,
    options=("float16", "io_type"),
    many_signatures=True,
    decompositions=decompositions.DECOMPOSITIONS,
    last_resorts=decompositions.LAST_RESORTS,
    patterns=patterns.PATTERNS,
    quantize=quantizing.quantize,
)
