"""An export from end to end: open, freeze, transform, lower, write, compare and publish."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from headrace._src.export import (
    array_files,
    comparing,
    freezing,
    input_shapes,
    lowering,
    notes,
    publishing,
    sources,
    targets,
)
from headrace._src.export.comparing import Difference
from headrace._src.export.input_shapes import OpenShapesError, Shapes
from headrace._src.export.model import DEFAULT_SIGNATURE, Arrays, ExportError, Model
from headrace._src.export.quantization import requests
from headrace._src.export.rewriting import rewrite
from headrace._src.export.sources import Source
from headrace._src.export.targets import CannotCompareError, Target
from headrace._src.formats import files

Transform = Callable[[Model, Target], Model]
"""A change to a frozen model before it is lowered, which may change its results."""


@dataclass(frozen=True)
class Report:
    """What an export wrote, and how its results compare with the original's."""

    path: Path
    size: int
    """The bytes in all of its files."""
    differences: Sequence[Difference] = ()
    """One for each output, or none if there was no comparison."""
    not_compared: str = ""
    """Why there was no comparison."""
    is_approximate: bool = False
    """Whether the results were meant to change, as in quantization."""
    notes: Sequence[str] = ()
    """Sentences on how it differs from the original, in ways that a comparison may not show."""

    @property
    def largest_error(self) -> float | None:
        return max((x.error for x in self.differences), default=None)

    @property
    def matches(self) -> bool | None:
        """Whether all results are the same but for rounding, or None if they were not compared."""
        return all(x.matches for x in self.differences) if self.differences else None


def export(
    model: Any,
    output: str | os.PathLike[str],
    *,
    to: str,
    signature: str | Sequence[str] | None = None,
    tags: Iterable[str] | None = None,
    inputs: sources.Ends | None = None,
    outputs: sources.Ends | None = None,
    shapes: Shapes | None = None,
    samples: Any = None,
    quantize: str | None = None,
    calibration: Any = None,
    compare: bool = True,
    force: bool = False,
    **options: Any,
) -> Report:
    """Writes `model` for the target `to`, as `headrace export` does.

    `model` is a path, a Keras model, a concrete function, a dict of those by signature name, or a
    Session with `inputs` and `outputs`. `samples` is a dict of arrays, the only input's array, or
    an .npz or .npy file. `quantize` may be "int8". `calibration` is then like `samples`.
    """
    target, path = targets.find(to), Path(os.path.abspath(output))
    if unknown := [name for name in options if name not in target.options]:
        raise ExportError(f"The target {to!r} has no option {unknown[0]!r}.")
    if files.is_remote(output):
        raise ExportError(f"The output must be a local path, but is {output}.")
    publishing.check_free(path, force)
    publishing.check_spares(path, ".", model, samples, calibration)
    examples = requests.examples_for(quantize, calibration)
    transforms: list[Transform] = [partial(requests.quantized, examples)] if quantize else []
    names = [signature] if isinstance(signature, str) else signature
    source = _for_target(sources.open_model(model, names, tags, inputs, outputs), target, names)
    arrays = None if samples is None else array_files.samples_for(source, samples)
    with publishing.staged(path, force) as staged, notes.collected() as noted:
        lowered = write(source, target, staged, shapes or {}, arrays, transforms, **options)
        size = publishing.size_of(staged.parent)
        if arrays is None and examples is not None:
            arrays = requests.first_batch(examples, lowered)
        try:
            if not compare:
                raise CannotCompareError("it was not asked for")
            differences, reason = _compared(source, lowered, target, staged, arrays), ""
        except CannotCompareError as error:
            differences, reason = [], str(error)
    is_approximate = bool(transforms or options.get("float16"))
    return Report(Path(output), size, differences, reason, is_approximate, noted)


def write(
    source: Source,
    target: Target,
    path: Path,
    shapes: Shapes,
    samples: Arrays | None,
    transforms: Sequence[Transform],
    **options: Any,
) -> Model:
    """Gives the lowered model. What the target cannot leave open is as it is in the samples."""

    def attempt(pinned: Shapes) -> Model:
        model = prepare(source, target, pinned, transforms)
        target.write(model, path, **options)
        return model

    loose = input_shapes.loosest(source, shapes, samples or {})
    try:
        return attempt(loose)
    except OpenShapesError:
        for pinned, note in input_shapes.tighter(source, loose, samples) if samples else ():
            with suppress(OpenShapesError):
                model = attempt(pinned)
                notes.add(note)
                return model
        raise


def prepare(
    source: Source,
    target: Target,
    shapes: Shapes | None = None,
    transforms: Sequence[Transform] = (),
) -> Model:
    """The model, ready for the target to write."""
    model = freezing.freeze(source, shapes)
    for signature in model.values():
        for name, tensor in signature.inputs.items():
            if tensor.spec.shape is None and target.needs_ranks:
                raise ExportError(
                    f"The input {name!r} has an unknown rank. Give its shape, as in "
                    f"--shape {name}=-1,8, or --shape {name}= for a scalar."
                )
    if list(target.patterns):
        model = {name: rewrite(x, partial(_matched, target)) for name, x in model.items()}
    for transform in transforms:
        model = transform(model, target)
    model = lowering.lower(model, target)
    if not target.keeps_ops:
        _note_freedoms(model, target)
    return model


def _note_freedoms(model: Model, target: Target) -> None:
    ops = [op for signature in model.values() for op in signature.all_ops()]
    if names := notes.listed(op.name for op in ops if comparing.is_random(op)):
        notes.add(f"{target.title} draws its own random numbers, whatever the seeds, in {names}.")
    if names := notes.listed(op.name for op in ops if comparing.is_unsorted(op)):
        notes.add(f"{target.title} sorts the results of top_k(sorted=False), in {names}.")


def _matched(target: Target, op: Any, inputs: list[Any]) -> Any:
    rule = target.patterns.find(op)
    return None if rule is None else rule(op, inputs)


def _for_target(source: Source, target: Target, asked: Sequence[str] | None) -> Source:
    if len(source) == 1 or target.many_signatures:
        return source
    if not asked and DEFAULT_SIGNATURE in source:
        return {DEFAULT_SIGNATURE: source[DEFAULT_SIGNATURE]}
    raise ExportError(f"{target.title} takes one signature. Choose it from {list(source)}.")


def _compared(
    source: Source, model: Model, target: Target, path: Path, samples: Arrays | None
) -> list[Difference]:
    given = {
        name: None if samples is None else comparing.checked_samples(x.inputs, samples)
        for name, x in model.items()
    }
    runs, differences = target.load(path, model), []
    for name, feeds in given.items():
        found = comparing.differences(model[name], source[name].run, runs[name], feeds)
        prefix = f"{name}/" * (len(model) > 1)
        differences += [replace(x, output=prefix + x.output) for x in found]
    return differences
