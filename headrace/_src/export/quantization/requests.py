"""What an export's `quantize` and `calibration` ask for."""

from __future__ import annotations

from typing import Any

from headrace._src.export import array_files, notes
from headrace._src.export.model import Arrays, ExportError, Model
from headrace._src.export.quantization import arithmetic, calibration, markers, quantizer
from headrace._src.export.targets import Target


def examples_for(quantize: str | None, data: Any) -> Any:
    """The calibration data as arrays, if there is any."""
    if quantize is None and data is not None:
        raise ExportError('Calibration data is only for --quantize int8 (quantize="int8").')
    if quantize not in (None, "int8"):
        raise ExportError(f"quantize must be 'int8' or None, but is {quantize!r}.")
    return None if data is None else array_files.read(data)


def first_batch(examples: Any, model: Model) -> Arrays:
    """To compare an export on, since random inputs might fall outside the calibrated ranges."""
    batches = (next(calibration.in_batches(examples, x.inputs)) for x in model.values())
    return {name: array for batch in batches for name, array in batch.items()}


def quantized(examples: Any, model: Model, target: Target) -> Model:
    samples = None
    if examples is not None:
        samples = {name: calibration.in_batches(examples, x.inputs) for name, x in model.items()}
    if target.quantize is None:
        model = quantizer.quantize(model, samples)
    else:
        model = target.quantize(model, samples, target)
    made = {op.definition.name for x in model.values() for op in x.all_ops()}
    if markers.DEQUANTIZE.name not in made:
        notes.add("Nothing is quantized, since the model has no large float32 weights.")
    if target.quantize is not None or markers.DEQUANTIZE.name in target.ops:
        return model
    if markers.DEQUANTIZE.name in made and markers.QUANTIZE.name not in made:
        notes.add(f"Without --calibration, {target.title} stores a layer's weights as float32.")
    return {name: arithmetic.without_markers(x) for name, x in model.items()}
