"""Assertions and prints. Ours hold their texts as attributes, and TensorFlow's as inputs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from headrace._src.core import dtypes
from headrace._src.graph import scopes
from headrace._src.graph.building import apply, convert
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import (
    assertions,
    casts,
    joining,
    logic,
    printing,
    reductions,
    scans,
    shaping,
    sources,
    unary,
)
from headrace._src.saving.translation import foreign, reads, writes

_PLACEHOLDER = "\0"


@reads("Assert")
def _read_assert(condition: Tensor, data: list[Tensor], *, summarize: int) -> Any:
    return assertions.require(condition, data, summarize)


@writes("Assert")
def _write_assert(
    condition: Tensor, data: list[Tensor], *, texts: Sequence[Any], summarize: int
) -> Any:
    tensors = iter(data)
    # A text is in the brackets that TensorFlow will put around it again.
    items = [next(tensors) if text is None else convert(text[1:-1]) for text in texts]
    return foreign("Assert", condition, items or [convert("")], summarize=summarize)


@reads("Print")
def _read_print(x: Tensor, data: list[Tensor], **attrs: Any) -> Tensor:
    return printing.print_v1(x, data, **attrs)


@writes("Print")
def _write_print(x: Tensor, data: list[Tensor], *, runs: Any, **attrs: Any) -> Tensor:
    return foreign("Print", x, data, **attrs)


def _template(piece: printing.Piece) -> str:
    if isinstance(piece, str):
        return piece
    template = _PLACEHOLDER
    for _ in piece[1:]:
        template = f"tf.RaggedTensor(values={template}, row_splits={_PLACEHOLDER})"
    return template


def _formatted(inputs: list[Tensor], pieces: Sequence[printing.Piece], summarize: int) -> Tensor:
    places = [x for x in pieces if not isinstance(x, str)]
    return foreign(
        "StringFormat",
        [inputs[at] for values, *splits in places for at in (values, *splits[::-1])],
        template="".join(map(_template, pieces)),
        placeholder=_PLACEHOLDER,
        summarize=summarize,
    )


def _bare(strings: Tensor, summarize: int) -> Tensor:
    """A scalar as it is, and any other tensor formatted."""
    if strings.spec.rank == 0:
        return strings
    choices = [_formatted([strings], [(0,)], summarize)[None], shaping.reshape(strings, [-1])]
    return joining.concat(choices, 0)[
        casts.cast(logic.equal(shaping.rank(strings), 0), dtypes.int32)
    ]


@writes("PrintV2")
def _write_print_v2(
    inputs: list[Tensor],
    *,
    pieces: Sequence[printing.Piece] | None,
    summarize: int,
    output_stream: Any,
    end: str,
    confined: bool,
) -> Any:
    if callable(output_stream):
        level = output_stream.__name__
        output_stream = f"log({'warning' if level == 'warn' else level})"
    line = _bare(inputs[0], summarize) if pieces is None else _formatted(inputs, pieces, summarize)
    return foreign("PrintV2", line, output_stream=output_stream, end=end)


# Checks that pass integers on


@writes("Require")
def _require(x: Tensor, ok: Tensor, details: list[Tensor], *, message: str) -> Tensor:
    first, *texts = message.split("{}")
    data = [first, *(item for pair in zip(details, texts, strict=False) for item in pair)]
    return _after(reductions.reduce_all(ok), data, x)


def _after(condition: Tensor, data: Sequence[Any], x: Tensor) -> Tensor:
    with scopes.control_dependencies([assertions.require(condition, data)]):
        return sources.identity(x)


@writes("RequireSame")
def _require_same(x: Tensor, a: Tensor, b: Tensor, *, what: str) -> Tensor:
    first, second = (shaping.reshape(casts.cast(each, dtypes.int64), [-1]) for each in (a, b))
    equal = apply("Equal", first, second, incompatible_shape_error=False)
    same = reductions.reduce_all(shaping.reshape(equal, [-1])) & logic.equal(
        shaping.size(a), shaping.size(b)
    )
    return _after(same, [f"{what} must be equal, but are", a, "and", b], x)


@writes("SparseCheckIndices")
def _check_indices(indices: Tensor, values: Tensor, dims: Tensor, *, ordered: bool) -> Tensor:
    inside = reductions.reduce_all((indices >= 0) & (indices < dims))
    indices = _after(inside, ["indices", indices, "are out of bounds for shape", dims], indices)
    if not ordered:
        return indices
    steps = unary.sign(indices[1:] - indices[:-1])
    undecided = logic.equal(scans.cumsum(unary.abs(steps), 1, exclusive=True), 0)
    ascends = reductions.reduce_sum(logic.where(undecided, steps, 0), 1) > 0
    problem = ["indices", indices, "are repeated or out of order"]
    return _after(reductions.reduce_all(ascends), problem, indices)
