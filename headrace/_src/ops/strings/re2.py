"""RE2's regular expressions, translated into Python's.

Patterns match text. Bytes that are not UTF-8 are decoded to surrogates, which nothing matches.
"""

from __future__ import annotations

import functools
import re
import sys

from headrace._src.ops.strings import re2_classes as classes
from headrace._src.ops.strings.re2_classes import Ranges

_MOST_REPEATS = 1000
_DEEPEST = 100
"""Python's parser recurses for each group."""

_CONTROLS = {"a": 7, "f": 12, "n": 10, "r": 13, "t": 9, "v": 11}
_ASSERTIONS = {"A": r"\A", "z": r"\Z", "b": r"(?a:\b)", "B": r"(?!(?a:\b))"}
_NUMBER = "(?:0|[1-9][0-9]{0,7})"
_REPEAT = rf"([*+?]|\{{({_NUMBER})(?:,({_NUMBER})?)?\}})(\??)"


@functools.lru_cache(256)
def compile(pattern: bytes) -> re.Pattern[str]:
    try:
        return re.compile(_Translator(pattern.decode()).translate())
    except (ValueError, re.error) as error:
        problem = getattr(error, "msg", error)
        raise ValueError(f"the pattern {pattern!r:.200} is not valid: {problem!s:.200}") from None


class _Translator:
    def __init__(self, pattern: str) -> None:
        self._pattern, self._at = pattern, 0
        self._flags: set[str] = set()

    def translate(self) -> str:
        result = self._alternatives(0)
        if self._at < len(self._pattern):
            raise ValueError("a ) has no (")
        return result

    def _take(self, expression: str) -> re.Match[str] | None:
        """Moves past what comes next, if that matches."""
        found = re.compile(expression, re.DOTALL).match(self._pattern, self._at)
        self._at = found.end() if found else self._at
        return found

    def _alternatives(self, depth: int) -> str:
        if depth > _DEEPEST:
            raise ValueError(f"groups nest more than {_DEEPEST} deep")
        pieces: list[str] = []
        while not self._take(r"\Z|(?=\))"):
            if repeat := self._take(_REPEAT):
                if not pieces or pieces[-1] == "|" or self._take(_REPEAT):
                    raise ValueError(f"{repeat[0]} has nothing to repeat, or is itself repeated")
                pieces[-1] = f"(?:{pieces[-1]}){self._repetition(repeat)}"
            elif self._take(r"\|"):
                pieces.append("|")
            elif flags := self._take(r"\(\?([imsU]*)(?:-([imsU]+))?\)"):
                self._set_flags(flags)
            elif quoted := self._take(r"\\Q(.*?)(?:\\E|\Z)"):
                pieces += [self._literal(ord(character)) for character in quoted[1]]
            else:
                pieces.append(self._group(depth) if self._take(r"\(") else self._atom())
        return "".join(pieces)

    def _repetition(self, repeat: re.Match[str]) -> str:
        operator, least, most, lazy = repeat.groups()
        if max(int(least or 0), int(most or 0)) > _MOST_REPEATS:
            raise ValueError(f"{operator} repeats more than {_MOST_REPEATS} times")
        return operator + "?" * (bool(lazy) != ("U" in self._flags))

    def _set_flags(self, flags: re.Match[str]) -> None:
        self._flags = (self._flags | set(flags[1])) - set(flags[2] or "")

    def _group(self, depth: int) -> str:
        outer, opening = self._flags, "("
        if flags := self._take(r"\?([imsU]*)(?:-([imsU]+))?:"):
            self._set_flags(flags)
            opening = "(?:"
        elif not self._take(r"\?P?<\w+>") and self._take(r"\?"):
            raise ValueError("RE2 has no such (? group, and no lookahead or lookbehind")
        inner = self._alternatives(depth + 1)
        if not self._take(r"\)"):
            raise ValueError("a ( is not closed")
        self._flags = outer
        return f"{opening}{inner})"

    def _atom(self) -> str:
        if self._take(r"\^"):
            return "(?m:^)" if "m" in self._flags else r"\A"
        if self._take(r"\$"):
            return "(?m:$)" if "m" in self._flags else r"\Z"
        if self._take(r"\."):
            return classes.as_pattern(classes.complement([] if "s" in self._flags else [(10, 10)]))
        if assertion := self._take(r"\\([AzbB])"):
            return _ASSERTIONS[assertion[1]]
        if self._take(r"\\C"):
            raise NotImplementedError(r"\C, which matches one byte, is not supported")
        if self._take(r"\["):
            return classes.as_pattern(self._bracketed())
        ranges = self._escaped_class()
        return self._literal(self._character()) if ranges is None else classes.as_pattern(ranges)

    def _literal(self, code: int) -> str:
        if "i" in self._flags or 0xD800 <= code <= 0xDFFF:
            return classes.as_pattern(self._cased([(code, code)]))
        return re.escape(chr(code))

    def _cased(self, ranges: Ranges, negated: bool = False) -> Ranges:
        ranges = classes.with_other_cases(ranges) if "i" in self._flags else ranges
        return classes.complement(ranges) if negated else ranges

    def _escaped_class(self) -> Ranges | None:
        if perl := self._take(r"\\([dswDSW])"):
            return self._cased(classes.perl(perl[1].lower()), perl[1].isupper())
        if named := self._take(r"\\([pP])(?:\{(\^?)(.*?)\}|(.))"):
            negated = (named[1] == "P") != bool(named[2])
            return self._cased(classes.unicode(named[4] or named[3]), negated)
        return None

    def _bracketed(self) -> Ranges:
        negated = self._take(r"\^")
        ranges = list(self._member())  # A ] that comes first is a member.
        while not self._take(r"\]"):
            ranges += self._member()
        return classes.complement(ranges) if negated else ranges

    def _member(self) -> Ranges:
        if posix := self._take(r"\[:(\^?)(.*?):\]"):
            return self._cased(classes.posix(posix[2]), bool(posix[1]))
        if (ranges := self._escaped_class()) is not None:
            return ranges
        low = self._character()
        high = self._character() if self._take(r"-(?!\])") else low
        if high < low:
            raise ValueError(f"the range {chr(low)}-{chr(high)} runs backwards")
        return self._cased([(low, high)])

    def _character(self) -> int:
        if plain := self._take(r"([^\\])|\\([^0-9A-Za-z\x80-\U0010ffff])"):
            return ord(plain[1] or plain[2])
        if control := self._take(r"\\([afnrtv])"):
            return _CONTROLS[control[1]]
        if octal := self._take(r"\\(0[0-7]{0,2}|[1-7][0-7]{1,2})"):
            return int(octal[1], 8)
        digits = self._take(r"\\x(?:([0-9A-Fa-f]{2})|\{([0-9A-Fa-f]+)\})")
        if digits and (code := int(digits[1] or digits[2], 16)) <= sys.maxunicode:
            return code
        rest = self._pattern[self._at :]
        raise ValueError(f"RE2 has no escape {rest[:2]}" if rest else "a [ is not closed")
