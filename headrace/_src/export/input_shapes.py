"""The shapes that an export's inputs get, from the user's own and from samples."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from headrace._src.core import shapes
from headrace._src.export import comparing
from headrace._src.export.model import Arrays, ExportError
from headrace._src.export.sources import Source

Shapes = Mapping[str, Sequence[int | None]]


class OpenShapesError(ExportError):
    """A target needs to know more of the inputs' dimensions."""


def loosest(source: Source, given: Shapes, samples: Arrays) -> dict[str, Sequence[int | None]]:
    """Those that are given. An input of unknown rank takes that of its sample."""
    inputs = (pair for original in source.values() for pair in original.inputs.items())
    ranks = {
        name: [None] * samples[name].ndim
        for name, tensor in inputs
        if tensor.spec.shape is None and name in samples
    }
    return ranks | {name: [None if n == -1 else n for n in dims] for name, dims in given.items()}


def tighter(source: Source, loose: Shapes, samples: Arrays) -> Iterator[tuple[Shapes, str]]:
    """The samples' shapes, at first with the batch left open. Each comes with a note to say so."""
    inputs = {name: x for original in source.values() for name, x in original.inputs.items()}
    whole = {name: x.shape for name, x in comparing.checked_samples(inputs, samples).items()}
    known = {name: _merged(x.spec.shape, loose.get(name)) for name, x in inputs.items()}
    if not all(shapes.compatible(known[name], whole[name]) for name in inputs):
        return
    batched = {name: (*known[name][:1], *dims[1:]) for name, dims in whole.items()}
    for choice in [batched] * (batched != known) + [whole] * (whole != batched):
        fixed = (
            f"{name!r} is {shapes.describe(x)}" for name, x in choice.items() if x != known[name]
        )
        yield choice, f"It takes only the samples' shapes: {', '.join(fixed)}."


def _merged(own: shapes.Shape, given: Sequence[int | None] | None) -> shapes.Dims:
    return shapes.merge(own, None if given is None else tuple(given)) or ()
