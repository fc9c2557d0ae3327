"""What an export's `quantize` and `calibration` ask for."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from headrace._src.export.model import ExportError, Model
from headrace._src.export.quantization import arithmetic, calibration, markers, quantizer
from headrace._src.export.targets import Target


def transforms(quantize: str | None, data: Any) -> list[Callable[[Model, Target], Model]]:
    if quantize is None and data is not None:
        raise ExportError('Calibration data is only for --quantize int8 (quantize="int8").')
    if quantize not in (None, "int8"):
        raise ExportError(f"quantize must be 'int8' or None, but is {quantize!r}.")
    examples = None if data is None else calibration.read(data)
    return [partial(_quantized, examples)] if quantize else []


def _quantized(examples: Any, model: Model, target: Target) -> Model:
    samples = None
    if examples is not None:
        samples = {name: calibration.in_batches(examples, x.inputs) for name, x in model.items()}
    if target.quantize is not None:
        return target.quantize(model, samples, target)
    model = quantizer.quantize(model, samples)
    if any(markers.DEQUANTIZE.name in table for table in (target.ops or (), target.decompositions)):
        return model
    return {name: arithmetic.without_markers(x) for name, x in model.items()}
