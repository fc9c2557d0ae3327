"""Strings as code points, and back, with Python's codecs."""

from __future__ import annotations

import codecs
import itertools
import re
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from headrace._src.core import dtypes, shapes
from headrace._src.core.dtypes import DType
from headrace._src.graph import dispatch
from headrace._src.graph.building import apply
from headrace._src.graph.registry import Spec
from headrace._src.graph.tensor import Tensor
from headrace._src.ops.arguments import check_choice
from headrace._src.ops.families import host_op
from headrace._src.ops.strings import elements, scripts
from headrace._src.ops.strings.elements import array_of, as_attr, items_of

_SURROGATE = 0xD800
_MARK = "headrace.mark"
"""An error handler. No codec gives a lone surrogate, so one can stand for a number of bad bytes."""
codecs.register_error(_MARK, lambda e: (chr(_SURROGATE + e.end - e.start), e.end))

_DECODING = {"errors": "replace", "replacement_char": 0xFFFD, "replace_control_characters": False}
_FAULTS = re.compile("[\ud800-\udfff]")
_FAULTS_AND_CONTROLS = re.compile("[\x00-\x1f\ud800-\udfff]")


def _replacement(errors: str, replacement_char: int) -> str | None:
    """What takes a fault's place, or None if a fault is an error."""
    check_choice("errors", errors, ("strict", "replace", "ignore"))
    if not 0 <= replacement_char <= sys.maxunicode or _FAULTS.match(chr(replacement_char)):
        raise ValueError(f"replacement_char {replacement_char} is not a Unicode character")
    return {"replace": chr(replacement_char), "ignore": ""}.get(errors)


def _output_encoding(name: str) -> str:
    check_choice("output_encoding", name, ("UTF-8", "UTF-16-BE", "UTF-32-BE"))
    return name


class _Decoder:
    def __init__(
        self,
        input_encoding: str,
        errors: str,
        replacement_char: int,
        replace_control_characters: bool,
    ) -> None:
        try:
            "a".encode(input_encoding)  # This also refuses the codecs that are not for text.
        except LookupError:
            raise ValueError(f"there is no encoding {input_encoding!r}") from None
        self._encoding = codecs.lookup(input_encoding).name
        self._replacement = _replacement(errors, replacement_char)
        self._faults = _FAULTS_AND_CONTROLS if replace_control_characters else _FAULTS

    def _marked(self, data: bytes) -> tuple[str, str]:
        """The text with its faults marked, and its encoding, which a byte order mark may settle."""
        encoding = self._encoding
        if encoding in ("utf-16", "utf-32"):
            little, big = ("\ufeff".encode(encoding + order) for order in ("-le", "-be"))
            encoding += "-le" if data.startswith(little) else "-be"
            data = data[len(big) :] if data.startswith((little, big)) else data
        return data.decode(encoding, _MARK), encoding

    def _repaired(self, text: str) -> str:
        if self._replacement is None and self._faults.search(text):
            raise ValueError(f"a string is not well-formed {self._encoding}")
        return self._faults.sub(lambda _: self._replacement or "", text)

    def text(self, data: bytes) -> str:
        return self._repaired(self._marked(data)[0])

    def offsets(self, data: bytes) -> list[int]:
        """Where each character of `text(data)` starts."""
        text, encoding = self._marked(data)
        widths = [
            ord(c) - _SURROGATE if _FAULTS.match(c) else len(c.encode(encoding)) for c in text
        ]
        mark = len(data) - sum(widths)
        if mark and encoding == self._encoding:
            raise NotImplementedError(f"offsets are not supported for {encoding}, which has state")
        starts = itertools.accumulate(widths, initial=mark)
        kept = [start for start, c in zip(starts, text, strict=False) if self._repaired(c)]
        # A byte order mark counts as part of the first character.
        return [0 if start == mark else start for start in kept]


def _infer_decode(x: Spec, Tsplits: DType, **options: Any) -> list[Spec]:  # noqa: N803
    _Decoder(**options)
    count = shapes.size(x.shape)
    return [Spec(Tsplits, (None if count is None else count + 1,)), Spec(dtypes.int32, (None,))]


def _decode(x: np.ndarray, Tsplits: DType, **options: Any) -> list[np.ndarray]:  # noqa: N803
    texts = list(map(_Decoder(**options).text, items_of(x)))
    return [elements.splits_of(texts), np.frombuffer("".join(texts).encode("utf-32-le"), "<i4")]


def _decode_with_offsets(x: np.ndarray, Tsplits: DType, **options: Any) -> list[np.ndarray]:  # noqa: N803
    offsets = itertools.chain.from_iterable(map(_Decoder(**options).offsets, items_of(x)))
    return [*_decode(x, Tsplits, **options), array_of(offsets, dtype=np.int64)]


_DECODE_ATTRS: dict[str, Any] = {"input_encoding": "UTF-8", "Tsplits": dtypes.int64, **_DECODING}
DECODE = host_op("UnicodeDecode", "input: string", _infer_decode, _decode, **_DECODE_ATTRS)
DECODE_WITH_OFFSETS = host_op(
    "UnicodeDecodeWithOffsets",
    "input: string",
    lambda x, **attrs: [*_infer_decode(x, **attrs), Spec(dtypes.int64, (None,))],
    _decode_with_offsets,
    **_DECODE_ATTRS,
)


def _infer_encode(
    codes: Spec, splits: Spec, output_encoding: str, errors: str, replacement_char: int
) -> Spec:
    _output_encoding(output_encoding)
    _replacement(errors, replacement_char)
    shapes.with_rank(codes.shape, 1, "input_values")
    (bounds,) = shapes.with_rank(splits.shape, 1, "input_splits")
    return Spec(dtypes.string, (bounds and bounds - 1,))


def _encode(
    codes: np.ndarray, splits: np.ndarray, output_encoding: str, errors: str, replacement_char: int
) -> np.ndarray:
    replacement = _replacement(errors, replacement_char)
    is_faulty = (codes < 0) | (codes > sys.maxunicode) | (codes >> 11 == _SURROGATE >> 11)
    if replacement is None and is_faulty.any():
        raise ValueError(f"{codes[is_faulty][0]} is not a Unicode character")
    characters = array_of(map(chr, np.where(is_faulty, 0, codes).tolist()))
    characters[is_faulty] = replacement
    rows = elements.rows_of(characters, splits)
    return array_of("".join(row).encode(output_encoding) for row in rows)


ENCODE = host_op(
    "UnicodeEncode",
    "input_values: int32, input_splits: index",
    _infer_encode,
    _encode,
    errors="replace",
    replacement_char=0xFFFD,
)


def _transcoder(output_encoding: str, **options: Any) -> Callable[[bytes], bytes]:
    decoder, encoding = _Decoder(**options), _output_encoding(output_encoding)
    return lambda data: decoder.text(data).encode(encoding)


TRANSCODE = elements.elementwise(
    "UnicodeTranscode",
    _transcoder,
    input_encoding="UTF-8",
    output_encoding="UTF-8",
    **_DECODING,  # type: ignore[arg-type]
)
SCRIPT = host_op(
    "UnicodeScript", "input: int32", lambda x: Spec(x.dtype, x.shape), scripts.numbers_of
)


@dispatch.overloadable("flat")
def unicode_transcode(
    input: Any,
    input_encoding: str,
    output_encoding: str,
    errors: str = "replace",
    replacement_char: int = 65533,
    replace_control_characters: bool = False,
    name: str | None = None,
) -> Tensor:
    """Each string in another encoding. `errors` is "strict", "replace" or "ignore"."""
    return apply(
        TRANSCODE,
        input,
        name=name,
        input_encoding=as_attr(input_encoding),
        output_encoding=as_attr(output_encoding),
        errors=as_attr(errors),
        replacement_char=replacement_char,
        replace_control_characters=replace_control_characters,
    )


@dispatch.overloadable("flat")
def unicode_script(input: Any, name: str | None = None) -> Tensor:
    """ICU's number for the script of each code point, or -1 for what is not a code point."""
    return apply(SCRIPT, input, name=name)
