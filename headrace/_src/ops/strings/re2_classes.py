"""RE2's named character classes, as sorted ranges of code points."""

from __future__ import annotations

import functools
import itertools
import re
import sys
import unicodedata
from collections.abc import Iterable

from headrace._src.ops.strings import scripts

Ranges = list[tuple[int, int]]

EVERYTHING = [(0, sys.maxunicode)]
_POSIX = {
    "alnum": "09AZaz",
    "alpha": "AZaz",
    "ascii": "\x00\x7f",
    "blank": "\t\t  ",
    "cntrl": "\x00\x1f\x7f\x7f",
    "digit": "09",
    "graph": "!~",
    "lower": "az",
    "print": " ~",
    "punct": "!/:@[`{~",
    "space": "\t\r  ",
    "upper": "AZ",
    "word": "09AZ__az",
    "xdigit": "09AFaf",
}
"""The first and last character of each range."""
_PERL = {"d": _POSIX["digit"], "s": "\t\n\f\r  ", "w": _POSIX["word"]}


def _from_ends(ends: str) -> Ranges:
    return [(ord(low), ord(high)) for low, high in zip(ends[::2], ends[1::2], strict=True)]


def posix(name: str) -> Ranges:
    if name not in _POSIX:
        raise ValueError(f"there is no class [:{name}:]")
    return _from_ends(_POSIX[name])


def perl(letter: str) -> Ranges:
    return _from_ends(_PERL[letter])


@functools.cache
def _categories() -> dict[str, Ranges]:
    found: dict[str, Ranges] = {}
    start = 0
    everything = map(unicodedata.category, map(chr, range(sys.maxunicode + 1)))
    for category, run in itertools.groupby(everything):
        end = start + len(list(run))
        if category != "Cn":  # RE2 has no class of the unassigned.
            for name in (category, category[0]):
                found.setdefault(name, []).append((start, end - 1))
        start = end
    return found


def unicode(name: str) -> Ranges:
    """A general category or a script."""
    ranges = EVERYTHING if name == "Any" else scripts.ranges_of(name) or _categories().get(name)
    if ranges is None:
        raise ValueError(f"there is no Unicode class {name!r}")
    return ranges


def complement(ranges: Iterable[tuple[int, int]]) -> Ranges:
    gaps, start = [], 0
    for low, high in [*sorted(ranges), (sys.maxunicode + 1, sys.maxunicode)]:
        if start < low:
            gaps.append((start, low - 1))
        start = max(start, high + 1)
    return gaps


@functools.cache
def _case_groups() -> tuple[str, dict[str, list[str]]]:
    """All the characters that have another case, and for each, those that fold as it does."""
    groups: dict[str, list[str]] = {}
    for character in map(chr, range(0x20000)):
        if character.lower() != character.upper():
            groups.setdefault(character.casefold(), []).append(character)
    peers = {member: group for group in groups.values() if len(group) > 1 for member in group}
    return "".join(peers), peers


def with_other_cases(ranges: Ranges) -> Ranges:
    cased, peers = _case_groups()
    members = re.findall(as_pattern(ranges), cased)
    return [*ranges, *((ord(peer), ord(peer)) for member in members for peer in peers[member])]


def as_pattern(ranges: Ranges) -> str:
    """A class for Python's `re`. It leaves out surrogates, which stand for bytes not in UTF-8."""
    kept = complement([*complement(ranges), (0xD800, 0xDFFF)])
    spans = "".join(rf"\U{low:08x}-\U{high:08x}" for low, high in kept)
    return f"[{spans}]" if spans else "(?!)"
