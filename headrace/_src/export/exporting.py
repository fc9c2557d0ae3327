"""An export from end to end: open, freeze, transform, lower, write, compare and publish."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from headrace._src.core import errors
from headrace._src.export import comparing, freezing, lowering, publishing, sources, targets
from headrace._src.export.comparing import Difference
from headrace._src.export.model import DEFAULT_SIGNATURE, Arrays, ExportError, Model
from headrace._src.export.quantization import requests
from headrace._src.export.rewriting import rewrite
from headrace._src.export.sources import Source
from headrace._src.export.targets import CannotCompareError, Target
from headrace._src.formats import files
from headrace._src.graph.registry import Effect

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
    shapes: Mapping[str, Sequence[int | None]] | None = None,
    samples: Any = None,
    quantize: str | None = None,
    calibration: Any = None,
    compare: bool = True,
    force: bool = False,
    **options: Any,
) -> Report:
    """Writes `model` for the target `to`, as `headrace export` does.

    `model` is a path, a Keras model, a concrete function, a dict of those by signature name, or a
    Session with `inputs` and `outputs`. `samples` has an array for each input, or is an .npz file.
    `quantize` may be "int8". `calibration` is then like `samples`, or one array or an .npy file.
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
    arrays = None if samples is None else comparing.read_arrays(samples)
    names = [signature] if isinstance(signature, str) else signature
    source = _for_target(sources.open_model(model, names, tags, inputs, outputs), target, names)
    lowered = prepare(source, target, _with_ranks(source, shapes or {}, arrays or {}), transforms)
    if arrays is None and examples is not None:
        arrays = requests.first_batch(examples, lowered)
    with publishing.staged(path, force) as staged:
        target.write(lowered, staged, **options)
        size = publishing.size_of(staged.parent)
        try:
            if not compare:
                raise CannotCompareError("it was not asked for")
            differences, reason = _compared(source, lowered, target, staged, arrays), ""
        except CannotCompareError as error:
            differences, reason = [], str(error)
    return Report(Path(output), size, differences, reason, bool(transforms))


def prepare(
    source: Source,
    target: Target,
    shapes: Mapping[str, Sequence[int | None]] | None = None,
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
    return lowering.lower(model, target)


def _matched(target: Target, op: Any, inputs: list[Any]) -> Any:
    rule = target.patterns.find(op)
    return None if rule is None else rule(op, inputs)


def _for_target(source: Source, target: Target, asked: Sequence[str] | None) -> Source:
    if len(source) == 1 or target.many_signatures:
        return source
    if not asked and DEFAULT_SIGNATURE in source:
        return {DEFAULT_SIGNATURE: source[DEFAULT_SIGNATURE]}
    raise ExportError(f"{target.title} takes one signature. Choose it from {list(source)}.")


def _with_ranks(
    source: Source, shapes: Mapping[str, Sequence[int | None]], samples: Arrays
) -> dict[str, Sequence[int | None]]:
    """An input of unknown rank takes that of its sample."""
    inputs = (pair for original in source.values() for pair in original.inputs.items())
    ranks = {
        name: [None] * samples[name].ndim
        for name, tensor in inputs
        if tensor.spec.shape is None and name in samples
    }
    return ranks | {name: [None if n == -1 else n for n in dims] for name, dims in shapes.items()}


def _compared(
    source: Source, model: Model, target: Target, path: Path, samples: Arrays | None
) -> list[Difference]:
    given = {
        name: None if samples is None else comparing.checked_samples(x.inputs, samples)
        for name, x in model.items()
    }
    runs, differences = target.load(path, model), []
    for name, feeds in given.items():
        if feeds is None:
            feeds, wanted = comparing.random_samples(model[name], source[name].run)
        else:
            try:
                wanted = source[name].run(feeds)
            except errors.OpError as error:
                raise ExportError(f"The original refuses the samples: {error.message}") from None
        got, prefix = runs[name](feeds), f"{name}/" * (len(model) > 1)
        found = [comparing.difference(prefix + x, got[x], wanted[x]) for x in wanted]
        is_random = any(op.definition.effect is Effect.RANDOM for op in model[name].all_ops())
        if is_random and not all(x.matches for x in found):
            raise CannotCompareError("its results depend on random numbers")
        differences += found
    return differences
