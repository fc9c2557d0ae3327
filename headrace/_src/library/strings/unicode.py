"""Strings as ragged tensors of code points or characters, and back."""

from __future__ import annotations

from typing import Any

from headrace._src.core import dtypes
from headrace._src.graph.building import apply, op_scope
from headrace._src.graph.registry import OpDef
from headrace._src.graph.tensor import Tensor
from headrace._src.library.ragged import tensor as rt
from headrace._src.library.strings import rows
from headrace._src.ops import shaping
from headrace._src.ops.strings import unicode
from headrace._src.ops.strings.elements import as_attr


def _decode(
    op: OpDef, input: Any, encoding: str, errors: str, replacement: int, controls: bool = False
) -> list[Any]:
    def to_rows(vector: Tensor) -> list[rt.RaggedTensor]:
        splits, *results = apply(
            op,
            vector,
            input_encoding=as_attr(encoding),
            errors=as_attr(errors),
            replacement_char=replacement,
            replace_control_characters=controls,
        )
        return [rt.ragged(values, splits) for values in results]

    rows.known_rank(x := rows.strings(input))
    return rows.expand(x, to_rows)


def unicode_decode(
    input: Any,
    input_encoding: str,
    errors: str = "replace",
    replacement_char: int = 65533,
    replace_control_characters: bool = False,
    name: str | None = None,
) -> Any:
    """The code points of each string. `errors` is "strict", "replace" or "ignore"."""
    with op_scope(name, "UnicodeDecode", rt.flat(input)):
        options = input_encoding, errors, replacement_char, replace_control_characters
        return _decode(unicode.DECODE, input, *options)[0]


def unicode_decode_with_offsets(
    input: Any,
    input_encoding: str,
    errors: str = "replace",
    replacement_char: int = 65533,
    replace_control_characters: bool = False,
    name: str | None = None,
) -> tuple[Any, ...]:
    """The code points of each string, and the byte at which each starts."""
    with op_scope(name, "UnicodeDecodeWithOffsets", rt.flat(input)):
        options = input_encoding, errors, replacement_char, replace_control_characters
        return tuple(_decode(unicode.DECODE_WITH_OFFSETS, input, *options))


def unicode_encode(
    input: Any,
    output_encoding: str,
    errors: str = "replace",
    replacement_char: int = 65533,
    name: str | None = None,
) -> Any:
    """A string for each vector of code points along the last axis."""
    attrs = {"output_encoding": as_attr(output_encoding), "errors": as_attr(errors)}

    def of_rows(x: rt.RaggedTensor) -> Tensor:
        return apply(
            unicode.ENCODE, x.values, x.row_splits, replacement_char=replacement_char, **attrs
        )

    with op_scope(name, "UnicodeEncode", rt.flat(input)):
        codes = rt.as_ragged_or_tensor(input, dtypes.int32)
        if rows.known_rank(codes) == 0:
            raise ValueError("The input must have rank 1 or more, but is a scalar.")
        if not isinstance(codes, rt.RaggedTensor):
            return rows.with_leading_shape(of_rows(rows.as_matrix(codes)), codes)
        if codes.flat_values.spec.rank == 1:
            return rows.along_last_axis(codes, of_rows)
        inner = unicode_encode(codes.flat_values, output_encoding, errors, replacement_char)
        return codes.with_flat_values(inner)


def _characters(codes: Any, *options: Any) -> Any:
    encoded = unicode_encode(shaping.expand_dims(rt.flat(codes), -1), *options)
    return codes.with_flat_values(encoded) if isinstance(codes, rt.RaggedTensor) else encoded


def unicode_split(
    input: Any,
    input_encoding: str,
    errors: str = "replace",
    replacement_char: int = 65533,
    name: str | None = None,
) -> Any:
    """The characters of each string, each as a string."""
    with op_scope(name, "UnicodeSplit", rt.flat(input)):
        options = input_encoding, errors, replacement_char
        return _characters(unicode_decode(input, *options), *options)


def unicode_split_with_offsets(
    input: Any,
    input_encoding: str,
    errors: str = "replace",
    replacement_char: int = 65533,
    name: str | None = None,
) -> tuple[Any, Any]:
    """The characters of each string, and the byte at which each starts."""
    with op_scope(name, "UnicodeSplitWithOffsets", rt.flat(input)):
        options = input_encoding, errors, replacement_char
        codes, offsets = unicode_decode_with_offsets(input, *options)
        return _characters(codes, *options), offsets
