"""Matching and rewriting strings with RE2's patterns."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from typing import Any

from headrace._src.core import dtypes
from headrace._src.graph import dispatch
from headrace._src.graph.building import apply
from headrace._src.graph.tensor import Tensor
from headrace._src.ops.strings import elements, re2
from headrace._src.ops.strings.elements import as_attr, attr_bytes

_REWRITE_PIECE = re.compile(r"\\([0-9])|\\(\\)|([^\\]+)|\\")


def _matcher(pattern: str | bytes) -> Callable[[bytes], bool]:
    compiled = re2.compile(attr_bytes(pattern))
    return lambda text: compiled.fullmatch(as_attr(text)) is not None


def _matches(pattern: re.Pattern[str], text: str) -> Iterator[re.Match[str]]:
    """Unlike `finditer`, RE2 takes no empty match where the last match ended."""
    at, last_end = 0, -1
    while at <= len(text) and (match := pattern.search(text, at)):
        if match.end() == last_end:
            at += 1
        else:
            at = last_end = match.end()
            yield match


def _pieces(rewrite: str) -> list[int | str | None]:
    """Group numbers and plain text, with None for a backslash that escapes nothing."""
    found = _REWRITE_PIECE.findall(rewrite)
    return [int(group) if group else slash or text or None for group, slash, text in found]


def _replacer(
    pattern: str | bytes, rewrite: str | bytes, replace_global: bool
) -> Callable[[bytes], bytes]:
    compiled, pieces = re2.compile(attr_bytes(pattern)), _pieces(as_attr(rewrite))
    # A faulty rewrite is no error in TensorFlow: it changes nothing, or stops at its fault.
    lacks_group = any(isinstance(piece, int) and piece > compiled.groups for piece in pieces)
    if lacks_group or (None in pieces and not replace_global):
        return bytes
    usable: list[Any] = pieces[: pieces.index(None)] if None in pieces else pieces

    def replace(data: bytes) -> bytes:
        text, parts, copied = as_attr(data), [], 0
        for match in _matches(compiled, text):
            parts.append(text[copied : match.start()])
            parts += [piece if type(piece) is str else match[piece] or "" for piece in usable]
            copied = match.end()
            if not replace_global:
                break
        return attr_bytes("".join(parts) + text[copied:])

    return replace


FULL_MATCH = elements.elementwise("RegexFullMatch", _matcher, dtypes.bool_, ["pattern"])
STATIC_FULL_MATCH = elements.elementwise("StaticRegexFullMatch", _matcher, dtypes.bool_, pattern="")
REPLACE = elements.elementwise(
    "RegexReplace", _replacer, scalars=["pattern", "rewrite"], replace_global=True
)
STATIC_REPLACE = elements.elementwise(
    "StaticRegexReplace", _replacer, pattern="", rewrite="", replace_global=True
)


@dispatch.overloadable("flat")
def regex_full_match(input: Any, pattern: Any, name: str | None = None) -> Tensor:
    """Whether the RE2 `pattern` matches the whole of each string."""
    if isinstance(pattern, (str, bytes)):
        return apply(STATIC_FULL_MATCH, input, name=name, pattern=as_attr(pattern))
    return apply(FULL_MATCH, input, pattern, name=name)


@dispatch.overloadable("flat")
def regex_replace(
    input: Any, pattern: Any, rewrite: Any, replace_global: bool = True, name: str | None = None
) -> Tensor:
    r"""Replaces each match of the RE2 `pattern`, or the first. In `rewrite`, \1 is a group."""
    if isinstance(pattern, (str, bytes)) and isinstance(rewrite, (str, bytes)):
        texts = {"pattern": as_attr(pattern), "rewrite": as_attr(rewrite)}
        return apply(STATIC_REPLACE, input, name=name, replace_global=replace_global, **texts)
    return apply(REPLACE, input, pattern, rewrite, name=name, replace_global=replace_global)
