"""Writing feature crosses, whose one list of inputs is several lists in TensorFlow."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from headrace._src.graph.tensor import Tensor
from headrace._src.saving.translation import foreign, writes


def _lists(inputs: Sequence[Tensor], *lengths: int) -> list[list[Tensor]]:
    """Lists of these lengths, and then one of all that is left."""
    remaining = iter(inputs)
    return [*([next(remaining) for _ in range(length)] for length in lengths), list(remaining)]


def _write_sparse_form(op_type: str) -> None:
    @writes(op_type)
    def write(inputs: Sequence[Tensor], *others: Tensor, **attrs: Any) -> Any:
        return foreign(op_type, *_lists(inputs, *[attrs["N"]] * 3), *others, **attrs)


for _op_type in ("SparseCross", "SparseCrossV2", "SparseCrossHashed"):
    _write_sparse_form(_op_type)


@writes("RaggedCross")
def _ragged_cross(inputs: Sequence[Tensor], **attrs: Any) -> Any:
    ragged, sparse = map(attrs["input_order"].count, "RS")
    return foreign("RaggedCross", *_lists(inputs, ragged, ragged, sparse, sparse, sparse), **attrs)
